"""faster-whisper's two classes, with its signatures and defaults."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import tokenizers
from rich.console import Console
from rich.progress import Progress

from asr import OptionError, Transcriber
from asr.audio import SAMPLE_RATE
from asr.faster_whisper.arguments import (
    APPEND_PUNCTUATIONS,
    PREPEND_PUNCTUATIONS,
    TEMPERATURES,
    options_for,
    settings_for,
    temperatures_of,
)
from asr.faster_whisper.audio import File, decode_audio
from asr.faster_whisper.recording import WINDOW_SECONDS, cut_clips, detect_language, transcribe_clips
from asr.faster_whisper.results import Segment, TranscriptionInfo, TranscriptionOptions, Word
from asr.faster_whisper.tokenizer import Tokenizer
from asr.faster_whisper.utils import download_model, get_logger
from asr.faster_whisper.vad import VadOptions, collect_chunks, get_speech_timestamps, speech_samples
from asr.loading.checkpoints import open_checkpoint
from asr.loading.hub import find_files, find_model

__all__ = ["BatchedInferencePipeline", "Segment", "TranscriptionInfo", "TranscriptionOptions", "WhisperModel", "Word"]

Spans = list[tuple[float, float | None]]  # starts and ends, in seconds


class WhisperModel:
    """One loaded model. Threads that share it share its batches. `transcriber` is Sayso's own interface to it."""

    def __init__(
        self,
        model_size_or_path: str | os.PathLike[str],
        device: str = "auto",
        device_index: int | list[int] = 0,
        compute_type: str = "default",
        cpu_threads: int = 0,
        num_workers: int = 1,
        download_root: str | None = None,
        local_files_only: bool = False,
        files: dict[str, Any] | None = None,
        revision: str | None = None,
        use_auth_token: str | bool | None = None,
        **model_kwargs: Any,
    ) -> None:
        if files:
            raise OptionError("Sayso reads a model from disk: write the files to a folder, and give that", "files")
        settings = settings_for(device, device_index, compute_type, cpu_threads * num_workers)
        name = path = os.fspath(model_size_or_path)
        if not os.path.exists(name):
            path = download_model(name, None, local_files_only, download_root, revision, use_auth_token)
        self._location = find_model(Path(path))
        self.transcriber = Transcriber({name: self._location}, settings)
        self.logger = get_logger()
        self.model = SimpleNamespace(
            is_multilingual=len(self.supported_languages) > 1, device=self.transcriber.settings.device
        )
        self.feature_extractor = SimpleNamespace(sampling_rate=SAMPLE_RATE, chunk_length=WINDOW_SECONDS)

    @property
    def supported_languages(self) -> list[str]:
        return list(self.transcriber.speech_model().languages)

    @functools.cached_property
    def hf_tokenizer(self) -> tokenizers.Tokenizer:
        folder = open_checkpoint(self._location).tokenizer_folder
        if not (folder / "tokenizer.json").exists():
            original = "openai/whisper-tiny" if self.model.is_multilingual else "openai/whisper-tiny.en"
            folder = find_files(original, ["tokenizer.json"])
        return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))

    def transcribe(
        self,
        audio: File | np.ndarray,
        language: str | None = None,
        task: str = "transcribe",
        log_progress: bool = False,
        beam_size: int = 5,
        best_of: int = 5,
        patience: float = 1,
        length_penalty: float = 1,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        temperature: float | Sequence[float] = TEMPERATURES,
        compression_ratio_threshold: float | None = 2.4,
        log_prob_threshold: float | None = -1.0,
        no_speech_threshold: float | None = 0.6,
        condition_on_previous_text: bool = True,
        prompt_reset_on_temperature: float = 0.5,
        initial_prompt: str | Iterable[int] | None = None,
        prefix: str | None = None,
        suppress_blank: bool = True,
        suppress_tokens: Sequence[int] | None = (-1,),
        without_timestamps: bool = False,
        max_initial_timestamp: float = 1.0,
        word_timestamps: bool = False,
        prepend_punctuations: str = PREPEND_PUNCTUATIONS,
        append_punctuations: str = APPEND_PUNCTUATIONS,
        multilingual: bool = False,
        vad_filter: bool = False,
        vad_parameters: dict[str, Any] | VadOptions | None = None,
        max_new_tokens: int | None = None,
        chunk_length: int | None = None,
        clip_timestamps: str | Sequence[float] = "0",
        hallucination_silence_threshold: float | None = None,
        hotwords: str | None = None,
        language_detection_threshold: float | None = 0.5,
        language_detection_segments: int = 1,
    ) -> tuple[Iterator[Segment], TranscriptionInfo]:
        """Return the segments, which are decoded as they are read, and what is known of the recording."""
        given = dict(locals())
        times = filter(None, clip_timestamps.split(",")) if isinstance(clip_timestamps, str) else clip_timestamps
        try:
            seconds = [float(time) for time in times]
        except ValueError as error:
            raise OptionError(f"clip_timestamps must be seconds: {error}", "clip_timestamps") from None
        spans = list(itertools.zip_longest(seconds[::2], seconds[1::2])) if seconds != [0] else []
        return self._transcribe(given, spans)

    def detect_language(
        self,
        audio: np.ndarray | None = None,
        features: np.ndarray | None = None,
        vad_filter: bool = False,
        vad_parameters: dict[str, Any] | VadOptions | None = None,
        language_detection_segments: int = 1,
        language_detection_threshold: float = 0.5,
    ) -> tuple[str, float, list[tuple[str, float]]]:
        """Return the likeliest language, its probability, and every language with its own."""
        if audio is None:
            raise OptionError("Sayso tells the language from audio, not from features", "features")
        if vad_filter:
            [audio], _ = collect_chunks(audio, get_speech_timestamps(audio, _as_vad_options(vad_parameters)))
        opening = audio[: language_detection_segments * WINDOW_SECONDS * SAMPLE_RATE]
        code, probability, ranked = detect_language(self.transcriber, opening)
        return code, probability, ranked or [(code, probability)]

    def _transcribe(
        self, given: dict[str, Any], spans: Spans, one_segment_each: bool = False
    ) -> tuple[Iterator[Segment], TranscriptionInfo]:
        options = options_for(given, self.transcriber.speech_model(), lambda tokens: self.hf_tokenizer.decode(tokens))
        samples = given["audio"] if isinstance(given["audio"], np.ndarray) else decode_audio(given["audio"])
        if samples.ndim != 1:
            raise OptionError(f"audio must be one channel of samples, not an array of shape {samples.shape}", "audio")
        duration = duration_after_vad = len(samples) / SAMPLE_RATE
        vad_options, skips_silence = given["vad_parameters"], False
        if given["vad_filter"] and not spans:
            vad_options = _as_vad_options(vad_options)
            samples, duration_after_vad = _filter_speech(samples, vad_options)
            skips_silence = vad_options.threshold >= VadOptions.threshold  # or Sayso's filter would undo a laxer one

        clips = cut_clips(samples, spans or [(0.0, None)])
        options = replace(options, vad=skips_silence)
        segments, language = transcribe_clips(self.transcriber, clips, options, one_segment_each)
        values: dict[str, Any] = given | {"temperatures": temperatures_of(given)}
        echoed = TranscriptionOptions(**{field.name: values[field.name] for field in fields(TranscriptionOptions)})
        info = TranscriptionInfo(
            language.code,
            language.probability,
            duration,
            duration_after_vad,
            language.all_probabilities,
            echoed,
            vad_options,
        )
        return _with_progress(segments, duration) if given["log_progress"] else segments, info


