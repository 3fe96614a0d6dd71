"""Judging an attempt against its audio: hallucinations, missing speech, repetition and low confidence."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from statistics import fmean

from asr.audio.window import MAYBE_SPEECH, SPEECH, frames
from asr.contract.family import Phrase
from asr.contract.thresholds import Thresholds
from asr.pipeline.attempt import Attempt

TIMESTAMP_SLACK_SECONDS = 0.3
SHORTEST_WORD_SECONDS = 0.09  # of clear voice
CLEAR_SHARE = 0.35  # of the voice activity. More is clear in speech, and less in music
EARLIEST_RESUME = 0.25  # of the window: a model that stops sooner is in trouble, and its timestamp is not trusted
# What a second of speech costs in `cost`, when it has no text, and when its text repeats.
MISSING_NATS = 6.0
REPEATED_NATS = 3.0
ONE_ROUND_SECONDS = 1.5  # a loop is written once, which is likely to be right for this much audio
SENTENCE_WORDS = 4  # a shorter phrase may well come again
CUT_TOKENS = 2  # that a cut within speech may add: the model guesses a word on either side

_WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3000-\u9fff.,;:!?।，！？\"“”«»()…-]+")
_THREE_TIMES_RUNNING = re.compile(r"(?<!\S)(\S+ (?:\S+ ){1,11})\1\1")
_EIGHT_WORDS_AGAIN = re.compile(r"(?<!\S)((?:\S+ ){8}).*(?<!\S)\1")

Stretch = tuple[float, float]  # seconds within the window


class Fault(StrEnum):
    REPETITION = "repetition"
    MISLEADING_PROMPT = "led astray by the prompt"
    EARLY_STOP = "early stop"
    TOKEN_LIMIT = "token limit"
    MISSING_TEXT = "missing text"
    DOUBTFUL_FRAGMENT = "a doubtful fragment"
    DOUBTFUL_WORDS = "doubtful words"
    LOW_CONFIDENCE = "low confidence"
    ECHO = "a phrase that comes again"
    FEW_TOKENS = "few tokens for the speech"


@dataclass(frozen=True)
class Diagnosis:
    attempt: Attempt
    contested: Fault | None = None  # a suspicion that a retry bore out, without being good enough to replace the text

    @cached_property
    def faults(self) -> list[Fault]:
        """What a retry might mend, the gravest first."""
        if self.is_certainly_no_speech:
            return []
        is_fragment = self.attempt.window.speech_seconds() < self._thresholds.fragment_seconds
        found = {
            Fault.REPETITION: self.is_repetitive,
            Fault.MISLEADING_PROMPT: self.attempt.instruction.context and self.is_low_confidence and self.gaps,
            Fault.EARLY_STOP: self.resume_seconds is not None,
            Fault.TOKEN_LIMIT: self.hit_token_limit,
            Fault.MISSING_TEXT: self.gaps,
            Fault.DOUBTFUL_FRAGMENT: self._is_doubtful and is_fragment,
            Fault.DOUBTFUL_WORDS: self._is_doubtful and not is_fragment,
            Fault.LOW_CONFIDENCE: self.is_low_confidence,
            Fault.ECHO: self.repeats_phrase,
            Fault.FEW_TOKENS: self.thin_phrases,
        }
        return [fault for fault, is_found in found.items() if is_found]

    @cached_property
    def cost(self) -> float:
        """The evidence against the attempt, in nats: its text's surprise, and the speech that it does not explain.

        Text earns nothing by its length beyond the speech that it covers. Tokens count as English ones, or in a script
        that takes many, leaving speech out would cost less than writing it.
        """
        attempt = self.attempt
        surprise = -sum(attempt.paced_tokens(phrase) * attempt.mean_logprob_of(phrase) for phrase in attempt.phrases)
        missing_seconds = sum(self._speech_seconds(*stretch) for stretch in self._between_phrases())
        missing_seconds += sum(self._excess_seconds(phrase, self._usual_pace) for phrase in self.phrases)
        is_repeated = self.is_repetitive or self.repeats_phrase or self.hit_token_limit
        repeated_seconds = max(ONE_ROUND_SECONDS / 2, attempt.window.seconds - ONE_ROUND_SECONDS) if is_repeated else 0
        return surprise + MISSING_NATS * missing_seconds + REPEATED_NATS * repeated_seconds

    @property
    def spoken_tokens(self) -> float:
        """Those of the kept text that are not punctuation, counted as English ones."""
        return sum(self.attempt.paced_tokens(phrase, punctuation=False) for phrase in self.phrases)

    # Hallucinations. Text is dropped only where voice activity and a second, independent sign agree that nobody spoke.

    @cached_property
    def phrases(self) -> list[Phrase]:
        """Those that are kept."""
        if self.is_hallucination:
            return []
        return [phrase for phrase in self.attempt.phrases if not self._is_hallucinated_phrase(phrase)]

    @cached_property
    def is_hallucination(self) -> bool:
        is_doubted = self.is_low_confidence or self.is_repetitive
        return self.is_certainly_no_speech or (self.has_weak_voice and is_doubted)

    @cached_property
    def is_certainly_no_speech(self) -> bool:
        return self.has_weak_voice and (self._model_hears_nobody or self.attempt.window.is_steady())

    @cached_property
    def has_weak_voice(self) -> bool:
        if self.attempt.options.no_speech_threshold is None:
            return False
        window = self.attempt.window
        clear_seconds = window.clear_seconds()
        is_mostly_unclear = clear_seconds < min(CLEAR_SHARE * window.speech_seconds(), self._thresholds.gap_seconds)
        return clear_seconds < SHORTEST_WORD_SECONDS or is_mostly_unclear

    @property
    def _model_hears_nobody(self) -> bool:
        threshold = self.attempt.options.no_speech_threshold
        return threshold is not None and self.attempt.no_speech_probability > threshold

    def _is_hallucinated_phrase(self, phrase: Phrase) -> bool:
        attempt, slack = self.attempt, TIMESTAMP_SLACK_SECONDS
        start, end = attempt.bounds(phrase)
        if attempt.options.no_speech_threshold is None:
            return False
        if attempt.window.speech_seconds(start - slack, end + slack, MAYBE_SPEECH):
            return False
        return (
            self._is_low(attempt.mean_logprob_of(phrase))
            or self._model_hears_nobody
            or attempt.window.is_steady(start, end)
        )

    # Repetition and doubt

    @property
    def is_repetitive(self) -> bool:
        """A loop, or someone who really does repeat themselves: the text alone cannot tell which."""
        attempt, threshold = self.attempt, self.attempt.options.compression_ratio_threshold
        return threshold is not None and (attempt.loop_index is not None or attempt.compression_ratio > threshold)

    @cached_property
    def repeats_phrase(self) -> bool:
        """Whether a phrase comes again at once, or a long one anywhere.

        If it was really repeated, the model has probably lost count. If not, one copy stands in for other speech.
        """
        return _repeats(self._bare_texts)

    def is_contested_by(self, retry: list["Diagnosis"], fault: Fault) -> bool:
        """Whether a retry that lost has still shown the fault to be real."""
        if not retry or any(part.is_repetitive for part in retry):
            return False
        if fault is Fault.ECHO:
            return not _repeats([text for part in retry for text in part._bare_texts])
        return fault is Fault.FEW_TOKENS and extra_tokens(retry, than=[self]) >= self._thresholds.found_tokens

    def is_echoed_by(self, later: "Diagnosis") -> bool:
        return _EIGHT_WORDS_AGAIN.search("".join(self._bare_texts + later._bare_texts)) is not None

    @cached_property
    def _bare_texts(self) -> list[str]:
        """Each phrase in lower case and without punctuation, with a space after every word."""
        texts = (self.attempt.text(each.first, each.stop).lower() for each in self.phrases)
        return ["".join(f"{word} " for word in _WORD.findall(text)) for text in texts]

    @property
    def is_low_confidence(self) -> bool:
        return self._is_low(self.attempt.mean_logprob)

    @cached_property
    def _is_doubtful(self) -> bool:
        attempt = self.attempt
        logprobs = [attempt.hypothesis.logprobs[index] for index in attempt.text_indices]
        return bool(logprobs) and self._is_low(fmean(logprobs) / self._thresholds.doubtful_share)

    def _is_low(self, mean_logprob: float) -> bool:
        threshold = self.attempt.options.logprob_threshold
        return threshold is not None and self._thresholds.logprob_scale * mean_logprob < threshold

    # Missing speech

    @property
    def hit_token_limit(self) -> bool:
        return not self.attempt.hypothesis.ended and self.attempt.loop_index is None

    @cached_property
    def resume_seconds(self) -> float | None:
        """Where the model stopped, if it closed a phrase there and speech goes on."""
        if not self.phrases or self.is_repetitive:
            return None
        last, window = self.phrases[-1], self.attempt.window
        if last.end is None or last.end < max(EARLIEST_RESUME * window.seconds, window.lead_in_seconds):
            return None
        # A last word or two are better left to the next window's lead-in than decoded alone.
        announces_more = last.stop < len(self.attempt.hypothesis.tokens) and not window.is_continued
        least_seconds = self._thresholds.announced_gap_seconds if announces_more else self._thresholds.gap_seconds
        return last.end if window.clear_seconds(last.end) >= least_seconds else None

    @cached_property
    def gaps(self) -> list[Stretch]:
        """The stretches of speech that have no text over them, or far too little."""
        if self.is_hallucination:
            return []
        thresholds = self._thresholds
        least_seconds = thresholds.gap_seconds if self.phrases else SHORTEST_WORD_SECONDS
        gaps = [stretch for stretch in self._between_phrases() if self._speech_seconds(*stretch) >= least_seconds]
        for phrase in self.phrases:
            if self._excess_seconds(phrase, thresholds.slowest_tokens_per_second) >= thresholds.unexplained_seconds:
                gaps.append(self.attempt.bounds(phrase))
        return sorted(gaps)

    @property
    def may_hide_a_gap(self) -> bool:
        """Whether a phrase has room for skipped speech, which only alignment can find."""
        thresholds = self._thresholds
        excess = (self._excess_seconds(phrase, thresholds.brisk_tokens_per_second) for phrase in self.phrases)
        is_translation = self.attempt.instruction.to_language  # whose words do not follow the speech
        return not (is_translation or self.is_repetitive) and max(excess, default=0) >= thresholds.gap_seconds

    @cached_property
    def thin_phrases(self) -> list[Stretch]:
        """Overlong words, or else phrases that span a pause with few tokens. A repeat may be written only once."""
        least_seconds = self._thresholds.gap_seconds
        overlong = [each for each in self.attempt.overlong_words if self._speech_seconds(*each) >= least_seconds]
        if overlong:
            return overlong
        window = self.attempt.window
        slow = [phrase for phrase in self.phrases if self._excess_seconds(phrase, self._usual_pace)]
        stretches = [window.speech_within(*self.attempt.bounds(phrase)) for phrase in slow]
        return [(start, end) for start, end in stretches if window.part(frames(start), frames(end)).pauses()]

    def _between_phrases(self) -> list[Stretch]:
        bounds = [self.attempt.bounds(phrase) for phrase in self.phrases]
        starts = [0.0, *(end for _, end in bounds)]
        ends = [*(start for start, _ in bounds), self.attempt.window.seconds]
        return list(zip(starts, ends, strict=True))

    def _excess_seconds(self, phrase: Phrase, tokens_per_second: float) -> float:
        """Return how much of the speech under a phrase its tokens cannot fill, at this pace."""
        filled_seconds = self.attempt.paced_tokens(phrase) / tokens_per_second
        return max(0.0, self._speech_seconds(*self.attempt.bounds(phrase)) - filled_seconds)

    def _speech_seconds(self, start: float, end: float) -> float:
        """Return the seconds of clear speech, less the lead-in, whose words the window before has."""
        window = self.attempt.window
        return window.clear_seconds(max(start, window.lead_in_seconds), end)

    @property
    def _thresholds(self) -> Thresholds:
        return self.attempt.clip.model.thresholds

    @property
    def _usual_pace(self) -> float:
        return self._thresholds.usual_tokens_per_second


def _repeats(bare_texts: list[str]) -> bool:
    sentences = [text for text in bare_texts if text.count(" ") >= SENTENCE_WORDS]
    has_twin = len({*sentences}) < len(sentences) or any(text == following for text, following in pairwise(bare_texts))
    return has_twin or any(each.search("".join(bare_texts)) for each in (_THREE_TIMES_RUNNING, _EIGHT_WORDS_AGAIN))


def cost_beside(parts: list[Diagnosis], rivals: list[Diagnosis]) -> float:
    """Return the cost of some parts, with the speech that rivals on the same audio show them to have skipped.

    A skipped clause can hide under a long phrase's timestamps, and costs no surprise. Several more words give it away,
    if the model is sure of them and there is speech enough for them.
    """
    cost, thresholds = sum(part.cost for part in parts), parts[0].attempt.clip.model.thresholds
    is_sure = not any(each.is_repetitive or each.is_low_confidence for each in rivals if each.phrases)
    found = extra_tokens(rivals, than=parts)
    if is_sure and found >= thresholds.found_tokens and any(part.may_hide_a_gap for part in parts):
        return cost + MISSING_NATS * found / thresholds.usual_tokens_per_second
    return cost


def has_skipped_words(retry: list[Diagnosis], best: Diagnosis) -> bool:
    """Whether a retry's sound parts have words that an attempt lacks, though a gap in another hides the gain."""
    written = set("".join(best._bare_texts).split())

    def is_new(part: Diagnosis) -> bool:
        words = "".join(part._bare_texts).split()
        return not part.faults and 2 * sum(word in written for word in words) < len(words)

    found = sum(part.spoken_tokens for part in retry if is_new(part))
    return any(part.gaps for part in retry) and found >= best._thresholds.found_tokens


def extra_tokens(retry: list[Diagnosis], than: list[Diagnosis]) -> float:
    """Return how many more spoken tokens a retry has than other attempts, less those that its own cuts explain."""
    cuts_in_speech = sum(part.attempt.window.voice[0] >= SPEECH for part in retry[1:])
    more_tokens = sum(part.spoken_tokens for part in retry) - sum(part.spoken_tokens for part in than)
    return more_tokens - CUT_TOKENS * int(cuts_in_speech)
