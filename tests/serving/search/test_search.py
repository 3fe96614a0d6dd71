"""`transcribe search`, and the index that it keeps."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest

import asr
from serving.cli import main
from serving.search import index
from serving.search.hits import best_passages
from serving.search.passages import PASSAGE_BYTES, cut_passages
from tests.systems import ODD_NAME, posix_only
from tests.texts import DOCUMENTS, EMBEDDER, QUERY, RERANKER

CHATTER = [f"Item {number} on the agenda was put off until the committee meets again." for number in range(20)]
FERRY = DOCUMENTS[1]


def segments(sentences, seconds=5.0):
    return tuple(
        asr.Segment(start=place * seconds, end=(place + 1) * seconds, text=f" {text}")
        for place, text in enumerate(sentences)
    )


def save(path, sentences, seconds=5.0):
    path.parent.mkdir(parents=True, exist_ok=True)
    transcript = asr.Transcript(segments=segments(sentences, seconds), language="en", duration=seconds * len(sentences))
    path.write_text(asr.render(transcript, "json"), encoding="utf-8")


@pytest.fixture(scope="module")
def models():
    with asr.Transcriber({"embedder": EMBEDDER, "reranker": RERANKER}, threads=1) as transcriber:
        yield list(transcriber.text_models.values())


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "bees.json", DOCUMENTS[:1])
    save(tmp_path / "2024" / "council.json", [*CHATTER[:14], FERRY, *CHATTER[14:]])
    return tmp_path


@pytest.fixture
def find(folder, models, monkeypatch):
    """Returns the hits, and the passages that had to be embedded."""
    embed, embedded = models[0].embed, []
    monkeypatch.setattr(models[0], "embed", lambda texts, **options: embedded.extend(texts) or embed(texts, **options))

    def find():
        embedded.clear()
        return best_passages(QUERY, folder, *models, top=9), [text for text in embedded if text != QUERY]

    return find


def test_passages_overlap_and_hold_every_sentence():
    passages = list(cut_passages(segments(CHATTER)))
    assert all(len(each.text) <= PASSAGE_BYTES for each in passages) and len(passages) < len(CHATTER) / 2
    assert all(one.start < other.start < one.end for one, other in pairwise(passages))
    for first, second in pairwise(CHATTER):
        assert any(f"{first} {second}" in each.text for each in passages)


@pytest.mark.parametrize("text", ["word " * 1000, "明天的火车" * 300])
def test_a_long_segment_is_split_and_a_long_pause_ends_a_passage(text):
    silent, late = asr.Segment(start=600, end=601, text=" "), asr.Segment(start=900, end=901, text="Goodbye.")
    *split, last = cut_passages([*segments([text], seconds=600), silent, late])
    assert all(len(each.text.encode()) <= PASSAGE_BYTES + 1 and each.end - each.start < 60 for each in split)
    assert (split[0].start, split[-1].end, last) == (0, 600, (900, 901, "Goodbye."))


def test_the_command_prints_file_time_and_text(folder, capsys):
    save(folder / "late.json", ["Good evening.", "Bees sleep\x1b[2J in winter."], seconds=2000)
    (folder / "package.json").write_text("{}")
    assert main(["search", QUERY, str(folder), "--json", "--threads", "1"]) == 0
    printed = capsys.readouterr()
    best = json.loads(printed.out)[0]
    assert Path(best["file"]) == folder / "2024" / "council.json" and FERRY in best["text"]
    assert 50 <= best["start"] <= 70 and 75 <= best["end"] <= 95 and "package.json: not a JSON" in printed.err

    assert main(["search", "do bees sleep", str(folder), "--top", "1", "--rebuild", "--threads", "1"]) == 0
    printed = capsys.readouterr()
    place, text = printed.out.splitlines()
    assert place.startswith("late at ") and place.endswith(f"  ({folder / 'late.json'}  0:00:00-1:06:40)")
    assert text == "  Good evening. Bees sleep\ufffd[2J in winter." and "Indexing bees.json" in printed.err

    assert main(["search", "quantum chromodynamics", str(folder), "--threads", "1"]) == 0
    printed = capsys.readouterr()
    assert not printed.out and "Nothing matches well" in printed.err


def test_only_what_changed_is_embedded_again(folder, find):
    hits, embedded = find()
    assert len(embedded) > len(hits) > 2
    assert all(one.end <= other.start for one, other in pairwise(sorted(hits)) if one.file == other.file)
    (folder / "bees.json").touch()
    assert find() == (hits, [])

    before = (folder / "bees.json").stat()
    save(folder / "bees.json", [DOCUMENTS[0].replace("Bees", "Ants")])
    os.utime(folder / "bees.json", ns=(before.st_atime_ns, before.st_mtime_ns))
    save(folder / f"{ODD_NAME}.json", ["Tea is at four."])
    save(folder / ".hidden" / "copy.json", [FERRY])
    shutil.rmtree(folder / "2024")
    hits, embedded = find()
    assert [text[:4] for text in embedded] == ["Ants", "Tea "] and {hit.text for hit in hits} == set(embedded)
    assert all(hit.file.exists() for hit in hits)


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as sql, sql:
        sql.execute(statement)


@pytest.mark.parametrize(
    "spoil",
    [
        Path.unlink,
        lambda path: path.write_bytes(b"not a database" * 100),
        lambda path: path.write_bytes(path.read_bytes()[:9000]),
        lambda path: run_sql(path, f"PRAGMA user_version = {index.VERSION + 1}"),
        lambda path: run_sql(path, "UPDATE embedder SET identity = 'another'"),
        lambda path: run_sql(path, "DROP TABLE passages"),
        lambda path: run_sql(path, "UPDATE passages SET vector = x'00'"),
    ],
    ids=["deleted", "overwritten", "cut-short", "later-version", "other-embedder", "lost-table", "bad-vectors"],
)
def test_an_index_that_cannot_be_used_is_rebuilt(folder, find, spoil):
    first = find()
    spoil(folder / index.FILE_NAME)
    assert find() == first and find() == (first[0], [])


def test_a_search_works_where_the_index_cannot_be_written(folder, find, caplog):
    (folder / index.FILE_NAME).mkdir()
    assert FERRY in find()[0][0].text and "cannot keep the index" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([" ", "."], 2, "from 1 to 1,000 characters"),
        (["tea", ".", "--top", "0"], 2, "top must be from 1 to 250"),
        (["tea", "bees.json"], 1, "is not a folder"),
        (["tea", "empty"], 1, "has no JSON transcripts"),
        (["tea", "silent"], 1, "has any text"),
        (["tea", ".", "--embedder", RERANKER], 2, "cannot be the embedder"),
    ],
)
def test_wrong_usage_is_named(folder, monkeypatch, capsys, arguments, status, message):
    monkeypatch.chdir(folder)
    (folder / "empty").mkdir()
    save(folder / "silent" / "rain.json", [])
    assert main(["search", *arguments, "--threads", "1"]) == status and message in capsys.readouterr().err


@posix_only
def test_the_index_is_private_and_holds_no_text(find, folder):
    assert FERRY in find()[0][0].text
    path = folder / index.FILE_NAME
    assert path.stat().st_mode & 0o777 == 0o600 and FERRY.encode() not in path.read_bytes()
