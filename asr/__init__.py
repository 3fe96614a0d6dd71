"""Sayso: speech to text. The public API is `__all__`, `asr.model_store`, `asr.utils` and `asr.faster_whisper`."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from asr.core.errors import EngineCrashError, InputError, MemoryBudgetError, ModelError, OptionError, SaysoError
from asr.core.options import Options
from asr.core.results import EngineStatus, MemoryPlan, ModelInfo, Notice, Segment, Span, Transcript, Turn, Word
from asr.core.settings import Settings
from asr.core.text_options import TextOptions

if TYPE_CHECKING:
    from asr.audio import SAMPLE_RATE, VoiceDetector
    from asr.audio.chunks import read_container
    from asr.audio.tracks import AudioHeader, has_speaker_channels, read_header
    from asr.base_transcriber import BaseTranscriber
    from asr.clips import Clip, cut_clips
    from asr.formats import (
        FORMATS,
        NAMED_FORMATS,
        SUBTITLE_FORMATS,
        SubtitleStyle,
        check_subtitles,
        parse_transcript,
        read_transcript,
        rename_speakers,
        render,
        render_bytes,
        retime,
        talk_by_speaker,
    )
    from asr.formats.paragraphs import cut_paragraphs
    from asr.formats.phrase_list import read_hotwords
    from asr.formats.script import parse_script, read_script
    from asr.live.interface import LiveEvent, LiveSettings
    from asr.pooling.text_model import PoolingCall, TextModel
    from asr.redaction.silencing import write_redacted_audio
    from asr.redaction.transcript import redact
    from asr.session import LiveSession
    from asr.transcriber import Transcriber
    from asr.transcription import Transcription
    from asr.video import embed_subtitles
    from asr.workers.engines import Engines
    from asr.workers.placement import default_engines
    from asr.workers.process import run_in_child

__all__ = [
    "FORMATS",
    "NAMED_FORMATS",
    "SAMPLE_RATE",
    "SUBTITLE_FORMATS",
    "AudioHeader",
    "BaseTranscriber",
    "Clip",
    "EngineCrashError",
    "EngineStatus",
    "Engines",
    "InputError",
    "LiveEvent",
    "LiveSession",
    "LiveSettings",
    "MemoryBudgetError",
    "MemoryPlan",
    "ModelError",
    "ModelInfo",
    "Notice",
    "OptionError",
    "Options",
    "PoolingCall",
    "SaysoError",
    "Segment",
    "Settings",
    "Span",
    "SubtitleStyle",
    "TextModel",
    "TextOptions",
    "Transcriber",
    "Transcript",
    "Transcription",
    "Turn",
    "VoiceDetector",
    "Word",
    "check_subtitles",
    "cut_clips",
    "cut_paragraphs",
    "default_engines",
    "embed_subtitles",
    "has_speaker_channels",
    "parse_script",
    "parse_transcript",
    "read_container",
    "read_header",
    "read_hotwords",
    "read_script",
    "read_transcript",
    "redact",
    "rename_speakers",
    "render",
    "render_bytes",
    "retime",
    "run_in_child",
    "talk_by_speaker",
    "write_redacted_audio",
]

# OpenMP reads this when torch is imported. By default its threads spin between operations, on cores that the kernels
# and audio decoding need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# onnxruntime, which runs the voice detector, would otherwise report to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_ON_DEMAND = {
    "embed_subtitles": "video",
    "redact": "redaction.transcript",
    "write_redacted_audio": "redaction.silencing",
    "parse_script": "formats.script",
    "read_script": "formats.script",
    "LiveEvent": "live.interface",
    "LiveSession": "session",
    "LiveSettings": "live.interface",
    "read_hotwords": "formats.phrase_list",
    "cut_paragraphs": "formats.paragraphs",
    "Clip": "clips",
    "cut_clips": "clips",
    "read_container": "audio.chunks",
    "AudioHeader": "audio.tracks",
    "read_header": "audio.tracks",
    "has_speaker_channels": "audio.tracks",
    "SAMPLE_RATE": "audio",
    "VoiceDetector": "audio",
    "PoolingCall": "pooling.text_model",
    "TextModel": "pooling.text_model",
    "BaseTranscriber": "base_transcriber",
    "Engines": "workers.engines",
    "default_engines": "workers.placement",
    "run_in_child": "workers.process",
    "Transcriber": "transcriber",
    "Transcription": "transcription",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` needs no torch, and the engine needs no audio library."""
    if name not in __all__:
        raise AttributeError(f"module 'asr' has no attribute {name!r}")
    return getattr(importlib.import_module(f"asr.{_ON_DEMAND.get(name, 'formats')}"), name)
