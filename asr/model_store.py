"""The public API for models on disk: which there are, copies for a machine with no network, and the disk cache."""

from asr.loading.cache_usage import clear as clear_cache
from asr.loading.cache_usage import size_bytes as cache_bytes
from asr.loading.disk_cache import folder as cache_folder
from asr.loading.export import export_models
from asr.loading.published import PublishedModel, published_models
from asr.loading.speaker_files import export_speaker_models

__all__ = [
    "PublishedModel",
    "cache_bytes",
    "cache_folder",
    "clear_cache",
    "export_models",
    "export_speaker_models",
    "published_models",
]
