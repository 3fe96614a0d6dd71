"""Starting, configuring and stopping `transcribe serve`."""

import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosed

from asr import OptionError
from asr.loading.registry import short_names
from asr.loading.selections import SELECTIONS
from serving.cli import main
from serving.cli.app import app
from serving.cli.serve import name_models
from tests import recordings
from tests.servers import ROOT, SERVE, Server, wait_for
from tests.serving.http.calls import PHRASE, raw_post, says
from tests.serving.http.test_realtime import client_of
from tests.systems import posix_only


def arguments_of(*flags):
    return app.parse_args(["serve", *map(str, flags)], print_error=False, exit_on_error=False)[1].arguments


@pytest.mark.parametrize("file", sorted((ROOT / "configs").glob("*.toml")), ids=lambda file: file.name)
def test_each_config_loads(file):
    arguments = arguments_of("--config", file)
    assert set(arguments["model"]) <= {*short_names(), *SELECTIONS} and arguments["server"].host == "127.0.0.1"


def test_flags_override_the_environment_which_overrides_the_file(tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text(
        'port = 1\nmax-active = 1\nmax_queued = 1\nmodel = ["a=tiny", "base"]\nthreads = 1'
    )
    for name, value in {"CONFIG": tmp_path / "a.toml", "PORT": 2, "MAX_ACTIVE": 2}.items():
        monkeypatch.setenv(f"TRANSCRIBE_{name}", str(value))
    arguments = arguments_of("--port", 3)
    assert (arguments["server"].port, arguments["settings"].max_active, arguments["server"].max_queued) == (3, 2, 1)
    assert name_models(arguments["model"]) == {"a": "tiny", "base": "base"} and arguments["settings"].threads == 1


def test_a_serve_table_is_honoured(tmp_path):
    (tmp_path / "a.toml").write_text('\ufeffport = 1\n[serve]\napi-key = "k"', encoding="utf-8")
    server = arguments_of("--config", tmp_path / "a.toml")["server"]
    assert (server.port, server.api_key) == (1, "k")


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
        ("[server]\napi-key = 'k'", "[server] is not known"),
        ("[batch]\napi-key = 'k'", "[batch] is not known"),
        ("api-key = 'k'\n[serve]\napi_key = 'j'", "given twice"),
        ("config = 'b.toml'", "'config' is not a flag"),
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


@posix_only
def test_sigterm_lets_requests_finish_and_tells_those_that_take_too_long(long_mp3, tmp_path):
    """The first request's last bytes are held back until the port has closed, so it is certain to be in progress."""

    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex((server.http.base_url.host, server.http.base_url.port))

    call = recordings.write(tmp_path / "call.ul", recordings.speech("phrase")).read_bytes()
    slow = {"beam_size": "16", "condition_on_previous_text": "true"}
    with Server("--model", "tiny", "--drain-seconds", 8) as server, ExitStack() as stack:
        live = stack.enter_context(client_of(server))
        live.configure(format={"type": "audio/pcmu"}, turn_detection=None)
        live.append(call[:12_000])
        quick = stack.enter_context(raw_post(server, PHRASE, withheld_bytes=4))
        stalled = stack.enter_context(raw_post(server, PHRASE, withheld_bytes=4))
        streamed = stack.enter_context(raw_post(server, long_mp3 * 10, stream="true", **slow))
        wait_for(lambda: len(server.temp_files) == 3 and server.metrics()["requests_active"])
        server.process.terminate()
        wait_for(is_closed)
        assert says(live.turn(call[12_000:])["transcript"], "phrase")
        with pytest.raises(ConnectionClosed, match="1012"):
            live.until("nothing")
        quick.sendall(b"--\r\n")
        assert b"close the window" in quick.makefile("rb").read()
        assert all(b'"shutting_down"' in connection.makefile("rb").read() for connection in (stalled, streamed))
        assert server.process.wait(60) == 0 and not server.temp_files and "Traceback" not in server.log
