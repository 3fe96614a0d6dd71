"""The page as an editor. Saved transcripts give it known words and times."""

from dataclasses import replace
from io import BytesIO
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from asr import render
from tests.serving.web.browsing import (
    AUDIO,
    button,
    click_word,
    downloaded,
    drop,
    marked,
    open_transcript,
    paragraphs_on,
    press,
    reload,
    saved,
    select,
    speakers_on,
    wait_until_playing,
)
from tests.serving.web.talk import LATER_WORDS, PARAGRAPHS, TALK, times, transcript_of

pytestmark = pytest.mark.system


def selected(page):
    return page.evaluate("getSelection().toString()")


def said(transcript):
    return [(segment.speaker, segment.text.strip()) for segment in transcript.segments]


def test_unsure_words_are_heard_corrected_and_accepted_by_keyboard(editor):
    assert paragraphs_on(editor) == PARAGRAPHS and saved(editor) == TALK
    editor.evaluate("() => { window.starts = []; player.play = async () => starts.push(player.currentTime) }")
    press(editor, "Alt+ArrowDown")
    assert selected(editor) == "Jon"
    editor.keyboard.type("Mr Johns")
    press(editor, "Control+Enter")  # which has nothing to accept, and goes on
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
    for name in ("txt", "md", "srt", "vtt", "tsv", "rttm", "html"):
        assert downloaded(editor, name).decode() == render(corrected, name, name="talk")
    assert PARAGRAPHS[1].encode() in ZipFile(BytesIO(downloaded(editor, "docx"))).read("word/document.xml")


def test_a_word_stays_unsure_when_another_is_typed_beside_it(editor):
    select(editor, "Jon")
    editor.keyboard.type("Mr ")
    select(editor, " Jonathan")
    editor.keyboard.type(" old")
    assert marked(editor, "unsure") == ["Jon", "peer", "see"]
    reload(editor)
    doubts = [word.word for segment in saved(editor).segments for word in segment.words if word.probability < 0.5]
    assert doubts == [" Jon", " peer.", " see"]


def test_the_keyboard_reaches_every_paragraph_and_the_player(editor):
    button(editor, "Find").press("Tab")
    expect(editor.get_by_label("Transcript", exact=True)).to_be_focused()
    press(editor, "Control+End", "Home", "ArrowLeft", "Shift+ArrowLeft")
    assert selected(editor) == "."
    press(editor, "Control+Home", "Enter")
    wait_until_playing(editor, "met", *LATER_WORDS)
    editor.keyboard.type("So: ")
    assert not editor.evaluate("player.paused") or editor.evaluate("player.ended")
    editor.evaluate("() => { player.loop = true; return player.play() }")
    press(editor, "Escape")
    assert editor.evaluate("player.paused") and paragraphs_on(editor)[0] == f"So: {PARAGRAPHS[0]}"
    press(editor, "Shift+Tab")
    expect(button(editor, "Find")).to_be_focused()


def test_find_replace_and_undo(editor):
    press(editor, "Control+f")
    for query, count in [("p.er", "Not found"), ("(", "Not found"), ("jon", "1 of 3")]:
        editor.get_by_label("Find", exact=True).fill(query)
        expect(editor.locator("#matches")).to_have_text(count)
    editor.get_by_label("Whole words").check()
    editor.get_by_label("Find", exact=True).press("Enter")
    assert marked(editor, "found") == ["Jon", "jon"] and marked(editor, "chosen") == ["jon"]
    editor.get_by_label("Replace with").fill("$& Jon")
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


def test_a_replacement_is_made_once_and_undone_from_the_find_bar(editor):
    button(editor, "Find").click()
    editor.keyboard.type("Jonathan")
    editor.get_by_label("Replace with").fill("Jonathan Ann")
    for name in ("Replace all", "Replace"):
        button(editor, name).dblclick()
        assert paragraphs_on(editor)[1] == "Did jon see Jonathan Ann?"
        editor.get_by_label("Replace with").press("Control+z")
        assert paragraphs_on(editor) == PARAGRAPHS


def test_a_word_is_undone_whole_however_it_was_typed(editor):
    click_word(editor, "runs", clicks=2)
    editor.keyboard.type("works")
    session = editor.context.new_cdp_session(editor)
    press(editor, "Space")
    for text in ("と", "とう"):
        session.send("Input.imeSetComposition", {"text": text, "selectionStart": len(text), "selectionEnd": len(text)})
    session.send("Input.insertText", {"text": "東京"})
    assert saved(editor).segments[1].text == " Say so works 東京 there."
    click_word(editor, "met")
    press(editor, "Control+z")
    assert paragraphs_on(editor)[0].endswith("so works there.")
    press(editor, "Control+z")
    assert paragraphs_on(editor) == PARAGRAPHS and selected(editor) == "runs"


def test_a_pasted_paragraph_keeps_the_times_of_its_words_and_stays_text(editor):
    click_word(editor, "met", clicks=3)
    press(editor, "Backspace")
    assert saved(editor).text == PARAGRAPHS[1]
    editor.locator(".passage p").first.click()
    editor.keyboard.insert_text("<b>I</b> met Jon at the peer;\nSay so runs here.")
    editor.keyboard.type("..")
    assert paragraphs_on(editor)[0] == "<b>I</b> met Jon at the peer; Say so runs here..."
    after, before = times(saved(editor)), times(TALK)
    assert [after[word] for word in ("met", "Say", "here...")] == [before[word] for word in ("met", "Say", "there.")]


