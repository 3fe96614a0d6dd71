"""A text and its options, checked against the aligner."""

import os
import re
from dataclasses import fields, replace

from asr.contract.ctc import CtcFamily
from asr.contract.family import Family
from asr.core.errors import OptionError
from asr.core.languages import parse_language
from asr.core.options import Options
from asr.core.results import Transcript
from asr.engine.engine import EngineThread
from asr.formats.script import check_script, parse_script, read_script
from asr.loading.catalogue import Aligner
from asr.pipeline.cutter import CutRules
from asr.pipeline.plan import Plan
from asr.timing.ctc import can_spell

Text = str | bytes | os.PathLike[str] | Transcript

OPTIONS = ("language", "languages", "language_per_window", "vad", "start", "end", "audio_track", "word_timestamps")

_FILE_NAME = re.compile(r"[^\n]{1,500}\.(txt|srt|vtt|json)", re.IGNORECASE)


class AlignmentPlan(Plan):
    """Only `OPTIONS` apply, and any other is refused. `model` is the one whose aligner this is."""

    def __init__(
        self,
        engine: EngineThread,
        model: str,
        aligner: Aligner | None,
        scout: Family | None,
        options: Options,
        text: Text,
    ) -> None:
        if aligner is None:
            raise OptionError(f"the model {model} cannot align a text; load an aligner, such as base", "aligner")
        for field in fields(Options):
            if field.name not in OPTIONS and getattr(options, field.name) != field.default:
                raise OptionError(f"{field.name} does not apply to aligning a text", field.name)
        self.text = _as_transcript(text)
        self.stated_language: str | None = None  # for a model that takes none, it only labels the result
        name, family = aligner
        if isinstance(family, CtcFamily):  # it serves for any language that it has the letters of
            if not can_spell(family, self.text.text):
                raise OptionError(f"the aligner {name} lacks most of this text's letters; use a Whisper", "aligner")
            self.stated_language = parse_language(options.language).code if options.language else self.text.language
            options = replace(options, language=None, languages=(), language_per_window=False)
        # What is transcribed serves only to find the place in the text, which sampling would not help.
        options = replace(options, word_timestamps=False, fallback_step=None)
        super().__init__(engine, {name: family}, name, options, family if family.language_probe else None, scout)

    def cut_rules(self, language: str | None = None) -> CutRules:
        return replace(super().cut_rules(language), lead_in_frames=0)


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
