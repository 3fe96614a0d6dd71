"""A recording's options, checked against its model: each is honoured, refused, or reported as an unused hint."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from asr.contract.family import Family, Instruction
from asr.core.errors import OptionError
from asr.core.languages import NAMES, parse_language
from asr.core.options import Options
from asr.core.results import Notice
from asr.engine.engine import EngineThread
from asr.engine.requests import Request
from asr.sampling.plan import Plan

_SHARED_WITH_PLAN = {field.name for field in fields(Plan)} & {field.name for field in fields(Options)}


class Task:
    def __init__(
        self, engine: EngineThread, models: Mapping[str, Family], name: str, detector: Family | None, options: Options
    ) -> None:
        self.engine = engine
        self.name = name
        self.model = models[name]
        self.detector = detector
        self.options = options
        self.warnings: list[Notice] = []

        self._refuse_what_it_cannot_do(models)
        given = [parse_language(each) for each in filter(None, (options.language, *options.languages))]
        self.scripts = {language.code: language.script for language in given}
        self.language, self.candidates = self._languages([language.code for language in given])
        self.detects_per_window = options.language_per_window and bool(self.candidates)
        self._hotwords, self._hint_tokens = self._hints()
        settings = {name: getattr(options, name) for name in _SHARED_WITH_PLAN}
        self.plan = Plan(
            rules=self.model.rules(options.timestamps, options.suppress_tokens),
            beam_policy=self.model.beam_policy,
            stop_loops=options.compression_ratio_threshold is not None,
            **settings | {"beam_size": options.beam_size or self.model.abilities.beam_size},
        )
        self._report_idle_settings()

    async def ask(self, request: Request) -> Any:
        return await asyncio.wrap_future(self.engine.submit(request))

    def instruction(self, language: str | None, earlier_tokens: Sequence[int] = ()) -> Instruction:
        """Hints come first in the context, and earlier text takes the room that is left."""
        room = self.model.abilities.context_tokens - len(self._hint_tokens)
        return Instruction(
            language=language,
            translate=self.options.task == "translate",
            timestamps=self.options.timestamps,
            punctuation=self.options.punctuation,
            itn=self.options.itn,
            context=(*self._hint_tokens, *earlier_tokens[max(0, len(earlier_tokens) - room) :]),
            hotwords=self._hotwords,
        )

    def plan_for(self, max_new_tokens: int, fallback_temperature: float | None) -> Plan:
        plan = replace(self.plan, max_tokens=min(max_new_tokens, self.options.max_tokens or max_new_tokens))
        if fallback_temperature is None:
            return plan
        # Seeded, so that the same recording always gives the same text.
        return replace(plan, temperature=fallback_temperature, seed=self.options.seed or 0)

    def _refuse_what_it_cannot_do(self, models: Mapping[str, Family]) -> None:
        options, can = self.options, self.model.abilities
        translators = [name for name, model in models.items() if model.abilities.translates]
        advice = f"use {' or '.join(translators) or 'Whisper base, small, medium or large-v3'}"
        vocabulary = self.model.decoder.vocabulary
        refusals = [
            ("model", not can.transcribes, "only tells languages; use it as the detector"),
            ("task", options.task == "translate" and not can.translates, f"cannot translate; {advice}"),
            ("word_timestamps", options.word_timestamps and not can.word_times, "cannot give word_timestamps"),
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
        """The language if it is settled, or else those to detect among. Neither, if the model needs none."""
        options, can = self.options, self.model.abilities
        for code in given:
            if code not in can.languages:
                known = ", ".join(can.languages)
                raise OptionError(
                    f"the model {self.name} does not know {NAMES[code].title()}, only {known}", "language"
                )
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

    def _hints(self) -> tuple[tuple[str, ...], list[int]]:
        """The hotwords that go to the model as a list, and the context tokens that every window starts with."""
        can, tokenise = self.model.abilities, self.model.tokenise
        hotwords, prompt = self.options.hotwords, (self.options.prompt or "").strip()
        if hotwords and not (can.hotword_tokens or can.context_tokens):
            self._warn("hint_unused", f"the model {self.name} takes no hotwords")
            hotwords = ()
        if prompt and not can.context_tokens:
            self._warn("hint_unused", f"the model {self.name} takes no prompt")
            prompt = ""

        room = can.hotword_tokens or can.context_tokens // (2 if prompt else 1)
        for count, hotword in enumerate(hotwords):
            if (room := room - len(tokenise(f" {hotword},"))) < 0:
                self._warn("hint_trimmed", f"only the first {count} of {len(hotwords)} hotwords fit the model")
                hotwords = hotwords[:count]
                break
        tokens = tokenise(f" {', '.join(hotwords)}.") if hotwords and not can.hotword_tokens else []

        prompt_tokens, room = tokenise(f" {prompt}") if prompt else [], can.context_tokens - len(tokens)
        if len(prompt_tokens) > room:
            self._warn(
                "hint_trimmed", f"only the last {room} of the prompt's {len(prompt_tokens)} tokens fit the model"
            )
            prompt_tokens = prompt_tokens[len(prompt_tokens) - room :]
        return hotwords if can.hotword_tokens else (), tokens + prompt_tokens

    def _report_idle_settings(self) -> None:
        options = self.options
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
        if options.patience != 1 and self.plan.beam_size == 1:
            self._warn("hint_unused", "patience needs a beam_size above 1")

    def _warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code, message))
