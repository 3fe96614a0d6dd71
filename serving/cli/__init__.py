"""The `transcribe` command. Nothing heavy is imported until a command runs, so that `--help` is quick."""

import logging
import signal
import sys
from collections.abc import Sequence

from asr import MemoryBudgetError, ModelError, OptionError, SaysoError

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    from cyclopts import CycloptsError

    from serving.cli.app import run
    from serving.cli.shared import report

    log_to_stderr()
    try:
        return run(sys.argv[1:] if arguments is None else arguments)
    except (CycloptsError, OptionError, ModelError, MemoryBudgetError) as error:
        report(f"error: {error}")
        return WRONG_USAGE
    except BrokenPipeError:  # the reader of our output has seen enough
        return 128 + signal.SIGPIPE
    except (SaysoError, OSError) as error:
        report(f"error: {error}")
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED


def log_to_stderr() -> None:
    log = logging.getLogger("sayso")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]
