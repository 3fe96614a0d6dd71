"""The page in headless Chromium, against a real server."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import recordings
from tests.servers import Server
from tests.serving.http.calls import post, says

pytestmark = pytest.mark.system
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def server():
    with Server("--model", "tiny", api_key="sk/page=") as server:
        yield server


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its microphone says one phrase."""
    spoken = recordings.join(recordings.silence(1.5), recordings.speech("phrase"), recordings.silence(2))
    voice = recordings.write(tmp_path_factory.mktemp("microphone") / "voice.wav", spoken, rate=48_000)
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-audio-capture={voice}%noloop"]
    chromium = shutil.which("chromium")
    assert chromium, "chromium must be on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, server):
    """On a narrow screen, with the key typed in. It must raise no error and ask no other host."""
    with browser.new_page(viewport={"width": 340, "height": 700}) as page:
        errors, urls = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
        page.on("filechooser", lambda _: None)  # listening takes a moment to begin, and a key press does not wait
        page.goto(server.url)
        for key in ("wrong", server.api_key):
            expect(page.get_by_label("API key")).to_be_focused()
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.locator("#problem")).to_have_text("That key is wrong." if key == "wrong" else "")
        expect(page.get_by_role("button", name="Choose a file")).to_be_focused()
        yield page
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert not errors and all(url.startswith((server.url, "data:")) for url in urls)


def drop(page, name, content):
    script = """([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(bytes)], name));
        document.querySelector(".drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, [name, list(content)])


def text_on(page):
    return " ".join(page.locator(".passage p").all_inner_texts())


def test_a_file_by_keyboard_and_by_mouse(page, server):
    file = recordings.path("hello")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files(file)
    expect(page.get_by_role("status")).to_have_text("Done · English")
    assert says(text_on(page), "hello")

    words = post(server, file.read_bytes(), word_timestamps="true").json()["words"]
    page.evaluate("() => { window.starts = []; player.play = async () => starts.push(player.currentTime) }")
    page.get_by_role("button", name=words[9]["word"], exact=True).click()
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("starts") == pytest.approx([words[9]["start"], words[11]["start"]], abs=0.01)
    expect(page.locator(".playing")).to_have_text(words[11]["word"])

    for subtitles in ("srt", "vtt"):
        with page.expect_download() as download:
            page.get_by_label(f"Download {subtitles}").press("Enter")
        assert download.value.suggested_filename == f"hello.{subtitles}"
        assert download.value.path().read_text() == post(server, file.read_bytes(), response_format=subtitles).text


def test_the_microphone(page):
    page.get_by_role("button", name="Record").press("Enter")
    expect(page.locator("#transcript")).to_contain_text("leave")
    expect(page.get_by_role("status")).to_have_text("Listening…")
    assert says(text_on(page), "phrase")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Download SRT")).to_be_visible()
    assert says(text_on(page), "phrase")
    page.get_by_role("button", name="window").click()
    expect(page.locator(".playing")).to_have_text(re.compile("before|you|leave"))  # it really plays on


def record_a_phrase(page):
    page.get_by_role("button", name="Record", exact=True).click()
    expect(page.locator("#transcript")).to_contain_text("leave")


def downloaded(page, label):
    with page.expect_download() as download:
        page.get_by_label(label).click()
    return download.value.path().read_bytes()


def test_a_recording_survives_a_double_click_a_refused_microphone_and_another_file(page, server):
    record_a_phrase(page)
    page.get_by_role("button", name="Stop").dblclick()
    expect(page.get_by_label("Download SRT")).to_be_visible()
    page.evaluate("() => { navigator.mediaDevices.getUserMedia = async () => { throw { name: 'NotAllowedError' } } }")
    page.get_by_role("button", name="Record", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("microphone is blocked")
    assert says(text_on(page), "phrase")

    drop(page, "notes.txt", b"plain words")
    page.get_by_role("button", name="recording.wav").click()
    assert says(text_on(page), "phrase")
    assert says(post(server, downloaded(page, "Download the recording")).json()["text"], "phrase")


def test_a_recording_survives_a_reload_a_cancel_and_a_stopped_server(page):
    record_a_phrase(page)
    with page.expect_event("dialog") as question:
        page.evaluate("setTimeout(() => location.reload())")
    question.value.dismiss()

    page.route("**/transcriptions", lambda route: None)
    page.get_by_role("button", name="Stop").click()
    page.get_by_role("button", name="Cancel").click()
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
    drop(page, "a.wav", b"")
    expect(page.get_by_label("API key")).to_be_focused()


def test_progress_shows_and_the_player_and_errors_stay_in_view(page):
    deltas = [{"type": "transcript.text.delta", "delta": " Words.", "start": 9 * n, "end": 9 * n} for n in range(80)]
    body = ': progress {"done": 30, "duration": 120}\n\n' + "".join(f"data: {json.dumps(each)}\n\n" for each in deltas)
    page.route("**/transcriptions", lambda route: route.fulfill(body=body))
    drop(page, "a.wav", b"")
    expect(page.get_by_role("alert")).to_contain_text("lost before the end")
    assert page.evaluate("progress.value") == 0.25
    page.locator(".passage").last.scroll_into_view_if_needed()
    expect(page.locator("#player")).to_be_in_viewport()
    expect(page.get_by_role("alert")).to_be_in_viewport()


def test_a_dropped_file_that_is_not_audio_is_explained(page):
    drop(page, "<b>notes.txt", b"plain words")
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
    drop(page, "a.wav", b"")
    expect(page.get_by_role("alert")).to_contain_text("lost before the end")
    assert text_on(page) == delta["delta"] and page.locator("#transcript img").count() == 0
    assert page.locator("#transcript .unsure").all_inner_texts() == ["perhaps"]
