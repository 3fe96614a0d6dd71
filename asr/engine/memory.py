"""The device's spare memory as one arena of slabs, and pools of reference-counted pages that borrow from it."""

import sys
from collections.abc import Callable

import torch

from asr.kernels.pages import PageLayout
from asr.kernels.reference import Kernels

SLAB_BYTES = 16 * 1024


class Arena:
    """Hands out the lowest free slabs first, since on a CPU memory that was never handed out costs nothing."""

    def __init__(self, size_bytes: int, kernels: Kernels) -> None:
        self.taken = bytearray(size_bytes // SLAB_BYTES)  # for each slab: 0 if free, 1 if in use, 2 if given up
        self.memory, self._commit = _reserve(len(self.taken) * SLAB_BYTES, kernels)
        self._kernels = kernels

    @property
    def used_bytes(self) -> int:
        return self.taken.count(1) * SLAB_BYTES

    def allocate(self, slabs: int) -> int | None:
        """Take this many consecutive slabs and return the first, or None if there is no such run."""
        first = self.taken.find(bytes(slabs))
        if first < 0 or not self._commit((first + slabs) * SLAB_BYTES):
            return None
        self.taken[first : first + slabs] = b"\1" * slabs
        return first

    def free(self, first: int, slabs: int) -> None:
        self.taken[first : first + slabs] = bytes(slabs)

    def give_up(self, size_bytes: int) -> bool:
        """Never again hand out the last so many bytes, which are used least. Returns False while any is in use."""
        first = len(self.taken) - -(-size_bytes // SLAB_BYTES)
        if first < 0 or self.taken.find(1, first) >= 0:
            return False
        self.taken[first:] = b"\2" * (len(self.taken) - first)
        return True

    def touch_free_slabs(self) -> None:
        """Make resident all that lies beyond the slabs taken so far."""
        if self._commit(len(self.memory)):
            self.memory[self.taken.find(0) * SLAB_BYTES :] = 0

    def close(self) -> None:
        """Give the memory back to the device. The pools still have views of it, and must not be used again."""
        self._kernels.deallocate(self.memory)


def _reserve(size_bytes: int, kernels: Kernels) -> tuple[torch.Tensor, Callable[[int], bool]]:
    """Return the memory, and a function that must have agreed before so many of its first bytes are touched."""
    if sys.platform == "win32" and size_bytes and not kernels.on_gpu:
        from asr.engine.reservation import Reservation

        reservation = Reservation(size_bytes)
        return reservation.memory, reservation.commit
    return kernels.allocate(size_bytes), lambda size_bytes: True


def slabs_for(layout: PageLayout) -> int:
    return -(-layout.size_bytes // SLAB_BYTES)


class PagePool:
    """Pages of one layout. A page's number is that of its first slab, so all pools can index the same arena."""

    def __init__(self, arena: Arena, layout: PageLayout) -> None:
        self.arena = arena
        self.layout = layout
        self.references: dict[int, int] = {}
        self.page_slabs = slabs_for(layout)
        self.page_bytes = self.page_slabs * SLAB_BYTES
        page_strides = torch.empty(layout.shape, device="meta").stride()
        self.pages = arena.memory.view(layout.dtype).as_strided(
            (len(arena.taken) - self.page_slabs + 1, *layout.shape),
            (SLAB_BYTES // layout.dtype.itemsize, *page_strides),
        )
        self.layers = self.pages.unbind(1)

    def extend(self, pages: list[int], count: int) -> bool:
        """Append new pages until the list has `count`. Returns False, with the list unchanged, if they do not fit."""
        new_pages: list[int] = []
        for _ in range(count - len(pages)):
            page = self.arena.allocate(self.page_slabs)
            if page is None:
                self.free(new_pages)
                return False
            self.references[page] = 1
            new_pages.append(page)
        pages += new_pages
        return True

    def share(self, pages: list[int]) -> list[int]:
        """Add a reference to each page, and return a new list of them."""
        for page in pages:
            self.references[page] += 1
        return list(pages)

    def copy_rows(self, source: int, target: int, rows: int) -> None:
        self.pages[target, ..., :rows, :] = self.pages[source, ..., :rows, :]

    def free(self, pages: list[int]) -> None:
        """Drop a reference to each page, and empty the list. A page with none left goes back to the arena."""
        for page in pages:
            self.references[page] -= 1
            if not self.references[page]:
                del self.references[page]
                self.arena.free(page, self.page_slabs)
        pages.clear()
