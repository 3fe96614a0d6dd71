"""The page: files, the microphone and failures."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests import recordings
from tests.serving.http.calls import post, says
from tests.serving.web.browsing import click_word, downloaded, drop, marked, reload, text_on, wait_until_playing

pytestmark = pytest.mark.system


def test_a_file_by_keyboard_and_by_mouse(page, server):
    file = recordings.path("hello")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files(file)
    expect(page.get_by_role("status")).to_have_text("Done · English")
    assert says(text_on(page), "hello")

    words = post(server, file.read_bytes(), word_timestamps="true").json()["words"]
    page.evaluate("() => { window.starts = []; player.play = async () => starts.push(player.currentTime) }")
    click_word(page, "recording")
    for key in ("Control+ArrowRight", "Control+ArrowRight", "Enter"):
        page.keyboard.press(key)
    clicked = [word["word"] for word in words].index("recording")
    assert page.evaluate("starts") == pytest.approx([word["start"] for word in words[clicked : clicked + 2]], abs=0.01)
    wait_until_playing(page, words[clicked + 1]["word"])

    for subtitles in ("srt", "vtt"):
        with page.expect_download() as download:
            page.get_by_label(f"Download {subtitles}").press("Enter")
        assert download.value.suggested_filename == f"hello.{subtitles}"
        assert download.value.path().read_text() == post(server, file.read_bytes(), response_format=subtitles).text


def wait_for_the_phrase(page):
    expect(page.locator("#transcript")).to_contain_text("leave")
    expect(page.locator(".tentative", has_text=re.compile(r"\S"))).to_have_count(0)


def test_the_microphone(page):
    page.get_by_role("button", name="Record").press("Enter")
    wait_for_the_phrase(page)
    expect(page.get_by_role("status")).to_have_text("Listening…")
    assert says(text_on(page), "phrase")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Download SRT")).to_be_visible()
    assert says(text_on(page), "phrase")
    click_word(page, "window")
    wait_until_playing(page, "before", "you", "leave")  # it really plays on


def test_tentative_text_is_dimmed_until_it_is_final(page, server):
    sockets = []
    page.route_web_socket("**/realtime?*", lambda socket: sockets.append(socket))
    reload(page, server)  # sockets are routed from the next load on
    page.get_by_role("button", name="Record").click()
    expect(page.get_by_role("status")).to_have_text("Listening…")
    while not sockets:
        page.wait_for_timeout(20)
    assert "tentative=true" in sockets[0].url

    def send(kind, expected=None, **fields):
        sockets[0].send(json.dumps({"type": kind, "item_id": "one", **fields}))
        if expected:
            expect(page.locator(".passage p")).to_have_text("".join(expected))
            expect(page.locator(".tentative")).to_have_text(expected[1])

    send("input_audio_buffer.speech_started", audio_start_ms=0)
    send("sayso.transcription.tentative", ("", "Please clothes"), text="Please clothes")
    send("conversation.item.input_audio_transcription.delta", ("Please", " clothes"), delta="Please")
    send("sayso.transcription.tentative", ("Please", " <b>close"), text=" <b>close")
    send("conversation.item.input_audio_transcription.completed", ("Please", ""), transcript="Please")


def record_a_phrase(page):
    page.get_by_role("button", name="Record", exact=True).click()
    wait_for_the_phrase(page)


def test_a_recording_survives_a_double_click_a_refused_microphone_and_another_file(page, server):
    record_a_phrase(page)
    page.get_by_role("button", name="Stop").dblclick()
    expect(page.get_by_label("Download SRT")).to_be_visible()
    page.evaluate("() => { navigator.mediaDevices.getUserMedia = async () => { throw { name: 'NotAllowedError' } } }")
    page.get_by_role("button", name="Record", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("microphone is blocked")
    assert says(text_on(page), "phrase")

    drop(page, {"notes.txt": b"plain words"})
    page.get_by_role("button", name="recording.wav").click()
    expect(page.get_by_role("heading", name="recording.wav")).to_be_focused()
    assert says(text_on(page), "phrase")
    assert says(post(server, downloaded(page, "Download the recording")).json()["text"], "phrase")


def test_a_recording_survives_a_reload_a_cancel_and_a_stopped_server(page, server):
    record_a_phrase(page)
    with page.expect_event("dialog") as question:
        page.evaluate("setTimeout(() => location.reload())")
    question.value.dismiss()

    page.route("**/transcriptions", lambda route: None)
    page.get_by_role("button", name="Stop").click()
    page.get_by_role("button", name="Cancel").click()
    reload(page, server)
    assert says(downloaded(page, "Download text").decode(), "phrase")

    page.route("**/transcriptions", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Transcribe").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute_all(behavior="ignoreErrors")
    page.get_by_role("button", name="Transcribe").click()
    expect(page.get_by_role("status")).to_have_text("Done · English")


def test_recording_goes_on_without_the_socket_and_ends_with_the_microphone(page):
    spy = """() => {
        const { prototype } = WebSocket, { send } = prototype;
        const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        prototype.send = function (data) { window.socket = this; send.call(this, data) };
        navigator.mediaDevices.getUserMedia = async (wish) => (window.stream = await open(wish));
    }"""
    page.evaluate(spy)
    record_a_phrase(page)
    page.evaluate("socket.close()")
    expect(page.get_by_role("alert")).to_contain_text("The recording goes on")
    page.evaluate("stream.getTracks()[0].dispatchEvent(new Event('ended'))")
    expect(page.get_by_role("alert")).to_contain_text("disconnected")
    expect(page.get_by_role("status")).to_have_text("Done · English")
    assert says(text_on(page), "phrase")


def test_a_changed_key_is_asked_for(page):
    page.route("**/transcriptions", lambda route: route.fulfill(status=401, json={}))
    drop(page, {"a.wav": b""})
    expect(page.get_by_label("API key")).to_be_focused()


def test_progress_shows_and_the_player_and_errors_stay_in_view(page):
    deltas = [{"type": "transcript.text.delta", "delta": " Words.", "start": 9 * n, "end": 9 * n} for n in range(80)]
    body = ': progress {"done": 30, "duration": 120}\n\n' + "".join(f"data: {json.dumps(each)}\n\n" for each in deltas)
    page.route("**/transcriptions", lambda route: route.fulfill(body=body))
    drop(page, {"a.wav": b""})
    expect(page.get_by_role("alert")).to_contain_text("lost before the end")
    assert page.evaluate("progress.value") == 0.25
    page.locator(".passage").last.scroll_into_view_if_needed()
    expect(page.locator("#player")).to_be_in_viewport()
    expect(page.get_by_role("alert")).to_be_in_viewport()


def test_a_dropped_file_that_is_not_audio_is_explained(page):
    drop(page, {"<b>notes.txt": b"plain words"})
    expect(page.get_by_role("alert")).to_contain_text("<b>notes.txt: not audio")


def test_text_stays_text_and_unsure_words_are_marked(page):
    markup = "<img/src=x/onerror=alert(1)>" * 3
    words = [{"word": markup, "probability": 0.9}, {"word": "perhaps", "probability": 0.2}]
    times = {"start": 0, "end": 1}
    delta = {
        "type": "transcript.text.delta",
        "delta": f"{markup} perhaps",
        "words": [w | times for w in words],
        **times,
    }
    page.route("**/transcriptions", lambda route: route.fulfill(body=f": keep-alive\n\ndata: {json.dumps(delta)}\n\n"))
    drop(page, {"a.wav": b""})
    expect(page.get_by_role("alert")).to_contain_text("lost before the end")
    assert text_on(page) == delta["delta"] and page.locator("#transcript img").count() == 0
    assert marked(page, "unsure") == ["perhaps"]
