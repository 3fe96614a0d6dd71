from contextlib import nullcontext

import pytest

from asr import Transcriber
from serving.cli import main
from serving.jobs.batch.workers import LocalWorkers


@pytest.fixture(scope="package")
def transcriber():
    with Transcriber("tiny") as transcriber:
        yield transcriber


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"


@pytest.fixture
def batch(transcriber, output, monkeypatch, capsys):
    """Runs the command in this process, on a model that is loaded once. Returns its status and standard error."""
    monkeypatch.setattr(
        "serving.cli.batch._open_workers", lambda *given: nullcontext(LocalWorkers(transcriber, given[-1]))
    )

    def batch(source, *flags):
        status = main(["batch", str(source), "--output-dir", str(output), *flags])
        return status, capsys.readouterr().err

    return batch
