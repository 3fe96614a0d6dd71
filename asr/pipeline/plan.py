"""A recording's options, checked against its model: each is honoured, refused, or reported as an unused hint."""

import copy
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, takewhile
from typing import TYPE_CHECKING

from asr.audio.window import FRAME_SAMPLES, FRAME_SECONDS, frames
from asr.contract.family import Capabilities, Family, Instruction
from asr.core.errors import OptionError, SpokenLanguageError
from asr.core.languages import NAMES, english_name, parse_language
from asr.core.options import Options
from asr.core.results import Notice
from asr.engine.client import EngineClient
from asr.loading.registry import published_capabilities
from asr.pipeline.abilities import SHARED_WITH_PARAMS, idle_settings, refusals
from asr.pipeline.cutter import CutRules
from asr.pipeline.hotwords import compile_hotwords
from asr.pipeline.pace import longest_window_seconds
from asr.sampling.params import SamplingParams
from asr.text.chinese import CHINESE, script_of

if TYPE_CHECKING:
    from asr.pipeline.routing import Router

SAME_WARNING_SECONDS = 60.0
ADVISED_TRANSLATORS = ("canary", "small", "large-v3")


def _as_trained(options: Options, can: Capabilities) -> Options:
    """Return the options with a fine-tune's own language and task, and with no timestamps if it has none."""
    is_language_open = not (options.language or options.languages or options.language_per_window)
    return replace(
        options,
        language=can.default_language if is_language_open else options.language,
        task="translate" if can.only_translates or options.target_language else options.task,
        timestamps=options.timestamps and can.timestamps,
    )


