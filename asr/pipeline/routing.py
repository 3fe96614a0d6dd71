"""Sending each window to the models that suit it, when the model is `auto` or `best`."""

import unicodedata
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import replace

from asr.contract.family import Capabilities, Family
from asr.core.errors import ModelError
from asr.core.options import Options
from asr.core.results import Notice
from asr.loading.on_demand import OnDemandModels
from asr.loading.registry import published_capabilities, published_thresholds
from asr.loading.selections import Selection
from asr.pipeline.abilities import idle_search_options, refusals
from asr.pipeline.fallback import WindowDecoder
from asr.pipeline.pace import ordinary_words
from asr.pipeline.plan import Plan

_PLAIN = Options()


class Router:
    """One recording's choice among a selection's members. Its plan has the lead, which cuts and tells languages."""

    def __init__(self, selection: Selection, models: OnDemandModels, options: Options, is_live: bool) -> None:
        self.voters = 1 if is_live or options.target_language else selection.voters
        self.lead = selection.lead
        self._models, self._options = models, options
        self._members = selection.live if is_live else selection.members
        if not (fitting := tuple(filter(models.fits, self._members))):
            raise models.no_room_for(self._members[-1])
        self._fitting = fitting
        self.capabilities = replace(selection, members=fitting).capabilities
        self._plans: dict[tuple[str, str], Plan] = {}

    @property
    def window_seconds(self) -> float:
        """The longest window that suits the models that are likely to be used."""
        likely = self._ranked("en", self._fitting)[: self.voters]
        return min(published_thresholds(name).window_seconds for name in likely)

    async def choose(self, plan: Plan, language: str, must_be_told: bool = False) -> list[str]:
        """Return the best models that are at hand or can be downloaded, as many as vote."""
        ranked, chosen = self._ranked(language, self._fitting), []
        failures: list[ModelError] = []
        for name in sorted(ranked, key=lambda name: must_be_told and not published_capabilities()[name].takes_language):
            try:
                await self._models.download(name)
                chosen.append(name)
            except ModelError as error:
                failures.append(error)
            if len(chosen) == self.voters:
                break
        if not chosen:
            raise failures[0]
        best = self._ranked(language, self._members)[: self.voters]
        too_large = [self._models.no_room_for(name) for name in best if name not in self._fitting]
        if reasons := [*failures, *too_large]:
            plan.warn_once(stand_in_notice(chosen, reasons[0]))
        return chosen

    @asynccontextmanager
    async def decoder_for(self, name: str, lead: WindowDecoder, language: str) -> AsyncIterator[WindowDecoder]:
        """Give the lead's window to a member."""
        async with self._models.using(name) as model:
            plan = self._plans.get((name, language))
            if not (plan and plan.model is model):  # it may have been loaded again
                plan = self._plans[name, language] = self._plan_for(name, model, lead.plan, language)
            for notice in plan.warnings:  # each time, since a live draft may be dropped with its warnings
                lead.plan.warn_once(notice)
            with closing(WindowDecoder(plan.within(lead.plan), lead.window, lead.priority)) as decoder:
                yield decoder

    def _ranked(self, language: str, members: Sequence[str]) -> list[str]:
        """Return the members by how much of the request they fall short of, and then by their own order."""
        options, target = self._options, self._options.target_language

        def shortfall(name: str) -> tuple[bool, bool, int]:
            can = published_capabilities()[name]
            unmet = [*refusals(options, can), *idle_search_options(options, can)]
            ignores_prompt = bool((options.prompt or "").strip()) and not can.context_tokens
            has_other_tokens = options.suppress_tokens != _PLAIN.suppress_tokens and not can.timestamps
            lacks_pair = bool(target and not can.can_translate(language, target))
            return language not in can.languages, lacks_pair, len(unmet) + ignores_prompt + has_other_tokens

        best = min(map(shortfall, members))
        return sorted((name for name in members if shortfall(name)[:2] == best[:2]), key=shortfall)

    def _plan_for(self, name: str, model: Family, lead: Plan, language: str) -> Plan:
        options, notices = self._as_far_as_it_can(name, model.capabilities, language)
        aligner = lead.aligner or (None if model.capabilities.word_times else lead.model)
        plan = Plan(
            lead.engine, {name: model}, name, options, scout=lead.model, aligner=aligner, may_rewrite=lead.may_rewrite
        )
        plan.warnings += notices
        return plan

    def _as_far_as_it_can(self, name: str, can: Capabilities, language: str) -> tuple[Options, list[Notice]]:
        """Return the options less those that the member would refuse, with a warning for each of those."""
        notices = []
        told = language if can.takes_language and language in can.languages else None
        options = replace(self._options, language=told, languages=(), language_per_window=False)
        if (target := options.target_language) and not can.can_translate(language, target):
            notices.append(Notice("untranslated", f"no model at hand translates {language} into {target}"))
            options = replace(options, task="transcribe", to_language=None)
        for option, reason in list(refusals(options, can)):
            notices.append(Notice("hint_unused", f"the model {name} {reason}"))
            options = replace(options, **{option: getattr(_PLAIN, option)})
        return options, notices


def stand_in_notice(names: Sequence[str], reason: Exception) -> Notice:
    return Notice("model_unavailable", f"{' and '.join(names)} stood in, because {reason}")


@asynccontextmanager
async def routed(decoder: WindowDecoder, language: str | None) -> AsyncIterator[WindowDecoder]:
    """Give a window to the best model for it. Without a selection, that is the one which has it."""
    if not ((router := decoder.plan.router) and language):
        yield decoder
        return
    [name, *_] = await router.choose(decoder.plan, language)
    async with router.decoder_for(name, decoder, language) as own:
        yield own


def is_in_another_script(text: str, language: str) -> bool:
    """Whether most letters are not the language's, as when a model that cannot be told takes English for Russian."""
    return _script(text) not in (None, _script(ordinary_words(language)))


def _script(text: str) -> str | None:
    scripts = Counter(unicodedata.name(letter, "?").split()[0] for letter in text if letter.isalpha())
    return max(scripts, key=scripts.__getitem__, default=None)
