"""One step of every search in a batch, whatever its kind."""

from itertools import groupby

import torch
from torch import Tensor

from asr.sampling.hotword_search import HotwordSearch
from asr.sampling.penalties import Penalties
from asr.sampling.search import SampledSearch, Search
from asr.sampling.transfers import Picks, TopTokens, read_tokens

CHUNK_TOKENS = 256


class Sampler:
    def __init__(self, max_sequences: int, vocab_size: int, device: torch.device | None = None) -> None:
        self.penalties = Penalties(max_sequences, vocab_size, device)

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

        def penalise(scores: Tensor, are_logprobs: bool) -> None:
            if group := [search for search in penalised if search.params.penalises_logprobs == are_logprobs]:
                self.penalties.apply(scores, [row for search in group for row in rows[search]], group)

        penalise(logits, are_logprobs=False)
        for rules, neighbours in groupby(searches, lambda search: search.params.rules):
            group = list(neighbours)
            generated = [hypothesis.tokens for search in group for hypothesis in search.live]
            rules.apply(logits[rows[group[0]].start : rows[group[-1]].stop], generated)
        logprobs = logits.log_softmax(1)
        penalise(logprobs, are_logprobs=True)
        likeliest = top_tokens(logprobs, max(search.top_tokens for search in searches))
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


def top_tokens(logprobs: Tensor, count: int) -> Picks:
    """Return `topk`, several times faster on wide rows: the best tokens lie in the chunks with the best maxima."""
    rows, vocab_size = logprobs.shape
    whole = vocab_size // CHUNK_TOKENS * CHUNK_TOKENS
    if not logprobs.is_cpu and count == 1:  # on a GPU, fewer launches count for more than less reading
        return Picks(*logprobs.max(1, keepdim=True))
    if not logprobs.is_cpu or whole <= count * CHUNK_TOKENS:
        return Picks(*logprobs.topk(min(count, vocab_size)))
    chunks = logprobs[:, :whole].unflatten(1, (-1, CHUNK_TOKENS)).amax(2).topk(count).indices
    in_chunks = (chunks[:, :, None] * CHUNK_TOKENS + torch.arange(CHUNK_TOKENS)).flatten(1)
    likely = torch.cat([in_chunks, torch.arange(whole, vocab_size).expand(rows, -1)], dim=1)
    values, places = logprobs.gather(1, likely).topk(count)
    return Picks(values, likely.gather(1, places))
