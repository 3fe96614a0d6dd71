import pytest

from asr import OptionError, Settings
from serving.cluster.placement import Placement, place

HEAD, SMALL, LARGE, FOUR_GPUS = {"memory": 1.0}, {"CPU": 4.0}, {"CPU": 10.0}, {"CPU": 8.0, "GPU": 4.0}


@pytest.mark.parametrize(
    ("nodes", "settings", "expected"),
    [
        ([HEAD, SMALL, LARGE], {}, Placement(engines=3, threads=4, gpus=0)),
        ([SMALL, LARGE], {"threads": 5}, Placement(engines=2, threads=5, gpus=0)),
        ([HEAD, LARGE, FOUR_GPUS], {"device": "cuda"}, Placement(engines=4, threads=2, gpus=1)),
        ([FOUR_GPUS], {"threads": 4, "device": "cuda"}, Placement(engines=2, threads=4, gpus=1)),
        ([LARGE, FOUR_GPUS], {}, Placement(engines=2, threads=8, gpus=0)),
    ],
)
def test_engines_fill_the_nodes(nodes, settings, expected):
    assert place(nodes, Settings(**settings)) == expected


@pytest.mark.parametrize(
    ("nodes", "settings", "message"),
    [([HEAD], {}, "has 1 CPU"), ([SMALL], {"threads": 5}, "has 5 CPU"), ([SMALL], {"device": "cuda"}, "has a GPU")],
)
def test_a_cluster_with_no_room_is_refused(nodes, settings, message):
    with pytest.raises(OptionError, match=message):
        place(nodes, Settings(**settings))
