import openai
import pytest

from tests import recordings
from tests.servers import Server, wait_for
from tests.serving.jobs.clients import bodies_of, data_url, ended, input_file, lines_of, submit
from tests.serving.jobs.stores import WebServer

PHRASE = recordings.path("phrase").read_bytes()


@pytest.fixture(scope="module")
def hosts():
    with WebServer() as allowed, WebServer() as other:
        yield allowed, other


@pytest.fixture(scope="module")
def client(hosts, tmp_path_factory):
    flags = ("--data-dir", tmp_path_factory.mktemp("data"), "--allowed-media-domains", hosts[0].host)
    with Server("--model", "tiny", "--max-upload", "1MB", *flags, api_key="sk-jobs") as server:
        yield server.openai()


@pytest.fixture(scope="module")
def audio_id(client):
    return client.files.create(file=("phrase.flac", PHRASE), purpose="user_data").id


def test_files_are_kept_listed_and_deleted(client):
    expiry = {"anchor": "created_at", "seconds": 3600}
    files = [
        client.files.create(file=(f"{n}é.txt", b"x" * n), purpose="vision", expires_after=expiry) for n in range(5)
    ]
    assert (files[3].filename, files[3].bytes, files[3].expires_at) == ("3é.txt", 3, files[3].created_at + 3600)
    assert client.files.wait_for_processing(files[3].id) == files[3]
    assert client.files.content(files[3].id).content == b"xxx"
    assert list(client.files.list(purpose="vision", limit=2, order="asc")) == files

    deleted = [client.files.delete(file.id).id for file in client.files.list(purpose="vision", limit=2)]
    assert deleted == [file.id for file in reversed(files)]
    with pytest.raises(openai.NotFoundError, match="no file"):
        client.files.content(files[3].id)
    with pytest.raises(openai.BadRequestError, match="purpose"):
        client.files.create(file=b"x", purpose="fun")


def test_each_line_gets_what_a_live_request_would(client, audio_id):
    options = {"model": "whisper-1", "response_format": "srt"}
    bodies = {
        "by id": {"file_id": audio_id},
        "inline": {"file_url": data_url("phrase"), **options},
        "not audio": {"file_url": "data:audio/wav;base64,AAAA"},
        "not base64": {"file_url": "data:audio/wav,AAAA"},
        "no audio": {"file": "talk.mp3"},
        "gone": {"file_id": "file-0"},
        "hot": {"file_id": audio_id, "temperature": 9},
        "streamed": {"file_id": audio_id, "stream": True},
    }
    batch = submit(client, input_file(bodies), metadata={"month": "May"})
    client.files.delete(batch.input_file_id)
    batch = ended(client, batch)

    assert (batch.status, batch.metadata) == ("completed", {"month": "May"})
    assert batch.request_counts.to_dict() == {"total": 8, "completed": 2, "failed": 6}
    assert batch.created_at <= batch.in_progress_at <= batch.finalizing_at <= batch.completed_at < batch.expires_at
    outputs = bodies_of(client, batch.output_file_id)
    assert outputs["by id"]["text"] == recordings.text("phrase")
    assert outputs["inline"] == client.audio.transcriptions.create(file=PHRASE, **options)
    responses = [line["response"] for line in lines_of(client, batch.error_file_id)]
    assert [(each["status_code"], each["body"]["error"]["param"]) for each in responses] == [
        (400, "file"),
        (400, "file_url"),
        (400, "file_id"),
        (404, "file_id"),
        (400, "temperature"),
        (400, "stream"),
    ]
    with pytest.raises(openai.ConflictError):
        client.batches.cancel(batch.id)


def test_the_translations_endpoint_translates(client):
    url = "/v1/audio/translations"
    content = input_file({"a": {"file_url": data_url("word"), "response_format": "verbose_json"}}, url)
    batch = ended(client, submit(client, content, url))
    assert bodies_of(client, batch.output_file_id)["a"]["task"] == "translate"
    assert batch.error_file_id is None


