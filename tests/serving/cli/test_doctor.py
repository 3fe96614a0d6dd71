from pathlib import Path

import pytest
import torch

from asr.kernels.cpu.native import KernelError
from asr.kernels.cpu.target import chosen_target
from asr.loading import cpu_kernels
from serving.cli import main

SECRETS = {
    "TRANSCRIBE_API_KEY": "hush-1",
    "HF_TOKEN": "hf_hush2",
    "HF_ENDPOINT": "https://me:hush-3@hub.example",
    "TRANSCRIBE_PROMPT": "hush 4",
    "AWS_SECRET_ACCESS_KEY": "hush-5",
}


@pytest.fixture
def first_start(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSCRIBE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cpu_kernels, "compile_kernels", lambda target: b"code")


def test_the_report_has_the_facts_and_no_secret(monkeypatch, capsys):
    for name, value in (SECRETS | {"TRANSCRIBE_THREADS": "3"}).items():
        monkeypatch.setenv(name, value)
    assert main(["doctor"]) == 0
    report = "".join(capsys.readouterr())
    facts = f"torch=={torch.__version__}", f"-{chosen_target().name}, which agree", "Disk cache", "TRANSCRIBE_THREADS=3"
    assert all(fact in report for fact in (*facts, "HF_TOKEN=(set)")), report
    assert "hush" not in report and str(Path.home() / ".cache") not in report


def test_a_failed_check_is_reported_and_a_later_pass_replaces_it(first_start, monkeypatch, capsys):
    def fail(target, compiled):
        error = KernelError("they crashed")
        error.add_note(f"in {Path.home() / 'kernel.py'}, from https://me:hush@index.example/x\n")
        raise error

    monkeypatch.setattr(cpu_kernels, "check_kernels", fail)
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert "they crashed" in report and str(Path("~/kernel.py")) in report and "hush" not in report
    monkeypatch.setattr(cpu_kernels, "check_kernels", lambda target, compiled: None)
    assert cpu_kernels.open_kernels(int8=True, threads=1).name == "reference"
    assert main(["doctor"]) == 0 and cpu_kernels.checked_kernels(chosen_target()) == b"code"


def test_one_fault_does_not_hide_the_rest(first_start, tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TRANSCRIBE_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setenv("TRANSCRIBE_CPU_TARGET", "z80")
    assert main(["doctor"]) == 1
    report = " ".join(capsys.readouterr().out.split())
    assert "'z80', but this processor runs only" in report and "NOT WRITABLE" in report and "Processor" in report
