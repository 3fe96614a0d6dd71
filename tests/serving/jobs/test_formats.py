"""A batch's subtitles and CSV, and `render` on its folder."""

import csv

import pytest

from serving.cli import main
from serving.outputs.names import player_stems
from tests import recordings
from tests.serving.jobs.batches import copy_samples, results, write_manifest, written_at
from tests.systems import ODD_NAME

WORDS = {"phrase": "window", "hello": "welcome"}
# Each recording's sample, and the stem of its subtitles.
TREE = {
    "cam.MTS": ("phrase", "cam"),
    "1998/cam.mp4": ("hello", "1998/cam.mp4"),
    "1998/Cam.flac": ("phrase", "1998/Cam.flac"),
    "1998/cam.mp4.flac": ("phrase", "1998/cam.mp4.flac"),
    "東京/Übung 1.2.flac": ("hello", "東京/Übung 1.2"),
    f"{ODD_NAME}.flac": ("phrase", ODD_NAME),
}


@pytest.fixture
def tree(tmp_path):
    folder = copy_samples(tmp_path / "films", {name: sample for name, (sample, _) in TREE.items()})
    recordings.write_video(folder / "1998/cam.mp4", [recordings.speech("hello")], seconds=6)
    recordings.write(folder / "cam.ts", recordings.speech("phrase")).replace(folder / "cam.MTS")
    return folder


def files(folder, suffix):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob(f"*{suffix}")}


def test_each_recording_of_a_tree_gets_its_own_subtitles_and_a_new_format_redoes_nothing(batch, tree, output, tmp_path):
    assert batch(tree, "-f", "srt", "--beside", "--language", "en")[0] == 0
    subtitles, finished = files(tree, ".srt"), written_at(output)
    assert subtitles.keys() == {f"{stem}.srt" for _, stem in TREE.values()} and not files(output, ".srt")
    assert all(WORDS[sample] in subtitles[f"{stem}.srt"].lower() for sample, stem in TREE.values())

    (tree / "cam.srt").write_text("corrected by hand")
    status, messages = batch(tree, "-f", "srt,txt", "--beside", "--language", "en")
    assert status == 0 and "6 written, 1 left" in messages and (tree / "cam.srt").read_text() == "corrected by hand"

    assert batch(tree, "-f", "vtt", "--language", "en")[0] == 0
    assert written_at(output) == finished
    assert main(["render", str(output), "-f", "vtt", "-o", str(tmp_path / "rendered")]) == 0
    assert files(tmp_path / "rendered", ".vtt") == files(output, ".vtt")
    assert {"cam.vtt", "1998/cam.mp4.vtt", "東京/Übung 1.2.vtt"} < files(output, ".vtt").keys()


def test_rows_of_one_recording_get_files_of_their_own(batch, tmp_path, output):
    folder = copy_samples(tmp_path / "audio", {"a.flac": "phrase"})
    manifest = write_manifest(folder / "list.jsonl", [{"audio": "a.flac"}, {"audio": "a.flac", "end": 1}])
    assert batch(manifest, "-f", "txt", "--beside", "--language", "en")[0] == 0
    assert {name: text.strip() for name, text in files(folder, ".txt").items()} == {
        row["transcript"].replace(".json", ".txt"): row["text"] for row in results(output)
    }


def test_names_that_a_file_system_may_confuse_keep_their_suffixes():
    paths = ["é.wav", "e\u0301.mp4", "notes.dat", "x/é.wav"]
    assert player_stems([(path, "") for path in paths]) == ["é.wav", "e\u0301.mp4", "notes.dat", "x/é"]


def test_the_csv_keeps_text_as_text_and_spares_an_edited_one(batch, tmp_path, output):
    folder = copy_samples(tmp_path / "audio", {"=a.flac": "phrase"})
    rows = [{"audio": "=a.flac", "@note": ' +1;"2"\n三', "balance": -5}, {"audio": "gone.flac", "late": ["x"]}]
    manifest = write_manifest(folder / "list.jsonl", rows)
    assert batch(manifest, "--csv", "--language", "en")[0] == 1
    with (output / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        good, failed = csv.DictReader(file)
    assert (good["audio"], good["'@note"], good["balance"]) == ("'=a.flac", '\' +1;"2"\n三', "-5")
    assert "window" in good["text"] and "no such file" in failed["error"] and failed["late"] == '["x"]'

    (output / "results.csv").write_text("my notes")
    status, messages = batch(manifest, "--csv", "--language", "en")
    assert status == 1 and "has changed" in messages and (output / "results.csv").read_text() == "my notes"


@pytest.mark.parametrize(("flags", "cause"), [(["--beside"], "needs the formats"), (["-f", "doc"], "unknown output")])
def test_wrong_formats_are_refused_before_any_work(batch, tmp_path, output, flags, cause):
    status, messages = batch(tmp_path, *flags)
    assert status == 2 and cause in messages and not output.exists()
