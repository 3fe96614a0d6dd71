"""Following the language through a recording, from one sentence to the next.

A scout, which reads each utterance's rows of a window that is already encoded, proposes where the language changes.
The detector then hears those passages alone, and the window is cut only where it agrees.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from asr.audio.window import CLEAR_PAUSE_FRAMES, MAYBE_SPEECH, SPEECH, Window, frames, runs
from asr.contract.family import Family
from asr.core.languages import english_name
from asr.core.results import Notice
from asr.engine.requests import Clip
from asr.pipeline.detection import Frames, halves, probe_language, utterances
from asr.pipeline.fallback import WindowDecoder
from asr.pipeline.language_path import LanguageChain, Path, are_kin
from asr.pipeline.plan import Plan

log = logging.getLogger("sayso.checks")

# Passages whose language is not settled wait for more, up to this much.
MOST_WAITING_SECONDS = 45.0  # of speech
MOST_WAITING_PASSAGES = 8
OPENING_SECONDS = 6.0  # of speech, which the first language needs
SENTENCE_SECONDS = 2.0  # of speech, for which a detector's verdict counts once. Beyond, it grows with the root
TELLING_SECONDS = 1.5  # less speech gets no warning
# Of the cost of a change.
EAGER_FACTOR = 0.5  # with `language_per_window`
MIXED_FACTOR = 0.25  # for the scout, in a recording that has had two languages
LEAD_IN_FACTOR = 0.25  # after a lead-in, which is too short to outweigh more
# Shares of the probability.
SCOUT_NOISE = 0.02  # what a scout gives to any language by chance
OTHER_SHARE = 1 / 3  # of what it gives to new languages, which counts for any one of them
CLEAR_FROM = 0.85
MIXED_FROM = 0.15  # for the second language of a passage that may hold two
UNSURE_BELOW = 0.5
DOUBTED_BELOW = 0.3  # in one utterance
PLAINLY_NOT_BELOW = 0.05

Labelled = tuple[WindowDecoder, str | None]


@dataclass(frozen=True)
class _Passage:
    """Speech that seems to be in one language: a window, or a part of one."""

    whole: WindowDecoder
    bounds: Frames
    decoder: WindowDecoder
    probabilities: np.ndarray  # [languages]: all the detector's, so that speech in none of the candidates shows
    of_whole: np.ndarray  # the same for the whole window, if the detector has heard that


class LanguageTracker:
    """Takes a channel's windows in order, and gives them back with their languages once those are settled."""

    def __init__(self, plan: Plan, open_window: Callable[[Window], WindowDecoder]) -> None:
        self._plan, self._open = plan, open_window
        self._heard = list(plan.earlier_languages)  # the latest last
        self._waiting: list[_Passage] = []
        self._last_utterances: list[tuple[Window, np.ndarray]] = []  # with the scout's probabilities
        self._last_label: str | None = None
        self._asked: dict[tuple[Clip, Family], asyncio.Task[np.ndarray]] = {}  # ahead of their windows' turn

    def ask_ahead(self, decoder: WindowDecoder) -> None:
        """Start the probes of a whole window. They depend on no other window, so they need not wait for `add`."""
        plan, window = self._plan, decoder.window
        if plan.candidates and plan.detector and plan.scout and window.speech_seconds(threshold=MAYBE_SPEECH):
            questions: dict[Family, list[Frames | None]] = {plan.detector: [None]}
            questions[plan.scout] = [None, *utterances(window)]  # which may be the detector
            for model, parts in questions.items():
                self._asked[decoder.clip, model] = asyncio.create_task(probe_language(plan, model, decoder.clip, parts))

    def close(self) -> None:
        while self._asked:
            self._asked.popitem()[1].cancel()

    async def add(self, decoder: WindowDecoder) -> list[Labelled]:
        plan, window = self._plan, decoder.window
        if not plan.candidates:
            return [(decoder, plan.language)]
        if not (self._heard or self._waiting or window.speech_seconds(threshold=MAYBE_SPEECH)):
            return [(decoder, "en" if "en" in plan.candidates else plan.candidates[0])]  # silence has none
        self._waiting += await self._passages(decoder)
        for unused in [key for key in self._asked if key[0] is decoder.clip]:
            self._asked.pop(unused).cancel()
        languages, is_settled = self._best_path()
        speech_seconds = _speech_seconds([each.decoder.window for each in self._waiting]).sum()
        has_waited = speech_seconds >= MOST_WAITING_SECONDS or len(self._waiting) >= MOST_WAITING_PASSAGES
        return self._settle(languages) if is_settled or has_waited else []

    def finish(self) -> list[Labelled]:
        return self._settle(self._best_path().languages) if self._waiting else []

    def doubted_from(self) -> float | None:
        """Return the second from which the last window's speech may be turning to another language."""
        if not (self._plan.scout and self._last_utterances and self._heard):
            return None
        windows, probabilities = zip(*self._last_utterances, strict=True)
        chain = self._chain(self._plan.scout)
        if chain.current not in chain.codes:
            return None
        shares = chain.shares(np.array(probabilities), np.zeros(len(windows)))[:, chain.codes.index(chain.current)]
        doubted = runs(shares < DOUBTED_BELOW)
        return windows[doubted[-1][0]].start if doubted and doubted[-1][1] == len(windows) else None

    async def _passages(self, whole: WindowDecoder) -> list[_Passage]:
        """Return the window as it is, or its parts where the language may change within it."""
        plan, window, scout = self._plan, whole.window, self._plan.scout
        parts, of_whole = utterances(window), None
        groups = [[part] for part in parts]
        if scout:
            of_whole, *of_parts = await self._probe(scout, whole.clip, [None, *parts])
            if window.lead_in_frames and self._last_utterances:  # the window before has heard more of that utterance
                of_parts[0] = self._last_utterances[-1][1]
            self._last_utterances = [(window.part(*part), own) for part, own in zip(parts, of_parts, strict=True)]
            groups = self._proposed_groups(self._chain(scout, of_whole[None], _speech_seconds([window])), window, parts)
            of_whole = of_whole if scout is plan.detector else None
        heard = await asyncio.gather(*(self._hear(whole, group, of_whole) for group in groups))
        return [passage for passages in heard for passage in passages]

    async def _hear(self, whole: WindowDecoder, group: list[Frames], of_whole: np.ndarray | None) -> list[_Passage]:
        """Hear some utterances as one passage. If it may hold two languages, hear its parts."""
        assert self._plan.detector
        bounds = group[0][0], group[-1][1]
        if bounds[1] <= whole.window.lead_in_frames:
            return []
        is_whole = bounds == (0, len(whole.window.voice))
        decoder = whole if is_whole else self._open(whole.window.part(*bounds))
        own = of_whole if is_whole or of_whole is None else self._if_plainly_like(of_whole, decoder.window)
        if own is None:
            [own] = await self._probe(self._plan.detector, decoder.clip, [None])
        parts = group if len(group) > 1 else halves(whole.window, bounds, frames(SENTENCE_SECONDS))
        expects_one = is_whole and len(self._heard) < 2
        if expects_one or len(parts) == 1 or not self._may_be_mixed(own):
            return [_Passage(whole, bounds, decoder, own, own if of_whole is None else of_whole)]
        if not is_whole:
            decoder.close()
        heard = await asyncio.gather(*(self._hear(whole, [part], of_whole) for part in parts))
        return [passage for passages in heard for passage in passages]

    async def _probe(self, model: Family, clip: Clip, parts: Sequence[Frames | None]) -> np.ndarray:
        asked = self._asked.pop((clip, model), None)
        return await (asked or probe_language(self._plan, model, clip, parts))

    def _if_plainly_like(self, of_whole: np.ndarray, passage: Window) -> np.ndarray | None:
        """Return the scout's view of a passage that is plainly in its window's language. That saves encoding it."""
        inside = [
            (each, own) for each, own in self._last_utterances if passage.start <= each.start < passage.end - 0.01
        ]
        if not inside:
            return None
        windows, probabilities = zip(*inside, strict=True)
        mean = np.average(probabilities, axis=0, weights=_speech_seconds(windows))
        return mean if mean[of_whole.argmax()] >= CLEAR_FROM else None

    def _may_be_mixed(self, probabilities: np.ndarray) -> bool:
        codes = self._chain(self._plan.detector).codes
        second, first = np.argsort(probabilities)[-2:]
        return probabilities[second] >= MIXED_FROM and not are_kin(codes[first], codes[second])

    def _proposed_groups(self, chain: LanguageChain, window: Window, parts: list[Frames]) -> list[list[Frames]]:
        """Group the window's utterances that the scout takes to be in one language."""
        seconds = _speech_seconds([utterance for utterance, _ in self._last_utterances])
        probabilities = np.array([own for _, own in self._last_utterances])
        # It may see that an utterance is in none of the known languages, and not in which.
        of_other = OTHER_SHARE * probabilities[:, [code not in chain.known for code in chain.codes]].sum(1)
        codes = (*chain.codes, "other")
        chain = replace(chain, codes=codes, allowed=codes, current=None)
        evidence = chain.evidence(np.column_stack([probabilities, of_other]) + SCOUT_NOISE, seconds)
        # A change is likeliest at a long pause, and where there has been one before.
        factor = MIXED_FACTOR if len(self._heard) > 1 else self._eagerness
        factors = [factor * (1.5 - _pause_frames_at(window, first) / CLEAR_PAUSE_FRAMES) for first, _ in parts]
        if window.lead_in_frames:
            factors[1] = LEAD_IN_FACTOR
        labelled = zip(parts, chain.best_path(evidence, factors).languages, strict=True)
        return [[part for part, _ in run] for _, run in groupby(labelled, lambda pair: pair[1])]

    def _best_path(self) -> Path:
        chain, shares, seconds = self._weigh_waiting()
        sentences = seconds / SENTENCE_SECONDS
        evidence = chain.evidence(shares, np.minimum(sentences, np.sqrt(sentences)))
        languages, is_settled = chain.best_path(evidence, [self._eagerness] * len(seconds))
        own_shares = shares[range(len(shares)), [chain.codes.index(language) for language in languages]]
        is_clear_opening = seconds.sum() >= OPENING_SECONDS and np.average(own_shares, weights=seconds) >= CLEAR_FROM
        return Path(languages, is_settled and bool(self._heard or is_clear_opening))

    def _weigh_waiting(self) -> tuple[LanguageChain, np.ndarray, np.ndarray]:
        assert self._plan.detector
        probabilities = np.array([each.probabilities for each in self._waiting])
        seconds = _speech_seconds([each.decoder.window for each in self._waiting])
        chain = self._chain(self._plan.detector, np.array([each.of_whole for each in self._waiting]), seconds)
        return chain, chain.shares(probabilities, seconds), seconds

    def _settle(self, languages: Sequence[str]) -> list[Labelled]:
        """Give the waiting passages their languages. Those of one window and one language are joined again."""
        self._report_doubts(languages)
        labelled: list[Labelled] = []
        by_window = groupby(zip(self._waiting, languages, strict=True), lambda pair: (pair[0].whole, pair[1]))
        for (whole, language), run in by_window:
            passages = [passage for passage, _ in run]
            first, stop = passages[0].bounds[0], passages[-1].bounds[1]
            if language != self._last_label:
                first = max(first, whole.window.lead_in_frames)  # the lead-in is in the language before
                log.debug("%.1f s: the language is %s", whole.window.part(first, stop).start, language)
            elif first == whole.window.lead_in_frames:
                first = 0
            opened = {each.bounds: each.decoder for each in passages} | {(0, len(whole.window.voice)): whole}
            labelled.append((opened.get((first, stop)) or self._open(whole.window.part(first, stop)), language))
            self._heard = [*(each for each in self._heard if each != language), language]
            self._last_label = language
        unused = {decoder for each in self._waiting for decoder in (each.whole, each.decoder)}
        for decoder in unused - {decoder for decoder, _ in labelled}:
            decoder.close()
        self._waiting = []
        return labelled

    def _report_doubts(self, languages: Sequence[str]) -> None:
        plan, (chain, shares, seconds) = self._plan, self._weigh_waiting()
        if len(self._waiting) == 1 and not self._heard:  # it must not vouch for itself
            shares = self._chain(plan.detector).shares(self._waiting[0].probabilities[None], seconds)
        if not plan.language_probabilities:
            overall = np.average(shares, axis=0, weights=seconds)
            plan.language_probabilities = dict(zip(chain.codes, overall.tolist(), strict=True))
        for passage, own, speech_seconds, taken in zip(self._waiting, shares, seconds, languages, strict=True):
            is_doubted = own[chain.codes.index(taken)] < UNSURE_BELOW or taken not in plan.can.languages
            if is_doubted and speech_seconds >= TELLING_SECONDS:
                likeliest = chain.codes[own.argmax()] if own.max() >= UNSURE_BELOW else None
                _warn(plan, passage.decoder.window, likeliest, f"was taken to be {english_name(taken)}")

    def _chain(
        self, detector: Family | None, probabilities: np.ndarray | None = None, seconds: np.ndarray | None = None
    ) -> LanguageChain:
        """Return the chain for a detector. At the start, the language of most of this speech counts as known."""
        assert detector and detector.language_probe
        plan, codes = self._plan, tuple(detector.language_probe.tokens)
        is_only_a_label = not (plan.can.takes_language or plan.options.languages)
        known = {*self._heard, *(plan.candidates if plan.options.languages else ())}
        chain = LanguageChain(codes, codes if is_only_a_label else {*plan.candidates}, known, *self._heard[-1:])
        if known or probabilities is None or seconds is None:
            return chain
        return replace(chain, known={codes[np.argmax(seconds @ chain.shares(probabilities, seconds))]})

    @property
    def _eagerness(self) -> float:
        return EAGER_FACTOR if self._plan.options.language_per_window else 1.0


