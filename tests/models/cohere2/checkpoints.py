"""Cohere 2 checkpoints made with transformers, the oracle.

The chat template is a stand-in, since we could not get the published one. It shows only that a template is followed.
"""

from itertools import cycle

import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    CohereAsrFeatureExtractor,
    CohereAsrV2Config,
    CohereAsrV2ForConditionalGeneration,
    CohereAsrV2Processor,
)

from tests.models.cohere import checkpoints as first
from tests.models.cohere.checkpoints import END, PAD, PIECES, SILENCES
from tests.oracles import SENTENCES, redraw, sample, train

TEMPLATE = """\
{% for message in messages if message.role == 'user' %}
    {% for part in message.content if part.type == 'text' %}
        {% if part.transcript_mode != 'verbatim' %}{{ raise_exception('not verbatim') }}{% endif %}
        {{- bos_token }}<|{{ part.language }}|>{% if add_generation_prompt %}<|pnc|>{% endif %}
    {% endfor %}
{% endfor %}
"""
TINY = {
    "encoder_config": {
        "hidden_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 96,
        "subsampling_conv_channels": 8,
        "conv_kernel_size": 7,
        "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
    },
    "decoder_config": {
        "vocab_size": len(PIECES),
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "intermediate_size": 80,
        "rope_parameters": {"rope_type": "default", "rope_theta": 50.0},
    },
    "alignment_head_config": {"word_timestamp_layer": 0, "word_boundary_layer": 1, "vocab_size": 8, "hidden_size": 8},
    "vocab_size": len(PIECES),
}
# What the trained model says, by sample and language.
LESSONS = {("phrase", "en"): SENTENCES["phrase"], ("word", "en"): SENTENCES["word"], ("word", "de"): "ja."}


def make_processor():
    tokenizer, alignment_tokenizer = (first.make_processor().tokenizer for _ in range(2))
    tokenizer.bos_token, tokenizer.pad_token = "<|startoftranscript|>", "<pad>"
    extractor = CohereAsrFeatureExtractor(dither=1e-4)  # not the default, which would hide that it is read
    return CohereAsrV2Processor(extractor, tokenizer, alignment_tokenizer, chat_template=TEMPLATE)


PROCESSOR = make_processor()


def make_oracle(**sizes):
    config = CohereAsrV2Config(**sizes, decoder_start_token_id=PIECES.index("▁"))
    return CohereAsrV2ForConditionalGeneration(config).eval()


def oracle_inputs(recordings, language="en"):
    inputs = PROCESSOR.apply_transcription_request(list(recordings), language)
    return {name: value for name, value in inputs.items() if name != "audio_chunk_index"}


def random_oracle():
    oracle = redraw(make_oracle(**TINY), seed=0).requires_grad_(False)
    oracle.proj_out.weight[END] *= 2  # so that some searches end early
    return oracle


def trained_oracle():
    oracle = redraw(make_oracle(**TINY), seed=1)
    names, languages = zip(*LESSONS, strict=True)
    takes = [oracle_inputs([np.pad(sample(name), silence) for name in names], [*languages]) for silence in SILENCES]
    prompts, takes = takes[0]["decoder_input_ids"].tolist(), cycle(takes)
    answers = [[*PROCESSOR.tokenizer.encode(text, add_special_tokens=False), END] for text in LESSONS.values()]
    rows = [torch.tensor(prompt + answer) for prompt, answer in zip(prompts, answers, strict=True)]
    tokens, start = pad_sequence(rows, batch_first=True, padding_value=PAD), len(prompts[0])

    def loss():
        logits = oracle(**next(takes) | {"decoder_input_ids": tokens[:, :-1]}, use_cache=False).logits
        return F.cross_entropy(logits[:, start - 1 :].mT, tokens[:, start:], ignore_index=PAD)

    train(oracle, loss, steps=80, rate=1e-2)
    return oracle


def save(oracle, folder):
    oracle.save_pretrained(folder)
    PROCESSOR.save_pretrained(folder)
    return folder
