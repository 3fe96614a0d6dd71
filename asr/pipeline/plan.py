"""A recording's options, checked against its model: each is honoured, refused, or reported as an unused hint."""

import copy
import sys
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from itertools import accumulate, takewhile

from asr.audio.window import FRAME_SAMPLES, FRAME_SECONDS, frames
from asr.contract.family import Capabilities, Family, Instruction
from asr.core.errors import OptionError, SpokenLanguageError
from asr.core.languages import NAMES, english_name, parse_language
from asr.core.options import Options
from asr.core.results import Notice
from asr.engine.client import EngineClient
from asr.loading.registry import published_capabilities
from asr.pipeline.cutter import CutRules
from asr.pipeline.hotwords import compile_hotwords
from asr.pipeline.pace import longest_window_seconds
from asr.sampling.params import SamplingParams
from asr.text.chinese import CHINESE, script_of

SAME_WARNING_SECONDS = 60.0
ADVISED_TRANSLATORS = ("canary", "small", "large-v3")

_SHARED_WITH_PARAMS = {field.name for field in fields(SamplingParams)} & {field.name for field in fields(Options)}
_SEARCH_OPTIONS = sorted(_SHARED_WITH_PARAMS - {"max_tokens", "seed"})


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
        may_overlap: bool = True,
    ) -> None:
        self.engine = engine
        self.name = name
        self.model = models[name]
        self.detector = detector
        self.scout = scout  # finds where the language changes within a window
        self.aligner = aligner  # another model, which times the words
        self._models = models
        self._may_overlap = may_overlap
        self.options = options = _as_trained(options, self.model.capabilities)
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
        hotwords = compile_hotwords(self.model, options.hotwords, options.hotword_weight) if options.hotwords else None
        self.spelling = hotwords.spelling if hotwords else None
        if hotwords and (unwritable := hotwords.unwritable):
            message = f"the model {name} lacks the characters to write {len(unwritable):,} of the hotwords"
            self._warn("hint_unused", f"{message}, such as {unwritable[0][:60]!r}")
        settings = {name: getattr(options, name) for name in _SHARED_WITH_PARAMS}
        settings["beam_size"] = options.beam_size or self.model.capabilities.beam_size
        settings["max_tokens"] = options.max_tokens or sys.maxsize
        self.params = SamplingParams(
            rules=self.model.rules(options.timestamps, options.suppress_tokens),
            beam_policy=self.model.beam_policy,
            stop_loops=options.compression_ratio_threshold is not None,
            hotword_bias=hotwords.search if hotwords else None,
            **settings,
        )
        self._report_idle_settings()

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
        if target is None or self.model.capabilities.can_translate(language, target):
            return
        loaded = [name for name, each in self._models.items() if each.capabilities.can_translate(language, target)]
        known = [name for name, can in published_capabilities().items() if can.can_translate(language, target)]
        names = " or ".join(loaded or [name for name in ADVISED_TRANSLATORS if name in known])
        advice = f"use {names}" if names else "models translate only into English, or from it into European languages"
        source = f" {english_name(language)}" if language and target != "en" else ""
        message = f"the model {self.name} cannot translate{source} into {english_name(target)}; {advice}"
        kind = SpokenLanguageError if self.model.capabilities.can_translate(None, target) else OptionError
        raise kind(message, "to_language" if self.options.to_language else "task")

    def instruction(self, language: str | None) -> Instruction:
        return Instruction(
            language=language,
            to_language=self.options.target_language,
            timestamps=self.options.timestamps,
            punctuation=self.options.punctuation,
            itn=self.options.itn,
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
        seconds = min(usual_seconds, longest_window_seconds(self.model, self.instruction(language or self.language)))
        overlaps = self._may_overlap and self.times_follow_speech and not reads_on and seconds > usual_seconds / 2
        return CutRules(
            max_frames=frames(seconds),
            skips_non_speech=self.options.vad,
            lead_in_frames=frames(self.model.thresholds.lead_in_seconds) if overlaps else 0,
        )

    def _refuse_what_it_cannot_do(self) -> None:
        options, can = self.options, self.model.capabilities
        vocabulary = self.model.decoder.vocab_size
        refusals = [
            ("model", not can.transcribes, "only tells languages; use it as the detector"),
            (
                "word_timestamps",
                options.word_timestamps and not (can.word_times or self.aligner),
                "cannot give word_timestamps without an aligner",
            ),
            (
                "punctuation",
                not options.punctuation and can.punctuates and not can.punctuation_switch,
                "cannot turn punctuation off",
            ),
            ("itn", not options.itn and not can.itn_switch, "has no itn switch"),
            (
                "condition_on_previous_text",
                options.condition_on_previous_text and not can.context_tokens,
                "cannot be shown earlier text, so condition_on_previous_text must be off",
            ),
            (
                "suppress_tokens",
                not all(-1 <= token < vocabulary for token in options.suppress_tokens),
                f"takes suppress_tokens from -1 to {vocabulary - 1}",
            ),
        ]
        for option, refused, reason in refusals:
            if refused:
                raise OptionError(f"the model {self.name} {reason}", option)

    def _languages(self, given: list[str]) -> tuple[str | None, list[str]]:
        """Return the language if it is settled, or else those to detect among. Neither, if the model needs none."""
        options, can = self.options, self.model.capabilities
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
        prompt, room = (self.options.prompt or "").strip(), self.model.capabilities.context_tokens
        if prompt and not room:
            self._warn("hint_unused", f"the model {self.name} takes no prompt")
        tokens = self.model.tokenise(f" {prompt}") if prompt and room else []
        if len(tokens) > room:
            self._warn("hint_trimmed", f"only the last {room} of the prompt's {len(tokens)} tokens fit the model")
        return tokens[-room:]

    def _report_idle_settings(self) -> None:
        options = self.options
        if not self.model.capabilities.searches:
            greedy = Options(beam_size=1, repetition_penalty=1)
            given = [name for name in _SEARCH_OPTIONS if getattr(options, name) not in (None, getattr(greedy, name))]
            if given:
                self._warn("hint_unused", f"the model {self.name} decodes greedily, and ignores {', '.join(given)}")
            return
        sampling = {
            "best_of": options.best_of > 1,
            "top_k": options.top_k > 0,
            "top_p": options.top_p < 1,
            "min_p": options.min_p > 0,
        }
        if not options.temperature and options.fallback_step is None and any(sampling.values()):
            names = ", ".join(name for name, is_set in sampling.items() if is_set)
            self._warn(
                "hint_unused", f"nothing is sampled at temperature 0 with no fallback, which leaves {names} unused"
            )
        if options.patience != 1 and self.params.beam_size == 1:
            self._warn("hint_unused", "patience needs a beam_size above 1")

    def _warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code, message))