class Plan:
    """How one recording is to be decoded: by which models, with which settings. Every stage reads it."""

    def __init__(
        self,
        engine: EngineClient,
        models: Mapping[str, Family],
        name: str,
        options: Options,
        detector: Family | None = None,
        scout: Family | None = None,
        aligner: Family | None = None,
        router: "Router | None" = None,
        may_overlap: bool = True,
        may_rewrite: bool = True,
    ) -> None:
        self.engine = engine
        self.name = name
        self.model = models[name]
        self.detector = detector
        self.scout = scout  # finds where the language changes within a window
        self.aligner = aligner  # another model, which times the words
        self.router = router  # which sends the windows to other models. `model` then only cuts and labels them
        self.can = router.capabilities if router else self.model.capabilities
        self.may_rewrite = may_rewrite
        self._models = models
        self._may_overlap = may_overlap
        self.options = options = _as_trained(options, self.can)
        self.warnings: list[Notice] = []
        self.earlier_tokens: list[int] = []
        self.earlier_languages: Sequence[str] = ()  # of live audio, the latest last
        self.language_probabilities: Mapping[str, float] = {}  # as first detected

        self._refuse_what_it_cannot_do()
        given = [parse_language(each) for each in filter(None, (options.language, *options.languages))]
        self.scripts = {language.code: language.script for language in given if language.script}
        self.language, self.candidates = self._languages([language.code for language in given])
        self.check_translation(self.language)
        self._hotwords, self._hint_tokens = self._hotwords_for_prompt(), self._prompt_tokens()
        is_biased = options.hotwords and not router
        hotwords = compile_hotwords(self.model, options.hotwords, options.hotword_weight) if is_biased else None
        self.spelling = hotwords.spelling if hotwords else None
        if hotwords and (unwritable := hotwords.unwritable):
            message = f"the model {name} lacks the characters to write {len(unwritable):,} of the hotwords"
            self._warn("hint_unused", f"{message}, such as {unwritable[0][:60]!r}")
        settings = {name: getattr(options, name) for name in SHARED_WITH_PARAMS}
        settings["beam_size"] = options.beam_size or self.model.capabilities.beam_size
        settings["max_tokens"] = options.max_tokens or sys.maxsize
        self.params = SamplingParams(
            rules=self.model.rules(options.timestamps, options.suppress_tokens),
            beam_policy=self.model.beam_policy,
            stop_loops=options.compression_ratio_threshold is not None,
            hotword_bias=hotwords.search if hotwords else None,
            **settings,
        )
        for message in idle_settings(options, self.can, name):
            self._warn("hint_unused", message)

    @property
    def has_own_times(self) -> bool:
        return self.model.capabilities.timestamps or self.model.capabilities.word_times

    @property
    def times_follow_speech(self) -> bool:
        """Whether words can be timed, and they come in the order of speaking, as a translation's do not."""
        return bool(self.model.capabilities.word_times or self.aligner) and self.options.task == "transcribe"

    def for_live_decode(self, earlier_text: str, earlier_languages: Sequence[str]) -> "Plan":
        """Return the plan for one decode of a live session: no warnings yet, and what the session has heard so far.

        It also times words that the caller has not asked it to, where their times can make them final sooner.
        """
        plan = copy.copy(self)
        plan.options = replace(self.options, word_timestamps=self.options.word_timestamps or self.times_follow_speech)
        plan.engine, plan.warnings, plan.earlier_languages = self.engine.another(), [], earlier_languages
        plan.continue_from(earlier_text)
        return plan

    def within(self, lead: "Plan") -> "Plan":
        """Return a member's plan for a window of the lead's recording or live decode."""
        plan = copy.copy(self)
        plan.engine, plan.warnings, plan.scripts = lead.engine, lead.warnings, lead.scripts
        if lead.options.word_timestamps != self.options.word_timestamps:
            plan.options = replace(self.options, word_timestamps=lead.options.word_timestamps)
        return plan

    def warn_once(self, notice: Notice) -> None:
        if notice not in self.warnings:
            self.warnings.append(notice)

    def warn_of(self, notice: Notice) -> None:
        """Add a warning about a stretch of audio, or lengthen the same one about the stretch before."""
        for index, earlier in enumerate(self.warnings):
            if (
                earlier.message == notice.message
                and 0 <= (notice.end or 0) - (earlier.end or 0) <= SAME_WARNING_SECONDS
            ):
                self.warnings[index] = replace(earlier, end=notice.end)
                return
        self.warnings.append(notice)

    def script_for(self, language: str | None, text: str) -> str | None:
        """Return the recording's script for Chinese: as given, as in the hints, the model's, or else this text's."""
        if language not in CHINESE or self.options.task == "translate":
            return None
        if language not in self.scripts:
            hints = " ".join([self.options.prompt or "", *self.options.hotwords[:100]])
            usual = self.model.capabilities.chinese_script if language == "zh" else None
            if script := script_of(hints) or usual or script_of(text):
                self.scripts[language] = script
        return self.scripts.get(language)

    def advice_for(self, language: str) -> str:
        """Return the end of a message that names the models which know this language, if any does."""
        loaded = [name for name, model in self._models.items() if language in model.capabilities.languages]
        names = " or ".join(loaded) or ("the Whisper model small or turbo" if language in NAMES else "")
        return f"; use {names}" if names else ""

    def check_translation(self, language: str | None) -> None:
        """Refuse a pair of languages that the model lacks, and name those that have it. None is any language."""
        target = self.options.target_language
        if target is None or self.can.can_translate(language, target):
            return
        loaded = [name for name, each in self._models.items() if each.capabilities.can_translate(language, target)]
        known = [name for name, can in published_capabilities().items() if can.can_translate(language, target)]
        names = " or ".join(loaded or [name for name in ADVISED_TRANSLATORS if name in known])
        advice = f"use {names}" if names else "models translate only into English, or from it into European languages"
        source = f" {english_name(language)}" if language and target != "en" else ""
        message = f"the model {self.name} cannot translate{source} into {english_name(target)}; {advice}"
        kind = SpokenLanguageError if self.can.can_translate(None, target) else OptionError
        raise kind(message, "to_language" if self.options.to_language else "task")

    def instruction(self, language: str | None) -> Instruction:
        return Instruction(
            language=language,
            to_language=self.options.target_language,
            timestamps=self.options.timestamps,
            punctuation=self.options.punctuation,
            itn=self.options.itn and not self.options.verbatim,
            context=tuple(self._hint_tokens),
            hotwords=self._hotwords,
        )

    def with_earlier_text(self, instruction: Instruction, tokens: Sequence[int]) -> Instruction:
        """Add text to the end of the context. Hints stay first, and earlier text takes the room that is left."""
        earlier = [*instruction.context[len(self._hint_tokens) :], *tokens]
        room = self.model.capabilities.context_tokens - len(self._hint_tokens)
        return replace(instruction, context=(*self._hint_tokens, *earlier[max(0, len(earlier) - room) :]))

    def continue_from(self, text: str) -> None:
        """Show the first window this text, as far as the hints leave room for it."""
        if text and self.model.capabilities.context_tokens:
            self.earlier_tokens = self.model.tokenise(f" {text.strip()}")

    def cut_rules(self, language: str | None = None) -> CutRules:
        """Return how to cut. Windows overlap only if words and their times can join them, so not in a translation.

        Nor if each is shown the text before it: hearing words that it has just read makes a model loop or skip.
        Nor in a script that takes so many tokens that the windows are short: the model spells it too loosely to match.
        """
        can, options = self.model.capabilities, self.options
        reads_on = options.condition_on_previous_text and can.context_tokens
        max_frames = min(each.encoder.max_samples for each in (self.model, self.aligner) if each) // FRAME_SAMPLES
        usual_seconds = min(max_frames * FRAME_SECONDS, self.model.thresholds.window_seconds)
        usual_seconds = min(usual_seconds, self.router.window_seconds) if self.router else usual_seconds
        seconds = min(usual_seconds, longest_window_seconds(self.model, self.instruction(language or self.language)))
        overlaps = self._may_overlap and self.times_follow_speech and not reads_on and seconds > usual_seconds / 2
        return CutRules(
            max_frames=frames(seconds),
            skips_non_speech=self.options.vad,
            lead_in_frames=frames(self.model.thresholds.lead_in_seconds) if overlaps else 0,
        )

    def _refuse_what_it_cannot_do(self) -> None:
        options, can, vocabulary = self.options, self.can, self.model.decoder.vocab_size
        found = [] if can.transcribes else [("model", "only tells languages; use it as the detector")]
        if options.word_timestamps and not (can.word_times or self.aligner):
            found.append(("word_timestamps", "cannot give word_timestamps without an aligner"))
        if not all(-1 <= token < vocabulary for token in options.suppress_tokens):
            found.append(("suppress_tokens", f"takes suppress_tokens from -1 to {vocabulary - 1}"))
        for option, reason in (*found, *refusals(options, can)):
            raise OptionError(f"the model {self.name} {reason}", option)

    def _languages(self, given: list[str]) -> tuple[str | None, list[str]]:
        """Return the language if it is settled, or else those to detect among. Neither, if the model needs none."""
        options, can = self.options, self.can
        for code in given:
            if code not in can.languages:
                known = ", ".join(can.languages)
                message = f"the model {self.name} does not know {english_name(code)}, only {known}"
                raise OptionError(message + self.advice_for(code), "language")
        if given and not can.takes_language:
            self._warn("hint_unused", f"the model {self.name} cannot be told the language, and writes what it hears")
        possible = list(dict.fromkeys(given)) or list(can.languages)
        if len(possible) == 1:
            return possible[0], []
        probe = self.detector.language_probe if self.detector else None
        if probe and (candidates := [code for code in possible if code in probe.tokens]):
            return None, candidates
        if can.needs_language or options.languages or options.language_per_window:
            raise OptionError(
                f"the model {self.name} cannot detect the language: give one, or load a detector", "language"
            )
        return None, []

    def _hotwords_for_prompt(self) -> tuple[str, ...]:
        """Return the first hotwords, as many as fit, for a model that was trained to read a list of them."""
        hotwords, room = self.options.hotwords, self.model.capabilities.hotword_tokens
        if not room:
            return ()
        tokens_so_far = accumulate(len(self.model.tokenise(f" {hotword},")) for hotword in hotwords)
        return hotwords[: len(list(takewhile(lambda tokens: tokens <= room, tokens_so_far)))]

    def _prompt_tokens(self) -> list[int]:
        """Return the context tokens that every window starts with."""
        prompt, room = (self.options.prompt or "").strip(), self.can.context_tokens
        if prompt and not room:
            self._warn("hint_unused", f"the model {self.name} takes no prompt")
        tokens = self.model.tokenise(f" {prompt}") if prompt and room else []
        if len(tokens) > room:
            self._warn("hint_trimmed", f"only the last {room} of the prompt's {len(tokens)} tokens fit the model")
        return tokens[-room:]

    def _warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code, message))
