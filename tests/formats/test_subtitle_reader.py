import re
from dataclasses import replace

import pytest

from asr.core.errors import InputError
from asr.core.results import Segment, Transcript, Word
from asr.formats import SubtitleStyle, parse_transcript, read_transcript, render
from asr.formats.script_lines import from_lines

SRT = """1
00:00:01,000 --> 00:00:03,500
Ada: We met at the café,
and it’s still there.

2
00:00:04,000 --> 00:00:05,250
Mr. Lee: Which year was that?

3
00:01:06,000 --> 00:01:07,000
Ada: It was
1984
"""
VTT = """WEBVTT - An interview
Kind: captions

STYLE
::cue { color: yellow }

NOTE checked on Monday

opening
00:01.000 --> 00:03.500 align:start position:10%
<v.loud Ada>We met at the <i>caf&eacute;</i>,
and it’s still there.</v>

NOTE
a comment
of two lines

00:00:04.000 --> 00:00:05.250
<v Mr. Lee><c.yellow>Which year</c> was&nbsp;that?

3
01:06.000 --> 01:07.000
<v Ada>It was 1984
"""
SAID = [
    (1.0, 3.5, "Ada", " We met at the café, and it’s still there."),
    (4.0, 5.25, "Mr. Lee", " Which year was that?"),
    (66.0, 67.0, "Ada", " It was 1984"),
]


def said(content, name="talk.srt"):
    transcript = parse_transcript(content.encode() if isinstance(content, str) else content, name)
    return [(segment.start, segment.end, segment.speaker, segment.text) for segment in transcript.segments]


def srt(*texts):
    return "".join(f"{n}\n00:00:{n:02},000 --> 00:00:{n:02},900\n{text}\n\n" for n, text in enumerate(texts, start=1))


@pytest.mark.parametrize("text", [SRT, VTT], ids=["srt", "vtt"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n", " \t\n"])
def test_encodings_and_line_ends_change_nothing(tmp_path, text, encoding, line_end):
    (path := tmp_path / "talk.txt").write_bytes(text.replace("\n", line_end).encode(encoding))
    transcript = read_transcript(path)
    assert [(each.start, each.end, each.speaker, each.text) for each in transcript.segments] == SAID
    assert transcript.duration == 67 and not any(segment.words for segment in transcript.segments)


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"\n\n", "\n"),
        (r"\n", "\n\n"),
        (r"\n\Z", ""),
        (r"\A", "\n\nMy interview\n\n"),
        (r"(?m)^\d\n", ""),
        (r"(?m)^2$", "\ufeff1"),
        (r",(\d{3})", r".\1"),
        (r",(\d{3})", r":\1"),
        (r"00:(\d\d:)", r"0:\1"),
        (r",500", ",5"),
        (r",000", ""),
        (r" --> ", "-->"),
        (r" --> ", "\u00a0—>\t"),
        (r"(--> \S+)", r"\1  X1:40 X2:600 Y1:20 Y2:50"),
        (r"(Ada: .*)", r'{\\an8}<font color="#ffff00"><I>\1</I></font>'),
        (r"(Ada: .*)", "\x1b[32m\\1\x1b[0m"),
        (r"Ada: ", "[Ada]: "),
        (r"Ada: ", ">> Ada: "),
        (r",\nand", ",<br>and"),
        (r"(?s)(1\n.*?\n\n)(2\n.*?\n\n)", r"\2\1"),
    ],
)
def test_what_editors_do_to_srt_changes_nothing(pattern, replacement):
    assert (changed := re.sub(pattern, replacement, SRT)) != SRT
    assert said(changed) == SAID


def test_another_code_page_is_read_and_reported(caplog):
    assert said(srt("Привет, как дела? Всё хорошо.").encode("cp1251"))[0][3] == " Привет, как дела? Всё хорошо."
    assert "talk.srt is not UTF-8" in caplog.text


@pytest.mark.parametrize(
    ("texts", "speakers"),
    [
        (["agent: Hello.", "caller: Hi."], ["agent", "caller"]),
        (["JOHN: Hello.", "How are you?", "Fine."], ["JOHN", None, None]),
        (["Ann: Hello.", "Well.", "So.", "Ann: Bye."], ["Ann", None, None, "Ann"]),
        (["Remember: it is late.", "We left at 10:30 sharp."], [None, None]),
        (["He said: go home."], [None]),
        (["Step 1: open the lid.", "Step 2: Pour the water."], [None, None]),
        (["Tray 1: add the paper.", "Tray 2: leave it empty."], [None, None]),
        (["WARNING: The floor is wet.", "Note: Go.", "Note: Stop."], [None, None, None]),
        (["Speaker 1: and then", "Speaker 2: no."], ["Speaker 1", "Speaker 2"]),
        (["MAN 1: Stop!", "MAN 2: Why?"], ["MAN 1", "MAN 2"]),
        (["Guest 1: So.", "Guest 2: no.", "Guest 1: Oh."], ["Guest 1", "Guest 2", "Guest 1"]),
        (["A: and then", "B: no."], ["A", "B"]),
    ],
)
def test_a_label_is_a_speaker_only_where_the_file_uses_it_so(texts, speakers):
    assert [speaker for _, _, speaker, _ in said(srt(*texts))] == speakers
    assert render(parse_transcript(srt(*texts).encode()), "txt").splitlines() == texts


