"""Error rates against reference texts, and how far to trust them. Needs the `eval` extra."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import jiwer
import numpy as np
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

from asr.utils import parse_language

NORMALISER = (
    "Whisper's English normaliser for English, else its basic one with combining marks kept; "
    "Chinese and Japanese are scored by character, other text by word."
)

_RESAMPLES = 2000
_SEED = 0
_CONTEXT_UNITS = 3

_HAN_AND_KANA = "\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_UNIT = re.compile(rf"[{_HAN_AND_KANA}]|[^\s{_HAN_AND_KANA}]+")

_normalise_english = EnglishTextNormalizer()
_normalise_other = BasicTextNormalizer(preserve_marks=True)  # or each vowel sign of Hindi would end a word


@dataclass(frozen=True)
class Errors:
    """Substitutions, deletions and insertions in one file, and the words or characters of its reference."""

    errors: int
    units: int


class Comparison:
    """Two texts, aligned. The language chooses the normaliser, and the script the unit, so mixed text is fair."""

    def __init__(self, reference: str, hypothesis: str, language: str | None) -> None:
        is_english = bool(language and parse_language(language).code == "en")
        self.expected, self.heard = scored_units(reference, is_english), scored_units(hypothesis, is_english)
        edits = jiwer.process_words(" ".join(self.expected), " ".join(self.heard))
        self.errors = Errors(edits.substitutions + edits.deletions + edits.insertions, len(self.expected))
        self.chunks = edits.alignments[0]

    def differences(self) -> Iterator[dict[str, str]]:
        """Yield each run of errors, in normalised words, between a few words of the reference."""
        runs = (list(run) for is_equal, run in groupby(self.chunks, lambda each: each.type == "equal") if not is_equal)
        for run in runs:
            start, stop = run[0].ref_start_idx, run[-1].ref_end_idx
            yield {
                "before": " ".join(self.expected[max(0, start - _CONTEXT_UNITS) : start]),
                "reference": " ".join(self.expected[start:stop]),
                "heard": " ".join(self.heard[run[0].hyp_start_idx : run[-1].hyp_end_idx]),
                "after": " ".join(self.expected[stop : stop + _CONTEXT_UNITS]),
            }


def count_errors(reference: str, hypothesis: str, language: str | None) -> Errors:
    return Comparison(reference, hypothesis, language).errors


def scored_units(text: str, is_english: bool) -> list[str]:
    if is_english:  # its rules for contractions know only the straight apostrophe
        return _UNIT.findall(_normalise_english(text.replace("’", "'")))
    return _UNIT.findall(_normalise_other(text))


def error_rate(counts: Iterable[Errors]) -> float:
    """Return the WER: all errors over all units, in percent."""
    return _pooled_percent(_table(counts))


def interval(counts: Iterable[Errors]) -> tuple[float, float]:
    """Return the 95% bootstrap interval of `error_rate`. Whole files are drawn, since errors within one go together."""
    return _middle_95_percent(_resampled_rates(_table(counts)))


def paired_interval(counts_a: Iterable[Errors], counts_b: Iterable[Errors]) -> tuple[float, float]:
    """Return the 95% interval of a's rate minus b's, in points, for the same files in the same order."""
    table_a, table_b = _table(counts_a), _table(counts_b)
    if table_a.shape != table_b.shape:
        raise ValueError(f"A paired interval needs the same files, not {table_a.shape[1]} and {table_b.shape[1]}.")
    return _middle_95_percent(_resampled_rates(table_a) - _resampled_rates(table_b))


def _table(counts: Iterable[Errors]) -> np.ndarray:
    """Return a row of errors and a row of units, with a column for each file."""
    return np.array([(count.errors, count.units) for count in counts], dtype=np.int64).reshape(-1, 2).T


def _pooled_percent(table: np.ndarray) -> float:
    errors, units = table.sum(axis=1)
    return float(100 * errors / max(units, 1))  # text invented over silence must still show


def _resampled_rates(table: np.ndarray) -> np.ndarray:
    """Return the rates of bootstrap draws. Tables of one length get the same draws, which pairs them."""
    generator = np.random.default_rng(_SEED)
    file_count = table.shape[1]
    draws = (generator.integers(file_count, size=file_count) for _ in range(_RESAMPLES))
    return np.array([_pooled_percent(table.take(files, axis=1)) for files in draws])


def _middle_95_percent(rates: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(rates, [2.5, 97.5])
    return float(low), float(high)
