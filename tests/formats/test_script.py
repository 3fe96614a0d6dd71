"""Texts to align, as people save them."""

import pytest

import asr
from asr.formats.script import MAX_SCRIPT_CHARACTERS

SCRIPT = "[Music]\nAnn: Où est le café ? It’s <b>here</b> & there.\n\nBo: No.\nAnn: Très bien, à bientôt.\n"
LINES = [
    (None, "[Music]"),
    ("Ann", "Où est le café ? It’s <b>here</b> & there."),
    ("Bo", "No."),
    ("Ann", "Très bien, à bientôt."),
]


def read(script):
    return [(segment.speaker, segment.text.strip()) for segment in asr.parse_script(script).segments]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_plain_text_is_a_segment_a_line(tmp_path, encoding, line_end):
    (tmp_path / "script.txt").write_bytes(SCRIPT.replace("\n", line_end).encode(encoding))
    segments = asr.read_script(tmp_path / "script.txt").segments
    assert [(segment.speaker, segment.text.strip()) for segment in segments] == LINES


@pytest.mark.parametrize("format", ["json", "srt", "vtt", "txt"])
def test_every_format_is_told_by_its_content(format):
    transcript = asr.Transcript(
        segments=(asr.Segment(start=1, end=2, text=" Hello there."),), language=None, duration=2
    )
    assert asr.parse_script(asr.render(transcript, format)).text == "Hello there."


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no words"),
        (b" ... \n", "no words"),
        (b"[Please close the window.]\n[Music]", "all of its words are in square brackets"),
        (b"PK\x03\x04word/document.xml", "save it as plain text"),
        (b'{"segments": [', "not a JSON transcript"),
        (b"word " * (MAX_SCRIPT_CHARACTERS // 5 + 1), "the limit is 3,000,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_aligned_is_refused_by_name(content, cause):
    with pytest.raises(asr.InputError, match=f"^talk.txt: .*{cause}"):
        asr.parse_script(content, "talk.txt")


@pytest.mark.parametrize(
    ("script", "lines"),
    [
        ("Please: close the window", [(None, "Please: close the window")]),
        ("Ann: Close the window", [("Ann", "Close the window")]),
        ("ANN: Hello.\nCome in.\nBOB: No.", [("ANN", "Hello."), ("ANN", "Come in."), ("BOB", "No.")]),
        ("ANN:\nHello.\nBOB:\nBye.", [("ANN", "Hello."), ("BOB", "Bye.")]),
        ("Ann:\nHello.\nBob:\nBye.\nAnn:\nWait.", [("Ann", "Hello."), ("Bob", "Bye."), ("Ann", "Wait.")]),
        ("张三：你好。\n李四: 再见。\n张三:好。", [("张三", "你好。"), ("李四", "再见。"), ("张三", "好。")]),
        ("张三：\n你好。\n李四：\n再见。\n张三：\n好。", [("张三", "你好。"), ("李四", "再见。"), ("张三", "好。")]),
        ("ANN: Look.\nWARNING: The floor is wet.", [("ANN", "Look."), ("ANN", "WARNING: The floor is wet.")]),
        ("王道：你好。\n张三：你好。\n王道：再见。", [("王道", "你好。"), ("张三", "你好。"), ("王道", "再见。")]),
        ("张三：你好。\n顾问：你好。\n张三：再见。", [("张三", "你好。"), ("顾问", "你好。"), ("张三", "再见。")]),
        ("Ann [00:00:00] Every morning.", [("Ann", "Every morning.")]),
        ("Ann [00:00] hello\nBo [00:04] hi", [("Ann", "hello"), ("Bo", "hi")]),
        ("Ann Smith: 00:03 Hello", [("Ann Smith", "Hello")]),
        ("ANN: 10:30 is fine", [("ANN", "10:30 is fine")]),
        ("Ann: 10:32 is fine\nBo: 10:47 is late", [("Ann", "10:32 is fine"), ("Bo", "10:47 is late")]),
        ("A: When?\nB: 0:45 I think.", [("A", "When?"), ("B", "0:45 I think.")]),
        ("Host 1: hello\nHost 2: hi", [("Host 1", "hello"), ("Host 2", "hi")]),
        ("Ingredients:\nTwo eggs.", [(None, "Ingredients:"), (None, "Two eggs.")]),
    ],
)
def test_who_speaks_each_line(script, lines):
    assert read(script) == lines


@pytest.mark.parametrize(
    "layout",
    [
        "[00:{time}] {name}: {text}",
        "[00:{time}] **{name}:** {text}",
        "**{name}**: {text}",
        "({time}) {name}: {text}",
        "{time} - {name}: {text}",
        "[{time}.000 --> {time}.900]  {name}: {text}",
        "{name} [{time}]: {text}",
        "{name} ({time}):\n{text}\n",
        "{name}: [00:{time}] {text}",
        "{name} [00:{time}] {text}",
        "{name} ({time}) - {text}",
        "{name}: {time} {text}",
        "{name}：{time} {text}",
        "{name}  {time}\n{text}\n",
        "[{name}] 10:{time}\n{text}",
        "00:{time} {name}\n{text}",
        "{time}\n{name}: {text}",
    ],
)
@pytest.mark.parametrize("times", [("00:03", "00:09", "01:10"), ("12:03", "12:09", "13:10")], ids=["whole", "excerpt"])
def test_times_and_labels_are_not_spoken(layout, times):
    turns = [("Ann Smith", "Good morning."), ("Speaker 2", "We meet at 10:30"), ("Ann Smith", "Yes")]
    lines = [layout.format(time=time, name=name, text=text) for time, (name, text) in zip(times, turns, strict=True)]
    assert read("\n".join(lines)) == turns


@pytest.mark.parametrize(
    "script",
    ["0:00\nHello\n0:04\nand welcome", "0:00 Hello\n0:04 and welcome", "[00:00.50]Hello\n[00:04.00]and welcome"],
)
def test_times_with_no_speakers_are_left_out(script):
    assert read(script) == [(None, "Hello"), (None, "and welcome")]


def test_a_time_that_is_said_stays_among_those_that_are_not():
    assert read("0:03\n10:30 is late") == [(None, "10:30 is late")]
    assert read("Lee, Ann   0:03\n10:30 is late") == [("Lee, Ann", "10:30 is late")]


@pytest.mark.parametrize(
    "script",
    [
        "WARNING: the floor is wet.",
        "Come in.\nCAREFUL: the floor is wet.",
        "Step 1:\nOpen it.\nSTEP 2:\nPour.",
        "10:30 is when we meet.\n11:00 is too late.",
        "When?\n10:32",
        "John 3:16\nFor God so loved the world.",
        "See you at 0:15",
        "So [00:12] we left.\nYes [00:14]\nNo [00:15]",
        "So [00:12] we left.",
        "老师问：谁来了？\n小明答：没有人。",
        "宝玉笑道：好。\n宝玉笑道：走。",
        "他说：你好。\n他说：再见。\n注意：地滑。",
    ],
)
def test_what_only_looks_like_a_label_or_a_time_is_spoken(script):
    assert read(script) == [(None, line) for line in script.splitlines()]


@pytest.mark.parametrize("format", ["md", "tsv"])
def test_saysos_own_files_are_scripts(format):
    turns = [("agent_1", r'"Hi" <b> & *you* [Music] \ &amp;'), ("Dr_ Lee", "Note: it is 10:30."), ("B", "-5")]
    segments = tuple(asr.Segment(start=3, end=4, text=f" {text}", speaker=name) for name, text in turns)
    assert read(asr.render(asr.Transcript(segments=segments, language=None, duration=4), format)) == turns