def test_hard_spaces_are_spaces():
    written = srt(r'<font face="Monospace">\h\hGood\hmorning.</font>', "\\h\\h\n\\h42", r"Open C:\home\hugo.")
    texts = [" Good morning.", " 42", r" Open C:\home\hugo."]
    assert [text for *_, text in said(written)] == [text for *_, text in said(f"WEBVTT\n\n{written}")] == texts
    assert said("WEBVTT\n\n" + srt(r"Type \hbar."))[0][3] == r" Type \hbar."


@pytest.mark.parametrize("name", ["srt", "vtt"])
@pytest.mark.parametrize("arrow", ["-->", "->", "→", "-", "to"])
@pytest.mark.parametrize("times", ["00:00:01,000 {} 00:00:02,000", "00:01.000 {} 00:02.000"])
def test_text_that_looks_like_a_cues_times_stays_text(name, arrow, times):
    text = " " + times.format(arrow)
    written = render(Transcript(segments=(Segment(start=5, end=9, text=text),), language=None, duration=9), name)
    assert said(written) == [(5, 9, None, text)]
    assert len(re.findall(r"\d:\d\d[,.]\d", written)) == 2  # lenient readers look for nothing more


def test_two_speakers_share_a_cue():
    expected = [(1.0, 1.6, "ANN", " Are you?"), (1.6, 1.9, "BOB", " Yes.")]
    assert said(srt("- ANN: Are you?\n- BOB: Yes.")) == said(srt("<v ANN>Are you?</v> <v BOB>Yes.</v>")) == expected


def test_numbers_and_times_of_day_are_text():
    assert said(srt("10:30 -> 11:00 lunch")) == [(1.0, 1.9, None, " 10:30 -> 11:00 lunch")]
    assert [text for *_, text in said(srt("42", "7", "", "1"))] == [" 42", " 7", " 1"]


def test_scrolling_captions_give_each_line_once():
    vtt = (
        "WEBVTT\n\n00:01.000 --> 00:02.000\n \nso<00:01.500><c> today</c>\n\n00:02.000 --> 00:02.010\nso today\n \n\n"
        "00:02.010 --> 00:04.000\nso today\nwe<00:03.000><c> begin</c>\n"
    )
    assert said(vtt) == [(1, 2, None, " so today"), (2.01, 4, None, " we begin")]


@pytest.mark.parametrize("name", ["srt", "vtt"])
@pytest.mark.parametrize("highlight_words", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        r" <i>a</i> {\an8} \N &amp; R&D",
        " 0:01 --> 0:02",
        " 1 < 2 > 0",
        " مرحبا بكم.",
        " 今天天气很好，" + "我们去公园" * 4,
    ],
)
def test_saysos_own_subtitles_read_back(name, highlight_words, text):
    parts = re.findall(r" ?\S+", text)
    words = tuple(Word(word=part, start=at, end=at + 1, probability=1) for at, part in enumerate(parts))
    segment = Segment(start=0, end=len(words), text=text, speaker="Zoë", words=words)
    transcript = Transcript(segments=(segment,), language=None, duration=len(words))
    written = render(transcript, name, SubtitleStyle(highlight_words=highlight_words))
    assert parse_transcript(written.encode()).segments == (replace(segment, words=()),)


def test_a_persons_cues_and_times_are_kept_unless_the_style_forbids_them():
    written = srt("Yes. It was the", "best day of all, she said to me.\nNobody else had thought so.", "!")
    through_json = parse_transcript(render(parse_transcript(written.encode()), "json").encode())
    assert render(through_json, "srt") == written
    assert render(through_json, "srt", SubtitleStyle(max_line_count=1)).count("-->") == 4


@pytest.mark.parametrize(
    "written",
    [
        "1\n00:00:01,000 --> 00:00:06,000\nThis is a long line\n\n2\n00:00:02,000 --> 00:00:03,000\nNO ENTRY\n\n",
        "1\n00:00:01,000 --> 00:00:12,000\nTHE END\n\n",
        "1\n00:00:01,000 --> 00:00:12,000\nFIN\n\n",
        srt("- Are you coming?\n- No.", "Are you?\n– No.", "-Yes\n-No", "- 你来吗？\n- 不。"),
    ],
    ids=["overlapping", "long", "one long word", "dialogue"],
)
def test_given_cues_are_written_as_they_came(written):
    through_json = parse_transcript(render(parse_transcript(written.encode()), "json").encode())
    assert render(through_json, "srt") == written


def test_a_minus_sign_opens_no_dialogue():
    assert said(srt("It was\n-5 outside."))[0][3] == " It was -5 outside."


def test_a_script_has_a_segment_a_line_as_it_was_written():
    script = from_lines("\ufeff[Music]\r\n\r\nANNA: <b> &amp; me\r\n")
    assert [(each.speaker, each.text) for each in script.segments] == [(None, " [Music]"), ("ANNA", " <b> &amp; me")]


def test_subtitles_of_silence_have_no_segments():
    assert said("") == said("WEBVTT\n\n") == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SRT.replace("00:00:05,250", "00:00:O5,250"), "line 7: '00:00:04,000 --> 00:00:O5,250' is not a cue's times"),
        (SRT.replace("04,000 -->", "04,000 -"), "line 7: "),
        (SRT.replace("00:00:05,250", "00:00:03,250"), "line 7: the cue ends before it starts"),
        ("Just some words.", "no SRT or WebVTT cue"),
        (b"fLaC\0\0\0\x22" + bytes(range(256)), "not a text file"),
    ],
)
def test_faults_are_named(content, cause):
    with pytest.raises(InputError, match=rf"talk\.srt: .*{re.escape(cause)}"):
        said(content)
