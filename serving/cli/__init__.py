"""The `transcribe` command. Nothing heavy is imported until a command runs, so that `--help` is quick."""

import logging
import sys
from collections.abc import Sequence

from asr import MemoryBudgetError, ModelError, OptionError, SaysoError
from asr.startup import importing, run_and_exit

FAILED, WRONG_USAGE, INTERRUPTED, BROKEN_PIPE = 1, 2, 130, 141  # the last two as a shell has them


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. With no arguments, run the process's own and end the process."""
    if arguments is None:
        run_and_exit(lambda: main(sys.argv[1:]))
    with importing():
        from cyclopts import CycloptsError

        from serving.cli.app import run
        from serving.cli.shared import report
        from serving.cli.windows import write_utf8

    write_utf8()
    log_to_stderr()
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


def log_to_stderr() -> None:
    log = logging.getLogger("sayso")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]
