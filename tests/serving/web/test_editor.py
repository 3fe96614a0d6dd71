"""The page as an editor. Saved transcripts give it known words and times."""

import json

import pytest
from playwright.sync_api import expect

from asr import Segment, Transcript, Turn, Word, parse_transcript, render
from tests import recordings
from tests.serving.web.browsing import click_word, downloaded, drop, marked, paragraphs_on, reload, wait_until_playing

pytestmark = pytest.mark.system

AUDIO = recordings.path("hello").read_bytes()
SAID = [("A", "We met Jon at the peer."), ("A", "Say so runs there."), ("B", "Did jon see Jonathan?")]
UNSURE = (" Jon", " peer.", " see")
LATER_WORDS = ("at", "the", "peer", "Say", "so", "runs", "there", "Did", "jon", "see", "Jonathan")
PARAGRAPHS = ["We met Jon at the peer. Say so runs there.", "Did jon see Jonathan?"]


def transcript_of(said):
    """Each word takes half a second."""
    segments, clock = [], 0.0
    for speaker, text in said:
        words = []
        for word in (f" {word}" for word in text.split()):
            times = {"start": clock, "end": (clock := clock + 0.5)}
            words.append(Word(word=word, probability=0.25 if word in UNSURE else 0.75, speaker=speaker, **times))
        segments.append(Segment(start=words[0].start, end=clock, text=f" {text}", speaker=speaker, words=tuple(words)))
    turns = tuple(Turn(segment.start, segment.end, segment.speaker) for segment in segments)
    return Transcript(segments=tuple(segments), turns=turns, language="en", duration=clock, model="tiny")


TALK = transcript_of(SAID)


@pytest.fixture
def editor(page):
    drop(page, {"talk.json": render(TALK, "json").encode(), "talk.flac": AUDIO})
    expect(page.get_by_role("status")).to_have_text("Opened")
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def selected(page):
    return page.evaluate("getSelection().toString()")


def saved(page):
    return parse_transcript(downloaded(page, "Download JSON"))


def times(transcript):
    return {word.word.strip(): (word.start, word.end) for segment in transcript.segments for word in segment.words}


def test_unsure_words_are_heard_corrected_and_accepted_by_keyboard(editor):
    assert paragraphs_on(editor) == PARAGRAPHS and saved(editor) == TALK
    editor.evaluate("() => { window.starts = []; player.play = async () => starts.push(player.currentTime) }")
    press(editor, "Alt+ArrowDown")
    assert selected(editor) == "Jon"
    editor.keyboard.type("Mr Johns")
    press(editor, "Alt+ArrowDown")
    editor.keyboard.type("pier")
    press(editor, "Alt+ArrowUp")
    assert selected(editor) == "see" and marked(editor, "unsure") == ["see"]
    press(editor, "Control+Enter")
    expect(editor.locator("#unsure-count")).to_have_text("No unsure words")
    assert editor.evaluate("starts") == [0, 1.5, 5]

    corrected = saved(editor)
    assert corrected.text == "We met Mr Johns at the pier. Say so runs there. Did jon see Jonathan?"
    before = times(TALK)
    changed = {"pier.": before.pop("peer."), "Mr": (1, 1.25), "Johns": (1.25, 1.5)}
    assert times(corrected) == {word: span for word, span in before.items() if word != "Jon"} | changed
    assert min(word.probability for segment in corrected.segments for word in segment.words) == 0.75
    labels = {"txt": "text", "md": "Markdown", "srt": "SRT", "vtt": "VTT", "tsv": "TSV", "rttm": "RTTM"}
    for name, label in labels.items():
        assert downloaded(editor, f"Download {label}").decode() == render(corrected, name, name="talk")


def test_the_keyboard_reaches_every_paragraph_and_the_player(editor):
    first, second = editor.get_by_role("textbox", name="From").all()
    editor.get_by_role("button", name="Find and replace").press("Tab")
    expect(first).to_be_focused()
    for keys, field in [(["Control+End"], second), (["Home", "ArrowLeft"], first), (["ArrowDown"], second)]:
        press(editor, *keys)
        expect(field).to_be_focused()
    press(editor, "ArrowUp", "Control+Home", "Enter")
    wait_until_playing(editor, "met", *LATER_WORDS)
    editor.keyboard.type("So: ")
    assert not editor.evaluate("player.paused") or editor.evaluate("player.ended")
    editor.evaluate("() => { player.loop = true; return player.play() }")
    press(editor, "Escape")
    assert editor.evaluate("player.paused") and paragraphs_on(editor)[0] == f"So: {PARAGRAPHS[0]}"
    press(editor, "Shift+Tab")
    expect(editor.get_by_role("button", name="Find and replace")).to_be_focused()


