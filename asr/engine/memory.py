"""The device's spare memory as one arena of slabs, and pools of reference-counted pages that borrow from it."""

import numpy as np
import torch

from asr.kernels.pages import PageLayout

SLAB_BYTES = 16 * 1024


class Arena:
    """Hands out the lowest free slabs first. On a CPU, memory that was never handed out costs nothing."""

    def __init__(self, size_bytes: int, device: torch.device) -> None:
        self.taken = bytearray(size_bytes // SLAB_BYTES)  # a flag for each slab
        if device.type == "cpu":
            # NumPy asks the kernel for huge pages, which torch does not.
            memory = torch.from_numpy(np.empty(len(self.taken) * SLAB_BYTES + 64, dtype=np.uint8))
            self.memory = memory[-memory.data_ptr() % 64 :][: len(self.taken) * SLAB_BYTES]
        else:
            self.memory = torch.empty(len(self.taken) * SLAB_BYTES, dtype=torch.uint8, device=device)

    @property
    def used_bytes(self) -> int:
        return self.taken.count(1) * SLAB_BYTES

    def take(self, slabs: int) -> int | None:
        """The first of this many consecutive slabs."""
        first = self.taken.find(bytes(slabs))
        if first < 0:
            return None
        self.taken[first : first + slabs] = b"\1" * slabs
        return first

    def close(self) -> None:
        """Return a GPU's memory at once, though the pools still have views of it. They must not be used again."""
        if self.memory.is_cuda:
            self.memory.untyped_storage().resize_(0)
            torch.cuda.empty_cache()

    def give_back(self, first: int, slabs: int) -> None:
        self.taken[first : first + slabs] = bytes(slabs)


def slabs_for(layout: PageLayout) -> int:
    return -(-layout.size_bytes // SLAB_BYTES)


class Pool:
    """Pages of one layout. A page's number is that of its first slab, so all pools can index the same arena."""

    def __init__(self, arena: Arena, layout: PageLayout) -> None:
        self.arena = arena
        self.layout = layout
        self.references: dict[int, int] = {}
        self.page_slabs = slabs_for(layout)
        page_strides = torch.empty(layout.shape, device="meta").stride()
        self.pages = arena.memory.view(layout.dtype).as_strided(
            (len(arena.taken) - self.page_slabs + 1, *layout.shape),
            (SLAB_BYTES // layout.dtype.itemsize, *page_strides),
        )
        self.layers = self.pages.unbind(1)

    @property
    def used_bytes(self) -> int:
        return len(self.references) * self.page_slabs * SLAB_BYTES

    def allocate(self, count: int) -> list[int] | None:
        """All of the pages, or none."""
        pages: list[int] = []
        while len(pages) < count:
            page = self.arena.take(self.page_slabs)
            if page is None:
                self.release(pages)
                return None
            self.references[page] = 1
            pages.append(page)
        return pages

    def share(self, pages: list[int]) -> list[int]:
        for page in pages:
            self.references[page] += 1
        return list(pages)

    def copy_rows(self, source: int, target: int, rows: int) -> None:
        self.pages[target, ..., :rows, :] = self.pages[source, ..., :rows, :]

    def release(self, pages: list[int]) -> None:
        """Give up these references, and empty the list."""
        for page in pages:
            self.references[page] -= 1
            if not self.references[page]:
                del self.references[page]
                self.arena.give_back(page, self.page_slabs)
        pages.clear()
