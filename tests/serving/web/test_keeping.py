"""No click, reload, second tab or failing server loses work."""

import json
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from asr import parse_transcript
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
    open_transcript,
    paragraphs_on,
    press,
    record_a_phrase,
    reload,
    saved,
    select,
    show_file,
    speakers_on,
    text_on,
    wait_until_playing,
)
from tests.serving.web.talk import LATER_WORDS, PARAGRAPHS, TALK, times

pytestmark = pytest.mark.system


def statuses(page):
    """Of the files, newest first."""
    return page.locator("#files small")


def second_tab(page, server):
    tab = page.context.new_page()
    tab.goto(server.url)
    enter_key(tab, server)
    return tab


def test_a_queue_runs_by_itself_whatever_is_shown_and_survives_a_reload(page, jobs):
    drop(page, {"a.wav": b"", "b.wav": b"", "c.wav": b""})
    assert jobs.fields(1)["file"] == "a.wav"
    show_file(page, "c.wav")
    drop(page, {"d.wav": b""})
    button(page, "Cancel").click()
    expect(statuses(page)).to_have_text(["Cancelled", "Waiting its turn", "Waiting its turn", "Uploading…"])
    jobs.finish(1, TALK)
    assert jobs.fields(2)["file"] == "b.wav"

    reload(page)
    assert jobs.fields(3)["file"] == "b.wav"
    jobs.send(3, {"error": {"message": "it broke"}})
    expect(page.get_by_role("alert")).to_have_text("b.wav: it broke")
    assert jobs.fields(4)["file"] == "c.wav"
    jobs.finish(4, TALK)
    expect(statuses(page)).to_have_text(["Cancelled", "Done", "Stopped", "Done"])
    show_file(page, "a.wav")
    assert paragraphs_on(page) == PARAGRAPHS and len(jobs.routes) == 4


def test_the_queue_keeps_its_order_through_a_reload_however_slowly_a_file_is_read(page, jobs):
    drop(page, {"a.wav": b"", "b.wav": b""})
    show_file(page, "b.wav")
    jobs.fields(1)
    read_slowly = """const { get } = IDBObjectStore.prototype;
        IDBObjectStore.prototype.get = function (id) {
            const request = get.call(this, id);
            const set = (done) =>
                request.addEventListener("success", () => setTimeout(done, request.result.name === "a.wav" ? 500 : 0));
            return Object.defineProperty(request, "onsuccess", { set });
        };"""
    page.add_init_script(read_slowly)
    reload(page)
    assert jobs.fields(2)["file"] == "a.wav"


def test_a_job_runs_in_one_tab_and_passes_to_another_when_that_closes(page, server, jobs):
    first = second_tab(page, server)
    drop(first, {"a.wav": b""})
    jobs.fields(1)
    expect(statuses(page)).to_have_text(["Busy in another tab"])
    assert len(jobs.routes) == 1
    first.close()
    jobs.finish(2, TALK)
    expect(statuses(page)).to_have_text(["Done"])


def test_without_locks_a_job_still_survives_a_reload_and_a_second_tab_leaves_it(page, server, jobs):
    page.context.add_init_script("delete Navigator.prototype.locks")  # as over plain HTTP
    page.reload()
    first = second_tab(page, server)
    drop(first, {"a.wav": b""})
    expect(statuses(page)).to_have_text(["Busy in another tab"])
    jobs.fields(1)
    reload(first)
    jobs.finish(2, TALK)
    expect(statuses(page)).to_have_text(["Done"])


def test_a_recording_goes_on_beside_other_files_and_survives_a_reload(page, server):
    button(page, "Record").click()
    expect(page.get_by_role("status")).to_have_text("Listening…")
    open_transcript(page, TALK)
    drop(page, {"notes.txt": b"plain words"})
    expect(page.get_by_role("alert")).to_contain_text("not audio")
    show_file(page, "recording.wav")
    expect(page.locator("#transcript")).to_contain_text("leave")
    page.wait_for_function("() => !CSS.highlights.get('tentative').size")
    expect(button(page, "Finish")).to_be_visible()

    questions = []
    page.on("dialog", lambda question: (questions.append(question.type), question.accept()))
    page.reload()
    expect(page.get_by_role("status")).to_have_text("Done · English")
    assert questions == ["beforeunload"] and says(text_on(page), "phrase")
    assert says(post(server, downloaded(page, "wav")).json()["text"], "phrase")


