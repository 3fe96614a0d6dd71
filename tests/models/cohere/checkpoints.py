"""Cohere checkpoints made with transformers, the oracle.

`python -m tests.models.cohere.checkpoints FOLDER` trains a tiny one on a few of the samples.
"""

import json
import re
import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    CohereAsrConfig,
    CohereAsrFeatureExtractor,
    CohereAsrForConditionalGeneration,
    CohereAsrProcessor,
    PreTrainedTokenizerFast,
)
from transformers.models.cohere_asr.processing_cohere_asr import LANGUAGES

from tests.oracles import SENTENCES, redraw, sample, train

PAD, END = 2, 3
SWITCHES = "startofcontext emo:undefined pnc nopnc itn noitn timestamp notimestamp diarize nodiarize"
CONTROLS = [
    *("<unk>", "<|nospeech|>", "<pad>", "<|endoftext|>", "<|startoftranscript|>"),
    *(f"<|{name}|>" for name in [*SWITCHES.split(), *sorted(LANGUAGES)]),
]
MERGES = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("s", "e"), ("o", "w"), ("▁", "y"), ("你", "好")]
PIECES = [
    *CONTROLS,
    *(f"<0x{byte:02X}>" for byte in range(256)),
    *"▁abcdefghijklmnopqrstuvwxyzPY.,你好，。",  # the other characters fall back to bytes
    *map("".join, MERGES),
]
TINY = {
    "encoder_config": {
        "hidden_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "intermediate_size": 96,
        "subsampling_conv_channels": 8,
        "conv_kernel_size": 7,
    },
    "vocab_size": len(PIECES),
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 80,
    "max_position_embeddings": 128,
}

# What the trained model says, by sample, language and punctuation.
LESSONS = {
    ("phrase", "en", True): SENTENCES["phrase"],
    ("phrase", "en", False): re.sub(r"[^\w ]", "", SENTENCES["phrase"]).lower(),
    ("word", "en", True): SENTENCES["word"],
    ("word", "de", True): "ja.",  # shows that the language reaches the prompt
    ("mandarin", "zh", True): SENTENCES["mandarin"],
}
SILENCES = [(0, 0), (7000, 7000), (0, 6000), (5000, 3000)]  # samples before and after, as in a longer recording


def make_processor():
    ids = {piece: index for index, piece in enumerate(PIECES)}
    tokenizer = Tokenizer(models.BPE(ids, MERGES, unk_token="<unk>", byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens(CONTROLS)
    return CohereAsrProcessor(CohereAsrFeatureExtractor(), PreTrainedTokenizerFast(tokenizer_object=tokenizer))


PROCESSOR = make_processor()


def make_oracle(**sizes):
    return CohereAsrForConditionalGeneration(CohereAsrConfig(**sizes, decoder_start_token_id=PIECES.index("▁"))).eval()


def oracle_inputs(recordings, language="en"):
    inputs = PROCESSOR(list(recordings), language=language, sampling_rate=16_000)
    return {name: value for name, value in inputs.items() if name != "audio_chunk_index"}


def random_oracle():
    oracle = redraw(make_oracle(**TINY), seed=0)
    oracle.proj_out.bias.data[END] = 4  # so that some beams end early, and others do not
    oracle.load_state_dict({name: each.bfloat16() for name, each in oracle.state_dict().items()})  # as published
    return oracle


def trained_oracle():
    torch.manual_seed(0)
    oracle = redraw(make_oracle(**TINY), seed=1)
    names = sorted({name for name, _, _ in LESSONS})
    takes = cycle([oracle_inputs(np.pad(sample(name), silence) for name in names) for silence in SILENCES])
    heard = torch.tensor([names.index(name) for name, _, _ in LESSONS])
    prompts = [PROCESSOR.get_decoder_prompt_ids(language, punctuation) for _, language, punctuation in LESSONS]
    answers = [[*PROCESSOR.tokenizer.encode(text, add_special_tokens=False), END] for text in LESSONS.values()]
    rows = [torch.tensor(prompt + answer) for prompt, answer in zip(prompts, answers, strict=True)]
    tokens, first = pad_sequence(rows, batch_first=True, padding_value=PAD), len(prompts[0])

    def loss():
        inputs = next(takes)
        encoded = oracle.model.encoder(inputs["input_features"], inputs["attention_mask"])
        encoded.last_hidden_state = encoded.last_hidden_state[heard]
        encoded.attention_mask = encoded.attention_mask[heard]
        logits = oracle(encoder_outputs=encoded, decoder_input_ids=tokens[:, :-1], use_cache=False).logits
        return F.cross_entropy(logits[:, first - 1 :].mT, tokens[:, first:], ignore_index=PAD)

    train(oracle, loss, steps=150, rate=1e-2)
    return oracle


def save_as_transformers(oracle, folder):
    oracle.save_pretrained(folder)
    PROCESSOR.save_pretrained(folder)
    return folder


def save_as_published(oracle, folder):
    """Nested sizes, names with no prefix, 16 bits, and code that must never run."""
    save_as_transformers(oracle, folder)
    tensors = {
        name.removeprefix("model."): tensor.bfloat16() if tensor.is_floating_point() else tensor
        for name, tensor in load_file(folder / "model.safetensors").items()
    }
    tensors |= {f"preprocessor.featurizer.{name}": torch.zeros(1) for name in ("fb", "window")}
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(published_config(oracle.config)))
    (folder / "modeling_cohere_asr.py").write_text("raise SystemExit('code from the checkpoint ran')")
    return folder


def published_config(config):
    encoder = config.encoder_config
    return {
        "model_type": "cohere_asr",
        "auto_map": {"AutoModel": "modeling_cohere_asr.CohereAsrModel"},
        "encoder": {
            "n_layers": encoder.num_hidden_layers,
            "d_model": encoder.hidden_size,
            "n_heads": encoder.num_attention_heads,
            "ff_expansion_factor": encoder.intermediate_size // encoder.hidden_size,
            "conv_kernel_size": encoder.conv_kernel_size,
            "subsampling_factor": encoder.subsampling_factor,
            "subsampling_conv_channels": encoder.subsampling_conv_channels,
            "feat_in": encoder.num_mel_bins,
        },
        "transf_decoder": {
            "config_dict": {
                "hidden_size": config.hidden_size,
                "inner_size": config.intermediate_size,
                "num_layers": config.num_hidden_layers,
                "num_attention_heads": config.num_attention_heads,
                "hidden_act": config.hidden_act,
                "max_sequence_length": config.max_position_embeddings,
            }
        },
        "head": {"num_classes": config.vocab_size, "hidden_size": config.hidden_size},
        "max_audio_clip_s": 35,
        "overlap_chunk_second": 5,
    }


if __name__ == "__main__":
    save_as_published(trained_oracle(), Path(sys.argv[1]))