def test_find_replace_and_undo(editor):
    press(editor, "Control+f")
    for query, count in [("p.er", "Not found"), ("(", "Not found"), ("jon", "1 of 3")]:
        editor.get_by_label("Find", exact=True).fill(query)
        expect(editor.locator("#matches")).to_have_text(count)
    editor.get_by_label("Whole words").check()
    editor.get_by_label("Find", exact=True).press("Enter")
    assert marked(editor, "found") == ["Jon", "jon"] and marked(editor, "chosen") == ["jon"]
    press(editor, "Tab")
    editor.keyboard.type("$& Jon")
    press(editor, "Control+Enter")
    replaced = ["We met $& Jon at the peer. Say so runs there.", "Did $& Jon see Jonathan?"]
    assert paragraphs_on(editor) == replaced

    editor.get_by_label("Find", exact=True).fill("say so")
    editor.get_by_label("Replace with").fill("Sayso")
    press(editor, "Enter", "Escape")
    assert times(saved(editor))["Sayso"] == (3, 4)
    press(editor, "Control+z")
    assert paragraphs_on(editor) == replaced
    press(editor, "Control+z")
    assert saved(editor) == TALK and marked(editor, "unsure") == ["Jon", "peer", "see"]
    editor.get_by_role("button", name="Redo").click()
    assert paragraphs_on(editor) == replaced


def test_a_word_is_undone_whole_however_it_was_typed(editor):
    click_word(editor, "runs", clicks=2)
    editor.keyboard.type("works")
    session = editor.context.new_cdp_session(editor)
    press(editor, "Space")
    for text in ("と", "とう"):
        session.send("Input.imeSetComposition", {"text": text, "selectionStart": len(text), "selectionEnd": len(text)})
    session.send("Input.insertText", {"text": "東京"})
    press(editor, "Shift+Enter")
    assert saved(editor).segments[1].text == " Say so works 東京 there."
    click_word(editor, "met")
    press(editor, "Control+z")
    assert paragraphs_on(editor)[0].endswith("so works there.")
    press(editor, "Control+z")
    assert paragraphs_on(editor) == PARAGRAPHS and selected(editor) == "runs"


def test_a_pasted_paragraph_keeps_the_times_of_its_words_and_stays_text(editor):
    editor.get_by_role("textbox", name="From 0:00").focus()
    press(editor, "Control+a", "Backspace")
    assert saved(editor).text == PARAGRAPHS[1]
    editor.get_by_role("textbox", name="From 0:00").focus()
    editor.keyboard.insert_text("<b>I</b> met Jon at the peer;\nSay so runs here.")
    editor.keyboard.type("..")
    assert paragraphs_on(editor)[0] == "<b>I</b> met Jon at the peer; Say so runs here..."
    after, before = times(saved(editor)), times(TALK)
    assert [after[word] for word in ("met", "Say", "here...")] == [before[word] for word in ("met", "Say", "there.")]


def test_speakers_are_renamed_everywhere(editor):
    editor.locator(".speaker", has_text="B").click()
    editor.keyboard.type("<i>Bo</i>\n")
    expect(editor.locator(".speaker")).to_have_text(["A", "<i>Bo</i>"])
    renamed = saved(editor)
    last = renamed.segments[-1]
    assert {last.speaker, last.words[0].speaker, renamed.turns[-1].speaker} == {"<i>Bo</i>"}
    editor.get_by_role("button", name="Undo").click()
    expect(editor.get_by_label("Name of speaker B")).to_have_value("B")


