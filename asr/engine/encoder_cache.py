"""Encoder outputs by content, with the cross-attention pages made from them."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from asr.contract.family import Family
from asr.engine.memory import SLAB_BYTES
from asr.engine.requests import Clip
from asr.engine.runner import Encoding, Runner


@dataclass(eq=False)
class Entry:
    runner: Runner
    encoding: Encoding = field(default_factory=Encoding)
    pins: set[Clip] = field(default_factory=set)  # clips that may be asked about again
    readers: int = 0  # running requests

    @property
    def output_bytes(self) -> int:
        return len(self.encoding.output_pages) * self.runner.output_pool.page_slabs * SLAB_BYTES

    def drop_cross_pages(self) -> None:
        if self.runner.cross_pool:
            self.runner.cross_pool.release(self.encoding.cross_pages)
        self.encoding.projected = False

    def drop_pages(self) -> None:
        self.drop_cross_pages()
        self.runner.output_pool.release(self.encoding.output_pages)
        self.encoding.encoded = False


class EncoderCache:
    def __init__(self, runners: Mapping[Family, Runner], unpinned_limit_bytes: int) -> None:
        self.runners = runners
        self.unpinned_limit_bytes = unpinned_limit_bytes
        self.entries: OrderedDict[Hashable, Entry] = OrderedDict()  # least recently used first
        self.hits = 0

    def pin(self, clip: Clip) -> None:
        entry = self.entries.setdefault(clip.key, Entry(self.runners[clip.model]))
        self.hits += entry.encoding.encoded
        entry.pins.add(clip)
        self.entries.move_to_end(clip.key)

    def unpin(self, clip: Clip, keep: bool) -> None:
        """The clip has no requests left. With `keep`, its output stays in case the same audio comes again."""
        entry = self.entries.get(clip.key)
        if entry is None or clip not in entry.pins:
            return
        entry.pins.remove(clip)
        if entry.pins:
            return
        entry.drop_cross_pages()
        if not (keep and entry.encoding.encoded):
            self._forget(clip.key)
        unpinned = [key for key, entry in self.entries.items() if not entry.pins]
        excess_bytes = sum(self.entries[key].output_bytes for key in unpinned) - self.unpinned_limit_bytes
        for key in unpinned:
            if excess_bytes > 0:
                excess_bytes -= self.entries[key].output_bytes
                self._forget(key)

    def reserve(self, clip: Clip) -> bool:
        """Find pages for the clip's output and for all of its cross-attention."""
        entry = self.entries[clip.key]
        wanted = (
            (entry.runner.output_pool, entry.encoding.output_pages),
            (entry.runner.cross_pool, entry.encoding.cross_pages),
        )
        for pool, pages in wanted:
            if pool and not pages:
                pages += pool.allocate(pool.layout.pages_for(clip.rows)) or []
                if not pages:
                    return False
        return True

    def evict(self, sparing: Clip) -> bool:
        """Free something that no running request reads and that is cheap to lose. False if there is nothing."""
        for key, entry in self.entries.items():
            if not entry.pins:
                self._forget(key)
                return True
        for key, entry in reversed(self.entries.items()):
            if entry.encoding.cross_pages and not entry.readers and key != sparing.key:
                entry.drop_cross_pages()
                return True
        return False

    def evict_pinned(self, sparing: Clip) -> bool:
        """The last resort: drop an output that will have to be encoded again. That of `sparing` goes last."""
        idle = [entry for entry in self.entries.values() if entry.encoding.output_pages and not entry.readers]
        others = [entry for entry in idle if sparing not in entry.pins]
        # Its own pages may lie scattered so that nothing larger fits between them.
        for entry in (others or [entry for entry in idle if entry.encoding.encoded])[-1:]:
            entry.drop_pages()
            return True
        for entry in idle:
            entry.drop_pages()
        return False

    def _forget(self, key: Hashable) -> None:
        self.entries.pop(key).drop_pages()
