"""A manifest's reference texts and speaker turns, and a model's scores against them. Needs the `eval` extra."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asr import Options, Transcript, Turn
from serving.evaluation import der, wer
from serving.manifest import read_manifest, spelled_as_on_disk


class References:
    """A manifest has `text` in every row, `rttm` in every row, or both."""

    def __init__(self, manifest: Path) -> None:
        first = next(read_manifest(manifest)).fields
        has_turns = bool(first.get("rttm"))
        self.has_texts = "text" in first or not has_turns
        self.rows = list(read_manifest(manifest, required=["text"] * self.has_texts + ["rttm"] * has_turns))
        folder = manifest.parent
        self.turns = [
            der.read_rttm(folder / spelled_as_on_disk(row.fields["rttm"].strip(), folder), row.audio.stem)
            for row in self.rows
            if has_turns
        ]
        self.headings = ["Error rate %", "95% interval"] * self.has_texts + ["DER %"] * has_turns
        self.method = " ".join([wer.NORMALISER] * self.has_texts + [der.METHOD] * has_turns)

    def score(
        self, outcomes: Sequence[Transcript | str], options: Sequence[Options]
    ) -> tuple[list[str], list[dict[str, Any]], Counter[str]]:
        """Return a cell for each heading, the details of each file, and how often each word is said.

        All of a failed file counts as lost.
        """
        said: Counter[str] = Counter()
        word_errors, speaker_errors, details = [], [], []
        for index, (row, outcome, asked) in enumerate(zip(self.rows, outcomes, options, strict=True)):
            detail: dict[str, Any] = {"audio": row.fields["audio"]}
            if isinstance(outcome, str):
                detail["error"], outcome = outcome, Transcript(segments=(), language=None, duration=0)
            detail["text"] = outcome.text
            if self.has_texts:
                language = asked.target_language or asked.language or outcome.language
                comparison = wer.Comparison(row.fields["text"], outcome.text, language)
                word_errors.append(comparison.errors)
                said.update(() if "error" in detail else comparison.expected)
                detail |= {"reference": row.fields["text"], **vars(word_errors[-1])}
                detail["differences"] = list(comparison.differences())
            if self.turns:
                speaker_errors.append(der.count_speaker_errors(_within(self.turns[index], asked), outcome.turns))
                detail |= vars(speaker_errors[-1])
            details.append(detail)
        cells = []
        if self.has_texts:
            cells += [
                f"{wer.error_rate(word_errors):.2f}",
                "{:.2f} to {:.2f}".format(*wer.interval(word_errors)),
            ]
        if self.turns:
            cells.append(f"{der.error_rate(speaker_errors):.2f}")
        return cells, details, said


def _within(turns: Sequence[Turn], options: Options) -> list[Turn]:
    clipped = (Turn(max(t.start, options.start), min(t.end, options.end or math.inf), t.speaker) for t in turns)
    return [turn for turn in clipped if turn.start < turn.end]
