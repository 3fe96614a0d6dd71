"""Redacting a recording: another mode's segments are held to its end, because a name found there goes everywhere."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from asr.core.errors import OptionError
from asr.core.results import Segment
from asr.core.settings import NAME_CLASSIFIER
from asr.loading.on_demand import OnDemandModels
from asr.pipeline.intake import Intake, Mode
from asr.pipeline.plan import Plan
from asr.redaction.entities import find_entities
from asr.redaction.transcript import Redaction, check_language, without_quotation


def check_redaction(models: OnDemandModels, plan: Plan) -> None:
    """Refuse what is known to fail before any work."""
    options = plan.options
    plan.warnings[:] = map(without_quotation, plan.warnings)
    if language := options.target_language or plan.language:
        check_language(language, options)
    if options.redacts_entities and not (plan.can.punctuates and options.punctuation):
        raise OptionError(f"names are found by their capitals, and the model {plan.name} would write none", "redact")
    if options.redacts_entities and not models.fits(NAME_CLASSIFIER):
        raise models.no_room_for(NAME_CLASSIFIER)


async def redact(models: OnDemandModels, mode: Mode, intake: Intake) -> AsyncGenerator[Segment]:
    plan, options, segments = intake.plan, intake.plan.options, []
    if options.redacts_entities:
        await models.download(NAME_CLASSIFIER)  # a failure is told before the work, and not after it
    async with aclosing(mode(intake)) as upcoming:
        async for segment in upcoming:
            check_language(options.target_language or segment.language, options)
            segments.append(segment)
    redaction = await asyncio.to_thread(Redaction, intake.transcript(segments), options)
    has_names = options.redacts_entities and segments
    entities = await find_entities(models, plan.engine, redaction.text, intake.priority) if has_names else []
    redacted = await asyncio.to_thread(redaction.apply, entities)
    plan.warnings[:], intake.turns[:] = map(without_quotation, plan.warnings), redacted.turns
    for segment in redacted.segments:
        yield segment
