"""The KV cache manager, which alone allocates and frees pages (vLLM's blocks).

A sequence has self-attention pages, which beams share copy-on-write. A clip has pages of encoder output and of
cross-attention keys and values, which all requests for the same audio share: this is the encoder cache.
"""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field

from asr.contract.model import Model
from asr.contract.network import Layerwise
from asr.engine.memory import Arena, PagePool
from asr.engine.requests import Clip, GenerateRequest, Request, TokenSequence
from asr.engine.sizes import CacheSpec


class ModelPools:
    """One model's pools. It has none for a kind of page that it does not keep."""

    def __init__(self, arena: Arena, spec: CacheSpec) -> None:
        assert spec.encoder_output
        self.encoder_output = PagePool(arena, spec.encoder_output)
        self.self_kv = PagePool(arena, spec.self_kv) if spec.self_kv else None
        self.cross_kv = PagePool(arena, spec.cross_kv) if spec.cross_kv else None


@dataclass(eq=False)
class EncoderEntry:
    """One audio's pages in the encoder cache, and how far they have been filled."""

    pools: ModelPools
    output_pages: list[int] = field(default_factory=list)
    cross_pages: list[int] = field(default_factory=list)
    encoder_pass: Layerwise | None = None  # one that has begun
    has_output: bool = False
    cross_spans: list[int] = field(default_factory=list)  # flat: what cross-attention reads. Empty until written
    holders: set[Clip] = field(default_factory=set)  # clips that may be asked about again
    readers: set[Request] = field(default_factory=set)  # running requests

    @property
    def output_bytes(self) -> int:
        return len(self.output_pages) * self.pools.encoder_output.page_bytes

    def free_cross_pages(self) -> None:
        if self.pools.cross_kv:
            self.pools.cross_kv.free(self.cross_pages)
        self.cross_spans = []

    def free_pages(self) -> None:
        self.free_cross_pages()
        self.pools.encoder_output.free(self.output_pages)
        self.encoder_pass, self.has_output = None, False


