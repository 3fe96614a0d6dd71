"""Checkpoints in other layouts than that of transformers, each written by its own tool."""

import json
import os
import shutil

import jiwer
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

import asr
from asr.loading.checkpoints import open_checkpoint, revision_of
from asr.loading.hub import find_model
from asr.models.whisper.vocabulary import WhisperVocabulary
from serving.cli import main
from tests import oracles
from tests.loading import saving
from tests.recordings import MANIFEST, speech

SIZES = [
    *("vocab_size", "d_model", "num_mel_bins", "max_source_positions", "max_target_positions"),
    *(f"{half}_{size}" for half in ("encoder", "decoder") for size in ("layers", "ffn_dim", "attention_heads")),
]
TOKENIZER = ["tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt", "added_tokens.json"]
ATTENTION = ["q_proj", "v_proj"]


@pytest.fixture(scope="module")
def miniature(tmp_path_factory):
    return saving.save_miniature(tmp_path_factory.mktemp("miniature"))


@pytest.fixture(scope="module")
def converted(tmp_path_factory, miniature):
    return saving.save_ctranslate2(miniature, tmp_path_factory.mktemp("converted") / "model", "int8")


def assert_same_model(location, expected, tolerance):
    """`tolerance` is a share of each tensor's largest value."""
    checkpoint = open_checkpoint(find_model(location))
    config = checkpoint.settings("config.json")
    assert {name: config[name] for name in SIZES} == {name: getattr(expected.config, name) for name in SIZES}
    for name, tensor in expected.state_dict().items():
        is_tied = name == "proj_out.weight" and config.get("tie_word_embeddings", True)
        ours = checkpoint.tensor("model.decoder.embed_tokens.weight" if is_tied else name, *tensor.shape)
        assert (ours.float() - tensor).abs().max() <= tolerance * tensor.abs().max(), name


def segments(model, names, **settings):
    with asr.Transcriber(model, **settings) as transcriber:
        return [each for name in names for each in transcriber.transcribe(speech(name), word_timestamps=True).segments]


@pytest.mark.parametrize(
    ("quantisation", "tolerance"), [("float32", 0), ("bfloat16", 2**-8), ("int16", 2**-10), ("int8_float16", 1 / 250)]
)
def test_ctranslate2_holds_the_original_weights(tmp_path, miniature, quantisation, tolerance):
    folder = saving.save_ctranslate2(miniature, tmp_path / "model", quantisation)
    assert_same_model(folder, saving.load(miniature), tolerance)


def test_ctranslate2_needs_no_tokenizer_file(tmp_path, converted):
    tokens = json.loads((converted / "vocabulary.json").read_bytes())
    (tmp_path / "vocabulary.txt").write_text("".join(f"{token}\n" for token in tokens), encoding="utf-8")
    expected = WhisperVocabulary(find_model("tiny"), len(tokens))
    text = " ".join(row["text"] for row in MANIFEST.values()) + " Grüße, naïve 12,345.60!!! こんにちは"
    for folder in (converted, tmp_path):
        vocabulary = WhisperVocabulary(folder, len(tokens))
        assert vocabulary.tokenise(text) == expected.tokenise(text)
        assert (vocabulary.languages, vocabulary.timestamps) == (expected.languages, expected.timestamps)


def prune_ranks(model):
    """As AdaLoRA does in training."""
    ranks = {name: each for name, each in model.base_model.model.named_parameters() if "lora_E" in name}
    model.peft_config["default"].rank_pattern = {name: [True, False, True, True] for name in ranks}
    for each in ranks.values():
        each.data[1] = 0


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "config",
    [
        peft.LoraConfig(target_modules=ATTENTION, r=4, lora_alpha=16, bias="all"),
        peft.LoraConfig(target_modules=[*ATTENTION, "conv1"], use_rslora=True, rank_pattern={"v_proj": 2}),
        peft.LoraConfig(target_modules=["fc1", "fc2"], use_dora=True, alpha_pattern={"layers.1.fc2": 3}),
        peft.LoraConfig(target_modules=ATTENTION, modules_to_save=["proj_out", "conv2"]),
        peft.AdaLoraConfig(target_modules=ATTENTION, init_r=4, target_r=3, total_step=10),
    ],
    ids=["lora", "rslora", "dora", "whole modules", "adalora"],
)
def test_an_adapter_gives_the_weights_that_peft_merges(tmp_path, miniature, config):
    prepare = prune_ranks if isinstance(config, peft.AdaLoraConfig) else lambda model: None
    assert_same_model(tmp_path, saving.save_adapter(miniature, tmp_path, config, prepare=prepare), 1e-5)


def test_an_adapter_follows_its_base_and_is_exported_with_it(tmp_path, miniature):
    base = shutil.copytree(miniature, tmp_path / "base-model")
    merged = saving.save_adapter(base, tmp_path / "lora", peft.LoraConfig(target_modules=ATTENTION))
    before = revision_of(tmp_path / "lora")
    os.utime(base / "model.safetensors", (0, 0))
    assert revision_of(tmp_path / "lora") != before

    assert main(["models", "download", str(tmp_path / "lora"), "--to", str(tmp_path / "made")]) == 0
    shutil.rmtree(base)
    assert_same_model(tmp_path / "made" / "lora", merged, 1e-5)
    with pytest.raises(asr.ModelError, match=r"cannot find the base model .*base-model"):
        open_checkpoint(tmp_path / "lora")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (peft.IA3Config(target_modules=["fc1"], feedforward_modules=["fc1"]), "peft_type is 'IA3'"),
        (peft.LoraConfig(target_modules=ATTENTION, init_lora_weights="pissa"), "pissa, which changes the base"),
        (peft.LoraConfig(target_modules=ATTENTION, lora_bias=True), "lora_B.bias"),
    ],
)
def test_an_adapter_that_cannot_be_merged_here_is_refused(tmp_path, miniature, config, message):
    saving.save_adapter(miniature, tmp_path, config)
    with pytest.raises(asr.ModelError, match=f"{message}.*merge_and_unload"):
        open_checkpoint(tmp_path)


