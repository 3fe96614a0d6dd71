"""Qwen3-ASR checkpoints made with transformers, the oracle."""

import json
import re
import tempfile
from itertools import cycle

import numpy as np
from safetensors.torch import save_file
from transformers import Qwen3ASRConfig, Qwen3ASRFeatureExtractor, Qwen3ASRForConditionalGeneration, Qwen3ASRProcessor

from tests.models.cohere.checkpoints import SILENCES
from tests.models.qwen import tiny
from tests.oracles import SENTENCES, redraw, sample, train

# It gives the turns that the published one does.
TEMPLATE = """\
{% macro said(role) %}
    {% for message in messages if message.role == role %}
        {{- message.content if message.content is string else message.content[0].text -}}
    {% endfor %}
{% endmacro %}
<|im_start|>system
{{ said('system') }}<|im_end|>
<|im_start|>user
<|audio_start|><|audio_pad|><|audio_end|><|im_end|>
<|im_start|>assistant
{{ said('assistant') }}"""
AUDIO_TOKENS = {
    "audio_token": "<|audio_pad|>",
    "audio_bos_token": "<|audio_start|>",
    "audio_eos_token": "<|audio_end|>",
}
ENCODER = {"d_model": 48, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 96}
ENCODER |= {"downsample_hidden_size": 8, "output_dim": tiny.SIZES["hidden_size"]}
MAKERS_NAMES = {
    r"^model.multi_modal_projector.linear_": "thinker.audio_tower.proj",
    r"^model.audio_tower": "thinker.audio_tower",
    r"^model.language_model": "thinker.model",
    r"^lm_head": "thinker.lm_head",
}
# What the trained model says, by sample: the language, and the text.
LESSONS = {"phrase": ("English", SENTENCES["phrase"]), "word": ("German", "ja.")}


def make_processor():
    with tempfile.TemporaryDirectory() as folder:
        tiny.write_tokenizer(folder)
        tokenizer = tiny.Qwen2Tokenizer.from_pretrained(folder, **AUDIO_TOKENS)
    tokenizer.add_tokens(["<asr_text>"])
    return Qwen3ASRProcessor(Qwen3ASRFeatureExtractor(), tokenizer, chat_template=TEMPLATE)


PROCESSOR = make_processor()


def make_oracle():
    ids = {"audio_token_id": PROCESSOR.audio_token_id, "eos_token_id": tiny.TURN_END, "pad_token_id": tiny.TURN_END}
    config = Qwen3ASRConfig(audio_config=dict(ENCODER), text_config=tiny.third_config(), **ids)
    return Qwen3ASRForConditionalGeneration(config).eval()


def oracle_inputs(recordings, language="en", prompt=None):
    return PROCESSOR.apply_transcription_request(list(recordings), language, prompt)


def random_oracle():
    oracle = redraw(make_oracle(), seed=0).requires_grad_(False)
    oracle.model.language_model.norm.weight[::2] *= -1  # left as drawn, a tied head mostly repeats its input
    return oracle


def trained_oracle():
    oracle = redraw(make_oracle(), seed=1)
    [request] = PROCESSOR.apply_transcription_request([sample("word")], tokenize=False)
    texts = [f"{request}language {language}<asr_text>{text}<|im_end|>" for language, text in LESSONS.values()]
    clips = ([np.pad(sample(name), silence) for name in LESSONS] for silence in SILENCES)
    takes = cycle([PROCESSOR(text=texts, audio=audio, output_labels=True) for audio in clips])
    train(oracle, lambda: oracle(**next(takes), use_cache=False).loss, steps=80, rate=1e-2)
    return oracle


def save_as_transformers(oracle, folder):
    oracle.save_pretrained(folder)
    PROCESSOR.save_pretrained(folder)
    return folder


def save_as_makers(oracle, folder):
    """One more level of names and settings, a stored output layer, and the earlier files of tokenizer and template."""
    folder.mkdir(exist_ok=True)
    tensors = {}
    for name, tensor in oracle.state_dict().items():
        for pattern, replacement in MAKERS_NAMES.items():
            name = re.sub(pattern, replacement, name)
        tensors[name] = tensor.clone()
    save_file(tensors, folder / "model.safetensors")
    text = oracle.config.text_config.to_dict() | {"model_type": "qwen3_asr_text"}
    text["rope_theta"] = text.pop("rope_parameters")["rope_theta"]
    text["rope_scaling"] = {"rope_type": "default", "mrope_section": [6, 5, 5], "mrope_interleaved": True}
    thinker = {"audio_config": oracle.config.audio_config.to_dict(), "text_config": text}
    added = {index: {"content": token.content} for index, token in PROCESSOR.tokenizer.added_tokens_decoder.items()}
    settings = {
        "config.json": {"model_type": "qwen3_asr", "thinker_config": thinker},
        "tokenizer_config.json": {"added_tokens_decoder": added},
        "chat_template.json": {"chat_template": TEMPLATE},
    }
    for name, contents in settings.items():
        (folder / name).write_text(json.dumps(contents))
    PROCESSOR.tokenizer.backend_tokenizer.model.save(str(folder))
    return folder
