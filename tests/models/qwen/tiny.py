"""The files of a tiny Qwen: a tokenizer that has learnt a few merges, and a configuration."""

import functools
import json

from tokenizers import AddedToken, Tokenizer
from tokenizers.pre_tokenizers import ByteLevel
from tokenizers.trainers import BpeTrainer
from transformers import Qwen2Config, Qwen2Tokenizer, Qwen3Config

from asr.models.funasr.text import LANGUAGES, SYSTEM, request_text
from tests.oracles import SENTENCES

TEXT_TOKENS = 500
END_OF_TEXT, TURN_START, TURN_END = range(TEXT_TOKENS, TEXT_TOKENS + 3)

SIZES = {
    "vocab_size": 512,  # as in the real models, more rows than there are tokens
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
    "pad_token_id": END_OF_TEXT,
    "eos_token_id": TURN_END,
}


def second_config(**changes):
    return Qwen2Config(**SIZES | changes)


def third_config(**changes):
    return Qwen3Config(**SIZES | {"head_dim": 32, "tie_word_embeddings": True} | changes)


def enliven(language_model):
    """Left as drawn, a tied head mostly repeats its input, and hardly any beam ever ends."""
    language_model.model.norm.weight.data[::2] *= -1
    language_model.lm_head.weight.data[TURN_END] *= 2


@functools.cache
def _merges():
    texts = list(SENTENCES.values())
    texts += [request_text(language, False, "", ["a", "b"]) for language in list(LANGUAGES)[:3]]
    texts += [f"system\n{SYSTEM}\nuser\n"] * 3
    learner = Tokenizer.from_str(Qwen2Tokenizer(vocab={}, unk_token=None).backend_tokenizer.to_str())
    learner.train_from_iterator(
        texts, BpeTrainer(vocab_size=TEXT_TOKENS, initial_alphabet=ByteLevel.alphabet(), show_progress=False)
    )
    model = json.loads(learner.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def write_tokenizer(folder):
    vocabulary, merges = _merges()
    tokenizer = Qwen2Tokenizer(vocab=dict(vocabulary), merges=merges)
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.add_tokens([AddedToken(name, normalized=False) for name in ("<think>", "</think>")])
    assert tokenizer.convert_tokens_to_ids("<|im_end|>") == TURN_END
    tokenizer.save_pretrained(folder)
    return tokenizer
