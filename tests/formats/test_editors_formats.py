"""ASS, TTML and embedded tracks, read back by programs that did not write them."""

import html
import logging
import re
import subprocess
from dataclasses import replace
from io import BytesIO

import ass
import av
import pysubs2
import pytest

from asr import InputError, OptionError, Segment, SubtitleStyle, embed_subtitles, parse_script, render, retime
from tests import recordings
from tests.formats.test_kept_cues import SRT, corrected, read
from tests.formats.test_subtitles import parse_srt, transcript

ASS = r"""[Script Info]
Title: Lesson
PlayResX: 1920
ScriptType: v4.00+

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, SecondaryColour, OutlineColour, BackColour, Bold, Italic, Underline, StrikeOut, ScaleX, ScaleY, Spacing, Angle, BorderStyle, Outline, Shadow, Alignment, MarginL, MarginR, MarginV, Encoding
Style: Default,Arial,60,&H00FFFFFF,&H000000FF,&H00000000,&H00000000,0,0,0,0,100,100,0,0,1,2,2,2,10,10,10,1
Style: Thought,Georgia,50,&H0000FFFF,&H000000FF,&H00000000,&H00000000,0,-1,0,0,100,100,0,0,1,2,2,8,10,10,10,1

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 1,0:00:04.00,0:00:05.50,Thought,Ada,0,0,40,,Is 1 < 2, {\i0}really{\i1}?{check this}
Comment: 0,0:00:01.00,0:00:02.00,Default,Bo,0,0,0,,Second draft
Dialogue: 0,0:00:01.00,0:00:03.00,Default,,0,0,0,,{\pos(960,900)\fad(200,0)}Good {\b1}morning{\b0},\NMr.\hLee.
Dialogue: 0,0:00:02.00,0:00:03.00,Default,,0,0,0,,{\p1}m 0 0 l 100 0 100 100{\p0}
"""  # noqa: E501
TTML = """<?xml version="1.0" encoding="UTF-8"?>
<!-- for broadcast -->
<tt xmlns="http://www.w3.org/ns/ttml" xmlns:tts="http://www.w3.org/ns/ttml#styling" xml:lang="de-DE"
    xmlns:ttp="http://www.w3.org/ns/ttml#parameter" ttp:frameRate="25" ttp:tickRate="10000000">
  <head>
    <styling><style xml:id="thought" tts:fontStyle="italic"/></styling>
    <layout><region xml:id="top" tts:origin="10% 10%" tts:extent="80% 20%"/></layout>
  </head>
  <body><div begin="1s">
    <p begin="00:00:00:05" dur="2s" region="top" style="thought">
      Guten Morgen,<br/>
      Frau   Lee.
    </p>
    <p begin="30000000t" end="100f">Ist <span tts:color="yellow">1 &lt; 2</span>?</p>
  </div></body>
</tt>
"""
TALK = transcript(
    Segment(start=0.5, end=2, text=" Grüße, R&D: 1 < 2."),
    Segment(start=4, end=8, text=" The train had already left when we reached the platform."),
    Segment(start=10, end=11.5, text=" 你好，世界。"),
)
SHOWN = [
    (500, 2000, "Grüße, R&D: 1 < 2."),
    (4000, 8000, "The train had already left\nwhen we reached the platform."),
    (10000, 11500, "你好，世界。"),
]


def shown(srt):
    return [(start, end, re.sub("</?font[^>]*>", "", "\n".join(lines))) for start, end, lines in parse_srt(srt)]


def by_ffmpeg(path, track=0):
    command = ["ffmpeg", "-v", "error", "-copyts", "-i", path, "-map", f"0:s:{track}", "-f", "srt", "-"]
    return shown(subprocess.check_output(command, text=True, encoding="utf-8"))


def test_ass_keeps_its_styles_tags_comments_and_drawings():
    assert render(read(ASS), "ass") == render(read(render(read(ASS), "json")), "ass") == ASS
    assert render(corrected(read(ASS), "morning", "evening"), "ass") == ASS.replace("morning", "evening")
    assert render(retime(read(ASS), shift=10), "ass") == ASS.replace("0:00:0", "0:00:1")
    assert render(read(ASS), "txt") == "Good morning, Mr. Lee.\nAda: Is 1 < 2, really?\n"


@pytest.mark.parametrize("line_end", ["\r", "\r\n", "\r\r\n"])
def test_ass_may_have_any_line_ends(line_end):
    assert render(read(ASS.replace("\n", line_end)), "ass") == ASS


