import json
import re
from pathlib import Path

import pytest

from asr.core.errors import InputError
from serving.manifest import Row, option_values, read_manifest

FIELDS = [{"audio": "clips/a.wav", "text": "Café, please"}, {"audio": "/data/b.wav", "text": ""}]


@pytest.fixture
def read(tmp_path):
    def read(content, name="list.csv", required=("audio", "text")):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_manifest(tmp_path / name, required))

    return read


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("list.csv", 'audio,text\nclips/a.wav,"Café, please"\n/data/b.wav,\n', (2, 3)),
        ("list.csv", "\ufeffAudio;TEXT\r\nclips/a.wav;Café, please\r\n/data/b.wav;", (2, 3)),
        ("list.csv", ' audio , "text"\rclips/a.wav , "Café, please"\r/data/b.wav, \r', (2, 3)),
        ("list.csv", "Calls, May;;\n;;\naudio;text;\n\nclips/a.wav;Café, please;\n;;\n/data/b.wav;;\n", (5, 7)),
        ("list.csv", 'sep=,\n,audio,text\n0,clips/a.wav,"Café, please"\n,audio,text\n1,/data/b.wav,\n', (3, 5)),
        ("list.tsv", "text\taudio\nCafé, please\tclips/a.wav\n\t/data/b.wav\n", (2, 3)),
        ("list.jsonl", "\n".join(map(json.dumps, FIELDS)), (1, 2)),
        ("list.jsonl", "\n".join(["# May", *map(json.dumps, FIELDS)]), (2, 3)),
        ("list.json", json.dumps(FIELDS, indent=2), (2, 6)),
        ("list.json", json.dumps(FIELDS), (1, 1)),
        ("list.txt", "\ufeff\r\n" + "\r\n\r\n".join(map(json.dumps, FIELDS)).replace('"audio"', '"Audio "'), (2, 4)),
    ],
)
def test_manifests_as_people_save_them(read, tmp_path, name, content, lines):
    assert read(content, name) == [
        Row(lines[0], tmp_path / "clips" / "a.wav", FIELDS[0]),
        Row(lines[1], Path("/data/b.wav"), FIELDS[1]),
    ]


@pytest.mark.parametrize(
    ("listed", "saved"), [("caf\u00e9.wav", "cafe\u0301.wav"), ("cafe\u0301.wav", "caf\u00e9.wav")]
)
def test_an_accent_is_matched_however_it_is_composed(read, tmp_path, listed, saved):
    (tmp_path / saved).write_text("found")
    [row] = read(f"audio\n{listed}\n", required=())
    assert (row.audio.read_text(), row.fields["audio"]) == ("found", listed)


def test_other_columns_are_passed_on(read):
    [row] = read('{"audio": "a.wav", "ID": 7, "tags": ["x"]}', "list.jsonl", required=("audio",))
    assert row.fields == {"audio": "a.wav", "id": 7, "tags": ["x"]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "list.csv",
            "audio;Word Timestamps;beam-size;start;end;seed;prompt;id\na.wav;TRUE;5.0;1.5;;9007199254740993;7;1",
        ),
        (
            "list.jsonl",
            '{"audio": "a.wav", "word_timestamps": 1, "beam_size": 5.0, "start": "1.5", "end": NaN,'
            ' "seed": 9007199254740993, "prompt": "7", "id": 1}',
        ),
    ],
)
def test_cells_that_name_options_get_their_types(read, name, content):
    [row] = read(content, name, required=())
    expected = {"word_timestamps": True, "beam_size": 5, "start": 1.5, "seed": 2**53 + 1, "prompt": "7"}
    assert repr(option_values(row)) == repr(expected)


