"""Downloads, from a stand-in for the hub's client that serves folders made here. No test loads the weights."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import huggingface_hub.constants
import pytest
import torch
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError
from huggingface_hub.utils import filter_repo_objects

from asr.core.errors import ModelError
from asr.loading.download_bar import BYTES_WRITTEN, DownloadBar
from asr.loading.hub import HubAccess, find_model
from asr.loading.registry import short_names
from serving.cli import main

COHERE, WHISPER, FIRERED = (short_names()[name] for name in ("cohere", "base", "firered-aed"))
OTHER_LAYOUTS = {
    "someone/ct2": {"config.json", "vocabulary.txt", "model.bin"},
    "someone/ct2-with-the-original-config": {"config.json", "tokenizer.json", "model.bin"},
    "someone/lora": {"adapter_config.json", "adapter_model.safetensors"},
    "someone/no-tokenizer": {"config.json", "model.safetensors"},
    "someone/one-pt": {"tuned.pt"},
    "someone/two-pt": {"a.pt", "b.pt"},
    "someone/gguf": {"whisper-q4_0.gguf"},
    "someone/onnx": {"config.json", "tokenizer.json", "onnx/encoder_model.onnx"},
    "someone/fp8": {"config.json", "model.safetensors"},
}
CONFIGS = {
    "someone/ct2": {"suppress_ids": []},
    "someone/ct2-with-the-original-config": {"model_type": "whisper"},
    "someone/no-tokenizer": {"model_type": "whisper", "vocab_size": 51865},
    "someone/onnx": {"model_type": "whisper"},
    "someone/fp8": {"model_type": "whisper", "quantization_config": {"quant_method": "fp8"}},
}
COMMITS = {None: "abc", "v1": "1" * 40, "2" * 40: "2" * 40}
NEEDED = {
    **OTHER_LAYOUTS,
    COHERE: {"config.json", "tokenizer.json", "model.safetensors"},
    WHISPER: {"config.json", "tokenizer.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"},
    FIRERED: {"cmvn.ark", "dict.txt", "model.pth.tar"},
    "someone/gpt2": {"config.json", "model.safetensors"},
}
NOT_NEEDED = {"modeling.py", "pytorch_model.bin", "onnx/config.json", "onnx/model.onnx"}
MODEL_TYPES = {COHERE: "cohere_asr", WHISPER: "whisper", "someone/gpt2": "gpt2"}


class Hub:
    def __init__(self, cache):
        self.cache = cache
        self.error = None

    def snapshot(self, hub_id, commit="abc"):
        return self.cache / f"models--{hub_id.replace('/', '--')}" / "snapshots" / commit

    def file_names(self, repo_id, revision=None, token=None):
        return [*NEEDED[repo_id], *(NOT_NEEDED if repo_id not in OTHER_LAYOUTS else ())]

    def download(self, repo_id, revision=None, token=None, cache_dir=None, tqdm_class=None, **patterns):
        if self.error:
            raise self.error
        if revision not in COMMITS:
            raise refusal(RevisionNotFoundError)
        folder = self.snapshot(repo_id, COMMITS[revision])
        folder.mkdir(parents=True, exist_ok=True)
        for name in filter_repo_objects(self.file_names(repo_id), **patterns):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if name.endswith(".json"):
                (folder / name).write_text(
                    json.dumps({"model_type": MODEL_TYPES.get(repo_id), **CONFIGS.get(repo_id, {})})
                )
            else:
                torch.save({}, folder / name)
        (folder.parents[1] / "refs").mkdir(exist_ok=True)
        if revision != folder.name:
            (folder.parents[1] / "refs" / (revision or "main")).write_text(folder.name)
        return str(folder)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "cache")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(hub.cache))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", hub.download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", hub.file_names)
    return hub


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file()}


def refusal(kind):
    return kind("refused", response=httpx2.Response(403, request=httpx2.Request("GET", "http://hub.invalid")))


@pytest.mark.parametrize("hub_id", [COHERE, WHISPER, FIRERED, *list(OTHER_LAYOUTS)[:4]])
def test_only_what_is_needed_is_fetched_and_then_found_with_no_network(hub, hub_id):
    folder = find_model(hub_id)
    assert files_in(folder) == NEEDED[hub_id]
    hub.error = ConnectionError("no network")
    assert find_model(hub_id) == folder


@pytest.mark.parametrize(
    ("hub_id", "lost"),
    [(WHISPER, "model-00002-of-00002.safetensors"), (COHERE, "tokenizer.json"), (FIRERED, "model.pth.tar")],
)
def test_an_interrupted_download_is_finished(hub, hub_id, lost):
    (find_model(hub_id) / lost).unlink()
    assert files_in(find_model(hub_id)) == NEEDED[hub_id]


def test_looking_for_a_model_at_hand_announces_no_download(hub, caplog):
    with caplog.at_level("INFO", "sayso"), pytest.raises(ModelError, match="has not been downloaded"):
        find_model("base", access=HubAccess(local_files_only=True))
    assert "Downloading" not in caplog.text


def test_only_the_bytes_of_a_large_download_get_a_bar(capsys):
    for name, total in ((BYTES_WRITTEN, 2.5e9), (BYTES_WRITTEN, 1e6), (f"{BYTES_WRITTEN}.transfer", 2.5e9)):
        DownloadBar(name=name, total=total, unit_scale=True).close()
    shown = capsys.readouterr().err
    assert shown.count("%") == 1 and "of 2.50GB" in shown


def test_the_command_does_not_wait_for_an_abandoned_download():
    program = """
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from asr.core.threads import on_daemon_thread
from asr.startup import run_and_exit
has_begun = Event()
on_daemon_thread(lambda: ThreadPoolExecutor().submit(lambda: has_begun.set() or Event().wait()).result())
run_and_exit(lambda: has_begun.wait() and 130)
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60, check=False).returncode == 130


