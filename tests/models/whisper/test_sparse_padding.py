"""Sparse padding against the whole of it, and the checkpoints that get it."""

import pytest
import torch
from safetensors.torch import load_file, save_file

import asr
from asr.layers.checkpoint import Checkpoint
from asr.loading.hub import find_model
from asr.loading.load import load_model
from asr.models.whisper.measured import fingerprint, measured
from asr.models.whisper.sparse_padding import SparsePadding
from benchmarks.padding import log_probabilities


@pytest.mark.parametrize("clip_rows", [1, 333, 1300, 1470, 1500])
def test_the_computed_rows_stand_for_the_whole_window(clip_rows):
    computed = SparsePadding(1500, [400, 401, 1455], repeats=24).rows_after(clip_rows)
    positions, (sampled, repeats) = computed.positions.tolist(), computed.repeated
    assert positions[:clip_rows] == list(range(clip_rows)) and len({*positions}) == len(positions)
    assert {400, 401, 1455, 1499} <= {*positions}
    assert len(positions) + sampled * (repeats - 1) == pytest.approx(1500, abs=12)


@torch.inference_mode()
def test_it_predicts_what_the_whole_padding_does():
    loaded = load_model(find_model("base"), asr.Settings(dtype="float32"))
    sparse = log_probabilities(loaded, "spanish-school")
    loaded.model.encoder.sparse = None
    whole = log_probabilities(loaded, "spanish-school")
    loaded.kernels.close()
    assert 0 < (whole.exp() * (whole - sparse)).sum(1).mean() < 0.02


def variant(change):
    original = Checkpoint(find_model("tiny"))
    return Checkpoint(
        original.folder, {name: lambda read=read: change(read()) for name, read in original.tensors.items()}
    )


def through_int8(weight):
    scale = 127 / weight.abs().amax(-1, keepdim=True)
    return (weight * scale).round() / scale


@pytest.mark.parametrize("convert", [torch.Tensor.half, through_int8])
def test_a_converted_checkpoint_is_recognised(convert):
    assert measured(variant(convert)).model == "tiny"


def test_a_fine_tune_gets_no_approximation(tmp_path):
    source = find_model("tiny")
    for path in source.glob("*.json"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    tensors = load_file(source / "model.safetensors")
    tensors["model.decoder.layers.3.self_attn.v_proj.weight"] += 1e-4
    save_file(tensors, tmp_path / "model.safetensors")
    assert fingerprint(Checkpoint(tmp_path)) != fingerprint(Checkpoint(source))
    loaded = load_model(tmp_path, asr.Settings())
    loaded.kernels.close()
    assert not loaded.kernels.quantised and loaded.model.encoder.rows(16_000, True) == 1500
