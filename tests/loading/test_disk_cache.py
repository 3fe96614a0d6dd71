import pytest
import torch

import asr
from asr.loading.disk_cache import Entry
from tests.recordings import path

TENSORS = {"codes": torch.arange(-3, 4, dtype=torch.int8), "scales": torch.rand(5, 3).T}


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


def test_a_folder_that_cannot_be_written_keeps_nothing(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # permissions would not stop root
    monkeypatch.setenv("TRANSCRIBE_CACHE_DIR", str(tmp_path / "file" / "cache"))
    entry = Entry("kernels", version="1")
    entry.write([b"code"])
    assert entry.read() is None


def test_damaged_weights_are_rebuilt(monkeypatch):
    def transcript():
        with asr.Transcriber("tiny") as transcriber:
            return transcriber.transcribe(path("phrase"))

    read, real_read = [], Entry.read_tensors
    monkeypatch.setattr(Entry, "read_tensors", lambda entry: read.append(entry) or real_read(entry))
    expected = transcript()
    [entry] = read
    entry.path.write_bytes(entry.path.read_bytes()[:-100] + b"?" * 100)
    assert entry.read() is None and transcript() == expected and entry.read() is not None