def test_remove_asks_even_after_a_download(page, jobs):
    record_a_phrase(page)
    button(page, "Finish").click()
    button(page, "Cancel").click()
    reload(page)
    assert says(downloaded(page, "txt").decode(), "phrase")
    questions = []
    page.once("dialog", lambda question: (questions.append(question.message), question.dismiss()))
    from_menu(page, "Remove")
    assert "Its recording and text will be gone" in questions[0]

    open_transcript(page, TALK)
    page.once("dialog", lambda question: question.accept())
    from_menu(page, "Remove")
    show_file(page, "recording.wav")
    reload(page)
    expect(statuses(page)).to_have_text(["Cancelled"])


def test_the_text_so_far_stays_while_the_server_is_down_and_through_a_reload(page, jobs):
    page.get_by_label("Language").select_option("German")
    drop(page, {"a.wav": b""})
    jobs.send(1, delta("One.", 0), delta(" Two.", 2))
    expect(page.get_by_role("alert")).to_contain_text("lost before the end")
    reload(page)
    expect(page.locator("#source")).to_be_enabled()
    page.context.set_offline(True)
    button(page, "Transcribe").click()
    expect(page.get_by_role("alert")).to_have_text("Waiting for the server.")
    assert paragraphs_on(page) == ["One.", "Two."]

    page.context.set_offline(False)
    assert jobs.fields(2)["language"] == "de"
    jobs.send(2, delta("Eins.", 0))
    expect(page.get_by_role("alert")).to_contain_text("lost before the end")
    assert paragraphs_on(page) == ["One.", "Two."]


def test_text_and_json_are_downloaded_without_the_server(editor):
    press(editor, "Alt+ArrowDown")
    editor.keyboard.type("Mr John")
    expected = saved(editor)
    editor.context.set_offline(True)
    assert saved(editor) == expected and downloaded(editor, "txt").startswith(b"A: We met Mr John at")
    button(editor, "Download").click()
    editor.get_by_role("button", name="SRT").click()
    expect(editor.get_by_role("alert")).to_contain_text("Text and JSON can be downloaded")


def test_a_frozen_server_is_reported_and_the_job_goes_on_when_it_thaws(page, server):
    process = psutil.Process(server.process.pid)
    page.route("**/transcriptions", lambda route: (process.suspend(), route.continue_()))
    try:
        drop(page, {"hello.flac": AUDIO})
        expect(page.get_by_role("alert")).to_contain_text("stopped answering")
    finally:
        process.resume()
    expect(page.get_by_role("status")).to_have_text("Done · English")
    expect(page.locator("#problem")).to_be_hidden()


def test_corrections_and_a_name_that_is_still_being_typed_survive_a_reload(editor):
    press(editor, "Alt+ArrowDown")
    editor.keyboard.type("John")
    editor.get_by_label("Name of speaker 1").press_sequentially("d")
    name = editor.get_by_label("Name of speaker 1").input_value()
    reload(editor)
    assert speakers_on(editor) == [name, "B"] and "d" in name
    assert paragraphs_on(editor)[0].startswith("We met John at") and marked(editor, "unsure") == ["peer", "see"]
    click_word(editor, "John")
    wait_until_playing(editor, *LATER_WORDS)
    assert times(saved(editor))["John"] == (1, 1.5)


def test_a_second_tab_follows_changes_and_a_removal_is_said(editor, server):
    other = second_tab(editor, server)
    show_file(other, "talk.json")
    editor.get_by_label("Name of speaker 1").fill("Ada")
    expect(other.get_by_label("Name of speaker 1")).to_have_value("Ada")
    other.once("dialog", lambda question: question.accept())
    from_menu(other, "Remove")
    expect(editor.locator("#kept")).to_have_text("No longer saved: it was removed in another tab")
    editor.get_by_label("Name of speaker 2").fill("Bo")
    reload(editor)
    assert speakers_on(editor) == ["Ada", "Bo"] and paragraphs_on(editor) == PARAGRAPHS
    expect(editor.locator("#player")).to_be_visible()


def test_changes_in_two_tabs_at_once_are_both_kept_under_two_names(editor, server):
    other = second_tab(editor, server)
    show_file(other, "talk.json")
    change_on_hearing = """async () => {
        const { otherTabs } = await import("./static/store.js");
        const field = document.querySelector("#names input");
        const type = () => Object.assign(field, { value: "Amy" }).dispatchEvent(new Event("input"));
        otherTabs.addEventListener("message", type, { once: true });
    }"""
    other.evaluate(change_on_hearing)
    editor.get_by_label("Name of speaker 1").fill("Ada")
    expect(other.get_by_role("alert")).to_contain_text("this one has a copy")
    for tab, title, name in ((editor, "talk.json", "Ada"), (other, "talk.json (2)", "Amy")):
        reload(tab)
        expect(tab.locator("#title")).to_have_text(title)
        assert speakers_on(tab) == [name, "B"] and paragraphs_on(tab) == PARAGRAPHS


