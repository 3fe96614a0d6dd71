"""Flags that do not exist, variables that are not meant for us, and Ctrl-C before a command has begun."""

import os
import subprocess
import sys

import pytest

from tests import recordings
from tests.serving.jobs.batches import copy_samples, write_manifest
from tests.systems import posix_only

# Presses Ctrl-C when a module is first looked for, and then fails as a half-loaded extension does.
INTERRUPTER = """
import os, signal, sys, time

class Interrupter:
    def find_spec(self, name, *_):
        is_child = os.getpid() != os.getpgid(0)
        if os.environ["INTERRUPT_AT"] in (name, f"{name} in a child" * is_child):
            try:
                os.killpg(0, signal.SIGINT)
                time.sleep(60)
            except KeyboardInterrupt:
                raise ImportError(name) from None

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupter())
"""


@pytest.mark.parametrize(
    ("flag", "advice"),
    [
        ("--summarise", "transcribe --help lists the options."),
        ("--extract", "transcribe --help lists the options."),
        ("--min-tokens", "transcribe --help lists the options."),
        ("--target-language=de", "To translate, give --to-language, such as --to-language en."),
        ("--translate", "To translate, give --to-language, such as --to-language en."),
        ("--diarise", "Did you mean --diarize?"),
        ("--beam-szie", "Did you mean --beam-size?"),
        ("--output", "Did you mean --output-dir or --output-format?"),
    ],
)
def test_only_a_slip_is_answered_with_another_flag(command, flag, advice):
    outcome = command("talk.mp3", flag)
    assert (outcome.status, outcome.errors) == (2, [f"error: Unknown option: {flag.partition('=')[0]}. {advice}"])


def test_an_unknown_flag_leads_to_the_help_of_its_command(command):
    assert "transcribe render --help" in command("render", "talk.json", "--to-language", "de").err


def test_the_variables_of_a_kubernetes_service_are_not_settings(command, monkeypatch):
    links = {"PORT": "tcp://10.0.0.11:80", "WYOMING_PORT": "tcp://10.0.0.12:10300", "PORT_80_TCP_PORT": "80"}
    for name, value in (links | {"SERVICE_HOST": "10.0.0.11", "SERVICE_PORT": "80"}).items():
        monkeypatch.setenv(f"TRANSCRIBE_{name}", value)
    started = []
    monkeypatch.setattr("serving.cli.serve.configure_logs", lambda *_: None)
    monkeypatch.setattr("serving.http.server.run_server", lambda settings, *_: started.append(settings))
    assert command("serve").status == 0
    monkeypatch.setenv("TRANSCRIBE_PORT", "9000")
    assert command("serve").status == 0
    assert [(each.port, each.wyoming_port) for each in started] == [(8000, None), (9000, None)]


@posix_only
@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        ("asr", ["models"]),
        ("cyclopts", ["--help"]),
        ("torch", [recordings.path("word")]),
        ("fastapi", ["serve", "--port", "0"]),
        ("torch", ["batch", "audio", "-o", "out"]),
        ("asr in a child", ["eval", "list.jsonl"]),
    ],
)
def test_ctrl_c_while_a_command_starts_is_quiet(tmp_path, module, arguments):
    (tmp_path / "sitecustomize.py").write_text(INTERRUPTER)
    copy_samples(tmp_path / "audio", {"a.flac": "word"})
    write_manifest(tmp_path / "list.jsonl", [{"audio": "audio/a.flac", "text": "Yes."}])
    environment = os.environ | {"INTERRUPT_AT": module, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    done = subprocess.run(
        [sys.executable, "-m", "serving.cli", *arguments],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        start_new_session=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (130, "")
