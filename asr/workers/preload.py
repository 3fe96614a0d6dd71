"""What the fork server imports, once for all workers. None of it may start a thread or touch a GPU."""

import importlib

from asr.startup import importing

with importing():
    for name in ("asr.workers.worker", "onnxruntime"):
        importlib.import_module(name)
