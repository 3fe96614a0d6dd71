"""The server's jobs in this process, where the clock and the disk can be changed."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import openai
import pytest
from starlette.testclient import TestClient

from asr import Transcriber
from serving.http.app import create_app
from serving.http.batches import runner, state
from serving.http.batches.schemas import KEEP_SECONDS
from serving.http.service import Service
from serving.http.settings import ServerSettings
from tests import recordings
from tests.servers import wait_for
from tests.serving.jobs.batches import files_limited_to
from tests.serving.jobs.clients import bodies_of, data_url, ended, input_file, lines_of, submit
from tests.serving.jobs.stores import WebServer
from tests.systems import posix_only
from tests.texts import EMBEDDER

FIXTURE = Path(__file__).parent / "fixtures" / "data-version-1"
FIXTURE_TIME = 1_800_000_000


@pytest.fixture
def serve(transcriber, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "ROUND_SECONDS", 0.05)

    @contextmanager
    def serve(keeps_data=True, transcriber=transcriber):
        service = Service(ServerSettings(data_dir=str(tmp_path / "data") if keeps_data else None))
        service.loaded = transcriber
        with (
            TestClient(create_app(service), "http://localhost") as http,
            http.portal.wrap_async_context_manager(runner.run_jobs(service)),
        ):
            yield openai.OpenAI(base_url=f"{http.base_url}/v1", api_key="none", http_client=http, max_retries=0)

    return serve


def set_clock(monkeypatch, seconds):
    monkeypatch.setattr(state, "now", lambda: seconds)


def test_routes_are_off_without_a_data_folder(serve):
    with serve(keeps_data=False) as client, pytest.raises(openai.NotFoundError, match="--data-dir"):
        client.files.list()


def test_urls_are_off_by_default(serve):
    with serve() as client, WebServer() as host:
        batch = ended(client, submit(client, input_file({"a": {"file_url": f"{host.url}/a.flac"}})))
        assert "--allowed-media-domains" in bodies_of(client, batch.error_file_id)["a"]["error"]["message"]
    assert host.downloads == []


def test_lines_run_at_the_lowest_priority(serve, transcriber, monkeypatch):
    priorities, stream = [], transcriber.stream

    def spy(*arguments, **keywords):
        priorities.append(keywords.get("priority"))
        return stream(*arguments, **keywords)

    monkeypatch.setattr(transcriber, "stream", spy)
    with serve() as client:
        ended(client, submit(client, input_file({"a": {"file_url": data_url("word")}})))
    assert priorities == ["job"]


def test_a_data_folder_from_version_1_is_resumed(serve, tmp_path, monkeypatch):
    shutil.copytree(FIXTURE, tmp_path / "data")
    set_clock(monkeypatch, FIXTURE_TIME)
    with serve() as client:
        [batch] = client.batches.list()
        batch = ended(client, batch)
        texts = {name: body["text"] for name, body in bodies_of(client, batch.output_file_id).items()}
    # The first line's audio has been deleted, so its text can only be the stored one.
    assert texts == {"finished": recordings.text("phrase"), "waiting": recordings.text("word")}


def test_batches_expire_and_then_their_files_and_records(serve, tmp_path, monkeypatch):
    shutil.copytree(FIXTURE, tmp_path / "data")
    set_clock(monkeypatch, a_day_later := FIXTURE_TIME + 24 * 3600)
    with serve() as client:
        [batch] = client.batches.list()
        batch = ended(client, batch)
        assert (batch.status, batch.expired_at) == ("expired", a_day_later)
        assert list(bodies_of(client, batch.output_file_id)) == ["finished"]
        assert [line["error"]["code"] for line in lines_of(client, batch.error_file_id)] == ["batch_expired"]

        set_clock(monkeypatch, a_day_later + KEEP_SECONDS)
        assert not client.files.list().data
        wait_for(lambda: not client.batches.list().data and not any((tmp_path / "data" / "files").iterdir()))


@posix_only
def test_a_full_disk_holds_a_batch_up_and_fails_none_of_its_lines(serve, monkeypatch):
    logged = []
    monkeypatch.setattr(runner.log, "error", lambda message, *_, **__: logged.append(message))
    with serve() as client:
        audio = client.files.create(file=recordings.path("word"), purpose="user_data")
        with files_limited_to(100), pytest.raises(openai.APIStatusError, match=r"507.*disk"):
            client.files.create(file=b"x", purpose="user_data")
        batch = submit(client, input_file({str(index): {"file_id": audio.id} for index in range(40)}))
        with files_limited_to(100):
            wait_for(lambda: any("held up" in message for message in logged))
        batch = ended(client, batch)
        assert list(bodies_of(client, batch.output_file_id)) == [str(index) for index in range(40)]


@posix_only
def test_only_a_batchs_input_expires_unasked_and_all_data_is_private(serve, tmp_path):
    shutil.copytree(FIXTURE, tmp_path / "data")
    with serve() as client:
        audio, lines = (client.files.create(file=b"x", purpose=purpose) for purpose in ("user_data", "batch"))
        assert (audio.expires_at, lines.expires_at) == (None, lines.created_at + KEEP_SECONDS)
        assert not [path for path in (tmp_path / "data").iterdir() if path.stat().st_mode & 0o077]


def test_a_line_in_a_plain_format_keeps_its_warnings(serve):
    body = {"file_url": data_url("word"), "response_format": "srt", "patience": 2}
    with serve() as client:
        [line] = lines_of(client, ended(client, submit(client, input_file({"a": body}))).output_file_id)
    assert "-->" in line["response"]["body"] and line["response"]["warnings"][0]["code"] == "hint_unused"


def test_a_batch_of_embeddings(serve):
    with Transcriber(EMBEDDER) as embedder, serve(transcriber=embedder) as client:
        batch = ended(client, submit(client, input_file({"a": {"input": "Hi"}}, "/v1/embeddings"), "/v1/embeddings"))
        [vector] = bodies_of(client, batch.output_file_id)["a"]["data"]
        assert vector["embedding"] == pytest.approx(embedder.text_models[EMBEDDER].embed("Hi")[0].tolist(), abs=1e-6)


@pytest.mark.parametrize(("crashes", "failed"), [(runner.MAX_CRASHES - 2, 0), (runner.MAX_CRASHES - 1, 1)])
def test_a_line_that_keeps_crashing_the_server_is_given_up(serve, tmp_path, monkeypatch, crashes, failed):
    shutil.copytree(FIXTURE, tmp_path / "data")
    set_clock(monkeypatch, FIXTURE_TIME)
    state.open_state(tmp_path / "data").close()
    with closing(sqlite3.connect(tmp_path / "data/jobs.sqlite")) as database, database:
        database.execute("UPDATE lines SET running = 1, crashes = ? WHERE succeeded IS NULL", [crashes])
    with serve() as client:
        assert ended(client, client.batches.list().data[0]).request_counts.failed == failed
