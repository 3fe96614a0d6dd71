"""The start of a batch's engine process. Until its model is loaded, Ctrl-C ends it without a word."""

import signal

if __name__ == "__main__":
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a job in the background ignores it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    from serving.jobs.batch.engine_process import serve_parent

    serve_parent()