def test_only_allowed_hosts_are_contacted_even_after_a_redirect(client, hosts):
    allowed, other = hosts
    other.replies["/a.flac"] = PHRASE
    allowed.replies |= {"/a.flac": [503, PHRASE], "/moved": "/a.flac", "/away": f"{other.url}/a.flac"}
    allowed.replies |= {"/loop": "/loop", "/huge": bytes(2 * 10**6)}
    urls = {name: f"{allowed.url}/{name}" for name in ("moved", "away", "loop", "huge", "gone")}
    urls |= {"other": f"{other.url}/a.flac", "disguised": f"http://{allowed.host}@{other.host}/a.flac"}
    urls |= {"path": str(recordings.path("phrase")), "file": recordings.path("phrase").as_uri()}
    batch = ended(client, submit(client, input_file({name: {"file_url": url} for name, url in urls.items()})))

    assert bodies_of(client, batch.output_file_id)["moved"]["text"] == recordings.text("phrase")
    assert {name: body["error"]["code"] for name, body in bodies_of(client, batch.error_file_id).items()} == {
        **dict.fromkeys(["away", "other", "disguised"], "url_not_allowed"),
        **dict.fromkeys(["loop", "gone"], "download_failed"),
        **dict.fromkeys(["path", "file"], "invalid_value"),
        "huge": "file_too_large",
    }
    assert other.downloads == []


def test_a_bad_input_file_fails_with_each_line_and_cause(client, audio_id):
    good = input_file({"a": {"file_id": audio_id}})
    content = b"\xef\xbb\xbf" + good + b"\r\n{oops\n" + good + input_file({"b": {}}, "/v1/embeddings") + b"{}"
    batch = submit(client, content)
    assert batch.status == "failed" and batch.failed_at
    assert [(fault.line, fault.code) for fault in batch.errors.data] == [
        (3, "invalid_json_line"),
        (4, "duplicate_custom_id"),
        (5, "mismatched_endpoint"),
        (6, "invalid_request"),
    ]
    empty = submit(client, b"\n")
    assert empty.errors.data[0].code == "empty_file"
    assert list(client.batches.list(limit=1))[:2] == [empty, batch]
    with pytest.raises(openai.BadRequestError, match="endpoint"):
        submit(client, good, "/v1/completions")


def test_a_cancelled_batch_keeps_its_results_and_a_long_one_lets_others_by(client, audio_id):
    batch = submit(client, input_file({str(index): {"file_id": audio_id} for index in range(3000)}))
    assert ended(client, submit(client, input_file({"a": {"file_id": audio_id}}))).status == "completed"
    wait_for(lambda: client.batches.retrieve(batch.id).request_counts.completed)
    assert client.batches.cancel(batch.id).cancelling_at

    batch = ended(client, batch)
    done, rest = lines_of(client, batch.output_file_id), lines_of(client, batch.error_file_id)
    assert batch.status == "cancelled"
    assert (len(done), len(rest)) == (batch.request_counts.completed, batch.request_counts.failed)
    assert sorted(int(line["custom_id"]) for line in done + rest) == list(range(3000))
    assert {line["error"]["code"] for line in rest} == {"batch_cancelled"}


def test_a_killed_server_goes_on_where_it_was(tmp_path):
    flags = ("--model", "tiny", "--data-dir", tmp_path)
    with Server(*flags) as server:
        client = server.openai()
        batch = submit(client, input_file({str(index): {"file_url": data_url("word")} for index in range(80)}))
        finished = wait_for(lambda: client.batches.retrieve(batch.id).request_counts.completed)
        server.process.kill()
    with Server(*flags) as server:
        client = server.openai()
        batch = ended(client, batch)
        lines = lines_of(client, batch.output_file_id)
        seconds_after_restart = server.metrics()["audio_seconds_total"]

    assert [line["custom_id"] for line in lines] == [str(index) for index in range(80)]
    assert all(line["response"]["body"]["text"] for line in lines)
    assert 0 < round(seconds_after_restart / recordings.MANIFEST["word"]["duration"]) <= 80 - finished
    assert {path.name for path in (tmp_path / "files").iterdir()} == {batch.input_file_id, batch.output_file_id}
