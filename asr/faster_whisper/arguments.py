"""faster-whisper's arguments as Sayso's `Settings` and `Options`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from asr import ModelInfo, OptionError, Options, Settings
from asr.core.options import MAX_BEAMS, split_at_commas
from asr.core.settings import usable_cores
from asr.faster_whisper.utils import get_logger

PREPEND_PUNCTUATIONS = "\"'“¿([{-"
APPEND_PUNCTUATIONS = "\"'.。,，!！?？:：”)]}、"
TEMPERATURES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)

_INTEGER_TYPES = ("int8", "int8_float32", "int8_float16", "int8_bfloat16")
_DTYPES: dict[str, Any] = {
    **dict.fromkeys(("default", "auto", *_INTEGER_TYPES), "auto"),
    **{name: name for name in ("float32", "float16", "bfloat16")},
    "int16": "float32",
}
# The arguments that have no effect here: the values that ask for nothing, and what Sayso does in their place.
_WITHOUT_EFFECT: dict[str, tuple[tuple[Any, ...], str]] = {
    "no_repeat_ngram_size": ((0,), "loops are detected and decoded again"),
    "prompt_reset_on_temperature": ((0.5,), "doubtful text is never shown to the next window"),
    "prefix": ((None, ""), "initial_prompt is the nearest thing"),
    "suppress_blank": ((True,), "a window never starts with a blank"),
    "max_initial_timestamp": ((1.0,), "it is always 1 s"),
    "prepend_punctuations": ((PREPEND_PUNCTUATIONS,), "punctuation always joins its word"),
    "append_punctuations": ((APPEND_PUNCTUATIONS,), "punctuation always joins its word"),
    "chunk_length": ((None, 30), "windows are cut at pauses, and hold up to 30 s"),
    "hallucination_silence_threshold": ((None,), "text is always checked against voice activity"),
    "language_detection_threshold": ((0.5, None), "the language is told from several windows"),
    "language_detection_segments": ((1,), "the language is told from several windows"),
}


@functools.cache
def warn_once(message: str) -> None:
    get_logger().warning(message)


def settings_for(device: Any, device_index: int | list[int], compute_type: str, threads: int) -> Settings:
    if compute_type not in _DTYPES:
        raise OptionError(f"compute_type must be one of {', '.join(_DTYPES)}, not {compute_type!r}", "compute_type")
    if device == "cuda" and compute_type in _INTEGER_TYPES:
        warn_once(f"compute_type {compute_type} runs in 16 bits on a GPU")
    if device != "cpu" and device_index not in (0, [0]):
        warn_once("device_index has no effect in Sayso: choose the GPU with CUDA_VISIBLE_DEVICES")
    dtype: Any = "int8" if device != "cuda" and compute_type in _INTEGER_TYPES else _DTYPES[compute_type]
    return Settings(device=device, dtype=dtype, threads=min(threads, usable_cores()) or None)


def temperatures_of(given: dict[str, Any]) -> list[float]:
    return np.atleast_1d(given["temperature"]).astype(float).tolist()


def options_for(given: dict[str, Any], model: ModelInfo, decode_tokens: Callable[[list[int]], str]) -> Options:
    """Return the options for a call. `given` has every argument of `transcribe`."""
    for name, (neutral_values, instead) in _WITHOUT_EFFECT.items():
        if given[name] not in neutral_values:
            warn_once(f"{name} has no effect in Sayso: {instead}")
    prompt = given["initial_prompt"]
    return Options(
        **_language_options(given, model),
        **_search_options(given),
        prompt=prompt if prompt is None or isinstance(prompt, str) else decode_tokens(list(prompt)),
        hotwords=_hotwords(given["hotwords"] or ""),
        verbatim=True,
        timestamps=not given["without_timestamps"],
        word_timestamps=bool(given["word_timestamps"]),
        max_tokens=given["max_new_tokens"],
        repetition_penalty=given["repetition_penalty"],
        suppress_tokens=tuple(given["suppress_tokens"] or ()),
        condition_on_previous_text=bool(given["condition_on_previous_text"]),
        compression_ratio_threshold=given["compression_ratio_threshold"],
        logprob_threshold=_at_most(given["log_prob_threshold"], 0),
        no_speech_threshold=_at_most(given["no_speech_threshold"], 1),
    )


def _hotwords(text: str) -> tuple[str, ...]:
    """Return the phrases in faster-whisper's one text, where people put either commas or only spaces between them."""
    phrases = split_at_commas(text)
    return tuple(phrases[0].split() if len(phrases) == 1 else phrases)


def _at_most(threshold: float | None, highest: float) -> float | None:
    """Return the threshold within its range, which means the same as one beyond it."""
    return None if threshold is None else min(threshold, highest)


def _language_options(given: dict[str, Any], model: ModelInfo) -> dict[str, Any]:
    if model.languages == ("en",):
        if given["language"] not in (None, "en") or given["multilingual"]:
            warn_once(f"the model {model.name} knows only English, so that is the language")
        return {"language": "en"}
    if given["multilingual"]:
        return {"task": given["task"], "language_per_window": True}
    return {"task": given["task"], "language": given["language"]}


def _search_options(given: dict[str, Any]) -> dict[str, Any]:
    first, *retries = temperatures_of(given) or [0.0]
    step = round(min(max(retries[0] - first, 0.05), 1), 6) if retries else None
    if step and not (np.allclose(np.diff([first, *retries]), step) and 1 - step < retries[-1] + 1e-6 <= 1 + step):
        warn_once(f"temperature is taken as {first:g}, with retries in steps of {step:g} up to 1")
    if max(given["beam_size"], given["best_of"]) > MAX_BEAMS:
        warn_once(f"beam_size and best_of are at most {MAX_BEAMS} in Sayso")
    beam_size = 1 if first else min(given["beam_size"], MAX_BEAMS)
    return {
        "temperature": first,
        "fallback_step": step,
        "beam_size": beam_size,
        "best_of": min(given["best_of"], MAX_BEAMS) if first or retries else 1,
        "patience": given["patience"] if beam_size > 1 else 1,
        "length_penalty": None if given["length_penalty"] == 1 else given["length_penalty"],
    }
