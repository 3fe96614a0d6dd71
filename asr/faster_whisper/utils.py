"""Model names, downloads and time stamps."""

import logging
import os
from pathlib import Path

from asr.loading.export import copy_model
from asr.loading.hub import HUB_PREFIX, HubAccess, Repository, find_model

_SIZES = ("tiny.en", "tiny", "base.en", "base", "small.en", "small", "medium.en", "medium")
_DISTILLED_SIZES = ("large-v2", "medium.en", "small.en", "large-v3")
# What faster-whisper downloads for each short name. Programs import it by this name.
_MODELS = {
    **{size: f"Systran/faster-whisper-{size}" for size in (*_SIZES, "large-v1", "large-v2", "large-v3")},
    "large": "Systran/faster-whisper-large-v3",
    **{f"distil-{size}": f"Systran/faster-distil-whisper-{size}" for size in _DISTILLED_SIZES},
    "distil-large-v3.5": "distil-whisper/distil-large-v3.5-ct2",
    **dict.fromkeys(("large-v3-turbo", "turbo"), "mobiuslabsgmbh/faster-whisper-large-v3-turbo"),
}


def get_logger() -> logging.Logger:
    return logging.getLogger("faster_whisper")


def available_models() -> list[str]:
    return list(_MODELS)


def download_model(
    size_or_id: str,
    output_dir: str | None = None,
    local_files_only: bool = False,
    cache_dir: str | None = None,
    revision: str | None = None,
    use_auth_token: str | bool | None = None,
) -> str:
    """Return a model's folder. A short name is faster-whisper's download if that is there, or else the original."""
    access = HubAccess(cache_dir, use_auth_token, local_files_only)
    name, location = size_or_id, None
    if name in _MODELS and revision:  # a commit of the conversion, which the original does not have
        name = _MODELS[name]
    elif name in _MODELS:
        location = Repository(_MODELS[name], access=access).downloaded()
    if revision:
        name = f"{HUB_PREFIX}{name.removeprefix(HUB_PREFIX)}@{revision}"
    location = location or find_model(name, access=access)
    if output_dir is None:
        return os.fspath(location)
    copy_model(location, Path(output_dir))
    return output_dir


def format_timestamp(seconds: float, always_include_hours: bool = False, decimal_marker: str = ".") -> str:
    if seconds < 0:
        raise ValueError(f"a time stamp cannot be negative: {seconds}")
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    within_hour = f"{minutes:02}:{milliseconds // 1000:02}{decimal_marker}{milliseconds % 1000:03}"
    return f"{hours:02}:{within_hour}" if hours or always_include_hours else within_hour
