import pytest

import asr
from asr.core.settings import cgroup_limits, parse_bytes


@pytest.mark.parametrize(
    ("size", "expected"), [("2GB", 2 * 10**9), ("1.5 g", 15 * 10**8), ("900MiB", 900 * 2**20), ("4Gi", 2**32), (77, 77)]
)
def test_sizes(size, expected):
    assert parse_bytes(size, "memory_budget") == expected


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"encoder_cache": "-1MB"}, "encoder_cache"),
        ({"threads": 0}, "1 to 1024"),
        ({"exact": True, "dtype": "int8"}, "exact"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(asr.OptionError, match=cause):
        asr.Settings(**settings)


def test_limits_come_from_our_control_group_and_those_above_it(tmp_path):
    (tmp_path / "membership").write_text("0::/system/sayso\n")
    (tmp_path / "system/sayso").mkdir(parents=True)
    for group, limit in {"": "400000 100000", "system": "max 100000", "system/sayso": "150000 100000"}.items():
        (tmp_path / group / "cpu.max").write_text(limit)
    limits = cgroup_limits("cpu.max", root=tmp_path, membership=tmp_path / "membership")
    assert limits == [[150_000, 100_000], [400_000, 100_000]]