def test_paragraphs_are_split_and_joined_and_their_words_keep_their_times(editor):
    select(editor, "at the")
    press(editor, "Shift+Enter")
    select(editor, "runs")
    button(editor, "Split").click()
    editor.keyboard.type("It ")
    reload(editor)
    assert paragraphs_on(editor) == ["We met Jon", "at the peer. Say so", "It runs there.", PARAGRAPHS[1]]
    parts = saved(editor)
    assert [(segment.start, segment.end) for segment in parts.segments] == [(0, 1.5), (1.5, 3), (3, 4), (4, 5), (5, 7)]
    assert times(parts).items() >= times(TALK).items()
    assert [line.partition("** ")[2] for line in render(parts, "md").split("\n")[::2]] == paragraphs_on(editor)

    select(editor, "It", "It ")
    press(editor, "Delete", "Backspace")
    select(editor, "at the")
    press(editor, "ArrowLeft", "Delete")
    assert paragraphs_on(editor) == PARAGRAPHS and marked(editor, "unsure").count("peer") == 1
    assert render(saved(editor), "md") == render(TALK, "md")
    select(editor, "We")
    press(editor, "Control+z")
    assert len(paragraphs_on(editor)) == 3


def test_paragraphs_that_were_split_or_joined_open_so_again(page):
    first, second, third = transcript_of([("A", "One.")] * 3).segments
    late = replace(third, start=9, end=10, words=(replace(third.words[0], start=9, end=10),), starts_paragraph=False)
    edited = replace(TALK, segments=(first, replace(second, starts_paragraph=True), late))
    open_transcript(page, edited)
    assert paragraphs_on(page) == ["One.", "One. One."]
    assert downloaded(page, "md").decode().splitlines()[-1].endswith("** One. One.")


def test_a_selection_reaches_across_paragraphs(editor):
    select(editor, "runs")
    press(editor, "Shift+Control+End")
    assert selected(editor).split() == ["runs", "there.", "Did", "jon", "see", "Jonathan?"]
    select(editor, "runs", "jon")
    editor.keyboard.type("what?")
    assert said(saved(editor))[1:] == [("A", "Say so what?"), ("B", "see Jonathan?")]

    select(editor, "Say")
    press(editor, "Shift+Enter")
    select(editor, " at", "Say")
    press(editor, "Backspace")
    assert paragraphs_on(editor) == ["We met Jon so what?", "see Jonathan?"]
    press(editor, "Control+a", "x", *["Control+z"] * 5)
    assert saved(editor) == TALK


def test_text_is_given_to_another_speaker(editor):
    select(editor, "runs", "there.")
    button(editor, "Speaker").click()
    button(editor, "B").click()
    editor.locator(".passage").last.click(position={"x": 10, "y": 10})
    editor.get_by_label("Someone else").fill("Cy")
    press(editor, "Enter")
    assert speakers_on(editor) == ["A", "B", "Cy"]
    given = saved(editor)
    assert said(given)[1:] == [("A", "Say so"), ("B", "runs there."), ("Cy", PARAGRAPHS[1])]
    assert [(turn.speaker, turn.start) for turn in given.turns] == [("A", 0), ("A", 3), ("B", 4), ("Cy", 5)]
    assert "B: runs there.\n" in downloaded(editor, "srt").decode()

    button(editor, "Speaker").click()
    button(editor, "Join to the paragraph above").click()
    assert said(saved(editor))[-1] == ("B", PARAGRAPHS[1])


def test_speakers_are_renamed_everywhere_and_two_of_one_name_are_one(editor):
    editor.get_by_label("Name of speaker 2").fill("")
    editor.keyboard.type("A<i>")  # which is the other's name on the way
    press(editor, "Escape")
    assert speakers_on(editor) == ["A", "A<i>"] and editor.evaluate("player.paused")
    renamed = saved(editor)
    last = renamed.segments[-1]
    assert {last.speaker, last.words[0].speaker, renamed.turns[-1].speaker} == {"A<i>"}
    button(editor, "Undo").click()
    expect(editor.get_by_label("Name of speaker 2")).to_have_value("B")

    editor.get_by_label("Name of speaker 2").fill("A")
    press(editor, "Enter")
    expect(editor.get_by_label("Name of speaker")).to_have_count(1)
    editor.get_by_label("Name of speaker").fill("Ada")
    assert {segment.speaker for segment in saved(editor).segments} == {"Ada"}


def test_subtitles_open_and_get_their_audio_later(page):
    cues = "1\r\n00:00:01,000 --> 00:00:02,500\r\nCafé one.\r\n\r\n2\r\n00:00:02,500 --> 00:00:03,000\r\nTwo.\r\n\r\n"
    drop(page, {"talk.en.srt": cues.encode("utf-16")})
    expect(button(page, "Add its audio")).to_be_visible()
    drop(page, {"talk.flac": AUDIO})
    expect(page.locator("#player")).to_be_visible()
    click_word(page, "one", clicks=2)
    page.keyboard.type("won")
    assert downloaded(page, "srt").decode() == cues.replace("one", "won").replace("\r", "")

    drop(page, {"other.json": b'{"segments": [{"start": 0}]}'})
    expect(page.get_by_role("alert")).to_contain_text("other.json: not a JSON transcript: segments[0].end is missing")
    drop(page, {"empty.srt": b""})
    expect(page.get_by_role("alert")).to_have_text("empty.srt has no text.")
    assert paragraphs_on(page) == ["Café won.", "Two."]
