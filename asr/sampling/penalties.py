"""Repetition, presence and frequency penalties, from token counts that are kept per hypothesis."""

import torch
from torch import Tensor

from asr.sampling.search import Search


class Penalties:
    """Each live hypothesis of a penalised search owns one row of `counts`: how often it has made each text token."""

    def __init__(self, max_sequences: int, vocabulary: int) -> None:
        self.counts = torch.empty(max_sequences, vocabulary, dtype=torch.int16)
        self.slots: dict[Search, list[int]] = {}
        self._free = list(reversed(range(max_sequences)))

    def apply(self, logits: Tensor, rows: list[int], searches: list[Search]) -> None:
        """Penalise `rows` of the logits, which belong to the live hypotheses of `searches`, in order."""
        for search in searches:
            if search not in self.slots:
                self._rebuild(search)
        counts = self.counts[[slot for search in searches for slot in self.slots[search][: len(search.live)]]]
        plans = [search.plan for search in searches for _ in search.live]
        settings = torch.tensor(
            [(each.repetition_penalty, each.presence_penalty, each.frequency_penalty) for each in plans]
        )
        # A hypothesis has used few tokens, so only those are touched.
        hypotheses, tokens = counts.nonzero(as_tuple=True)
        repetition, presence, frequency = settings[hypotheses].T
        used = torch.tensor(rows)[hypotheses], tokens
        scaled = torch.where(logits[used] > 0, logits[used] / repetition, logits[used] * repetition)
        logits[used] = scaled - presence - frequency * counts[hypotheses, tokens]

    def follow(self, searches: list[Search]) -> None:
        """After a step: give each hypothesis its parent's counts, and count its new token."""
        moves = [
            (self.slots[search][index], self.slots[search][parent], token, token < search.plan.rules.text_tokens)
            for search in searches
            for index, parent in enumerate(search.parents)
            for token in search.live[index].tokens[-1:]
        ]
        if moves:
            slots, parent_slots, tokens, is_text = torch.tensor(moves).T
            moved = slots != parent_slots
            self.counts[slots[moved]] = self.counts[parent_slots[moved]]
            self.counts[slots, tokens] += is_text.to(torch.int16)

    def release(self, search: Search) -> None:
        """Take back the rows of a search that has ended or been preempted."""
        self._free += self.slots.pop(search, [])

    def _rebuild(self, search: Search) -> None:
        self.slots[search] = [self._free.pop() for _ in range(search.plan.width)]
        for slot, hypothesis in zip(self.slots[search], search.live, strict=False):
            text = [token for token in hypothesis.tokens if token < search.plan.rules.text_tokens]
            self.counts[slot] = torch.tensor(text, dtype=torch.int64).bincount(minlength=self.counts.shape[1])
