"""One turn's text: drafts of its growing audio, the words that they agree on, and a checked decode at each end."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from asr.audio.window import MAYBE_SPEECH, SPEECH, Window, frames
from asr.core.results import Notice, Segment, Transcript
from asr.live import agreement
from asr.live.drafts import Decode, Opening
from asr.live.interface import LiveEvent
from asr.live.turns import Turn
from asr.live.words import joined, retimed, sentences
from asr.pipeline.cutter import MARGIN_FRAMES
from asr.pipeline.language import CLEAR_FROM
from asr.pipeline.plan import Plan

# New audio that a draft waits for. A busy engine gets only the drafts that making words final needs.
STEP_SECONDS = 0.3
BUSY_STEP_SECONDS = 0.7
FADED_SECONDS = 0.3  # a draft with this much silence at its end has heard the last word whole
PAUSE_FRAMES = frames(0.9)  # within a turn, this makes every word before it final

# A window that has grown to this length is cut, so that it keeps the last few seconds of final words as context.
TRIM_FRAMES = frames(9)
LEAST_CONTEXT_SECONDS, MOST_CONTEXT_SECONDS = 2.0, 5.0
REWRITTEN_WORDS = 2  # of the final ones, in each draft, so that a hotword of several words is followed from its start
EARLIER_WORDS = 30  # are shown to the model after a cut that leaves it no audio as context
# A window that is longer still has its first part decoded as a file.
BEHIND_FRAMES = frames(20)
UNTIMED_FRAMES = frames(6)  # words with no times become final in no other way
WHOLE_TURN_FRAMES = frames(30)

TELLING_SECONDS = 2.0  # less speech than this, a "yes" or a cough, tells little of the language
SETTLING_SECONDS = 5.0  # while the speaker goes on, there is no hurry to settle it


def longest_frames(turn: Turn) -> int:
    """Return how long an open turn's window may be before a part of it must be decoded."""
    if not turn.settings.incremental:
        return WHOLE_TURN_FRAMES
    return BEHIND_FRAMES if turn.plan.times_follow_speech else UNTIMED_FRAMES


class HeardLanguages:
    """Carries a session's languages over to later audio, which may be too brief to show its own."""

    def __init__(self) -> None:
        self._heard = defaultdict[str, list[str]](list)  # by model, since each knows its own. The latest is last

    def of(self, plan: Plan) -> list[str]:
        return self._heard[plan.name]

    def note(self, plan: Plan, decode: Decode, least_speech_seconds: float) -> None:
        code = decode.words[-1].language if decode.words else None
        if code and decode.doubted_from is None and decode.window.speech_seconds() >= least_speech_seconds:
            self._heard[plan.name] = [*(each for each in self.of(plan) if each != code), code]


