"""What is FireRedASR2-LLM's own. tests/models/qwen has what it shares with Fun-ASR."""

import functools
import shutil
from unittest import mock

import pytest
import torch

from asr.contract.family import Instruction
from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint
from asr.loading.registry import family_of
from asr.models.firered_llm.family import FireRedLlm
from tests.models.firered_llm.reference import PUBLISHED, PUBLISHED_QWEN, Reference
from tests.oracles import generate, load, parameters_read, sample, total

LAYER = "llm.base_model.model.model.layers.1.mlp.up_proj"


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    reference = Reference(tmp_path_factory.mktemp("firered")).redraw(seed=0)
    reference.save()
    return reference


@pytest.fixture
def copy(reference, tmp_path):
    return shutil.copytree(reference.folder, tmp_path / "copy")


def tokens(folder, name="word"):
    with load(folder) as loaded:
        return list(generate(loaded, [sample(name)], Instruction(language=None))[0].tokens)


def change_file(path, change):
    contents = torch.load(path, weights_only=False)
    change(contents)
    torch.save(contents, path)


def test_the_defaults_are_three_beams_and_a_token_for_each_row(reference):
    expected = reference.generate(sample("word"), beam_size=3, max_tokens=0)
    assert tokens(reference.folder) == [token for token in expected if token != reference.model.llm.config.eos_token_id]


def test_a_frozen_encoder_is_read_from_its_own_file(reference, copy):
    encoder = {}

    def take(file):
        tensors = file["model_state_dict"]
        encoder.update({name: tensors.pop(name) for name in list(tensors) if name.startswith("encoder.")})

    change_file(copy / "model.pth.tar", take)
    change_file(copy / "asr_encoder.pth.tar", lambda file: file.update(model_state_dict=encoder))
    assert tokens(copy) == tokens(reference.folder)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda tensors: tensors.pop(f"{LAYER}.lora_B.default.weight"), f"no tensor {LAYER}.lora_B"),
        (lambda tensors: [tensors.pop(name) for name in list(tensors) if "lora" in name], "no tensor .*lora_A"),
        (lambda tensors: tensors[f"{LAYER}.lora_A.default.weight"].resize_(64, 8), f"factors of {LAYER}"),
        (lambda tensors: tensors.pop("encoder_projector.linear2.bias"), "no tensor encoder_projector.linear2.bias"),
    ],
)
def test_a_tensor_that_is_missing_or_misshapen_is_named(copy, change, named):
    change_file(copy / "model.pth.tar", lambda file: change(file["model_state_dict"]))
    with pytest.raises(ModelError, match=named):
        tokens(copy)


def test_a_missing_language_model_is_named(copy):
    shutil.rmtree(copy / "Qwen2-7B-Instruct")
    with pytest.raises(ModelError, match=r"no Qwen2-7B-Instruct/config\.json"):
        tokens(copy)


def test_it_is_recognised_before_its_weights_are_downloaded(reference, tmp_path):
    shutil.copy(reference.folder / "cmvn.ark", tmp_path)
    assert family_of(Checkpoint(tmp_path)) is FireRedLlm


def test_the_published_size_has_the_shapes_of_the_makers_model(tmp_path):
    # The makers' code reads the value of one constant, which therefore cannot be on the meta device.
    with torch.device("meta"), mock.patch("torch.tensor", functools.partial(torch.tensor, device="cpu")):
        reference = Reference(tmp_path, PUBLISHED, PUBLISHED_QWEN)
    sizes = parameters_read(reference.save())  # loading refuses any tensor of another shape than it needs
    assert sizes == {name: each.numel() for name, each in reference.model.named_parameters()}
    assert (total(sizes, "encoder."), total(sizes, "llm.")) == (710_543_968, 7_615_616_512)