def test_a_browser_that_cannot_save_says_so_and_catches_up(editor):
    expect(editor.locator("#kept.yes")).to_be_visible()
    fail = "() => { window.put = IDBObjectStore.prototype.put; IDBObjectStore.prototype.put = () => { throw Error() } }"
    editor.evaluate(fail)
    press(editor, "Alt+ArrowUp", "Delete")
    expect(editor.locator("#kept")).to_contain_text("download the JSON")
    editor.evaluate("() => { IDBObjectStore.prototype.put = put }")
    press(editor, "Alt+ArrowDown", "Delete")
    reload(editor)
    assert saved(editor).text == "We met at the peer. Say so runs there. Did jon Jonathan?"


def refuse_to_save(page, condition: str) -> None:
    """Fails each write of a `value` that meets the condition, as nearly full storage fails some and takes others."""
    script = f"""() => {{
        const {{ put }} = IDBObjectStore.prototype;
        IDBObjectStore.prototype.put = function (value, key) {{
            if ({condition}) throw Error();
            return put.call(this, value, key);
        }};
    }}"""
    page.evaluate(script)


def test_a_paragraph_that_could_not_be_saved_does_not_cost_the_others(page, jobs):
    drop(page, {"a.wav": b""})
    refuse_to_save(page, "value?.pieces?.[0].text === 'Two.'")
    jobs.send(1, delta("One.", 0), delta(" Two.", 2), delta(" Three.", 4))
    expect(page.locator("#kept.failed")).to_be_visible()
    order = """async () => {
        const store = await import("./static/store.js");
        const [record] = await store.readRecords();
        const parts = await store.readParts(record.id);
        await store.write(record, new Map(), new Map([["order", `${parts.get("order")},1`]]));
    }"""
    page.evaluate(order)  # as a later write leaves it, when it was on its way as the first one failed
    page.reload()
    expect(page.locator(".passage p").first).to_have_text("One.")


def test_audio_that_was_replaced_does_not_come_back_when_the_new_one_does_not_fit(editor):
    expect(editor.locator("#kept.yes")).to_be_visible()
    refuse_to_save(editor, "value instanceof File")
    with editor.expect_file_chooser() as chooser:
        from_menu(editor, "Replace the audio")
    chooser.value.set_files({"name": "right.flac", "mimeType": "audio/flac", "buffer": AUDIO})
    expect(editor.locator("#kept")).to_contain_text("but not its audio")
    editor.reload()
    expect(editor.locator("#title")).to_be_visible()
    assert button(editor, "Add its audio").is_visible() and paragraphs_on(editor) == PARAGRAPHS


def test_what_release_0_2_0_kept_opens_whole(page):
    """The file has the storage that its page left, and the JSON that it downloaded from there."""
    old = json.loads(Path(__file__).with_name("kept-by-0.2.0.json").read_text(encoding="utf-8"))
    put_back = """async ([{ takes, parts }, audio]) => {
        const request = indexedDB.open("sayso /", 1);
        await new Promise((resolve) => (request.onsuccess = resolve));
        const transaction = request.result.transaction(["takes", "parts"], "readwrite");
        for (const record of takes) transaction.objectStore("takes").put(record);
        for (const [key, value] of parts) {
            if (value.names) value.names = new Map(value.names);
            const file = key[1] === "file" && new File([Uint8Array.fromHex(audio)], value.name);
            transaction.objectStore("parts").put(file || value, key);
        }
        await new Promise((resolve) => (transaction.oncomplete = resolve));
    }"""
    page.evaluate(put_back, [old, AUDIO.hex()])
    page.reload()
    show_file(page, "recording.wav")
    assert says(text_on(page), "phrase") and downloaded(page, "wav") == AUDIO
    expect(button(page, "Transcribe")).to_be_visible()

    with page.expect_response("**/render?*"):  # it gets its cuts
        show_file(page, "talk.json")
    assert speakers_on(page) == ["Ada", "B"] and marked(page, "unsure") == ["peer", "see"]
    assert saved(page) == parse_transcript(json.dumps(old["downloaded"]).encode())
    select(page, "Say")
    press(page, "Shift+Enter")
    reload(page)
    assert paragraphs_on(page) == ["We met Mr John at the peer.", "Say so runs there.", PARAGRAPHS[1]]
    assert speakers_on(page) == ["Ada", "", "B"]
    expect(page.locator("#player")).to_be_visible()
