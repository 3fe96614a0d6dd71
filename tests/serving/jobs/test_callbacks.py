"""One call for a job, on our route and on Deepgram's. Every receiver is the test's own, on loopback."""

import asyncio
import json
import threading
from base64 import b64encode
from contextlib import closing
from functools import partial

import httpx2
import pytest
from deepgram.types import ListenV1AcceptedResponse

from asr import OptionError
from serving.http.batches import batch_store, callback_store, deliveries, state
from serving.http.batches.batch_store import BatchStore
from serving.http.batches.callback_store import CallbackStore
from serving.http.batches.file_store import FileStore
from serving.http.batches.outbound import AllowedHosts
from serving.http.errors import ApiError
from serving.http.settings import ServerSettings
from serving.http.uploads import Upload
from serving.jobs.runner import ITEMS_AT_ONCE
from tests import recordings
from tests.servers import Server, wait_for
from tests.serving.http.calls import PHRASE, TRANSCRIPTIONS, error_of, pcm_of, post, says
from tests.serving.http.deepgram_types import best, checked, checked_error
from tests.serving.jobs.clients import lines_of
from tests.serving.jobs.stores import WebServer

SECRET = "whsec_" + b64encode(bytes(range(32))).decode()


@pytest.fixture(scope="module")
def hosts():
    """One for audio alone, and two for callbacks alone."""
    with WebServer() as media, WebServer() as receiver, WebServer() as second:
        media.replies = {"/a.flac": PHRASE, "/a.raw": pcm_of(recordings.speech("phrase")), "/away": receiver.url}
        yield media, receiver, second


def serve(data, media_host, *callback_hosts):
    flags = ["--data-dir", data, "--allowed-media-domains", media_host]
    flags += ["--allowed-callback-domains", ",".join(callback_hosts)]
    return Server("--model", "tiny", *flags, api_key="sk-jobs", environment={"TRANSCRIBE_CALLBACK_SECRET": SECRET})


@pytest.fixture(scope="module")
def server(hosts, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("data"), *(each.host for each in hosts)) as server:
        yield server


def submit(server, callback, **fields) -> str:
    reply = post(server, callback=callback, **fields)
    assert reply.status_code == 202, reply.text
    return reply.json()["id"]


def delivery(server, batch_id) -> dict:
    return server.http.get(f"/v1/batches/{batch_id}").json()["callback"]


def arrival(server, receiver, path):
    """The first that came to this path, once OpenAI's client has checked its signature."""
    first, *_ = wait_for(lambda: [each for each in receiver.received if each.path == path])
    server.openai().webhooks.verify_signature(first.body, first.headers, secret=SECRET)
    return first


def test_a_file_is_sent_back_signed_and_its_audio_is_deleted(server, hosts):
    _, receiver, _ = hosts
    callback = receiver.url.replace("://", "://ada:hunter2@") + "/file"
    job = submit(server, callback, response_format="srt", text=["a", "b"])
    sent = arrival(server, receiver, "/file")
    assert sent.headers["webhook-id"] == job and sent.headers["authorization"] == "Basic YWRhOmh1bnRlcjI="
    assert json.loads(sent.body)["response"]["body"] == post(server, response_format="srt").text
    with pytest.raises(ValueError, match="signature"):
        server.openai().webhooks.verify_signature(sent.body + b" ", sent.headers, secret=SECRET)

    wait_for(lambda: delivery(server, job) == {"status": "delivered", "attempts": 1, "error": None})
    batch = server.openai().batches.retrieve(job)
    assert lines_of(server.openai(), batch.output_file_id) == [json.loads(sent.body)]
    assert server.http.get(f"/v1/files/{batch.input_file_id}").status_code == 404
    assert not [secret for secret in ("hunter2", receiver.host, SECRET) if secret in server.log]


