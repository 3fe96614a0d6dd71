"""Which rows of a 30 s window Whisper's encoder computes for a shorter clip.

The padding cannot be left out, nor stored: the model gathers what it has heard there, the language above all. But most
of its rows are alike, so a sample of them can stand for the rest. The others, which the model uses as registers, are
known for each checkpoint that has been measured.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from asr.kernels.pages import Repeated

MARGIN_ROWS = 25  # half a second of padding, where the model finds that the speech has ended


class ComputedRows(NamedTuple):
    positions: Tensor  # in the window: the clip's own rows, the registers, and then the sample
    sources: Tensor  # the row of the convolutions' output that each starts from
    distinct: int  # how many rows that output needs, since the padding's are all the same but for the last
    repeated: Repeated

    @staticmethod
    @functools.cache
    def whole(window_rows: int) -> "ComputedRows":
        return ComputedRows(torch.arange(window_rows), torch.arange(window_rows), window_rows, Repeated())


class SparsePadding:
    def __init__(self, window_rows: int, register_rows: Sequence[int], repeats: int) -> None:
        """Each row of the sample is to stand for `repeats` rows."""
        self._window_rows, self._repeats = window_rows, repeats
        self._registers = torch.tensor(sorted({*register_rows, window_rows - 1}))
        ordinary = sorted({*range(window_rows)} - {*register_rows})
        self._sample = torch.tensor(ordinary[: -repeats // 2][::-repeats])
        self.rows_after = functools.lru_cache(256)(self._rows_after)

    def _rows_after(self, clip_rows: int) -> ComputedRows:
        own_rows = clip_rows + MARGIN_ROWS
        registers, sample = (rows[rows >= own_rows] for rows in (self._registers, self._sample))
        if not len(sample):
            return ComputedRows.whole(self._window_rows)
        positions = torch.cat([torch.arange(own_rows), registers, sample])
        sources = positions.clamp(max=own_rows) + (positions == self._window_rows - 1)
        return ComputedRows(positions, sources, own_rows + 2, Repeated(len(sample), self._repeats))