class TurnText:
    """Says which decode is due, takes its words, and sends them as events."""

    def __init__(self, turn: Turn, languages: HeardLanguages, emit: Callable[[LiveEvent], None]) -> None:
        self._turn, self._languages, self._emit = turn, languages, emit
        self._finals: list[Segment] = []  # a word each
        self._passed = 0  # how many of those lie before the window
        self._earlier_text = ""
        self._tentative: list[Segment] = []
        self._shown_text: str | None = ""  # None once final words have overtaken it
        self._drafted_until = turn.start
        self._last_draft: tuple[Plan, Decode] | None = None
        self._failed_drafts = 0  # in a row
        self._warnings: list[Notice] = []

    def transcript(self) -> Transcript:
        turn = self._turn
        return Transcript(
            segments=tuple(sentences(self._finals)),
            language=self._finals[-1].language if self._finals else turn.plan.language,
            duration=turn.end,
            warnings=tuple(dict.fromkeys([*turn.plan.warnings, *self._warnings])),
            model=turn.plan.name,
        )

    @property
    def final_until(self) -> float:
        return self._finals[-1].end if self._finals else self._turn.start

    def next_cut(self) -> int | None:
        """Return the frame up to which the window is to be finished now, if any."""
        turn, window, longest = self._turn, self._turn.window, longest_frames(self._turn)
        if not turn.is_open:
            return len(window.voice)
        if len(window.voice) > longest:
            after_finals = min(frames(self.final_until - window.start), longest - MARGIN_FRAMES)
            return window.best_cut(max(longest // 2, after_finals), longest)
        has_paused = len(window.voice) > PAUSE_FRAMES and window.voice[-PAUSE_FRAMES:].max() < MAYBE_SPEECH
        return len(window.voice) - MARGIN_FRAMES if turn.settings.incremental and has_paused else None

    def is_draft_due(self) -> bool:
        window = self._turn.window
        new_seconds = window.end - self._drafted_until
        if not self._turn.settings.incremental or new_seconds < STEP_SECONDS:
            return False
        if not window.speech_seconds(self._drafted_until - FADED_SECONDS - window.start, threshold=SPEECH):
            return False
        return new_seconds >= BUSY_STEP_SECONDS or self._turn.plan.engine.is_engine_idle

    @property
    def drafts_keep_failing(self) -> bool:
        return self._failed_drafts >= 2

    def next_plan(self) -> Plan:
        plan = self._turn.plan
        return plan.for_live_decode(self._earlier_text, self._languages.of(plan))

    def take_draft(self, decode: Decode, plan: Plan, asked: Plan) -> None:
        """Make final what this draft and the last agree on. `plan` was made from `asked`, the turn's plan then."""
        window = decode.window
        self._drafted_until = window.end
        self._failed_drafts = self._failed_drafts + 1 if decode.needs_retry else 0
        if decode.needs_retry or not self._accept(decode):
            self._last_draft = None
            return
        self._languages.note(self._turn.plan, decode, SETTLING_SECONDS)
        words = agreement.unheard(decode.words, self._finals[self._passed :])
        is_clear = max(plan.language_probabilities.values(), default=1) >= CLEAR_FROM
        is_telling = window.speech_seconds() >= (TELLING_SECONDS if is_clear else SETTLING_SECONDS)
        knows_language = not plan.candidates or plan.earlier_languages or is_telling
        can_be_final = knows_language and plan.times_follow_speech
        count = agreement.count_final(words, self._tentative, window.end) if can_be_final else 0
        if decode.doubted_from is not None:
            count = min(count, sum(word.end <= decode.doubted_from for word in words))
        self._make_final(words[:count], decode, words[count - 1].end if count else 0)
        self._show(words[count:])
        self._last_draft = asked, decode
        self._trim()

    def opening(self, window: Window) -> Opening | None:
        """Return the last draft's tokens for its final words, but for the last few, if they hold for this window."""
        if self._last_draft is None:
            return None
        plan, draft = self._last_draft
        count = len(draft.openings) - len(self._tentative) - REWRITTEN_WORDS
        holds = plan is self._turn.plan and draft.window.start == window.start
        return draft.openings[count - 1] if holds and count > 0 else None

    def take_final(self, decode: Decode, is_whole_turn: bool) -> None:
        """Make all the words of a checked decode final, if they are speech."""
        if self._accept(decode) or (is_whole_turn and self._turn.is_committed):
            self._languages.note(self._turn.plan, decode, TELLING_SECONDS)
            self._make_final(agreement.unheard(decode.words, self._finals[self._passed :]), decode, math.inf)
        else:
            self._warnings += decode.warnings_if_rejected()

    def let_go(self, window: Window) -> None:
        """Drop the first part of the turn's audio, whose words are final."""
        turn = self._turn
        self._show([word for word in self._tentative if word.start >= window.end and turn.is_open])
        turn.drop(len(window.voice))
        self._passed, self._failed_drafts = len(self._finals), 0
        self._earlier_text = "".join(word.text for word in self._finals[-EARLIER_WORDS:])

    def _accept(self, decode: Decode) -> bool:
        """Whether a decode is of speech. The first that is shows the turn to be real."""
        is_speech = len(self._finals) > self._passed or decode.is_speech(self._turn.plan)
        self._turn.is_speech |= is_speech
        return is_speech

    def _make_final(self, words: Sequence[Segment], decode: Decode, until: float) -> None:
        """Send the words, and keep what the decode warns of between the last final word and `until`."""
        for notice in decode.warnings if until else ():
            self._warn(notice, self.final_until, until)
        count = len(self._finals)
        for word in words:
            start = max(word.start, self.final_until)
            self._finals.append(retimed(word, start, max(start, word.end)))
        if words:
            segment = joined(self._finals[count:])
            self._emit(LiveEvent("final", self._turn.number, segment.text, segment.start, segment.end, segment))
            self._shown_text = None if self._shown_text else self._shown_text

    def _warn(self, notice: Notice, since: float, until: float) -> None:
        if notice.start is not None and notice.end is not None:
            if notice.end <= since or notice.start >= until:
                return
            start, end = max(notice.start, since), min(notice.end, until)
            last = self._warnings[-1] if self._warnings else None
            goes_on = last and last.message == notice.message and last.end == start
            notice = replace(self._warnings.pop(), end=end) if goes_on else replace(notice, start=start, end=end)
        self._warnings.append(notice)

    def _show(self, words: list[Segment]) -> None:
        self._tentative, text = words, "".join(word.text for word in words)
        if text != self._shown_text:
            self._shown_text = text
            start, end = (words[0].start, words[-1].end) if words else (None, None)
            timed = tuple(each for word in words for each in word.words)
            self._emit(LiveEvent("tentative", self._turn.number, text, start, end, tentative_words=timed))

    def _trim(self) -> None:
        window = self._turn.window
        final_seconds = self.final_until - window.start
        first, stop = frames(final_seconds - MOST_CONTEXT_SECONDS), frames(final_seconds - LEAST_CONTEXT_SECONDS)
        if len(window.voice) < TRIM_FRAMES or stop < 2 * MARGIN_FRAMES:
            return
        self._turn.drop(window.best_cut(max(first, MARGIN_FRAMES), stop))
        start, self._earlier_text = self._turn.window.start, ""
        self._passed += sum(
            word.start + word.end < 2 * start and word.end < start + FADED_SECONDS
            for word in self._finals[self._passed :]
        )
