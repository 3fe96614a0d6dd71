"""Memory for large outputs. Fresh memory costs a page fault every 4 KB, which is slower than filling it with logits."""

import weakref
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from asr.kernels.reference import host_buffer

LARGE_BYTES = 2**20
MOST_KEPT_BYTES = 32 * 2**20


class ReusedBuffer:
    def __init__(self) -> None:
        self._memory = np.empty(0, np.float32)
        self._in_use: Callable[[], np.ndarray | None] = lambda: None

    def empty(self, rows: int, columns: int) -> Tensor:
        """Return uninitialised float32. If it is large, it takes the last one's memory once no tensor uses that."""
        count = rows * columns
        if not LARGE_BYTES <= 4 * count <= MOST_KEPT_BYTES or self._in_use() is not None:
            return torch.empty(rows, columns)
        if len(self._memory) < count:
            self._memory = host_buffer(4 * count).view(torch.float32).numpy()
        part = self._memory[:count].reshape(rows, columns)
        self._in_use = weakref.ref(part)  # torch holds `part` for as long as any view lives
        return torch.from_numpy(part)
