"""Repetition, presence and frequency penalties, from token counts that are kept per hypothesis."""

import torch
from torch import Tensor

from asr.sampling.search import Search
from asr.sampling.transfers import upload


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
