"""What is written about a recording is for those who can read the recording."""

import os
from contextlib import nullcontext
from pathlib import Path

import pytest

from serving.cli import main
from tests import recordings
from tests.serving.jobs.batches import copy_samples, write_manifest
from tests.systems import posix_only

pytestmark = posix_only


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = copy_samples(tmp_path / "audio", {"private.flac": "phrase", "public.flac": "word"})
    (folder / "private.flac").chmod(0o600)
    (folder / "public.flac").chmod(0o644)
    return folder


@pytest.fixture
def command(transcriber, monkeypatch):
    for module in ("transcribe", "align"):
        monkeypatch.setattr(f"serving.cli.{module}.open_transcriber", lambda *_: nullcontext(transcriber))
    return lambda *arguments: main(list(map(str, arguments)))


def modes(folder, pattern="[!.]*"):
    return {path.name: path.stat().st_mode & 0o777 for path in Path(folder).glob(pattern)}


def test_transcribe_and_render_follow_each_input(command, folder):
    expected = {"private.json": 0o600, "private.srt": 0o600, "public.json": 0o644, "public.srt": 0o644}
    command(folder / "private.flac", folder / "public.flac", "-o", "out", "-f", "json,srt")
    command("render", "out/private.json", "out/public.json", "-o", "files", "-f", "json,srt")
    command("render", "out", "-o", "tree", "-f", "json,srt")
    assert modes("out") == modes("files") == modes("tree") == expected


@pytest.mark.parametrize(("audio", "sample", "text_mode"), [("private", "phrase", 0o644), ("public", "word", 0o600)])
def test_an_alignment_follows_the_audio_and_the_text(command, folder, audio, sample, text_mode):
    Path("script.txt").write_text(recordings.text(sample))
    Path("script.txt").chmod(text_mode)
    command("align", folder / f"{audio}.flac", "script.txt", "-o", "out", "-f", "srt", "--language", "en")
    assert modes("out") == {f"{audio}.srt": 0o600}


def test_a_private_folder_counts_unless_the_output_is_in_it(command, folder):
    folder.chmod(0o700)
    for place in ("out", folder / "out"):
        command(folder / "public.flac", "-o", place, "-f", "txt")
    assert (modes("out"), modes(folder / "out")) == ({"public.txt": 0o600}, {"public.txt": 0o644})


@pytest.mark.parametrize(("is_member", "mode"), [(True, 0o640), (False, 0o600)])
def test_a_groups_recording_is_for_that_group_and_no_other(command, folder, monkeypatch, is_member, mode):
    def refuse(*_):
        raise PermissionError

    groups = {os.getegid() + 1} if os.geteuid() == 0 else {*os.getgroups()} - {folder.stat().st_gid}
    if not groups:
        pytest.skip("this account has only one group")
    os.chown(folder / "private.flac", -1, group := min(groups))
    (folder / "private.flac").chmod(0o640)
    if not is_member:
        monkeypatch.setattr(os, "chown", refuse)
    command(folder / "private.flac", "-o", "out", "-f", "txt")
    assert modes("out") == {"private.txt": mode} and (os.stat("out/private.txt").st_gid == group) == is_member


def test_a_batchs_shared_files_are_private_from_its_first_private_recording_on(batch, folder, output, monkeypatch):
    (folder / "private.flac").rename("later.flac")
    batch(folder, "--csv")
    assert set(modes(output).values()) == {0o644}

    Path("later.flac").rename(folder / "private.flac")
    (output / "results.jsonl").write_text("edited")
    meanwhile = {}
    monkeypatch.setattr("serving.jobs.batch.output.remove_file", lambda _: meanwhile.update(modes(output)))
    batch(folder, "--csv", "-f", "srt", "--beside")
    private = ["private.flac.json", "results.jsonl", "results-edited-1.jsonl", "results.csv", "state.sqlite"]
    assert modes(output) == {"public.flac.json": 0o644} | dict.fromkeys(private, 0o600)
    assert meanwhile["state.sqlite-wal"] == meanwhile["results.jsonl"] == 0o600
    assert modes(folder, "*.srt") == {"private.srt": 0o600, "public.srt": 0o644}

    for path in (folder / "private.flac", output / "results.jsonl"):
        path.unlink()
    batch(folder)
    assert modes(output)["results.jsonl"] == 0o600


def test_an_evaluations_texts_follow_its_audio(command, folder):
    manifest = write_manifest(folder / "list.jsonl", [{"audio": "private.flac", "text": "Please"}])
    command("eval", manifest, "--model", "tiny", "--save", "out/texts.jsonl")
    assert modes("out") == {"texts.jsonl": 0o600}


def test_a_format_that_is_added_after_the_folder_was_emptied_is_as_private(batch, folder, output):
    batch(folder)
    manifest = write_manifest(folder.parent / "list.jsonl", [{"audio": "audio/private.flac"}])
    batch(manifest)
    for path in folder.iterdir():
        path.unlink()
    assert batch(folder)[0] == 0 and len((output / "results.jsonl").read_text().splitlines()) >= 2
    batch(manifest, "-f", "srt")
    assert [path.stat().st_mode & 0o777 for path in output.rglob("private*.srt")] == [0o600]
