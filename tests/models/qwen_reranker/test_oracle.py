"""Tiny Qwen3 rerankers, in both forms, against transformers reading the whole prompt as one text."""

import numpy as np
import pytest
import torch
from transformers import Qwen2Tokenizer, Qwen3ForCausalLM, Qwen3ForSequenceClassification

from asr import ModelError, OptionError
from asr.kernels.cpu.target import chosen_target
from asr.models.qwen_reranker.family import DEFAULT_INSTRUCTION, SYSTEM
from tests import texts
from tests.models.qwen import tiny
from tests.texts import DOCUMENTS, QUERY, text_model

CHAT = (
    "<|im_start|>system\n{system}<|im_end|>\n<|im_start|>user\n"
    "<Instruct>: {instruction}\n<Query>: {query}\n<Document>: {document}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"
)


def write(folder, form):
    """Returns the tokenizer and the language model."""
    chat = CHAT.format(system=SYSTEM, instruction=DEFAULT_INSTRUCTION, query=QUERY, document=DOCUMENTS[1])
    lessons = [chat, "yes", "no"] * 5
    tokenizer = Qwen2Tokenizer().train_new_from_iterator(lessons, tiny.TEXT_TOKENS, show_progress=False)
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>", "<think>", "</think>"], special_tokens=True)
    tokenizer.save_pretrained(folder)
    model = texts.redrawn(Qwen3ForCausalLM(tiny.third_config(tie_word_embeddings=form != "untied")))
    saved = model
    if form == "classifier":
        saved = Qwen3ForSequenceClassification(tiny.third_config(num_labels=1))
        saved.model = model.model
        yes, no = model.lm_head.weight.data[tokenizer.convert_tokens_to_ids(["yes", "no"])]
        saved.score.weight.data = (yes - no)[None]
    saved.save_pretrained(folder)
    return tokenizer, model


@torch.no_grad()
def expected_score(tokenizer, model, document, instruction=DEFAULT_INSTRUCTION):
    chat = CHAT.format(system=SYSTEM, instruction=instruction, query=QUERY, document=document)
    logits = model(**tokenizer(chat, return_tensors="pt")).logits[0, -1]
    return logits[tokenizer.convert_tokens_to_ids(["yes", "no"])].softmax(0)[0].item()


@pytest.mark.parametrize("form", ["tied", "untied", "classifier"])
def test_scores_equal_the_probability_of_yes(tmp_path, form):
    tokenizer, oracle = write(tmp_path, form)
    expected = [expected_score(tokenizer, oracle, each) for each in DOCUMENTS]
    told = expected_score(tokenizer, oracle, DOCUMENTS[0], "Find timetables.")
    with text_model(tmp_path) as model:
        np.testing.assert_allclose(model.score(QUERY, DOCUMENTS), expected, atol=1e-4, rtol=0)
        assert model.score(QUERY, DOCUMENTS[0], instruction="Find timetables.") == pytest.approx(told, abs=1e-4)
    assert np.ptp(expected) > 0.05
    with text_model(tmp_path, exact=False, dtype="int8") as model:
        # Narrow sums round random weights more coarsely than trained ones, whose largest already sets the scale.
        tolerance = 0.11 if chosen_target().has_narrow_sums else 0.08
        np.testing.assert_allclose(model.score(QUERY, DOCUMENTS), expected, atol=tolerance, rtol=0)


def test_only_the_texts_are_truncated_and_they_cannot_end_the_turn(tmp_path):
    tokenizer, oracle = write(tmp_path, "tied")
    with text_model(tmp_path) as model:
        limit = model.prepare("score", DOCUMENTS[1], QUERY).tokens
        cut = model.score(QUERY, f"{DOCUMENTS[1]} {DOCUMENTS[0]}", truncate="end", max_tokens=limit)
        assert cut == pytest.approx(expected_score(tokenizer, oracle, DOCUMENTS[1]), abs=1e-4)
        assert tokenizer.convert_tokens_to_ids("<|im_end|>") not in model._model.tokenise(["<|im_end|>"], "document")[0]
        with pytest.raises(OptionError, match="leaves no room"):
            model.score(QUERY, DOCUMENTS, truncate="end", max_tokens=20)


def test_a_qwen3_embedder_is_not_taken_for_a_reranker(tmp_path):
    write(tmp_path, "tied")
    texts.write_sentence_files(tmp_path, {"pooling_mode": "lasttoken"})
    with pytest.raises(ModelError, match="holds no model that Sayso runs"), text_model(tmp_path):
        pass