def test_tiny_from_ctranslate2_and_with_no_tokenizer_gives_the_same_tokens_and_times(tmp_path):
    tiny = find_model("tiny")
    expected = segments(tiny, ["spanish-school"], exact=True)
    folder = saving.save_ctranslate2(tiny, tmp_path / "converted", "float16")
    assert segments(folder / "model.bin", ["spanish-school"], exact=True) == expected
    bare = saving.linked_copy(tiny, tmp_path / "bare", without=[*TOKENIZER, "generation_config.json"])
    assert segments(bare, ["spanish-school"], exact=True) == expected


@pytest.mark.system
@pytest.mark.parametrize("layout", ["openai", "adapter", "float32", "int8"])
def test_base_in_each_layout_says_every_sample_as_the_original_does(tmp_path, layout):
    original, location = find_model("base"), tmp_path / "model"
    if layout == "openai":
        location = saving.save_openai(original, tmp_path / "base.pt")
    elif layout == "adapter":
        merged = saving.save_adapter(original, location, peft.LoraConfig(target_modules=ATTENTION), spread=0.01)
        original = saving.linked_copy(original, tmp_path / "merged", without=["model.safetensors"])
        tensors = {name: tensor.clone() for name, tensor in merged.state_dict().items()}
        save_file(tensors, original / "model.safetensors")
    else:
        saving.save_ctranslate2(original, location, layout)
    ours, expected = (segments(each, MANIFEST, exact=True) for each in (location, original))
    if layout == "int8":
        assert jiwer.cer(*("".join(segment.text for segment in each) for each in (expected, ours))) < 0.01
    else:
        assert [segment.tokens for segment in ours] == [segment.tokens for segment in expected]


@pytest.mark.system
def test_openais_file_is_exported_with_a_tokenizer_and_then_needs_no_hub(tmp_path, monkeypatch):
    path = saving.save_openai(find_model("tiny"), tmp_path / "tiny.pt")
    expected = segments("tiny", ["train"], exact=True)
    assert main(["models", "download", str(path), "--to", str(tmp_path / "made")]) == 0
    monkeypatch.setattr("asr.loading.checkpoints.find_files", None)
    assert segments(tmp_path / "made" / "tiny", ["train"], exact=True) == expected


def refused(location, message):
    with pytest.raises(asr.ModelError, match=message), oracles.load(find_model(location)):
        pass


@pytest.mark.parametrize("kept_bytes", [0, 10, 5000, -3000, -3])
def test_a_truncated_file_is_named(tmp_path, converted, kept_bytes):
    folder = saving.linked_copy(converted, tmp_path / "model", without=["model.bin"])
    (folder / "model.bin").write_bytes((converted / "model.bin").read_bytes()[:kept_bytes])
    refused(folder, r"model\.bin: it is cut short")
    torch.save({"dims": {}, "model_state_dict": {"weight": torch.zeros(9999)}}, path := tmp_path / "tiny.pt")
    path.write_bytes(path.read_bytes()[:kept_bytes])
    refused(path, r"tiny\.pt: it is damaged, cut short")


class Trap:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_pickled_code_never_runs(tmp_path):
    torch.save({"dims": Trap(tmp_path / "sprung")}, tmp_path / "tiny.pt")
    refused(tmp_path / "tiny.pt", "more than tensors and settings|cannot read")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("whisper.gguf", b"GGUF\3\0\0\0", "GGUF layout.*Use the model that it was made from"),
        ("ggml-base.bin", b"lmgg", "whisper.cpp's GGML layout"),
        ("encoder.onnx", b"", "ONNX layout"),
        ("model.bin", b"<html>Not found</html>", "not a CTranslate2 model"),
        ("model.bin", b"\6\0\0\0\x10\0TransformerSpec\0", "only Whisper is supported, and this is a 'TransformerSpec'"),
        ("tiny.pt", b"version https://git-lfs.github.com/spec/v1", "damaged, cut short, or no checkpoint"),
    ],
)
def test_a_foreign_file_is_named_alone_and_in_its_folder(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    refused(tmp_path / name, message)
    refused(tmp_path, message)


def test_a_pickle_of_another_model_is_refused(tmp_path):
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "other.pt")
    refused(tmp_path / "other.pt", "not a checkpoint of OpenAI's Whisper")


def compressed(kind):
    group = {part: {"num_bits": 8, "type": kind} for part in ("weights", "input_activations")}
    return {"quantization_config": {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (compressed("float"), "FP8"),
        (compressed("int"), "w8a8"),
        ({"quantization_config": {"load_in_4bit": True}}, "bitsandbytes"),
        ({"n_audio_state": 384}, "MLX"),
    ],
)
def test_a_quantised_layout_is_refused_by_name(tmp_path, miniature, config, message):
    refused(saving.linked_copy(miniature, tmp_path, config=config), f"{message}.* layout")


@pytest.mark.parametrize(("dtype", "message"), [(torch.float8_e4m3fn, "FP8"), (torch.int8, "8-bit integers")])
def test_quantised_weights_that_no_setting_announces_are_refused(tmp_path, miniature, dtype, message):
    tensors = load_file(miniature / "model.safetensors")
    tensors = {name: each.to(dtype) if name.endswith("fc1.weight") else each for name, each in tensors.items()}
    save_file(tensors, saving.linked_copy(miniature, tmp_path, without=["model.safetensors"]) / "model.safetensors")
    refused(tmp_path, f"fc1.weight .* is quantised to {message}")