class BatchedInferencePipeline:
    """The same model with other defaults. The engine sizes the batches itself, so `batch_size` changes nothing."""

    def __init__(self, model: WhisperModel) -> None:
        self.model = model

    def transcribe(
        self,
        audio: File | np.ndarray,
        language: str | None = None,
        task: str = "transcribe",
        log_progress: bool = False,
        beam_size: int = 5,
        best_of: int = 5,
        patience: float = 1,
        length_penalty: float = 1,
        repetition_penalty: float = 1,
        no_repeat_ngram_size: int = 0,
        temperature: float | Sequence[float] = TEMPERATURES,
        compression_ratio_threshold: float | None = 2.4,
        log_prob_threshold: float | None = -1.0,
        no_speech_threshold: float | None = 0.6,
        condition_on_previous_text: bool = True,
        prompt_reset_on_temperature: float = 0.5,
        initial_prompt: str | Iterable[int] | None = None,
        prefix: str | None = None,
        suppress_blank: bool = True,
        suppress_tokens: Sequence[int] | None = (-1,),
        without_timestamps: bool = True,
        max_initial_timestamp: float = 1.0,
        word_timestamps: bool = False,
        prepend_punctuations: str = PREPEND_PUNCTUATIONS,
        append_punctuations: str = APPEND_PUNCTUATIONS,
        multilingual: bool = False,
        vad_filter: bool = True,
        vad_parameters: dict[str, Any] | VadOptions | None = None,
        max_new_tokens: int | None = None,
        chunk_length: int | None = None,
        clip_timestamps: list[dict[str, float]] | None = None,
        hallucination_silence_threshold: float | None = None,
        batch_size: int = 8,
        hotwords: str | None = None,
        language_detection_threshold: float | None = 0.5,
        language_detection_segments: int = 1,
    ) -> tuple[Iterator[Segment], TranscriptionInfo]:
        """Transcribe as `WhisperModel` does, but with no window waiting for the text before it."""
        given = dict(locals(), condition_on_previous_text=False)
        spans: Spans = [(clip["start"], clip["end"]) for clip in clip_timestamps or ()]
        return self.model._transcribe(given, spans, one_segment_each=bool(spans) and without_timestamps)


