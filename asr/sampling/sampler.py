"""One step of every search in a batch, whatever its kind, with its repetition, presence and frequency penalties."""

import torch
from torch import Tensor

from asr.kernels.reference import Kernels
from asr.sampling.hotword_search import HotwordSearch
from asr.sampling.search import SampledSearch, Search
from asr.sampling.transfers import Picks, TopTokens, read_tokens, upload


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


class Penalties:
    """Each live hypothesis of a penalised search owns one row of `counts`: how often it has made each text token."""

    def __init__(self, max_sequences: int, vocab_size: int, device: torch.device) -> None:
        self.counts = torch.empty(max_sequences, vocab_size, dtype=torch.int16, device=device)
        self.slots: dict[Search, list[int]] = {}
        self._free = list(reversed(range(max_sequences)))

    def apply(self, logits: Tensor, rows: list[int], searches: list[Search]) -> None:
        """Penalise `rows` of the logits, which belong to the live hypotheses of `searches`, in order."""
        for search in searches:
            if search not in self.slots:
                self._rebuild(search)
        slots = [slot for search in searches for slot in self.slots[search][: len(search.live)]]
        params = [search.params for search in searches for _ in search.live]
        settings = [(each.repetition_factor, each.presence_penalty, each.frequency_penalty) for each in params]
        repetition, presence, frequency = upload(settings, logits, torch.float32).split(1, dim=1)

        # A hypothesis has used few tokens, so only those are touched. One that is listed twice, as the padding may
        # be, gets the same value twice.
        made = [hypothesis.tokens for search in searches for hypothesis in search.live]
        longest = max(map(len, made))
        lines = [(*place, *each, *[0] * (longest - len(each))) for *place, each in zip(rows, slots, made, strict=True)]
        own_rows, own_slots, tokens = upload(lines, logits).split([1, 1, longest], dim=1)
        counts, used = self.counts[own_slots, tokens], logits[own_rows, tokens]
        scaled = torch.where(used > 0, used / repetition, used * repetition)
        logits[own_rows, tokens] = torch.where(counts > 0, scaled - presence - frequency * counts, used)

    def update(self, searches: list[Search]) -> None:
        """After a step, give each hypothesis its parent's counts, and count its new token."""
        moves = [
            (self.slots[search][index], self.slots[search][parent], token, token < search.params.rules.text_tokens)
            for search in searches
            for index, parent in enumerate(search.parents)
            for token in search.live[index].tokens[-1:]
        ]
        if forks := [(slot, parent_slot) for slot, parent_slot, _, _ in moves if slot != parent_slot]:
            slots, parent_slots = upload(forks, self.counts).T
            self.counts[slots] = self.counts[parent_slots]
        if moves:
            slots, _, tokens, is_text = upload(moves, self.counts).T
            self.counts[slots, tokens] += is_text.to(torch.int16)

    def release(self, search: Search) -> None:
        """Take back the rows of a search that has ended or been preempted."""
        self._free += self.slots.pop(search, [])

    def _rebuild(self, search: Search) -> None:
        self.slots[search] = [self._free.pop() for _ in range(search.params.max_sequences)]
        for slot, hypothesis in zip(self.slots[search], search.live, strict=False):
            text = [token for token in hypothesis.tokens if token < search.params.rules.text_tokens]
            counts = torch.tensor(text, dtype=torch.int64).bincount(minlength=self.counts.shape[1])
            self.counts[slot].copy_(counts.to(torch.int16), non_blocking=True)
