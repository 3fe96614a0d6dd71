"""One step of every search in a batch, whatever its kind."""

from torch import Tensor

from asr.kernels.reference import Kernels
from asr.sampling.hotword_search import HotwordSearch
from asr.sampling.penalties import Penalties
from asr.sampling.search import SampledSearch, Search
from asr.sampling.transfers import Picks, TopTokens, read_tokens


class Sampler:
    def __init__(self, max_sequences: int, vocab_size: int, kernels: Kernels) -> None:
        self.kernels = kernels
        self.penalties = Penalties(max_sequences, vocab_size, kernels.device)

    def step(self, logits: Tensor, searches: list[Search]) -> list[Search]:
        """Advance each search by a token. `logits` has a row for each live hypothesis, and is overwritten.

        Returns the searches that could not advance, because a row left them no token with a finite score.
        The host waits for the device once, to read a few tokens of each row.
        """
        rows: dict[Search, range] = {}
        first_row = 0
        for search in searches:
            rows[search] = range(first_row, first_row + len(search.live))
            first_row += len(search.live)

        penalised = [search for search in searches if search.params.penalised]

        def penalise(scores: Tensor, are_logprobs: bool) -> bool:
            if group := [search for search in penalised if search.params.penalises_logprobs == are_logprobs]:
                self.penalties.apply(scores, [row for search in group for row in rows[search]], group)
            return bool(group)

        penalise(logits, are_logprobs=False)
        masks = [search.params.rules.mask(hypothesis.tokens) for search in searches for hypothesis in search.live]
        count = min(max(search.top_tokens for search in searches), logits.shape[1])
        likeliest = Picks(*self.kernels.top_logprobs(logits, masks, count))
        logprobs = logits
        if penalise(logprobs, are_logprobs=True):
            likeliest = Picks(*logprobs.topk(count))
        sampled = [search for search in searches if isinstance(search, SampledSearch)]
        draws = [search.draw(logprobs[rows[search].start : rows[search].stop]) for search in sampled]
        biased = [search for search in searches if isinstance(search, HotwordSearch)]
        offers = [
            picks for search in biased for picks in search.offer(logprobs[rows[search].start : rows[search].stop])
        ]
        read = iter(read_tokens([likeliest, *draws, *offers]))
        top = next(read)
        drawn_by: dict[Search, TopTokens] = {search: next(read) for search in sampled}
        for search in biased:
            search.offered = [next(read)[0] for _ in search.live]

        stuck = [search for search in searches if not all(top[row][0][0] <= 0 for row in rows[search])]  # NaN
        for search, own in rows.items():
            if search not in stuck:
                search.advance(drawn_by.get(search) or top[own.start : own.stop])
        self.penalties.update([search for search in penalised if search not in stuck])
        return stuck