def get_suppressed_tokens(tokenizer: Tokenizer, suppress_tokens: Sequence[int]) -> tuple[int, ...]:
    """Return the given tokens and the control tokens, in order. -1 stands for those of sounds and symbols."""
    tokens = {token for token in suppress_tokens if token >= 0}
    tokens |= {tokenizer.sot, tokenizer.sot_prev, tokenizer.sot_lm, tokenizer.no_speech}
    tokens |= {tokenizer.transcribe, tokenizer.translate}
    return tuple(sorted(tokens.union(tokenizer.non_speech_tokens if -1 in suppress_tokens else ())))


def _as_vad_options(given: dict[str, Any] | VadOptions | None) -> VadOptions:
    try:
        return given if isinstance(given, VadOptions) else VadOptions(**given or {})
    except TypeError as error:
        raise OptionError(f"vad_parameters: {error}", "vad_parameters") from None


def _filter_speech(samples: np.ndarray, options: VadOptions) -> tuple[np.ndarray, float]:
    """Return the samples, silenced where settings of the caller's own find no speech, and the seconds of speech."""
    chunks = get_speech_timestamps(samples, options)
    if options != VadOptions():
        samples, original = np.zeros_like(samples), samples
        for chunk in chunks:
            samples[chunk["start"] : chunk["end"]] = original[chunk["start"] : chunk["end"]]
    return samples, speech_samples(chunks) / SAMPLE_RATE


def _with_progress(segments: Iterator[Segment], duration: float) -> Iterator[Segment]:
    with Progress(console=Console(stderr=True), redirect_stdout=False) as progress:
        bar = progress.add_task("Transcribing", total=duration)
        for segment in segments:
            progress.update(bar, completed=segment.end)
            yield segment
        progress.update(bar, completed=duration)
