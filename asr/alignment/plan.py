"""A text and its options, checked against the aligner."""

import os
import re
from dataclasses import fields, replace
from typing import NamedTuple

from asr.contract.ctc import CtcFamily
from asr.contract.family import Family
from asr.core.errors import OptionError
from asr.core.languages import parse_language
from asr.core.options import Options
from asr.core.results import Transcript
from asr.engine.client import EngineClient
from asr.formats.script import check_script, parse_script, read_script
from asr.loading.catalogue import Aligner
from asr.pipeline.plan import Plan
from asr.timing.ctc import can_spell

Text = str | bytes | os.PathLike[str] | Transcript

OPTIONS = ("language", "languages", "language_per_window", "vad", "start", "end", "audio_track", "word_timestamps")

_FILE_NAME = re.compile(r"[^\n]{1,500}\.(txt|srt|vtt|ass|ssa|ttml|dfxp|json)", re.IGNORECASE)


class GivenText(NamedTuple):
    transcript: Transcript
    language: str | None  # as stated, for an aligner that takes none. It only labels the result


def plan_alignment(
    engine: EngineClient, model: str, aligner: Aligner | None, scout: Family | None, options: Options, text: Text
) -> tuple[Plan, GivenText]:
    """Only `OPTIONS` apply, and any other is refused. `model` is the one whose aligner this is."""
    if aligner is None:
        raise OptionError(f"the model {model} cannot align a text; load an aligner, such as base", "aligner")
    for field in fields(Options):
        if field.name not in OPTIONS and getattr(options, field.name) != field.default:
            raise OptionError(f"{field.name} does not apply to aligning a text", field.name)
    transcript, language = _as_transcript(text), None
    name, family = aligner
    if isinstance(family, CtcFamily):  # it serves for any language that it has the letters of
        if not can_spell(family, transcript.text):
            raise OptionError(f"the aligner {name} lacks most of this text's letters; use a Whisper", "aligner")
        language = parse_language(options.language).code if options.language else transcript.language
        options = replace(options, language=None, languages=(), language_per_window=False)
    # What is transcribed serves only to find the place in the text, which sampling would not help.
    options = replace(options, word_timestamps=False, fallback_step=None)
    detector = family if family.language_probe else None
    plan = Plan(engine, {name: family}, name, options, detector, scout, may_overlap=False)
    return plan, GivenText(transcript, language)


def _as_transcript(text: Text) -> Transcript:
    if isinstance(text, Transcript):
        check_script(text)
        return text
    if isinstance(text, os.PathLike):
        return read_script(text)
    if not isinstance(text, str | bytes):
        raise OptionError(f"text must be a str, bytes, a Path or a Transcript, not {type(text).__name__}", "text")
    if isinstance(text, str) and _FILE_NAME.fullmatch(text):
        raise OptionError(f"a str is the text itself; for the file, give Path({text!r})", "text")
    return parse_script(text)
