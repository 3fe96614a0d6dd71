"""Reading a Qwen model's configuration and tokenizer."""

import json

import pytest

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint
from asr.models.qwen.config import QwenConfig
from asr.models.qwen.vocabulary import QwenVocabulary
from tests.models.qwen import tiny
from tests.oracles import SENTENCES

TEXTS = [*SENTENCES.values(), "I'LL pay  1987,\n\n  or $45!\r\n", "cafe\u0301 🙂 ไทย", ""]


@pytest.fixture(params=["tokenizer.json", "merges.txt"])
def pair(request, tmp_path):
    oracle = tiny.write_tokenizer(tmp_path)
    if request.param == "merges.txt":
        (tmp_path / "tokenizer.json").unlink()
        oracle.backend_tokenizer.model.save(str(tmp_path))
        added = {index: {"content": token.content} for index, token in oracle.added_tokens_decoder.items()}
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    return oracle, QwenVocabulary(Checkpoint(tmp_path))


def test_text_is_tokenised_and_spelt_as_in_transformers(pair):
    oracle, vocabulary = pair
    for text in TEXTS:
        tokens = vocabulary.tokenise(text)
        assert tokens == oracle.encode(text)
        assert b"".join(map(vocabulary.token_bytes, tokens)).decode() == oracle.decode(tokens)


def test_control_tokens_are_neither_made_from_text_nor_spelt(pair):
    _, vocabulary = pair
    assert max(vocabulary.tokenise("<|im_end|>\n<|im_start|><think>")) < tiny.TEXT_TOKENS
    assert not any(map(vocabulary.token_bytes, range(tiny.TEXT_TOKENS, tiny.SIZES["vocab_size"])))


def test_a_missing_tokenizer_is_named(tmp_path):
    with pytest.raises(ModelError, match=r"no usable Qwen tokenizer \(tokenizer.json"):
        QwenVocabulary(Checkpoint(tmp_path))


def test_the_rotary_base_is_read_in_both_spellings():
    new = tiny.third_config().to_dict()
    old = new | {"rope_parameters": None, "rope_scaling": None, "rope_theta": 1_000_000}
    assert QwenConfig.parse(old) == QwenConfig.parse(new)
    assert QwenConfig.parse(old).rotary_base == 1e6


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model_type": "llama"}, "model_type is 'llama'"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "rope_type is 'yarn'"),
        ({"use_sliding_window": True}, "use_sliding_window"),
        ({"hidden_act": "gelu"}, "hidden_act"),
    ],
)
def test_another_network_is_refused(change, named):
    with pytest.raises(ModelError, match=named):
        QwenConfig.parse(tiny.second_config().to_dict() | change)
