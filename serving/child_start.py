"""The start of a `ChildProcess`. It comes before any import, so that Ctrl-C prints no traceback."""

import signal

if __name__ == "__main__":
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a job in the background ignores it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    from serving.child_process import serve_parent

    serve_parent()