def test_speakers_are_asked_for(page):
    fields = []
    done = {"type": "transcript.text.done", "text": "x", "languages": [], "warnings": []}
    done["transcript"] = json.loads(render(TALK, "json"))

    def answer(route):
        fields.append(route.request.post_data_buffer or b"")
        route.fulfill(body=f"data: {json.dumps(done)}\n\n")

    page.route("**/transcriptions", answer)
    page.get_by_label("Tell speakers apart").press("Space")
    page.get_by_label("Number of speakers").select_option("2 people")
    drop(page, {"talk.flac": b""})
    expect(page.locator(".speaker")).to_have_text(["A", "B"])
    assert b'name="diarize"\r\n\r\ntrue' in fields[0] and b'name="speakers"\r\n\r\n2' in fields[0]


def test_work_survives_a_reload_until_it_is_removed(editor, server):
    editor.get_by_label("Name of speaker A").fill("Ada")
    press(editor, "Alt+ArrowDown")
    editor.keyboard.type("John")
    reload(editor, server)
    expect(editor.locator(".speaker")).to_have_text(["Ada", "B"])
    assert paragraphs_on(editor)[0].startswith("We met John at") and marked(editor, "unsure") == ["peer", "see"]
    click_word(editor, "John")
    wait_until_playing(editor, *LATER_WORDS)

    editor.once("dialog", lambda question: question.dismiss())
    editor.get_by_role("button", name="Remove").click()
    assert times(saved(editor))["John"] == (1, 1.5)
    editor.get_by_role("button", name="Remove").click()  # with no question, now that it is downloaded
    reload(editor, server)
    expect(editor.locator("#result")).to_be_hidden()
    expect(editor.get_by_role("button", name="talk.json")).to_have_count(0)


def test_two_tabs_each_keep_their_own_corrections(editor, server):
    expect(editor.locator("#kept.yes")).to_be_visible()
    with editor.expect_popup() as popup:
        editor.evaluate("() => { open(location.href) }")
    other = popup.value
    other.get_by_role("button", name="talk.json").click()
    expect(other.locator(".speaker")).to_have_text(["A", "B"])
    for tab, name in ((editor, "Ada"), (other, "Amy")):
        tab.get_by_label("Name of speaker A").fill(name)
        tab.keyboard.press("Enter")
        expect(tab.locator("#kept.yes")).to_be_visible()
    expect(other.locator("#problem")).to_contain_text("separate copy")
    for tab, name in ((editor, "Ada"), (other, "Amy")):
        tab.reload()
        expect(tab.locator(".speaker")).to_have_text([name, "B"])
        assert paragraphs_on(tab) == PARAGRAPHS


def test_a_browser_that_cannot_save_says_so_and_catches_up(editor, server):
    expect(editor.locator("#kept.yes")).to_be_visible()
    fail = "() => { window.put = IDBObjectStore.prototype.put; IDBObjectStore.prototype.put = () => { throw Error() } }"
    editor.evaluate(fail)
    press(editor, "Alt+ArrowUp", "Delete")
    expect(editor.locator("#kept")).to_contain_text("download the JSON")
    editor.evaluate("() => { IDBObjectStore.prototype.put = put }")
    press(editor, "Alt+ArrowDown", "Delete")
    expect(editor.locator("#kept.yes")).to_be_visible()
    reload(editor, server)
    assert saved(editor).text == "We met at the peer. Say so runs there. Did jon Jonathan?"


def test_subtitles_open_and_get_their_audio_later(page):
    cues = "1\r\n00:00:01,000 --> 00:00:02,500\r\nCafé one.\r\n\r\n2\r\n00:00:02,500 --> 00:00:03,000\r\nTwo.\r\n\r\n"
    drop(page, {"talk.en.srt": cues.encode("utf-16")})
    expect(page.get_by_role("button", name="Add its audio")).to_be_visible()
    drop(page, {"talk.flac": AUDIO})
    expect(page.locator("#player")).to_be_visible()
    click_word(page, "one", clicks=2)
    page.keyboard.type("won")
    assert downloaded(page, "Download SRT").decode() == cues.replace("one", "won").replace("\r", "")

    drop(page, {"other.json": b'{"segments": [{"start": 0}]}'})
    expect(page.get_by_role("alert")).to_contain_text("other.json: not a JSON transcript: segments[0].end is missing")
    assert paragraphs_on(page) == ["Café won.", "Two."]