def test_a_model_of_another_kind_is_refused_before_its_weights_are_fetched(hub):
    with pytest.raises(ModelError, match="model_type is 'gpt2'"):
        find_model("someone/gpt2")
    assert files_in(hub.snapshot("someone/gpt2")) == {"config.json"}


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (refusal(GatedRepoError), f"gated: accept its terms at https://huggingface.co/{COHERE}, then run `hf auth"),
        (refusal(RepositoryNotFoundError), "unknown model .* missing or private.* set HF_TOKEN"),
        (ConnectionError("no route"), "cannot download .*: no route"),
    ],
)
def test_a_download_that_fails_says_what_to_do(hub, error, message):
    hub.error = error
    with pytest.raises(ModelError, match=message):
        find_model("cohere")


def test_an_earlier_upload_of_fun_asr_is_replaced_by_the_newest(hub, monkeypatch):
    newest = {"model_type": "fun_asr_nano", "audio_config": {"num_timestamp_prediction_layers": 20}}
    monkeypatch.setitem(CONFIGS, "someone/fun-asr-hf", newest)
    monkeypatch.setitem(NEEDED, "someone/fun-asr-hf", NEEDED[COHERE])
    config = find_model("someone/fun-asr-hf") / "config.json"
    config.write_text(json.dumps({"model_type": "fun_asr_nano", "encoder_config": {}}))
    assert json.loads((find_model("someone/fun-asr-hf") / "config.json").read_text()) == newest


@pytest.mark.parametrize("name", ["base@v1", f"{WHISPER}@v1", f"hf://{WHISPER}@{'2' * 40}"])
def test_a_pinned_revision_is_kept_apart_from_the_latest_and_then_needs_no_network(hub, name):
    assert find_model("base") == hub.snapshot(WHISPER)
    pinned = hub.snapshot(WHISPER, COMMITS[name.partition("@")[2]])
    assert find_model(name) == pinned and files_in(pinned) == NEEDED[WHISPER]
    hub.error = ConnectionError("no network")
    assert (find_model(name), find_model("base")) == (pinned, hub.snapshot(WHISPER))


