"""Starting, configuring and stopping `transcribe serve`."""

import subprocess
import sys

import pytest

from asr import OptionError
from asr.loading.registry import short_names
from serving.cli import main
from serving.cli.app import app
from serving.cli.serve import name_models
from tests import recordings
from tests.servers import ROOT, SERVE, Server, wait_for
from tests.serving.http.calls import TRANSCRIPTIONS, events_of, says


def arguments_of(*flags):
    return app.parse_args(["serve", *map(str, flags)], print_error=False, exit_on_error=False)[1].arguments


@pytest.mark.parametrize("file", sorted((ROOT / "configs").glob("*.toml")), ids=lambda file: file.name)
def test_each_config_loads(file):
    arguments = arguments_of("--config", file)
    assert set(arguments["model"]) <= short_names().keys() and arguments["server"].host == "127.0.0.1"


def test_flags_override_the_environment_which_overrides_the_file(tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text(
        'port = 1\nmax-active = 1\nmax_queued = 1\nmodel = ["a=tiny", "base"]\nthreads = 1'
    )
    for name, value in {"CONFIG": tmp_path / "a.toml", "PORT": 2, "MAX_ACTIVE": 2}.items():
        monkeypatch.setenv(f"TRANSCRIBE_{name}", str(value))
    arguments = arguments_of("--port", 3)
    assert (arguments["server"].port, arguments["server"].max_active, arguments["server"].max_queued) == (3, 2, 1)
    assert name_models(arguments["model"]) == {"a": "tiny", "base": "base"} and arguments["settings"].threads == 1


def test_two_models_cannot_share_a_name():
    with pytest.raises(OptionError, match="two models are named 'a'"):
        name_models(["a=tiny", "a=base"])


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("modle = 'x'", "modle"),
        ("port =", "a.toml: Invalid"),
        ("port = 70000", "0 to 65535"),
        ("api-key = ''", "api_key"),
    ],
)
def test_a_wrong_setting_is_one_line(tmp_path, capsys, config, cause):
    (tmp_path / "a.toml").write_text(config)
    assert main(["serve", "--config", str(tmp_path / "a.toml")]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_help_imports_no_server_and_no_torch():
    script = (
        "import sys, serving.cli; serving.cli.main(['serve', '--help']); print({'fastapi', 'torch'} & {*sys.modules})"
    )
    output = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "--max-upload" in output and output.endswith("set()\n")


def test_a_model_that_cannot_load_ends_the_server(tmp_path):
    command = [*SERVE, "--port", "0", "--model", tmp_path]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr
    assert ended.stderr.splitlines()[-1].startswith(f"error: {tmp_path}")


def test_sigterm_lets_requests_finish(tmp_path):
    names = ("garden", "train", "kitchen", "science") * 2
    audio = recordings.write(tmp_path / "a.wav", recordings.speech(*names)).read_bytes()
    with Server("--model", "tiny") as server:
        with server.http.stream("POST", TRANSCRIPTIONS, files={"file": audio}, data={"stream": "true"}) as reply:
            server.process.terminate()
            assert says(events_of(reply.read().decode())[-1]["text"], *names)
        wait_for(lambda: server.process.poll() is not None)
        assert server.process.returncode == 0 and not server.temp_files and "Traceback" not in server.log
