"""The page's cues are those of its subtitles."""

import pytest
from playwright.sync_api import expect

from asr import check_subtitles, parse_transcript
from tests.serving.web.browsing import button, downloaded, drop, open_transcript, press, reload, saved, select
from tests.serving.web.talk import transcript_of

pytestmark = pytest.mark.system

SENTENCES = [
    "For although the wood cutters of the northern valleys had long been carving whole pages into their blocks,",
    "nobody there had thought of casting each letter by itself in metal, so that it could be used again.",
    "The earliest books that were made in this way are so well printed that few later ones have bettered them.",
]
LECTURE = transcript_of([(None, sentence) for sentence in SENTENCES])


def cues_in(page) -> list[tuple[float, float, str]]:
    subtitles = parse_transcript(downloaded(page, "srt"))
    return [(cue.start, cue.end, " ".join(cue.text.split())) for cue in subtitles.segments]


def cues_on(page) -> list[tuple[float, float, str]]:
    script = "(rows) => rows.map((row) => [...row.querySelectorAll('input, textarea')].map(({ value }) => value))"
    rows = page.locator(".cue").evaluate_all(script)
    return [(float(start.removeprefix("0:")), float(end.removeprefix("0:")), text) for start, end, text in rows]


def cue(page, number: int):
    return page.get_by_role("group", name=f"Cue {number}", exact=True)


def split_before(page, number: int, word: str) -> None:
    script = "(field, word) => field.setSelectionRange(field.value.indexOf(word), field.value.indexOf(word))"
    cue(page, number).get_by_label("Text").evaluate(script, word)
    button(cue(page, number), "Split").click()


def test_a_correction_changes_only_its_own_cue(page):
    open_transcript(page, LECTURE)
    before = cues_in(page)
    select(page, " cutters")
    press(page, "Delete")
    select(page, "arliest")
    page.keyboard.type("eeee")
    expected = [(*times, text.replace("d cutters", "dcutters").replace("earl", "eeeeearl")) for *times, text in before]
    assert cues_in(page) == expected != before and len(before) > 3


def test_cues_are_shown_moved_split_joined_and_corrected(page):
    open_transcript(page, LECTURE)
    button(page, "Cues").click()
    before = cues_on(page)
    assert before == cues_in(page)
    expect(page.locator("#cue-count")).to_have_text(f"{len(before)} cues, none to check")

    cue(page, 1).get_by_label("End").fill("1,1")
    press(page, "Enter", "ArrowDown")
    characters = len(before[0][2]) - (len(before[0][2]) > 42)
    expect(cue(page, 1)).to_contain_text(f"{characters} characters/s · too fast")
    assert list(check_subtitles(saved(page))) == [1]
    cue(page, 1).get_by_label("Start").fill("0:05")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("must start before it ends")
    assert cues_in(page) == [(0, 1, before[0][2]), *before[1:]]

    split_before(page, 2, before[1][2].split()[-2])
    cue(page, 3).get_by_label("Text").fill("")
    page.keyboard.type("Other words")
    assert cues_on(page)[2][2] == "Other words" and len(cues_on(page)) == len(before) + 1
    reload(page)
    button(page, "Cues").click()
    assert cues_on(page) == cues_in(page)
    button(cue(page, 2), "Join next").click()
    assert cues_on(page) == cues_in(page) and [each[:2] for each in cues_on(page)[1:]] == [
        each[:2] for each in before[1:]
    ]


def test_the_cues_of_subtitles_are_adjusted_too(page):
    timings = [f"00:{n // 30:02}:{2 * n % 60:02},000 --> 00:{n // 30:02}:{2 * n % 60 + 1:02},000" for n in range(60)]
    texts = ["<i>One two</i>", *["Words."] * 58, "Far too many words for anyone to read."]
    drop(
        page,
        {"talk.srt": "".join(f"1\n{each}\n{text}\n\n" for each, text in zip(timings, texts, strict=True)).encode()},
    )
    button(page, "Cues").click()
    split_before(page, 1, "two")
    cue(page, 2).get_by_label("End").press("ArrowUp")
    button(cue(page, 3), "Join next").click()
    expected = [(0, 0.429, "One"), (0.429, 1.1, "two"), (2, 5, "Words. Words.")]
    assert cues_in(page)[:3] == expected and b"<i>One</i>" in downloaded(page, "srt")
    button(page, "Next to check").click()
    expect(cue(page, 60)).to_contain_text("38 characters/s · too fast")
    expect(cue(page, 60)).to_be_in_viewport()