async def check_given_language(plan: Plan, decoder: WindowDecoder) -> bool:
    """Warn, and return False, if the speech is plainly not in the language that the model is told."""
    given, window, detector = plan.language, decoder.window, plan.detector
    if not (given and plan.options.language and plan.can.takes_language):
        return True
    if not (detector and detector.language_probe and given in detector.language_probe.tokens):
        return True
    if window.clear_seconds() < TELLING_SECONDS:
        return True
    chain = LanguageChain(tuple(detector.language_probe.tokens), allowed=[given], known=[given])
    [shares] = chain.shares(await probe_language(plan, detector, decoder.clip, [None]), _speech_seconds([window]))
    likeliest = chain.codes[shares.argmax()]
    if shares[chain.codes.index(given)] < PLAINLY_NOT_BELOW and not are_kin(given, likeliest):
        remark = f"was given as {english_name(given)}. That names what is spoken, and does not translate"
        _warn(plan, window, likeliest if shares.max() >= UNSURE_BELOW else None, remark)
        return False
    return True


def _warn(plan: Plan, window: Window, likeliest: str | None, remark: str) -> None:
    """Add a warning, or lengthen the same one of the window before."""
    message = f"the language {f'sounds like {english_name(likeliest)}' if likeliest else 'is unclear'}, "
    if likeliest and likeliest not in plan.can.languages:
        message += f"which the model {plan.name} lacks{plan.advice_for(likeliest)}"
    else:
        message += f"but {remark}"
    plan.warn_of(Notice("uncertain_language", message, window.start, window.end))


def _speech_seconds(windows: Sequence[Window]) -> np.ndarray:
    return np.array([window.speech_seconds() + 0.01 for window in windows])


def _pause_frames_at(window: Window, frame: int) -> int:
    around = window.voice[max(0, frame - CLEAR_PAUSE_FRAMES // 2) : frame + CLEAR_PAUSE_FRAMES // 2]
    return int(np.count_nonzero(around < SPEECH))