def test_a_url_works_with_a_callback_and_without(server, hosts):
    media, receiver, _ = hosts
    body = {"file_url": f"{media.url}/a.flac"}
    assert server.http.post(TRANSCRIPTIONS, json=body).json() == post(server).json()
    form = {name: (None, value) for name, value in (body | {"callback": f"{receiver.url}/url"}).items()}
    assert server.http.post("/v1/audio/translations", files=form).status_code == 202
    assert says(json.loads(arrival(server, receiver, "/url").body)["response"]["body"]["text"], "phrase")


def test_deepgrams_sdk_sends_urls_and_callbacks(server, hosts):
    media, receiver, _ = hosts
    client = server.deepgram().listen.v1.media
    direct = checked(client.transcribe_url(url=f"{media.url}/a.flac", utterances=True))
    assert says(best(direct)["transcript"], "phrase")

    raw = {"encoding": "linear16", "request_options": {"additional_query_parameters": {"sample_rate": 16_000}}}
    jobs = {
        "/dg-file": client.transcribe_file(request=PHRASE, callback=f"{receiver.url}/dg-file", extra="a:b"),
        "/dg-raw": client.transcribe_file(request=media.replies["/a.raw"], callback=f"{receiver.url}/dg-raw", **raw),
        "/dg-url": client.transcribe_url(url=f"{media.url}/a.raw", callback=f"{receiver.url}/dg-url", **raw),
    }
    for path, accepted in jobs.items():
        reply = checked(json.loads(arrival(server, receiver, path).body))
        assert isinstance(accepted, ListenV1AcceptedResponse) and reply["metadata"]["request_id"] == accepted.request_id
        assert best(reply)["transcript"] == best(direct)["transcript"]
        assert reply["metadata"].get("extra") == ({"a": "b"} if path == "/dg-file" else None)
        assert delivery(server, "batch_" + accepted.request_id.replace("-", ""))


def test_a_failure_is_sent_too(server, hosts):
    media, receiver, _ = hosts
    server.http.post(TRANSCRIPTIONS, json={"file_url": f"{media.url}/away", "callback": f"{receiver.url}/failed"})
    response = json.loads(arrival(server, receiver, "/failed").body)["response"]
    assert (response["status_code"], response["body"]["error"]["code"]) == (400, "url_not_allowed")
    assert not receiver.downloads

    client = server.deepgram().listen.v1.media
    client.transcribe_url(url=f"{media.url}/gone", callback=f"{receiver.url}/dg-failed", callback_method="put")
    sent = arrival(server, receiver, "/dg-failed")
    assert (sent.method, checked_error(json.loads(sent.body))) == ("PUT", "REMOTE_CONTENT_ERROR")


def test_what_can_be_refused_at_once_makes_no_job(server, hosts):
    media, receiver, _ = hosts
    before = server.http.get("/v1/batches?limit=1").json()["first_id"]

    def by_json(**fields):
        body = {"file_url": f"{media.url}/a.flac", "callback": receiver.url} | fields
        return server.http.post(TRANSCRIPTIONS, content=json.dumps(body), headers={"Content-Type": "application/json"})

    refusals = [
        ("url_not_allowed", by_json(callback=media.url)),
        ("url_not_allowed", by_json(file_url=receiver.url)),
        ("url_not_allowed", by_json(file_url=receiver.url, callback=None)),
        ("invalid_value", by_json(callback=f"ftp://{receiver.host}")),
        ("invalid_value", by_json(callback="http://127.0.0.1:port")),
        ("invalid_value", by_json(callback=[receiver.url])),
        ("invalid_value", by_json(temperature=9)),
        ("invalid_value", by_json(note="\ud800")),
        ("unsupported_value", by_json(stream=True)),
        ("invalid_value", post(server, file_url=f"{media.url}/a.flac")),
        ("invalid_audio", post(server, b"no audio", callback=receiver.url)),
    ]
    assert [error_of(reply, 400)["code"] for _, reply in refusals] == [code for code, _ in refusals]
    assert server.http.get("/v1/batches?limit=1").json()["first_id"] == before and not media.received