@pytest.mark.parametrize(
    "events",
    [
        "[Events]\nFormat: Start, End, Actor, Text\nDialogue: 0:00:01.00,0:00:02.00,Bo,Yes, now",
        "Dialogue: 0,0:00:01.00,0:00:02.00,Default,Bo,0,0,0,,Yes, now",
        "[V4 Styles]\n[Events]\nFormat: Marked, Start, End, Name, Text\nDialogue: Marked=0,0:00:01.00,0:00:02.00,Bo,Yes, now",  # noqa: E501
        "[Events]\nDialogue: 0,0:00:01.00,0:00:02.00,Default,Bo,0,0,0,,{\\p1}m 0 0{\\b0} l 9 9{\\p0}Yes, now",
    ],
    ids=["own fields", "no heading", "ssa", "after a drawing"],
)
def test_no_ass_text_is_lost(events):
    talk = read(f"[Script Info]\n{events}\n")
    assert parse_srt(render(talk, "srt")) == [(1000, 2000, ["Bo: Yes, now"])]
    assert render(talk, "ass").endswith(events.rpartition("Bo,")[2].removeprefix("0,0,0,,") + "\n")


def test_an_ass_event_of_hard_spaces_stays_as_it_is():
    script = ASS + "Dialogue: 0,0:00:07.00,0:00:08.00,Default,,0,0,0,,{\\pos(1,2)}\\h\\h\n"
    assert render(read(script), "ass") == script


def test_an_ass_cue_whose_text_is_deleted_stays_away():
    talk = read(ASS)
    talk = replace(talk, segments=tuple(replace(each, text="") if each.speaker else each for each in talk.segments))
    assert render(talk, "ass") == re.sub("Dialogue: 1,.*\n", "", ASS)


def test_a_script_with_headings_is_not_taken_for_ass():
    assert "We meet at noon." in parse_script(b"[Events]\nComment: We meet at noon.").text


def test_html_tags_in_ttml_keep_their_text():
    talk = read(TTML.replace("Ist ", "<i>Ist</i> <font>denn</font> "))
    assert parse_srt(render(talk, "srt"))[1].lines[0].startswith("<i>Ist</i> denn <font")


def test_reading_leaves_the_programs_logging_alone(monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])
    read(ASS)
    read(TTML.replace(' xml:lang="de-DE"', ""))
    assert not logging.root.handlers
    assert not capsys.readouterr().err


def test_an_ass_style_becomes_tags_elsewhere():
    first, second = (cue.lines for cue in parse_srt(render(read(ASS), "srt")))
    assert first == ["Good <b>morning</b>,", "Mr.\u00a0Lee."]
    assert second[0].startswith(
        r'{\an8}Ada: <font color="#ffff00"><i>Is 1 < 2,</i></font> <font color="#ffff00">really'
    )


@pytest.mark.parametrize("namespace", ["ns/ttml", "2006/10/ttaf1"])
def test_ttml_is_read_with_its_frames_ticks_styles_and_regions(namespace):
    talk = read(TTML.replace("ns/ttml", namespace))
    assert talk.language == "de"
    assert parse_srt(render(talk, "srt")) == [
        (1200, 3200, [r"{\an8}<i>Guten Morgen,</i>", "<i>Frau Lee.</i>"]),
        (4000, 5000, ['Ist <font color="#ffff00">1 < 2</font>?']),
    ]
    assert 'xml:lang="de"' in render(talk, "ttml")


@pytest.mark.parametrize("format", ["ass", "ttml"])
def test_fonts_places_and_lines_survive_a_round_trip(format):
    back = read(render(read(SRT), format))
    assert render(back, "vtt").split("\n\n")[1::2] == render(read(SRT), "vtt").split("\n\n")[1::2]


@pytest.mark.parametrize("format", ["ass", "ttml"])
@pytest.mark.parametrize("text", [r" {\an8} C:\New \h {x} }", " <i>a</i> &amp; ]]> <v Bo>", " مرحبا بكم."])
def test_text_stays_text(format, text):
    written = render(transcript(Segment(start=0, end=5, text=text, speaker="Ann")), format)
    assert [(each.speaker, each.text) for each in read(written).segments] == [("Ann", text)]


