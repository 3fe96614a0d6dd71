"""What the fork server imports, once for all workers. None of it may start a thread or touch a GPU."""

import importlib
import signal

from asr.startup import importing

signal.signal(signal.SIGINT, signal.SIG_IGN)  # or Ctrl-C would print a traceback
with importing():
    for name in ("asr.workers.worker", "onnxruntime"):
        importlib.import_module(name)
