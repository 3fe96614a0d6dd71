"""The page: files, the microphone and failures."""

import json
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from asr import parse_transcript, render
from tests import recordings
from tests.serving.http.calls import post, says
from tests.serving.web.browsing import (
    AUDIO,
    button,
    click_word,
    delta,
    downloaded,
    drop,
    enter_key,
    from_menu,
    marked,
    paragraphs_on,
    press,
    record_a_phrase,
    reload,
    select,
    show_file,
    speakers_on,
    text_on,
    wait_until_playing,
)
from tests.serving.web.talk import PARAGRAPHS, TALK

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
        assert downloaded(page, subtitles).decode() == post(server, AUDIO, response_format=subtitles).text


def test_the_microphone(page):
    record_a_phrase(page)
    expect(page.get_by_role("status")).to_have_text("Listening…")
    assert says(text_on(page), "phrase")
    button(page, "Stop").dblclick()
    expect(page.get_by_role("status")).to_have_text("Done · English")
    assert says(text_on(page), "phrase")
    click_word(page, "window")
    wait_until_playing(page, "before", "you", "leave")  # it really plays on

    page.evaluate("() => { navigator.mediaDevices.getUserMedia = async () => { throw { name: 'NotAllowedError' } } }")
    button(page, "Record").click()
    expect(page.get_by_role("alert")).to_contain_text("microphone is blocked")
    assert says(text_on(page), "phrase")


def test_tentative_text_is_dimmed_until_it_is_final(page):
    sockets = []
    page.route_web_socket("**/realtime?*", lambda socket: sockets.append(socket))
    page.reload()  # sockets are routed from the next load on
    button(page, "Record").click()
    expect(page.get_by_role("status")).to_have_text("Listening…")
    while not sockets:
        page.wait_for_timeout(20)
    assert "tentative=true" in sockets[0].url

    def send(kind, expected=None, **fields):
        sockets[0].send(json.dumps({"type": kind, "item_id": "one", **fields}))
        if expected:
            expect(page.locator(".passage p")).to_have_text("".join(expected))
            assert "".join(marked(page, "tentative")) == expected[1]

    send("input_audio_buffer.speech_started", audio_start_ms=0)
    send("sayso.transcription.tentative", ("", "Please clothes"), text="Please clothes")
    send("conversation.item.input_audio_transcription.delta", ("Please", " clothes"), delta="Please")
    send("sayso.transcription.tentative", ("Please", " <b>close"), text=" <b>close")
    send("conversation.item.input_audio_transcription.completed", ("Please", ""), transcript="Please")


SPY = """() => {
    const { prototype } = WebSocket, { send } = prototype;
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    prototype.send = function (data) { window.socket = this; send.call(this, data) };
    navigator.mediaDevices.getUserMedia = async (wish) => (window.stream = await open(wish));
}"""


def test_recording_goes_on_without_the_socket_and_ends_with_the_microphone(page):
    page.evaluate(SPY)
    record_a_phrase(page)
    page.evaluate("socket.close()")
    expect(page.get_by_role("alert")).to_contain_text("The recording goes on")
    page.evaluate("stream.getTracks()[0].dispatchEvent(new Event('ended'))")
    expect(page.get_by_role("alert")).to_contain_text("disconnected")
    expect(page.get_by_role("status")).to_have_text("Done · English")
    assert says(text_on(page), "phrase")


def test_recording_without_the_server_is_refused_and_the_microphone_goes_off(page):
    page.evaluate(SPY)
    fail_to_load = """() => {
        const { addModule } = AudioWorklet.prototype;
        AudioWorklet.prototype.addModule = function () { return addModule.call(this, "static/missing.js") };
    }"""
    page.evaluate(fail_to_load)  # since a worklet is fetched even when the page is set offline
    button(page, "Record").click()
    expect(page.get_by_role("alert")).to_contain_text("the server cannot be reached")
    assert page.evaluate("stream.getTracks()[0].readyState") == "ended"


def test_a_changed_key_is_asked_for_and_the_job_then_goes_on(page, server, jobs):
    page.route("**/models", lambda route: route.fulfill(status=401, json={}), times=1)
    drop(page, {"a.wav": b""})
    for wrong in ("wrong", "wröng €"):
        expect(page.get_by_role("alert")).to_have_text("That key is wrong.")
        button(page, "Dismiss the message").click()
        page.get_by_label("API key").fill(wrong)
        press(page, "Enter")
    expect(page.get_by_role("alert")).to_have_text("That key is wrong.")
    enter_key(page, server)
    assert jobs.fields(1)["file"] == "a.wav"
    expect(page.locator("#problem")).to_be_hidden()