@pytest.mark.parametrize("format", ["ass", "ttml"])
def test_no_speech_gives_a_file_that_opens(format):
    assert not read(render(read("WEBVTT\n"), format)).segments


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ASS.replace("0:00:05.50", "soon"), "not valid ASS.*soon"),
        (ASS.replace("0:00:05.50", "0:00:00.50"), "ends before it starts"),
        (ASS.replace("Ada,0,0,40,,Is 1 < 2,", "Is it"), "line 13: .* fewer than the 10 fields"),
        (TTML.replace("</div>", ""), "not valid TTML.*line 15"),
        (TTML.replace('"100f"', '"0:04"'), "'0:04' is not a time"),
        (TTML.replace(' dur="2s"', ""), "has no end"),
        (TTML.replace("<!-- for broadcast -->", '<!DOCTYPE tt [<!ENTITY a "b">]>'), "entities"),
        (TTML.replace("Ist ", "<span>" * 2000 + "</span>" * 2000), "not valid TTML"),
    ],
    ids=range(8),
)
def test_faults_are_named(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("format", ["srt", "vtt", "ass", "ttml"])
def test_an_independent_reader_finds_the_same_text_and_times(format):
    written = render(TALK, format)
    if format == "ass":
        events = ass.parse_string(written).events
        cues = [(1000 * each.start.total_seconds(), 1000 * each.end.total_seconds(), each.text) for each in events]
    else:
        cues = [(each.start, each.end, each.text) for each in pysubs2.SSAFile.from_string(written, format)]
    unescape = html.unescape if format == "vtt" else str  # which pysubs2 leaves undone
    assert [(start, end, unescape(text).replace(r"\N", "\n")) for start, end, text in cues] == SHOWN


@pytest.mark.system
@pytest.mark.parametrize("format", ["srt", "vtt", "ass"])  # FFmpeg cannot read TTML
def test_ffmpeg_finds_the_same_text_and_times(format, tmp_path):
    (path := tmp_path / f"talk.{format}").write_text(render(TALK, format), "utf-8")
    assert by_ffmpeg(path) == SHOWN


def make_video(path, *options):
    sources = ["-f", "lavfi", "-i", "testsrc=d=12:s=64x48:r=5", "-f", "lavfi", "-i", "sine=d=12:r=48000"]
    subprocess.run(["ffmpeg", "-v", "error", *sources, "-pix_fmt", "yuv420p", *options, path], check=True)
    return path


def contents(path, kind):
    with av.open(BytesIO(path.read_bytes())) as container:
        return [bytes(packet) for packet in container.demux(**{kind: 0})]


@pytest.mark.system
@pytest.mark.parametrize(("suffix", "german"), [("mp4", "deu"), ("mov", "ger"), ("mkv", "ger"), ("webm", "ger")])
def test_embedded_tracks_have_their_text_times_and_language_and_nothing_is_encoded_again(suffix, german, tmp_path):
    video, copy = make_video(tmp_path / f"talk.{suffix}"), tmp_path / f"copy.{suffix}"
    embed_subtitles(video, copy, [replace(TALK, language="en"), read(TTML)])
    assert by_ffmpeg(copy) == SHOWN
    assert [cue[:2] for cue in by_ffmpeg(copy, 1)] == [(1200, 3200), (4000, 5000)]
    assert "<i>Guten Morgen," in by_ffmpeg(copy, 1)[0][2]
    with av.open(copy) as container:
        assert [stream.language for stream in container.streams.subtitles] == ["eng", german]
    assert all(contents(copy, kind) == contents(video, kind) for kind in ("video", "audio"))


@pytest.mark.system
def test_cues_that_overlap_are_shown_together_in_mp4(tmp_path):
    talk = read("1\n00:00:01,000 --> 00:00:06,000\nLong\n\n2\n00:00:02,000 --> 00:00:03,000\nSign\n")
    embed_subtitles(make_video(tmp_path / "talk.mp4"), tmp_path / "copy.mp4", [talk])
    assert by_ffmpeg(tmp_path / "copy.mp4") == [(1000, 2000, "Long"), (2000, 3000, "Long\nSign"), (3000, 6000, "Long")]


@pytest.mark.system
@pytest.mark.parametrize("name", ["camera.ts", "old.avi"])
def test_other_videos_go_into_matroska_and_count_from_where_a_player_starts(name, tmp_path):
    embed_subtitles(make_video(tmp_path / name, "-r", "25"), copy := tmp_path / "copy.mkv", [TALK], SubtitleStyle())
    with av.open(copy) as container:
        assert container.streams.video[0].start_time < 100
    assert by_ffmpeg(copy) == SHOWN


def test_embedding_needs_a_video_and_never_replaces_it(tmp_path):
    with pytest.raises(InputError, match="not a video"):
        embed_subtitles(recordings.path("word"), tmp_path / "copy.mkv", [TALK])
    assert not (tmp_path / "copy.mkv").exists()
    (video := tmp_path / "talk.mkv").write_bytes(b"precious")
    with pytest.raises(OptionError, match="would replace"):
        embed_subtitles(video, video, [TALK])
    assert video.read_bytes() == b"precious"
