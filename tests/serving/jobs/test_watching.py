"""`transcribe batch --watch`"""

import sys

import pytest

from serving.jobs.batch import watching
from serving.jobs.batch.workers import LocalWorkers
from tests import recordings
from tests.serving.jobs.batches import copy_samples, results

WORD, PHRASE = (recordings.path(name).read_bytes() for name in ("word", "phrase"))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def watch(batch, folder, monkeypatch):
    """Runs the command on a clock of its own. Each step is taken after some 10 s, and Ctrl-C after the last.

    Returns the names of what was transcribed.
    """

    def watch(*steps, flags=()):
        clock, heard, upcoming, transcribe = Clock(), [], iter(steps), LocalWorkers._transcribe

        def sleep(seconds):
            clock.now += seconds
            if clock.now % 10 < seconds:
                next(upcoming, interrupt)()

        def noting(workers, item, *others):
            heard.append(item.audio)
            return transcribe(workers, item, *others)

        with monkeypatch.context() as patches:
            clock.sleep = sleep
            patches.setattr(watching, "time", clock)
            patches.setattr(LocalWorkers, "_transcribe", noting)
            status, messages = batch(folder, "--watch", "--language", "en", *flags)
        assert status == 130, messages
        return heard

    return watch


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


def interrupt():
    raise KeyboardInterrupt


def texts(output):
    return {line["audio"]: line.get("text") for line in results(output)}


def test_a_file_that_grows_is_not_whole(folder, monkeypatch):
    monkeypatch.setattr(watching, "time", clock := Clock())
    watcher = watching.Watcher(str(folder), settle_seconds=5)
    for size in (0, 0, 0, 1000, 1000, 2000, 2000, len(PHRASE), len(PHRASE)):
        if not (path := folder / "a.flac").exists() or path.stat().st_size != size:
            path.write_bytes(PHRASE[:size])
        assert not watcher.look()
        clock.now += 3
    assert [item.size_bytes for item in watcher.look()] == [len(PHRASE)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether a file is open for writing")
def test_a_copy_that_stalls_is_waited_for(watch, folder, output):
    with (folder / "a.flac").open("wb", buffering=0) as file:
        half = len(PHRASE) // 2
        heard = watch(lambda: file.write(PHRASE[:half]), lambda: None, lambda: file.write(PHRASE[half:]), file.close)
    assert heard == ["a.flac"] and texts(output) == {"a.flac": recordings.text("phrase")}


def test_renamed_and_replaced_files_are_transcribed_once_also_across_a_stop(watch, folder, output):
    heard = watch(
        lambda: (folder / "a.flac.part").write_bytes(WORD),
        lambda: (folder / "a.flac.part").rename(folder / "a.flac"),
        lambda: (folder / "a.flac").rename(folder / "b.flac"),
    )
    assert heard == ["a.flac"] and list(texts(output)) == ["b.flac"] and not (output / "a.flac.json").exists()
    word = texts(output)["b.flac"]

    (folder / "b.flac").rename(folder / "c.flac")
    copy_samples(folder, {"may/d.flac": "word"})
    heard = watch(lambda: (folder / "may/d.flac").write_bytes(PHRASE))
    assert heard == ["may/d.flac", "may/d.flac"]
    assert texts(output) == {"c.flac": word, "may/d.flac": recordings.text("phrase")}
    assert watch() == []


def test_a_renamed_file_is_done_again_if_the_options_have_changed(watch, folder, output):
    copy_samples(folder, {"a.flac": "word"})
    watch()
    (folder / "a.flac").rename(folder / "b.flac")
    assert watch(flags=["--beam-size", "2"]) == ["b.flac"]


def test_a_file_that_fails_is_left_until_it_changes(watch, folder, output):
    (folder / "bad.flac").write_bytes(b"no audio")
    heard = watch(lambda: copy_samples(folder, {"good.flac": "word"}), lambda: (folder / "bad.flac").write_bytes(WORD))
    assert heard == ["bad.flac", "good.flac", "bad.flac"] and all(texts(output).values())


def test_only_a_folder_can_be_watched(batch, tmp_path):
    (tmp_path / "list.txt").write_text("a.flac")
    status, messages = batch(tmp_path / "list.txt", "--watch")
    assert status == 2 and "--watch needs a folder" in messages
