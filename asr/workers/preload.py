"""What the fork server imports, once for all workers. None of it may start a thread or touch a GPU."""

import importlib
import signal
import sys

from asr.startup import importing

if sys.platform != "win32" and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends the long import without a word. Afterwards it is ignored
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
with importing():
    for name in ("asr.workers.worker", "onnxruntime"):
        importlib.import_module(name)
