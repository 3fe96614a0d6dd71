"""Fun-ASR as funasr's trainer saves it, and as vLLM serves it."""

import json
import shutil

import pytest
import torch
import yaml
from safetensors.torch import save_file

from asr.contract.family import Instruction
from asr.core.errors import ModelError
from tests.models.funasr.reference import Reference
from tests.oracles import generate, load, sample


def tokens(folder):
    with load(folder) as loaded:
        return generate(loaded, [sample("word")], Instruction(language=None), max_tokens=12)[0].tokens


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    reference = Reference(tmp_path_factory.mktemp("nano")).redraw(seed=1)
    reference.save()
    return reference


def test_a_trainers_folder_takes_what_it_lacks_from_the_model_that_it_started_from(tmp_path):
    start = Reference(tmp_path / "start", lora={"r": 4, "lora_alpha": 12}).redraw(seed=1)
    tensors = start.model.state_dict()
    trained = {name: each for name, each in tensors.items() if "lora_" in name or name.startswith("audio_adaptor.")}
    initial = {name: 0 * each if name in trained else each for name, each in tensors.items() if "lora_" not in name}
    torch.save({"state_dict": initial}, start.folder / "model.pt")
    (outputs := tmp_path / "outputs").mkdir()
    config = yaml.safe_load((start.folder / "config.yaml").read_text()) | {"init_param": str(start.folder / "model.pt")}
    (outputs / "config.yaml").write_text(yaml.safe_dump(config))
    optimiser = torch.optim.AdamW(start.model.parameters())
    torch.save({"epoch": 1, "optimizer": optimiser.state_dict(), "state_dict": trained}, outputs / "model.pt")

    with load(outputs) as loaded:
        [found] = generate(loaded, [sample("word")], Instruction(language=None), max_tokens=12)
    expected = start.model.llm.generate(inputs_embeds=start.prompt(sample("word"))[None], max_new_tokens=12)
    assert list(found.tokens) == expected[0].tolist()

    (start.folder / "model.pt").unlink()
    with pytest.raises(ModelError, match=r"no audio_encoder\.\* tensors, and the init_param"):
        tokens(outputs)


@pytest.mark.parametrize("section", ["encoder_config", "audio_config"])
def test_an_earlier_upload_for_transformers_is_refused_by_name(tmp_path, section):
    config = {"model_type": "fun_asr_nano", section: {"num_timestamp_prediction_blocks": 20}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    save_file({"model.audio_tower.stem.fc1.bias": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match=r"an earlier layout of Fun-ASR.* the newest revision"):
        tokens(tmp_path)


def test_the_layout_for_vllm_gives_the_same_tokens(original, tmp_path):
    folder = shutil.copytree(original.folder / "Qwen3-0.6B", tmp_path / "vllm")
    sizes = yaml.safe_load((original.folder / "config.yaml").read_text())
    config = json.loads((folder / "config.json").read_text()) | {"architectures": ["FunASRForConditionalGeneration"]}
    config |= {name: sizes[name] for name in ("audio_encoder_conf", "audio_adaptor_conf")}
    (folder / "config.json").write_text(json.dumps(config))
    save_file({name: each.clone() for name, each in original.model.state_dict().items()}, folder / "model.safetensors")
    assert tokens(folder) == tokens(original.folder)
