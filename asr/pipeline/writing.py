"""A window's text: from the plan's model, from the one that suits its language, or by a vote of several."""

import asyncio
from collections.abc import Sequence

from asr.core.results import Notice
from asr.loading.registry import published_capabilities
from asr.pipeline.channel import WindowJob
from asr.pipeline.fallback import WindowDecoder
from asr.pipeline.language import check_given_language
from asr.pipeline.routing import Router, is_in_another_script
from asr.pipeline.segments import draft_segments
from asr.pipeline.translation import Decoded, translate
from asr.pipeline.vote import agree, vote, words_of
from asr.pipeline.written_form import in_written_form
from asr.text.chinese import CHINESE


async def write(job: WindowJob, previous: WindowJob | None) -> Decoded:
    """Return the window's checked attempts, and their segments before the seams and the written form."""
    plan = job.decoder.plan
    if plan.router:
        return await _write_routed(plan.router, job, previous)
    decoded, _ = await asyncio.gather(_hear(job.decoder, job, previous), check_given_language(plan, job.decoder))
    return decoded


async def _write_routed(router: Router, job: WindowJob, previous: WindowJob | None) -> Decoded:
    """A given language is forced: where the speech or the text is in another, a model that can be told writes it."""
    plan, language = job.decoder.plan, job.language
    assert language
    if not previous:
        plan.check_translation(language)
    await _wait_for_script(job, previous)  # now, and not while it keeps a model in memory
    is_as_given = await check_given_language(plan, job.decoder)
    names = await router.choose(plan, language, must_be_told=not is_as_given)
    parts, drafts = await _write_with(router, names, job, previous)
    was_told = published_capabilities()[names[0]].takes_language
    if not was_told and is_in_another_script("".join(word.text for word in words_of(drafts)), language):
        if plan.options.language:
            return await _write_with(router, await router.choose(plan, language, must_be_told=True), job, previous)
        if language == "en" and router.lead:  # the one verdict of a detector that is surer than the text
            return await _write_with(router, [router.lead], job, previous)
    return parts, drafts


async def _write_with(router: Router, names: Sequence[str], job: WindowJob, previous: WindowJob | None) -> Decoded:
    """Let these models vote. The third is asked only if the first two differ."""
    is_vote = len(names) > 1

    async def hear(name: str) -> Decoded:
        assert job.language
        async with router.decoder_for(name, job.decoder, job.language) as decoder:
            needs_times = is_vote or decoder.window.lead_in_frames > 0  # the model may be gone when the seam is sought
            parts, drafts = await _hear(decoder, job, previous, needs_times)
            return parts, in_written_form(decoder.plan, drafts) if is_vote else drafts

    heard = await asyncio.gather(*map(hear, names[:2]))
    if len(names) > 2 and not agree(heard[0][1], heard[1][1]):
        heard.append(await hear(names[2]))
    spoken = [each for each in heard if each[1]]
    if not is_vote or 2 * len(spoken) < len(heard):
        return next(each for each in heard if not (is_vote and each[1]))
    return spoken[0][0], vote([drafts for _, drafts in spoken])


async def _hear(
    decoder: WindowDecoder, job: WindowJob, previous: WindowJob | None, needs_times: bool = False
) -> Decoded:
    plan = decoder.plan
    instruction = plan.with_earlier_text(plan.instruction(job.language), job.context)
    if instruction.to_language and not plan.has_own_times:
        return await translate(decoder, instruction, is_first=previous is None)
    parts = await decoder.decode(instruction)
    await _wait_for_script(job, previous)
    for part in parts:
        if plan.instruction(None).context and not part.attempt.instruction.context:
            message = "the prompt led the model astray here, and was left out"
            plan.warnings.append(Notice("hint_unused", message, part.attempt.window.start, part.attempt.window.end))
    return parts, [draft for part in parts for draft in await draft_segments(plan, part, needs_times)]


async def _wait_for_script(job: WindowJob, previous: WindowJob | None) -> None:
    """Wait for the window before, if its text may decide which Chinese script the recording has."""
    if previous and job.language in CHINESE and job.language not in job.decoder.plan.scripts:
        await previous.is_decoded.wait()