def test_a_cell_may_be_long_and_span_lines(read):
    text = "word\n" * 50_000 + "end"
    first, second = read(f'audio,text\na.wav,"{text}"\nb.wav,hi\n')
    assert (first.line, first.fields["text"], second.line) == (2, text, 50_003)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "Calls\nclip;text\na.wav;hi\n", "line 2: no header with a column named 'audio'; this line has clip,"),
        ("a.csv", "audio,sentence\na.wav,hi\n", "line 1: no header with a column named 'text'"),
        ("a.csv", "audio,text,Text\n", "line 1: two columns are named 'text'"),
        ("a.csv", "audio,text\na.wav,yes, please\n", "line 2: more cells than the header"),
        ("a.csv", 'audio,text\na.wav,hi\nb.wav,"open\nc.wav,hi\n', "line 3: a cell that starts with a quote"),
        ("a.csv", "audio,text\na.wav\n", "line 2: 'text' is missing"),
        ("a.csv", "audio,text\n ,hi\n", "line 2: 'audio' is empty"),
        ("a.csv", "audio,text\na.wav,café\n".encode("cp1252"), "line 2: not UTF-8 text (byte 0xe9 at column 10)"),
        ("a.csv", "audio,text\n".encode("utf-16")[:-1], "save the manifest as"),
        ("a.csv", "audio,text\n,\n", "lists no recordings"),
        ("a.jsonl", "\n", "lists no recordings"),
        ("a.jsonl", '\n{"audio": "a.wav", "text": "hi",}', "line 2: each line must be one JSON object ("),
        ("a.json", '[\n{"audio": "a.wav", "text": ""},\n', "line 3: the JSON list cannot be read"),
        ("a.json", '[{"audio": "a.wav", "text": ""}]\n[]', "line 1: the JSON list ends here"),
        ("a.jsonl", '{"audio": "a.wav", "text": null}', "line 1: 'text' must be text, not null"),
    ],
)
def test_a_fault_is_named_with_its_line(read, name, content, message):
    with pytest.raises(InputError, match=f"{re.escape(name)}.*{re.escape(message)}"):
        read(content, name)


def test_a_missing_manifest_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: No such file"):
        list(read_manifest(tmp_path / "gone.csv"))


def test_rows_arrive_before_later_lines_are_read(tmp_path):
    (tmp_path / "list.csv").write_bytes(b"audio\na.wav\n\xff")
    rows = read_manifest(tmp_path / "list.csv")
    assert next(rows).audio.name == "a.wav"
    with pytest.raises(InputError, match="line 3"):
        next(rows)


@pytest.mark.parametrize(
    "content",
    [
        "Audio\tText\r\nclips/é.wav\tHi\r\n".encode("utf-16"),
        "Filename,Text\nclips/é.wav,Hi\n",
        "File Name;Text\nclips\\é.wav;Hi\n",
        '{"audio_filepath": "clips/é.wav"}',
        "clips/é.wav\n\n",
        "# May\nclips/é.wav\n# June\n",
        '["clips/é.wav"]',
        "~/clips/é.wav",
        '\ufeff"clips\\é.wav"\r\n',
    ],
)
def test_other_ways_to_name_a_recording(read, tmp_path, content, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/é.wav").touch()
    assert [row.audio for row in read(content, required=())] == [tmp_path / "clips/é.wav"]


def test_two_columns_that_may_hold_the_audio_are_refused(read):
    with pytest.raises(InputError, match="no header with a column named 'audio'; this line has file, url"):
        read("file,url\na.wav,b.wav\n", required=())


@pytest.mark.parametrize(
    ("row", "start"),
    [(";0:01", 1), (";1:02:03,5", 3723.5), (";0,5", 0.5), (";1,500", 1.5), (',"0,5"', 0.5), (',"1,500"', "1,500")],
)
def test_times_as_people_type_them(read, row, start):
    [row] = read(f"audio{row[0]}start\na.wav{row}\n", required=())
    assert option_values(row) == {"start": start}


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        *(("end", cell, 1290.5) for cell in ("1,290.5", "1.290,500", "1\xa0290,5", "1'290.5", "１２９０．５")),
        *((column, "NA", None) for column in ("end", "language", "prompt", "hotwords")),
        ("hotwords", "['Ada', 'Smith, John']", ["Ada", "Smith, John"]),
        ("hotwords", '[""Ada""]', ["Ada"]),
        ("hotwords", "[Music]", "[Music]"),
        ("prompt", "[1]", "[1]"),
    ],
)
def test_cells_as_spreadsheets_and_data_frames_write_them(read, column, cell, value):
    [row] = read(f'audio,{column}\na.wav,"{cell}"\n', required=())
    assert option_values(row).get(column) == value
