"""Telling each window's language from its speech. A lasting change is followed, and one odd window is not."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby

import torch
from torch import Tensor

from asr.core.languages import english_name
from asr.core.results import Notice
from asr.engine.requests import Clip, ScoreRequest
from asr.pipeline.fallback import WindowDecoder
from asr.pipeline.task import Task
from asr.pipeline.window import MAYBE_SPEECH, Window, frames

log = logging.getLogger("sayso.checks")

# Windows wait for their language until they hold this much speech, or less if it is clear.
ENOUGH_SPEECH_SECONDS = 45.0
MOST_WINDOWS = 8
CLEAR_SPEECH_SECONDS = 6.0
TELLING_SPEECH_SECONDS = 2.0
LASTING_SPEECH_SECONDS = 12.0
# Shares of the probability.
UNSURE_BELOW = 0.5
STAYS_FROM = 0.3  # a window is in the language so far, if that has this much
LEFT_BELOW = 0.1  # and it clearly is not, if that has less
CLEAR_FROM = 0.7
BRIEF_CHANGE_FROM = 0.95  # for a change of language that has not lasted yet
HEARD_BEFORE_ODDS = 3.0  # a short utterance is weak evidence for a language that the recording has not had yet
SHORTEST_PASSAGE_FRAMES = frames(1.2)
ENDING_FRAMES = frames(8.0)

Labelled = tuple[WindowDecoder, str | None]


@dataclass(frozen=True)
class _Heard:
    decoder: WindowDecoder
    probabilities: Tensor  # [languages]: all the detector's, so that speech in none of the candidates shows

    @property
    def speech_seconds(self) -> float:
        return self.decoder.window.speech_seconds() + 0.01


class LanguageTracker:
    """Takes a channel's windows in order, and gives them back with their languages once those are settled."""

    def __init__(self, task: Task, open_window: Callable[[Window], WindowDecoder]) -> None:
        self._task, self._open = task, open_window
        self._language: str | None = None
        self._languages_heard: set[str] = set()
        self._undecided: list[_Heard] = []
        self._last: WindowDecoder | None = None  # in `_language`, but a change may turn out to have begun within it

    async def add(self, window: Window) -> list[Labelled]:
        decoder = self._open(window)
        if not self._task.candidates:
            return [(decoder, self._task.language)]
        if not (self._language or self._undecided or window.speech_seconds(threshold=MAYBE_SPEECH)):
            return [(decoder, "en" if "en" in self._task.candidates else self._task.candidates[0])]  # silence has none
        heard = await self._hear(decoder)
        self._undecided.append(heard)
        if self._task.detects_per_window:
            language = self._choose([self._undecided.pop()])
            self._report_other_languages([heard], language)
            return [(decoder, language)]
        if self._language and self._shares([heard])[self._language] >= STAYS_FROM:
            return await self._settle(self._language)
        if self._is_clear(self._undecided):
            return await self._settle(self._choose(self._undecided))
        speech_seconds = sum(each.speech_seconds for each in self._undecided)
        if speech_seconds >= ENOUGH_SPEECH_SECONDS or len(self._undecided) >= MOST_WINDOWS:
            return await self._settle(self._language or self._choose(self._undecided))
        return []

    async def finish(self) -> list[Labelled]:
        """Settle the windows that still wait. A change too late to have lasted counts if it is clear."""
        labelled: list[Labelled] = []
        if self._undecided:
            language, _ = self._best(self._undecided)
            began_earlier = self._last and await self._language_of_ending(self._last.window) == language
            is_change = self._language and (began_earlier or self._clear_language(self._undecided))
            labelled = await self._settle(language if is_change else self._language or self._choose(self._undecided))
        if not (self._last and self._language):
            return labelled
        ending_language = await self._language_of_ending(self._last.window)
        if ending_language and ending_language != self._language:
            return labelled + await self._divide(self._last, self._language, ending_language)
        return [*labelled, (self._last, self._language)]

    async def _language_of_ending(self, window: Window) -> str | None:
        """Return the language of a long window's last seconds, if it is clear. The detector goes by its start."""
        if len(window.voice) <= ENDING_FRAMES * (1 if window.lead_in_frames else 2):  # a short clip is spared this
            return None
        language, share = self._best(
            await self._sample([window.part(len(window.voice) - ENDING_FRAMES, len(window.voice))])
        )
        return language if share >= UNSURE_BELOW else None

    def _is_clear(self, windows: Sequence[_Heard]) -> bool:
        speech_seconds = sum(each.speech_seconds for each in windows)
        if self._language and speech_seconds < LASTING_SPEECH_SECONDS:
            return speech_seconds >= CLEAR_SPEECH_SECONDS and self._best(windows)[1] >= BRIEF_CHANGE_FROM
        return speech_seconds >= CLEAR_SPEECH_SECONDS and self._clear_language(windows) is not None

    async def _settle(self, language: str) -> list[Labelled]:
        """Give the waiting windows their language. The last of them waits on, for the one after it."""
        self._report_other_languages(self._undecided, language)
        decoders = [each.decoder for each in self._undecided]
        before, last = self._language, self._last
        self._undecided, self._language, self._last = [], language, decoders[-1]
        if not (last and before):
            return [(decoder, language) for decoder in decoders[:-1]]
        if language == before:
            return [(decoder, language) for decoder in [last, *decoders[:-1]]]
        log.debug("%.1f s: the language changes from %s to %s", decoders[0].window.start, before, language)
        labelled = await self._divide(last, before, language)
        if labelled[-1][1] == before:  # the change came later
            labelled += await self._divide(decoders.pop(0), before, language)
        labelled += [(decoder, language) for decoder in decoders]
        self._last = labelled.pop()[0] if labelled[-1][1] == language else None
        return labelled

    async def _divide(self, decoder: WindowDecoder, before: str, after: str) -> list[Labelled]:
        """Cut a window at the pause that best separates its speech in the one language from that in the other."""
        window, cuts = decoder.window, [decoder.window.lead_in_frames]
        for first, stop in window.pauses():
            if cuts[-1] + SHORTEST_PASSAGE_FRAMES <= first and stop <= len(window.voice) - SHORTEST_PASSAGE_FRAMES:
                cuts.append((first + stop) // 2)
        leads = []  # of the earlier language in each passage, as seconds
        for heard in await self._sample(window.split(cuts[1:])):
            shares = self._shares([heard])
            leads.append(
                heard.speech_seconds * (shares[before] - shares[after]) / (shares[before] + shares[after] + 1e-9)
            )
        totals = [0.0, *accumulate(leads)]
        count = totals.index(max(totals))
        if count in (0, len(leads)):
            return [(decoder, before if count else after)]
        decoder.close()
        first_part, second_part = window.split([cuts[count]])
        return [(self._open(first_part), before), (self._open(second_part), after)]

    async def _sample(self, windows: Sequence[Window]) -> list[_Heard]:
        """Hear stretches that are not to be decoded as they are."""
        decoders = [self._open(replace(window, lead_in_frames=0)) for window in windows]
        heard = await asyncio.gather(*map(self._hear, decoders))
        for decoder in decoders:
            decoder.close()
        return heard

    async def _hear(self, decoder: WindowDecoder) -> _Heard:
        task, clip = self._task, decoder.clip
        assert task.detector and task.detector.language_probe
        probe = task.detector.language_probe
        if task.detector is not task.model:
            clip = Clip(task.detector, clip.samples[: task.detector.encoder.max_samples], priority=clip.priority)

        async def detect() -> list[float]:
            scores = await task.ask(ScoreRequest(clip, probe.prompt, logits_at=[len(probe.prompt) - 1]))
            return scores.logits[0][list(probe.tokens.values())].softmax(0).tolist()

        try:
            probabilities = await task.checkpoint.answer(clip, "language", detect)
        finally:
            if clip is not decoder.clip:
                task.engine.release(clip, keep=False)
        return _Heard(decoder, torch.tensor(probabilities))

    def _shares(self, windows: Sequence[_Heard]) -> dict[str, float]:
        """Return each language's probability, with each window counting for as much speech as it holds."""
        assert self._task.detector and self._task.detector.language_probe
        codes = self._task.detector.language_probe.tokens
        prior = torch.tensor([HEARD_BEFORE_ODDS if code in self._languages_heard else 1.0 for code in codes])
        weighted = prior * sum(each.speech_seconds * each.probabilities for each in windows)
        return dict(zip(codes, (weighted / weighted.sum()).tolist(), strict=True))

    def _best(self, windows: Sequence[_Heard]) -> tuple[str, float]:
        shares = self._shares(windows)
        language = max(self._task.candidates, key=shares.__getitem__)
        return language, shares[language]

    def _unknown_language(self, windows: Sequence[_Heard]) -> str | None:
        """Return the language of the speech, if it is likely to be one that the model lacks."""
        shares, known = self._shares(windows), self._task.model.capabilities.languages
        unknown = {code: share for code, share in shares.items() if code not in known}
        is_telling = sum(each.speech_seconds for each in windows) > 1
        is_likely = sum(unknown.values()) > UNSURE_BELOW
        return max(unknown, key=unknown.__getitem__) if is_telling and is_likely else None

    def _clear_language(self, windows: Sequence[_Heard]) -> str | None:
        """Return the likeliest language, if it is clear by itself, or clearly not the language so far."""
        language, share = self._best(windows)
        is_telling = sum(each.speech_seconds for each in windows) >= TELLING_SPEECH_SECONDS
        has_left = self._language and self._shares(windows)[self._language] < LEFT_BELOW
        return language if is_telling and share >= (UNSURE_BELOW if has_left else CLEAR_FROM) else None

    def _report_other_languages(self, windows: Sequence[_Heard], taken: str) -> None:
        """Warn of windows that sound like a language which the model lacks, or like another than the one taken."""
        task = self._task
        for language, run in groupby(
            windows, lambda each: self._unknown_language([each]) or self._clear_language([each])
        ):
            if language is None or language == taken:
                continue
            message = f"the language sounds like {english_name(language)}"
            if language in task.model.capabilities.languages:
                message += f", but was taken to be {english_name(taken)}; language_per_window follows every change"
            else:
                message += f", which the model {task.name} lacks{task.advice_for(language)}"
            alike = [heard.decoder.window for heard in run]
            task.warnings.append(Notice("uncertain_language", message, alike[0].start, alike[-1].end))

    def _choose(self, windows: Sequence[_Heard]) -> str:
        """Return the likeliest of the task's candidates, with a warning if it is in doubt."""
        shares, (language, share) = self._shares(windows), self._best(windows)
        start, end = windows[0].decoder.window.start, windows[-1].decoder.window.end
        log.debug("%.1f-%.1f s: the language is %s, at %.2f", start, end, language, share)
        is_telling = sum(each.speech_seconds for each in windows) > 1
        if share < UNSURE_BELOW and is_telling and not self._unknown_language(windows):
            likeliest = max(shares, key=shares.__getitem__)
            doubt = "is unclear" if language == likeliest else f"sounds like {english_name(likeliest)}"
            message = f"the language {doubt}, but was taken to be {english_name(language)}"
            self._task.warnings.append(Notice("uncertain_language", message, start, end))
        self._task.language_probabilities = self._task.language_probabilities or shares
        self._languages_heard.add(language)
        return language