@pytest.mark.parametrize(("name", "file"), [("someone/one-pt", "tuned.pt"), ("hf://someone/two-pt@v1/b.pt", "b.pt")])
def test_a_checkpoint_that_is_one_file_comes_from_the_hub(hub, name, file):
    path = find_model(name)
    assert (path.name, files_in(path.parent)) == (file, {file})
    hub.error = ConnectionError("no network")
    assert find_model(name) == path


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("base@v2", "has no revision v2"),
        ("someone/two-pt", "name one checkpoint, as in hf://someone/two-pt/[ab].pt"),
        ("hf://someone/two-pt/c.pt", "has no file c.pt"),
        ("someone/gguf", "GGUF layout"),
        ("someone/onnx", "ONNX layout"),
        ("someone/fp8", "FP8 layout"),
    ],
)
def test_what_cannot_be_had_or_run_is_refused_before_any_weights_are_fetched(hub, name, message):
    with pytest.raises(ModelError, match=message):
        find_model(name)
    assert {path.suffix for path in hub.cache.glob("*/snapshots/*/*")} <= {".json"}


def test_a_folder_that_only_shares_a_short_name_does_not_hide_the_model(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "base").mkdir()
    assert find_model("base") == hub.snapshot(WHISPER)


def test_downloaded_folders_hold_the_helpers_and_need_neither_network_nor_cache(hub, tmp_path, capsys):
    hub.download(COHERE)  # another program has fetched every file
    assert main(["models", "download", "cohere", FIRERED, "--to", str(tmp_path / "made")]) == 0
    names = {"cohere": COHERE, "FireRedASR2-AED": FIRERED, "base": WHISPER}
    assert capsys.readouterr().out.splitlines() == [str(tmp_path / "made" / name) for name in names]

    moved = (tmp_path / "made").rename(tmp_path / "moved")
    shutil.rmtree(hub.cache)
    hub.error = ConnectionError("no network")
    assert {name: files_in(moved / name) for name in names} == {name: NEEDED[each] for name, each in names.items()}
    assert find_model("base", beside=moved / "cohere") == moved / "base"


@pytest.mark.parametrize(("detector", "names"), [("none", {"cohere"}), (WHISPER, {"cohere", "whisper-base"})])
def test_the_detector_to_download_can_be_chosen(hub, tmp_path, detector, names):
    assert main(["models", "download", "cohere", "--to", str(tmp_path / "made"), "--detector", detector]) == 0
    assert {path.name for path in (tmp_path / "made").iterdir()} == names


def test_every_model_is_listed_with_no_download(hub, capsys):
    hub.error = ConnectionError("no network")
    assert main(["models"]) == 0
    blocks = [" ".join(block.split()) for block in capsys.readouterr().out.split("\n\n")]
    listed = {
        name: next(block for block in blocks if f"{name} {each}" in block) for name, each in short_names().items()
    }
    assert "ar de el en es fr it ja ko nl pl pt vi zh" in listed["cohere"]
    assert "needs --language or a detector" in listed["cohere"]
    assert "writes no punctuation, word times" in listed["firered-aed"]
    assert "writes no punctuation, word times by an aligner" in listed["firered-aed-v1"]
    assert "translates" in listed["small"] and "translates" not in listed["turbo"]


@pytest.mark.parametrize(
    "name", ["models/base", "mine/base", "./base", "mine/base/", "C:\\base", "a/b.pt", "a/b/c", Path("openai/base")]
)
def test_a_misspelt_path_is_not_sent_to_the_hub(hub, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    hub.error = AssertionError("the hub was asked")
    with pytest.raises(ModelError, match="there is no such folder"):
        find_model(name)


@pytest.mark.parametrize("runs", [[["a/x", "b/x"]], [["a/x"], ["b/x"], ["a/x", "b/x"]]])
def test_models_of_one_name_get_a_folder_each(hub, tmp_path, monkeypatch, runs):
    for name, original in {"a/x": WHISPER, "b/x": COHERE}.items():
        monkeypatch.setitem(NEEDED, name, NEEDED[original])
        monkeypatch.setitem(MODEL_TYPES, name, MODEL_TYPES[original])
    for names in runs:
        assert main(["models", "download", *names, "--to", str(tmp_path / "to"), "--detector", "none"]) == 0
    types = {
        each.name: json.loads((each / "config.json").read_text())["model_type"] for each in (tmp_path / "to").iterdir()
    }
    assert types == {"x": "whisper", "b--x": "cohere_asr"}
