"""The `transcribe` command. Nothing is imported until it runs, so that `--help` is quick and Ctrl-C is quiet."""

import sys
from collections.abc import Sequence
from contextlib import suppress

from serving.cli.interrupts import INTERRUPTED, leaving_on_interrupt

FAILED, WRONG_USAGE, BROKEN_PIPE = 1, 2, 141  # the last as a shell has it


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. With no arguments, run the process's own and end the process."""
    with leaving_on_interrupt():
        from asr import MemoryBudgetError, ModelError, OptionError, SaysoError
        from asr.startup import importing, run_and_exit

    if arguments is None:
        run_and_exit(lambda: main(sys.argv[1:]))
    with leaving_on_interrupt(), importing():
        from cyclopts import CycloptsError

        from serving.cli.app import run
        from serving.cli.shared import report
        from serving.cli.windows_shell import write_utf8

    write_utf8()
    _log_to_stderr()
    try:
        return run(arguments)
    except (CycloptsError, OptionError, ModelError, MemoryBudgetError) as error:
        report(f"error: {error}")
        return WRONG_USAGE
    except BrokenPipeError:  # the reader of our output has seen enough
        return BROKEN_PIPE
    except (SaysoError, OSError) as error:
        report(f"error: {error}")
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED


def _log_to_stderr() -> None:
    import logging

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            # Looked up each time: a progress bar replaces it, so as to keep messages off its own line.
            with suppress(OSError):
                print(self.format(record), file=sys.stderr, flush=True)

    log = logging.getLogger("sayso")
    log.setLevel(logging.INFO)
    log.handlers = [Handler()]
