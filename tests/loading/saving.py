"""Whisper, saved in each layout by that layout's own tool."""

import dataclasses
import json
import shutil

import torch
import transformers

from asr.loading.hub import find_model
from tests import oracles


def load(source):
    return transformers.WhisperForConditionalGeneration.from_pretrained(source).eval()


def save_miniature(folder, **changes):
    """Random weights and Whisper's vocabulary. No two sizes are equal, so that none can be taken for another."""
    sizes = {"d_model": 32, "encoder_ffn_dim": 48, "decoder_ffn_dim": 40, "encoder_layers": 2, "decoder_layers": 1}
    sizes |= {"encoder_attention_heads": 2, "decoder_attention_heads": 1}
    config = transformers.WhisperConfig.from_pretrained(find_model("tiny"), **sizes | changes)
    model = oracles.redraw(transformers.WhisperForConditionalGeneration(config), seed=0)
    model.generation_config = transformers.GenerationConfig.from_pretrained(find_model("tiny"))
    model.save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(find_model("tiny") / name, folder)
    return folder


def save_ctranslate2(source, folder, quantisation, copy_files=None):
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(source), copy_files=copy_files).convert(str(folder), quantization=quantisation)
    return folder


def save_openai(source, path):
    from tests.models.whisper.openai_oracle import OpenAiOracle

    model = OpenAiOracle(load(source)).openai
    torch.save({"dims": dataclasses.asdict(model.dims), "model_state_dict": model.half().state_dict()}, path)
    return path


def save_adapter(source, folder, config, spread=0.1, prepare=lambda model: None):
    """Return the model with the adapter merged in by PEFT. Whatever the adapter may train is moved at random."""
    import peft

    torch.manual_seed(0)
    model = peft.get_peft_model(load(source), config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += spread * torch.randn_like(parameter) * parameter.requires_grad
    prepare(model)
    model.save_pretrained(folder)
    return model.merge_and_unload()


def linked_copy(source, folder, without=(), **changed_settings):
    """`changed_settings` are by the stem of a JSON file."""
    folder.mkdir(exist_ok=True)
    for path in source.iterdir():
        if path.stem in changed_settings:
            (folder / path.name).write_text(json.dumps(json.loads(path.read_bytes()) | changed_settings[path.stem]))
        elif path.name not in without:
            (folder / path.name).symlink_to(path)
    return folder
