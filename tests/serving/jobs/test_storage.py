import pytest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends

from serving.jobs.batch import storage
from tests import recordings
from tests.serving.jobs.batches import results, write_manifest
from tests.serving.jobs.stores import WebServer, s3_server

PHRASE, WORD = recordings.path("phrase").read_bytes(), recordings.path("word").read_bytes()
OBJECTS_A_PAGE = 1000


@pytest.fixture(scope="module")
def s3():
    with s3_server() as (client, environment), pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        client.create_bucket(Bucket="calls")
        yield client


def test_a_prefix_is_listed_past_its_first_page_and_resumed_by_etag(batch, s3, output):
    for index in range(OBJECTS_A_PAGE):  # straight into the server's memory, which is quicker
        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object("calls", f"may/m{index}.txt", b"")
    for key in ("may/a.flac", "may/z/last.flac", "may/z/", "mayor.flac"):
        s3.put_object(Bucket="calls", Key=key, Body=b"" if key.endswith("/") else PHRASE)
    assert s3.list_objects_v2(Bucket="calls", Prefix="may/")["IsTruncated"]

    assert batch("s3://calls/may")[0] == 0
    assert [(line["transcript"], line["text"]) for line in results(output)] == [
        ("a.flac.json", recordings.text("phrase")),
        ("z/last.flac.json", recordings.text("phrase")),
    ]

    s3.put_object(Bucket="calls", Key="may/a.flac", Body=PHRASE)
    s3.put_object(Bucket="calls", Key="may/z/last.flac", Body=WORD.ljust(len(PHRASE), b"\0"))
    assert "1 changed, 1 already finished" in batch("s3://calls/may/")[1]
    assert results(output)[1]["text"] != recordings.text("phrase")


def test_a_manifest_in_a_store_names_objects_beside_it(batch, s3, output):
    s3.put_object(Bucket="calls", Key="june/a.flac", Body=PHRASE)
    s3.put_object(Bucket="calls", Key="lists/june.csv", Body=b"audio\n../june/a.flac\ns3://calls/june/gone.flac\n")
    batch("s3://calls/lists/june.csv")
    found, gone = results(output)
    assert (found["transcript"], found["text"]) == ("calls/june/a.flac.json", recordings.text("phrase"))
    assert gone["error"] == "s3://calls/june/gone.flac: no such file"
    assert batch("s3://calls/july") == (1, "error: s3://calls/july: no such file\n")


def test_a_download_is_tried_again_unless_it_was_refused(batch, tmp_path, output, monkeypatch):
    monkeypatch.setattr(storage, "MAX_ATTEMPTS", 3)
    monkeypatch.setattr(storage, "FIRST_WAIT_SECONDS", 0)
    with WebServer() as server:
        server.replies = {"/flaky.flac?key=1": [503, 503, PHRASE], "/down.flac": 503, "/secret.flac": 403}
        batch(write_manifest(tmp_path / "list.jsonl", [{"audio": server.url + path} for path in server.replies]))
    flaky, down, secret = results(output)
    assert (flaky["transcript"], flaky["text"]) == (f"{server.host}/flaky.flac.json", recordings.text("phrase"))
    assert "503" in down["error"] and "no permission" in secret["error"]
    assert server.downloads.count("/secret.flac") < server.downloads.count("/down.flac")


def test_two_colons_are_part_of_a_name(batch, s3, output):
    s3.put_object(Bucket="calls", Key="team::red/call::1.flac", Body=PHRASE)
    assert batch("s3://calls/team::red")[0] == 0
    assert [(line["audio"], line["text"]) for line in results(output)] == [("call::1.flac", recordings.text("phrase"))]


def test_urls_go_through_the_proxy_of_the_environment(batch, tmp_path, output, monkeypatch):
    with WebServer() as origin, WebServer() as proxy:
        url = f"{origin.url}/call::1.flac"
        proxy.replies, origin.replies = {url: PHRASE}, {"/call::1.flac": WORD}
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "nothing.invalid")
        batch(manifest := write_manifest(tmp_path / "list.jsonl", [{"audio": url}]))
        assert results(output)[0]["text"] == recordings.text("phrase") and not origin.downloads
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert batch(manifest)[0] == 0 and origin.downloads
