import ctypes
import os
import struct
from types import SimpleNamespace

import pytest

import asr
from asr.core.processor import arm_features, fast_and_slow_cores, linux_cores, windows_cores
from asr.core.settings import default_threads


def describe(devices, file, values):
    for cpu, value in enumerate(values):
        path = devices / f"system/cpu/cpu{cpu}" / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")


@pytest.mark.parametrize(
    ("capacities", "cpus", "cores"),
    [
        ([414] * 4 + [1024] * 4, range(8), (4, 4)),
        ([414] * 4 + [1024] * 4, range(4), (4, 0)),  # held to the little cores, which are then the fastest there are
        ([280] * 3 + [855] * 4 + [1024], range(8), (5, 3)),
        ([1024] * 4, range(4), (4, 0)),
        ([], range(2), (2, 0)),
    ],
)
def test_linux_rates_arm_cores(tmp_path, capacities, cpus, cores):
    describe(tmp_path, "cpu_capacity", capacities)
    assert linux_cores(set(cpus), tmp_path) == cores


def test_linux_lists_intels_efficient_cores(tmp_path):
    describe(tmp_path, "topology/thread_siblings_list", ["0-1", "0-1", "2-3", "2-3", *range(4, 12)])
    (tmp_path / "cpu_atom").mkdir()
    (tmp_path / "cpu_atom/cpus").write_text("4-7,8,9-11\n")
    assert linux_cores(set(range(12)), tmp_path) == (2, 8)
    assert linux_cores({5, 6}, tmp_path) == (2, 0)


@pytest.mark.parametrize(("classes", "cores"), [([1] * 6 + [0] * 8, (6, 8)), ([0] * 4, (4, 0)), ([], (0, 0))])
def test_windows_puts_cores_in_classes(classes, cores):
    assert windows_cores(b"".join(struct.pack("<IIBB38x", 0, 48, 1, each) for each in classes)) == cores


def test_an_m1_pro_as_macos_describes_it(monkeypatch):
    known = {b"hw.optional.arm.FEAT_DotProd": 1, b"hw.perflevel0.physicalcpu": 6, b"hw.physicalcpu": 8}

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, *[ctypes.c_void_p] * 3, ctypes.c_size_t)
    def sysctlbyname(name, number, size, new, new_size):
        if name not in known:
            return -1
        ctypes.c_int32.from_address(number).value = known[name]
        return 0

    monkeypatch.setattr("asr.core.processor.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace(sysctlbyname=sysctlbyname))
    assert (arm_features(), fast_and_slow_cores()) == ({"neon", "lse", "dotprod"}, (6, 2))


def test_this_machine_has_cores():
    fast, slow = fast_and_slow_cores()
    assert 1 <= fast <= fast + slow <= os.cpu_count()


@pytest.mark.parametrize(
    ("usable", "fast", "slow", "threads"),
    [(16, 8, 0, 16), (8, 4, 4, 4), (20, 6, 8, 6), (12, 2, 8, 10), (3, 8, 4, 3)],
    ids=["all alike", "M1", "Core i7-12700H", "Core i5-1235U", "under a quota"],
)
def test_slow_cores_are_used_only_where_they_are_many(usable, fast, slow, threads):
    assert default_threads(usable, fast, slow) == threads


def test_the_setting_overrides_the_default(monkeypatch):
    monkeypatch.setattr("asr.core.settings.fast_and_slow_cores", lambda: (1, 1))
    assert (asr.Settings().thread_count, asr.Settings(threads=6).thread_count) == (1, 6)
