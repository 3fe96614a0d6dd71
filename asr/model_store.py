"""The public API for what is on this machine: models, copies of them, the disk cache and the compiled kernels."""

from asr.loading.cpu_kernels import check_cpu_kernels, describe_processors
from asr.loading.disk_cache import cache_bytes, clear_cache
from asr.loading.disk_cache import folder as cache_folder
from asr.loading.export import download_models, export_models
from asr.loading.registry import PublishedModel, published_models
from asr.loading.speaker_files import export_speaker_models

__all__ = [
    "PublishedModel",
    "cache_bytes",
    "cache_folder",
    "check_cpu_kernels",
    "clear_cache",
    "describe_processors",
    "download_models",
    "export_models",
    "export_speaker_models",
    "published_models",
]
