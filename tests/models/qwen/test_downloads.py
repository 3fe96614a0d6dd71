"""These layouts have files in a subfolder, or a chat template. A stand-in for the hub's client serves tiny ones."""

import shutil

import huggingface_hub
import pytest
from huggingface_hub.utils import filter_repo_objects

from serving.cli import main
from tests.models.cohere2 import checkpoints as cohere2
from tests.models.firered_llm import reference as firered
from tests.models.funasr import reference as funasr
from tests.models.qwen3_asr import checkpoints as qwen3_asr
from tests.oracles import load

MAKERS = {
    "fun-asr-nano": lambda folder: funasr.Reference(folder, ctc=True).save(),
    "fun-asr-mlt-nano": lambda folder: funasr.Reference(folder, low_frame_rate=False).save(),
    "firered-llm": lambda folder: firered.Reference(folder).save(),
    "cohere-2": lambda folder: cohere2.save(cohere2.random_oracle(), folder),
    "qwen3-asr-0.6b": lambda folder: qwen3_asr.save_as_makers(qwen3_asr.random_oracle(), folder),
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_download_brings_all_that_loading_needs(name, tmp_path, monkeypatch):
    repository, snapshot = MAKERS[name](tmp_path / "repository"), tmp_path / "snapshot"
    (repository / "model.py").write_text("raise SystemExit")

    def download(repo_id, revision, token, cache_dir, tqdm_class, **patterns):
        names = [path.relative_to(repository).as_posix() for path in repository.rglob("*") if path.is_file()]
        for each in filter_repo_objects(names, **patterns):
            (snapshot / each).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(repository / each, snapshot / each)
        return str(snapshot)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert main(["models", "download", name, "--to", str(tmp_path / "models")]) == 0
    with load(tmp_path / "models" / name) as loaded:
        assert loaded.model.capabilities.word_times == (name == "fun-asr-nano")
    assert not (snapshot / "model.py").exists()