def test_a_redirect_keeps_the_body_and_stays_among_the_allowed_hosts(server, hosts):
    media, receiver, second = hosts
    receiver.replies |= {"/old": "/new", "/new": f"{second.url}/newer", "/out": f"{media.url}/out", "/loop": "/loop"}
    submit(server, receiver.url.replace("://", "://ada:pw@") + "/old")
    refused, looping = submit(server, f"{receiver.url}/out"), submit(server, f"{receiver.url}/loop")
    near, far = arrival(server, receiver, "/new"), arrival(server, second, "/newer")
    assert near.body == far.body and "authorization" in near.headers and "authorization" not in far.headers
    assert "--allowed-callback-domains" in wait_for(lambda: delivery(server, refused)["error"])
    assert "Redirects" in wait_for(lambda: delivery(server, looping)["error"]) and not media.received

    receiver.replies |= {"/out": 200, "/loop": 200}
    wait_for(lambda: {delivery(server, job)["status"] for job in (refused, looping)} == {"delivered"})


def test_a_slow_receiver_holds_up_only_its_own_callbacks(server, hosts):
    _, receiver, slow = hosts
    slow.received.clear()
    slow.replies["/slow"] = release = threading.Event()
    jobs = [submit(server, f"{slow.url}/slow") for _ in range(deliveries.AT_ONCE_FOR_A_HOST + 1)]
    wait_for(lambda: len(slow.received) == deliveries.AT_ONCE_FOR_A_HOST)
    submit(server, f"{receiver.url}/quick")
    assert arrival(server, receiver, "/quick") and says(post(server).json()["text"], "phrase")
    assert len(slow.received) == deliveries.AT_ONCE_FOR_A_HOST
    release.set()
    wait_for(lambda: all(delivery(server, job)["status"] == "delivered" for job in jobs))
    assert sorted(each.headers["webhook-id"] for each in slow.received) == jobs


@pytest.mark.system
def test_nothing_is_lost_while_the_receiver_is_down_and_the_server_is_killed(hosts, tmp_path):
    media, *_ = hosts
    media.replies["/held"] = held = threading.Event()
    with WebServer() as receiver:
        pass
    with serve(tmp_path, media.host, receiver.host) as server:
        finished = submit(server, f"{receiver.url}/finished")
        assert "not reached" in wait_for(lambda: delivery(server, finished)["error"])
        server.http.post(
            "/v1/listen", params={"callback": f"{receiver.url}/running"}, json={"url": f"{media.url}/held"}
        )
        wait_for(lambda: "/held" in media.downloads)
        submit(server, f"{receiver.url}/new")
        server.process.kill()
    media.replies["/held"] = PHRASE
    held.set()
    with WebServer(receiver.server_port) as receiver, serve(tmp_path, media.host, receiver.host) as server:
        for path in ("/finished", "/running", "/new"):
            assert b"close the window" in arrival(server, receiver, path).body


class Stores:
    """Jobs and their deliveries, with no model."""

    def __init__(self, database, receiver):
        self.database, self.receiver, self.files = database, receiver, FileStore(database)
        self.batches = BatchStore(database, self.files)
        self.settings = ServerSettings(data_dir="x", allowed_callback_domains=(receiver.host,), callback_secret=SECRET)

    def create(self, path, endpoint=TRANSCRIPTIONS):
        callback = deliveries.allowed_callback(self.receiver.url + path, "POST", self.settings)
        return self.batches.create_job(endpoint, {}, Upload(None, url="data:"), callback).id

    def cancelled(self, path, endpoint=TRANSCRIPTIONS):
        self.batches.end(self.batches.cancel(self.create(path, endpoint)).id)
        return self.batches.page(None, 1)[0]

    async def deliver(self, *batches):
        running = asyncio.create_task(
            deliveries.Deliveries(CallbackStore(self.database), self.files, self.settings).run()
        )
        async with asyncio.timeout(60):
            while any(self.batches.get(each.id).callback.status == "pending" for each in batches):
                await asyncio.sleep(0.01)
        running.cancel()
        await asyncio.wait([running])
        return [self.batches.get(each.id).callback for each in batches]