class KVCacheManager:
    def __init__(self, arena: Arena, max_cached_bytes: int) -> None:
        self.arena = arena
        self.max_cached_bytes = max_cached_bytes  # of encoder outputs that no clip holds
        self.pools: dict[Model, ModelPools] = {}
        self.entries: OrderedDict[Hashable, EncoderEntry] = OrderedDict()  # least recently used first
        self.hits = 0
        self.misses = 0

    @property
    def cached_bytes(self) -> int:
        return sum(entry.output_bytes for entry in list(self.entries.values()) if not entry.holders)

    @property
    def used_bytes(self) -> int:
        """The pages of unfinished work."""
        return self.arena.used_bytes - self.cached_bytes

    def add_model(self, model: Model, spec: CacheSpec) -> ModelPools:
        self.pools[model] = ModelPools(self.arena, spec)
        return self.pools[model]

    def remove_model(self, model: Model) -> None:
        pools = self.pools.pop(model)
        for key in [key for key, entry in self.entries.items() if entry.pools is pools]:
            self.entries.pop(key).free_pages()

    def entry(self, clip: Clip) -> EncoderEntry:
        return self.entries[clip.cache_key]

    def needs_encoder(self, request: Request) -> bool:
        return request.clip is not None and not self.entry(request.clip).has_output

    def hold(self, clip: Clip) -> None:
        """Keep the clip's encoder output, once there is one, until `release`."""
        if clip.cache_key not in self.entries:
            self.entries[clip.cache_key] = EncoderEntry(self.pools[clip.model])
        self.entries.move_to_end(clip.cache_key)
        self.entry(clip).holders.add(clip)
        self.hits += self.entry(clip).has_output

    def release(self, clip: Clip, keep: bool) -> None:
        """Free the pages of a clip that has no requests left. With `keep`, its output stays while there is room."""
        entry = self.entries.get(clip.cache_key)
        if entry is None or clip not in entry.holders:
            return
        entry.holders.remove(clip)
        if entry.holders:
            return
        entry.free_cross_pages()
        if not (keep and entry.has_output):
            self.entries.pop(clip.cache_key).free_pages()
        while self.cached_bytes > self.max_cached_bytes:
            self._evict_unheld()

    def allocate(self, request: Request) -> bool:
        """Give a request that is about to start all of its pages, or return False and give it none."""
        if request.clip is None:
            return self.arena.give_up(request.bytes_beside_arena, request.model)
        entry = self.entry(request.clip)
        wanted = (entry.pools.encoder_output, entry.output_pages), (entry.pools.cross_kv, entry.cross_pages)
        missing = [(pool, pages) for pool, pages in wanted if pool and not pages]
        has_audio_pages = all(pool.extend(pages, pool.layout.pages_for(request.clip.rows)) for pool, pages in missing)
        if has_audio_pages and self._share_prefixes(request) and self.append_slots(request):
            entry.readers.add(request)
            return True
        for pool, pages in missing:
            pool.free(pages)
        self.free(request)
        return False

    def append_slots(self, request: Request) -> bool:
        """Give each sequence a row for its newest token, in a page of its own. Returns False if there is no room."""
        pool = self._self_pool(request)
        if pool is None:
            return True
        for sequence in request.sequences:
            if not pool.extend(sequence.pages, pool.layout.pages_for(len(sequence.tokens))):
                return False
            if sequence.pages and pool.references[sequence.pages[-1]] > 1:  # copy on write
                if not pool.extend(sequence.pages, len(sequence.pages) + 1):
                    return False
                shared = sequence.pages.pop(-2)
                pool.copy_rows(shared, sequence.pages[-1], sequence.computed % pool.layout.rows)
                pool.free([shared])
        return True

    def fork(self, request: GenerateRequest) -> None:
        """Make the request's sequences follow its search. Children share their parent's pages until they write."""
        pool, parents, search = self._self_pool(request), request.sequences, request.search
        assert pool
        if len(parents) == len(search.live) == 1:
            parents[0].tokens.append(search.live[0].tokens[-1])
            return
        request.sequences = []
        for index, hypothesis in zip(search.parents, search.live, strict=True):
            parent = parents[index]
            tokens = [*parent.tokens, hypothesis.tokens[-1]]
            request.sequences.append(TokenSequence(tokens, pool.share(parent.pages), parent.computed))
        for parent in parents:
            pool.free(parent.pages)

    def free(self, request: Request) -> None:
        """Free the self-attention pages of a request that has finished or been preempted."""
        if request.clip:
            self.entry(request.clip).readers.discard(request)
        if pool := self._self_pool(request):
            for sequence in request.sequences:
                pool.free(sequence.pages)
                sequence.computed = 0

    def evict(self, sparing: Request) -> bool:
        """Free something that is cheap to lose: an output that no clip holds, or else unread cross pages."""
        if self._evict_unheld():
            return True
        for entry in reversed(self.entries.values()):
            if entry.cross_pages and not entry.readers and sparing.clip not in entry.holders:
                entry.free_cross_pages()
                return True
        return False

    def evict_held(self, sparing: Request) -> bool:
        """Free an output that will have to be encoded again, the newest first.

        That of `sparing` goes last: its pages may lie scattered so that nothing larger fits between them.
        """
        unread = [entry for entry in reversed(self.entries.values()) if entry.output_pages and not entry.readers]
        if unread:
            min(unread, key=lambda entry: sparing.clip in entry.holders).free_pages()
        return bool(unread)

    def _evict_unheld(self) -> bool:
        for key, entry in self.entries.items():
            if not entry.holders:
                self.entries.pop(key).free_pages()
                return True
        return False

    def _share_prefixes(self, request: Request) -> bool:
        """Allocate all but each sequence's last page, one for all sequences that are the same up to that page's end.

        So preempted beams take no more room than they had. When they are computed again, each writes the same rows.
        """
        pool = self._self_pool(request)
        if pool is None:
            return True
        page_by_prefix: dict[tuple[int, ...], int] = {}
        for sequence in request.sequences:
            for stop in range(pool.layout.rows, len(sequence.tokens), pool.layout.rows):
                prefix = tuple(sequence.tokens[:stop])
                if prefix in page_by_prefix:
                    sequence.pages += pool.share([page_by_prefix[prefix]])
                elif pool.extend(sequence.pages, len(sequence.pages) + 1):
                    page_by_prefix[prefix] = sequence.pages[-1]
                else:
                    return False
        return True

    def _self_pool(self, request: Request) -> PagePool | None:
        return self.pools[request.model].self_kv if request.clip else None
