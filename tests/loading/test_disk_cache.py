import os

import pytest
import torch

import asr
from asr.loading.disk_cache import Entry
from serving.cli import main
from tests.recordings import path

TENSORS = {"quantised": torch.arange(-3, 4, dtype=torch.int8), "scales": torch.rand(5, 3).T}


@pytest.fixture
def entry(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSCRIBE_CACHE_DIR", str(tmp_path))
    entry = Entry("weights", "model", version="1")
    entry.write_tensors(TENSORS)
    return entry


def test_tensors_come_back_for_their_own_key_and_version_only(entry):
    torch.testing.assert_close(entry.read_tensors(), TENSORS, atol=0, rtol=0)
    assert Entry("weights", "model", version="2").read() is Entry("weights", "other", version="1").read() is None


@pytest.mark.parametrize(
    "harm", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + bytes([data[-1] ^ 1])]
)
def test_a_damaged_entry_is_not_found(entry, harm):
    entry.path.write_bytes(harm(entry.path.read_bytes()))
    assert entry.read_tensors() == {}


def test_tensors_start_on_cache_lines(entry):
    assert [tensor.data_ptr() % 64 for tensor in entry.read_tensors().values()] == [0, 0]


def test_the_least_recently_used_entries_make_room(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("TRANSCRIBE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRANSCRIBE_CACHE_SIZE", "35kB")
    used, unused, recent, new, huge = entries = [Entry("weights", index, version="1") for index in range(5)]
    for seconds, entry in enumerate([used, unused, recent]):
        entry.write(bytes(10_000))
        os.utime(entry.path, (seconds, seconds))
    (notes := used.path.with_name("notes.txt")).write_bytes(bytes(50_000))
    used.read()
    new.write(bytes(10_000))
    huge.write(bytes(40_000))
    assert [entry for entry in entries if entry.path.exists()] == [used, recent, new] and notes.exists()
    assert "TRANSCRIBE_CACHE_SIZE" in caplog.text


def test_a_folder_that_cannot_be_written_keeps_nothing(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # permissions would not stop root
    monkeypatch.setenv("TRANSCRIBE_CACHE_DIR", str(tmp_path / "file" / "cache"))
    entry = Entry("kernels", version="1")
    entry.write(b"code")
    assert entry.read() is None


def test_damaged_weights_are_rebuilt(monkeypatch):
    def transcript():
        with asr.Transcriber("tiny") as transcriber:
            return transcriber.transcribe(path("phrase"))

    read, real_read = [], Entry.read_tensors
    monkeypatch.setattr(Entry, "read_tensors", lambda entry: read.append(entry) or real_read(entry))
    expected = transcript()
    [entry] = [each for each in read if each.path.parent.name == "weights"]
    entry.path.write_bytes(entry.path.read_bytes()[:-100] + b"?" * 100)
    assert not real_read(entry) and transcript() == expected and real_read(entry)


def test_the_cache_is_measured_and_cleared_and_other_files_stay(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TRANSCRIBE_CACHE_DIR", str(tmp_path))
    entries = [Entry(kind, version="1") for kind in ("kernels", "profiles", "weights")]
    for entry in entries:
        entry.write(bytes(10**6))
    (tmp_path / "weights" / "mine.pt").write_bytes(bytes(10**6))
    assert main(["models"]) == 0
    assert f"The disk cache in {tmp_path} holds 3.0 MB" in capsys.readouterr().out
    assert main(["models", "clear-cache"]) == 0
    assert "Deleted 3.0 MB" in capsys.readouterr().out
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["mine.pt"]
