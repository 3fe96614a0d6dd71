"""The interface of faster-whisper, on Sayso's `Transcriber`. Its modules and names are that library's."""

import sys

from asr.faster_whisper import tokenizer
from asr.faster_whisper.audio import decode_audio
from asr.faster_whisper.transcribe import BatchedInferencePipeline, WhisperModel
from asr.faster_whisper.utils import available_models, download_model, format_timestamp

__version__ = "1.2.1"  # of the interface, which programs check

__all__ = [
    "BatchedInferencePipeline",
    "WhisperModel",
    "__version__",
    "available_models",
    "decode_audio",
    "download_model",
    "format_timestamp",
    "redirect_imports",
    "tokenizer",
]


def redirect_imports() -> None:
    """Make every later `import faster_whisper` in this process give this package, for code that is not yours."""
    for name, module in list(sys.modules.items()):
        if name.startswith(__name__):
            sys.modules[name.removeprefix("asr.")] = module