@pytest.fixture
def stores(tmp_path):
    with WebServer() as receiver, closing(state.open_state(tmp_path)) as database:
        yield Stores(database, receiver)


def test_attempts_end_but_the_result_stays_and_the_address_goes(stores, tmp_path, monkeypatch):
    monkeypatch.setattr(callback_store, "MAX_ATTEMPTS", 3)
    monkeypatch.setattr(callback_store, "MAX_WAIT_SECONDS", 0)
    stores.receiver.replies = {"/flaky": [500, 404, 204], "/broken?token=hunter2": 503}
    flaky, broken = stores.cancelled("/flaky", "/v1/listen"), stores.cancelled("/broken?token=hunter2")
    deleted = stores.cancelled("/deleted")
    stores.files.delete(deleted.error_file_id)
    assert [
        (each.status, each.attempts, each.error) for each in asyncio.run(stores.deliver(flaky, broken, deleted))
    ] == [
        ("delivered", 3, None),
        ("failed", 3, "the receiver answered 503"),
        ("failed", 1, "the result has been deleted"),
    ]
    [body] = {each.body for each in stores.receiver.received if each.path == "/flaky"}
    assert checked_error(json.loads(body)) == "Conflict" and stores.files.get(broken.error_file_id)
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.glob("jobs.sqlite*"))


def test_a_receiver_that_never_answers_is_given_up_on(stores, monkeypatch):
    monkeypatch.setattr(callback_store, "MAX_ATTEMPTS", 1)
    monkeypatch.setattr(deliveries, "ATTEMPT_SECONDS", 0.1)
    stores.receiver.replies["/"] = release = threading.Event()
    [outcome] = asyncio.run(stores.deliver(stores.cancelled("/")))
    release.set()
    assert outcome.error == "the receiver did not answer in 0.1 s"


def test_a_result_does_not_follow_a_redirect_from_https_to_http(stores, monkeypatch):
    schemes = []

    def redirect(request):
        schemes.append(request.url.scheme)
        return httpx2.Response(307, headers={"Location": f"http://{stores.receiver.host}/done/"})

    monkeypatch.setattr(callback_store, "MAX_ATTEMPTS", 1)
    monkeypatch.setattr(httpx2, "AsyncClient", partial(httpx2.AsyncClient, transport=httpx2.MockTransport(redirect)))
    stores.receiver.url = f"https://{stores.receiver.host}"
    [outcome] = asyncio.run(stores.deliver(stores.cancelled("/done")))
    assert schemes == ["https"] and "from https to http" in outcome.error


@pytest.mark.parametrize("listed", ["::1", "[::1]", "[::1]:81"])
def test_an_ipv6_address_may_be_listed_as_a_url_has_it(listed):
    assert AllowedHosts((listed,), "--flag", "url").check("http://[::1]:81/") == "::1:81"


def test_jobs_take_turns_and_only_so_many_may_wait(stores, monkeypatch):
    monkeypatch.setattr(batch_store, "MAX_WAITING_JOBS", ITEMS_AT_ONCE + 2)
    *first, _, last = [stores.create("/") for _ in range(ITEMS_AT_ONCE + 2)]
    with pytest.raises(ApiError, match="jobs waiting"):
        stores.create("/")
    stores.batches.cancel(last)
    assert [batch.id for batch in stores.batches.unfinished()] == [*first, last]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"callback_secret": SECRET}, "data-dir"),
        ({"data_dir": "x"}, "CALLBACK_SECRET"),
        ({"data_dir": "x", "callback_secret": "whsec_c2hvcnQ="}, "24 or more"),
    ],
)
def test_callbacks_need_a_folder_and_a_secret(settings, cause):
    with pytest.raises(OptionError, match=cause):
        ServerSettings(allowed_callback_domains=("127.0.0.1",), **settings)
