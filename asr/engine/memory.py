"""The device's spare memory as one arena of slabs, and pools of reference-counted pages that borrow from it."""

import sys
from collections.abc import Callable, Hashable

import torch

from asr.kernels.pages import PageLayout
from asr.kernels.reference import Kernels

SLAB_BYTES = 16 * 1024


class Arena:
    """Hands out the lowest free slabs first, since on a CPU memory that was never handed out costs nothing."""

    def __init__(self, size_bytes: int, kernels: Kernels) -> None:
        self.taken = bytearray(size_bytes // SLAB_BYTES)  # for each slab: 1 if it is in use
        self.memory, self._commit = _reserve(len(self.taken) * SLAB_BYTES, kernels)
        self._kernels = kernels
        self._given_up: dict[Hashable, int] = {}  # slabs at the end, by who has their memory

    @property
    def used_bytes(self) -> int:
        return self.taken.count(1) * SLAB_BYTES

    def allocate(self, slabs: int) -> int | None:
        """Take this many consecutive slabs and return the first, or None if there is no such run."""
        first = self.taken.find(bytes(slabs), 0, self._usable_slabs)
        if first < 0 or not self._commit((first + slabs) * SLAB_BYTES):
            return None
        self.taken[first : first + slabs] = b"\1" * slabs
        return first

    def free(self, first: int, slabs: int) -> None:
        self.taken[first : first + slabs] = bytes(slabs)

    def give_up(self, size_bytes: int, to: Hashable) -> bool:
        """Hand out so many bytes fewer, in place of what `to` had before. Returns False while any of them is in use.

        They come from the end, which is used least.
        """
        others = sum(slabs for owner, slabs in self._given_up.items() if owner != to)
        slabs = -(-size_bytes // SLAB_BYTES)
        if others + slabs > len(self.taken):
            return False
        self._given_up[to] = slabs
        return not slabs or self.taken.find(1, self._usable_slabs) < 0

    @property
    def _usable_slabs(self) -> int:
        return len(self.taken) - sum(self._given_up.values())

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
