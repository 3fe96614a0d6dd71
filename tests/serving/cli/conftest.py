from typing import NamedTuple

import pytest

from serving.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    errors: list[str]
    err: str


@pytest.fixture
def command(capfd):
    """Runs `transcribe` in this process."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        return Outcome(status, out, [line for line in err.splitlines() if line.startswith("error: ")], err)

    return run
