"""The likeliest language of each stretch of speech, given a detector's probabilities and the languages so far."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# A detector takes an accent for the speaker's own language, and hardly ever takes another language for English.
ENGLISH_ODDS = 4.0
ACCENT_SECONDS = 2.5  # in less speech than this, English is no likelier to be underrated than any other language
KNOWN_ODDS = 3.0  # for a language that the recording has had, or that the caller has listed
MISTAKEN_ODDS = 0.1  # for a language that is easily mistaken for a known one, or is a usual guess for unclear speech
USUAL_GUESSES = frozenset(("la", "nn", "cy", "haw", "mi"))
FIRST_ODDS = {"ur": 1 / 3}  # it is hard to tell from Hindi, which has about three times as many speakers
LEAST_PROBABILITY = 1e-4
# What a change of language costs, in nats of evidence.
NEW_NATS = 2.0
RETURN_NATS = 1.0

_KIN = (
    "hi ur mr ne pa sa, no nn sv da, es gl ca, pt gl, id ms jw su, hr sr bs sl, bg mk, cs sk, ru uk be, zh yue, nl af"
)
KIN = [frozenset(group.split()) for group in _KIN.split(",")]


def are_kin(language: str, other: str) -> bool:
    return any(language in group and other in group for group in KIN)


class Path(NamedTuple):
    languages: list[str]  # one for each stretch
    is_settled: bool  # no later speech could change them


@dataclass(frozen=True)
class LanguageChain:
    """A hidden Markov chain whose states are the `allowed` languages among a detector's `codes`."""

    codes: Sequence[str]
    allowed: Collection[str]
    known: Collection[str] = ()
    current: str | None = None

    def shares(self, probabilities: np.ndarray, speech_seconds: np.ndarray) -> np.ndarray:
        """[stretches, codes] -> the same, with what is known beforehand taken into account."""
        kin = {code for group in KIN if group.intersection(self.known) for code in group}
        mistaken = kin | USUAL_GUESSES
        unusual = FIRST_ODDS | dict.fromkeys(mistaken, MISTAKEN_ODDS) | dict.fromkeys(self.known, KNOWN_ODDS)
        odds = [unusual.get(code, 1.0) for code in self.codes]
        accent_odds = ENGLISH_ODDS ** np.minimum(speech_seconds[:, None] / ACCENT_SECONDS, 1)
        is_english = np.array([code == "en" and (code in self.known or not self.known) for code in self.codes])
        weighted = (probabilities + LEAST_PROBABILITY) * np.maximum(odds, is_english * accent_odds)
        return weighted / weighted.sum(1, keepdims=True)

    def evidence(self, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the nats for each language in each stretch: [stretches, codes]."""
        is_allowed = np.array([code in self.allowed for code in self.codes])
        return np.where(is_allowed, weights[:, None] * np.log(shares), -np.inf)

    def best_path(self, evidence: np.ndarray, change_factors: Sequence[float]) -> Path:
        """Run Viterbi's algorithm. A change into a stretch costs its factor times the usual."""
        entry_nats = np.array([RETURN_NATS if code in self.known else NEW_NATS for code in self.codes])
        states = np.arange(len(self.codes))
        scores = np.where([code == self.current for code in self.codes], 0, -change_factors[0] * entry_nats)
        scores, sources = scores + evidence[0], []
        for own, factor in zip(evidence[1:], change_factors[1:], strict=True):
            changed = scores.max() - factor * entry_nats
            sources.append(np.where(changed > scores, scores.argmax(), states))
            scores = np.maximum(scores, changed) + own
        path = [int(scores.argmax())]
        for source in reversed(sources):
            path.append(source[path[-1]])
        lead = scores.max() - np.delete(scores + entry_nats, path[0]).max(initial=-np.inf)
        return Path([self.codes[state] for state in reversed(path)], bool(lead >= 0))