def test_the_options_are_sent_and_a_finished_file_is_done_again_with_others(page, jobs):
    [tiny] = page.evaluate("import('./static/api.js').then(({ api }) => api.speechModels())")
    best = tiny | {"id": "best", "translates_english_to": ["de"]}
    page.route("**/models", lambda route: route.fulfill(json={"data": [tiny, best]}))
    page.reload()
    expect(button(page, "Record")).to_be_enabled()
    assert not [name for name in page.locator("#language option").all_text_contents() if name.islower()]
    expect(page.get_by_label("Translate into")).to_be_hidden()
    page.get_by_label("Tell speakers apart").check()
    page.get_by_label("Number of speakers").select_option("2 people")
    drop(page, {"talk.flac": b""})
    assert jobs.fields(1).items() >= {"model": "tiny", "diarize": "true", "speakers": "2", "to_language": ""}.items()
    jobs.finish(1, TALK)

    from_menu(page, "Transcribe again")
    page.get_by_label("Model").select_option("best")
    page.get_by_label("Translate into").select_option("German, from English")
    button(page, "Transcribe again with these options").click()
    assert jobs.fields(2).items() >= {"model": "best", "to_language": "de", "file": "talk.flac"}.items()
    jobs.finish(2, replace(TALK, segments=TALK.segments[:1], translated_into="de"))
    expect(page.get_by_role("status")).to_have_text("Done · English · Translated into German")
    expect(page.locator("#title")).to_have_text("talk.flac (2)")
    show_file(page, "talk.flac")
    assert paragraphs_on(page) == PARAGRAPHS and speakers_on(page) == ["A", "B"]


def test_a_copy_of_a_corrected_text_and_a_new_file_are_redacted(editor, jobs):
    select(editor, "there")
    editor.keyboard.type("on 555 0142 997 ")
    from_menu(editor, "Redact")
    button(editor, "Redact a copy of this text").click()
    expect(editor.get_by_role("alert")).to_contain_text("First tick")
    editor.get_by_label("Numbers", exact=True).check()
    button(editor, "Redact a copy of this text").click()
    expect(editor.get_by_role("status")).to_contain_text("Text redacted")
    assert "runs on [NUMBER] there" in text_on(editor) and b"0142 997" not in downloaded(editor, "json")
    show_file(editor, "talk.json")
    assert "555 0142 997" in text_on(editor)

    button(editor, "Options (1)").click()
    editor.get_by_label("Names", exact=True).check()
    drop(editor, {"a.wav": b""})
    assert jobs.fields(1)["redact"] == "names,numbers"


def test_a_redacted_download_is_named_so_and_lacks_what_was_then_taken_out_by_hand(editor):
    from_menu(editor, "Redact")
    editor.get_by_label("Numbers", exact=True).check()
    button(editor, "Redact a copy of this text").click()
    expect(editor.get_by_role("status")).to_contain_text("Text redacted")
    reload(editor)
    select(editor, "Jonathan", "Jonathan")
    editor.keyboard.type("him")
    for is_offline in (False, True):
        editor.context.set_offline(is_offline)
        with editor.expect_download() as download:
            content = downloaded(editor, "json")
        assert b"Jonathan" not in content and parse_transcript(content).text.endswith("Did jon see him?")
        assert download.value.suggested_filename == "talk.redacted.json"

    editor.context.set_offline(False)
    drop(editor, {"talk.redacted.json": content, "talk.flac": AUDIO, "empty.srt": b""})
    expect(editor.get_by_role("alert")).to_contain_text("has no text")
    expect(editor.locator("#player")).to_be_visible()


def test_a_transcript_gets_saved_audio_only_if_it_is_as_long(page, jobs):
    drop(page, {"talk.flac": AUDIO})
    button(page, "Cancel").click()
    seconds = page.wait_for_function("() => player.duration").json_value()
    drop(page, {"talk.json": render(replace(TALK, duration=seconds + 9), "json").encode()})
    expect(page.get_by_role("alert")).to_contain_text("has another length")
    expect(page.locator("#player")).to_be_hidden()
    drop(page, {"talk.json": render(replace(TALK, duration=seconds), "json").encode()})
    expect(page.get_by_role("status")).to_have_text("Opened, with the audio of talk.flac")

    for content, note in [(recordings.path("word").read_bytes(), "The audio lasts"), (b"FORM", "cannot play")]:
        with page.expect_file_chooser() as chooser:
            from_menu(page, "Replace the audio")
        chooser.value.set_files({"name": "other.flac", "mimeType": "audio/flac", "buffer": content})
        expect(page.locator("#audio-note")).to_contain_text(note)
    reload(page)
    expect(page.locator("#audio-note")).to_contain_text("cannot play")


def test_the_text_of_a_stopped_file_can_be_heard(page, jobs):
    drop(page, {"a.flac": AUDIO})
    jobs.send(1, delta("One.", 0), delta(" Two.", 2))
    expect(page.get_by_role("alert")).to_contain_text("lost before the end")
    assert page.evaluate("progress.value") == 0.25
    page.evaluate("() => { window.starts = []; player.play = async () => starts.push(player.currentTime) }")
    click_word(page, "Two")
    press(page, "Enter", "Escape")
    assert page.evaluate("starts") == [2, 2, 1]


def test_a_dropped_file_that_is_not_audio_is_explained(page):
    drop(page, {"<b>notes.txt": b"plain words"})
    expect(page.get_by_role("alert")).to_contain_text("<b>notes.txt: not audio")
    expect(page.locator("#player")).to_be_hidden()


def test_text_stays_text_and_unsure_words_are_marked(page, jobs):
    markup = "<img/src=x/onerror=alert(1)>" * 3
    words = [{"word": markup, "probability": 0.9}, {"word": "perhaps", "probability": 0.2}]
    times = {"start": 0, "end": 1}
    drop(page, {"a.wav": b""})
    jobs.send(1, delta(f"{markup} perhaps", 0) | {"words": [word | times for word in words]})
    expect(page.get_by_role("alert")).to_contain_text("lost before the end")
    assert text_on(page) == f"{markup} perhaps" and page.locator("#transcript img").count() == 0
    assert marked(page, "unsure") == ["perhaps"]
