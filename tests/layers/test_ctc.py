import itertools

import pytest
import torch

from asr.layers.ctc import align


def runs_of(path, blank):
    """Each token that a path spells, with its rows."""
    runs = [(label, [row for row, _ in run]) for label, run in itertools.groupby(enumerate(path), lambda at: at[1])]
    return [(label, range(rows[0], rows[-1] + 1)) for label, rows in runs if label != blank]


@pytest.mark.parametrize("blank", [0, 3])
@pytest.mark.parametrize("tokens", [[], [1], [1, 2], [1, 1], [2, 1, 2], [1, 1, 2], [2, 2, 2]], ids=str)
def test_it_finds_the_best_of_all_paths(tokens, blank):
    generator = torch.Generator().manual_seed(0)
    for rows in range(1, 7):
        scores = 3 * torch.randn(rows, 4, generator=generator)
        paths = itertools.product([blank, 1, 2], repeat=rows)
        possible = [path for path in paths if [token for token, _ in runs_of(path, blank)] == tokens]
        best = max(possible, key=lambda path: scores[range(rows), path].sum(), default=None)
        assert align(scores, tokens, blank) == (best and [rows for _, rows in runs_of(best, blank)])
