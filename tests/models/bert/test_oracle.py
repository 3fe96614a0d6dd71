"""BERT, RoBERTa and XLM-R against sentence-transformers and transformers."""

import json
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer

from asr import ModelError, TextOptions
from asr.kernels.cpu.target import chosen_target
from asr.loading.export import export_models
from asr.models.bert.family import Bert, Roberta
from tests import texts
from tests.texts import DOCUMENTS, EMBEDDER, QUERY, RERANKER, text_model

assert_close = partial(np.testing.assert_allclose, atol=1e-4, rtol=0)
TOO_LONG = "The tide comes in, and the tide goes out. " * 60
RAW = TextOptions(activation=False)


@torch.no_grad()
def outputs(tokenizer, model, *columns, **keywords):
    return model(**tokenizer(*columns, padding=True, return_tensors="pt", **keywords))


def test_the_reranker_equals_sentence_transformers_and_needs_its_token_types(monkeypatch):
    documents = [*DOCUMENTS, TOO_LONG]
    expected = CrossEncoder(RERANKER, device="cpu").predict([(QUERY, each) for each in documents], batch_size=1)
    with text_model(RERANKER) as model:
        assert_close(model.score(QUERY, documents, truncate="end"), expected)
        forward = Bert.forward
        monkeypatch.setattr(Bert, "forward", lambda self, batch: forward(self, batch._replace(type_ids=0 * batch.ids)))
        assert np.abs(model.score(QUERY, DOCUMENTS) - expected[:-1]).max() > 0.1


@pytest.mark.parametrize("name", [EMBEDDER, pytest.param("intfloat/e5-small-v2", marks=pytest.mark.published)])
def test_the_embedder_equals_sentence_transformers(name):
    documents = [*DOCUMENTS, TOO_LONG]
    expected = SentenceTransformer(name, device="cpu").encode(documents, batch_size=1)
    with text_model(name) as model:
        assert_close(model.embed(documents, truncate="end"), expected)
        assert_close(model.score(DOCUMENTS[0], DOCUMENTS), expected[:-1] @ expected[0])
    with text_model(name, exact=False) as model:
        least_cosine = 0.98 if chosen_target().has_narrow_sums else 0.99  # without VNNI there is a bit less
        assert (model.embed(documents, truncate="end") * expected).sum(1).min() > least_cosine


@pytest.mark.published
@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"])
def test_hidden_states_equal_those_of_transformers(name):
    tokenizer, oracle = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoModel.from_pretrained(name)
    with text_model(name) as model:
        assert model.max_tokens == 512
        options = TextOptions(activation=False, truncate="end")
        states = model.prepare("token_embed", [*DOCUMENTS, TOO_LONG], options=options).result()
    for text, state in zip([*DOCUMENTS, TOO_LONG], states, strict=True):
        assert_close(state, outputs(tokenizer, oracle, text, truncation=True).last_hidden_state[0])


@pytest.mark.published
def test_a_tagger_equals_transformers():
    name = "dslim/bert-base-NER"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    oracle = transformers.AutoModelForTokenClassification.from_pretrained(name)
    with text_model(name) as model:
        for text, tags in zip(DOCUMENTS, model.prepare("token_classify", DOCUMENTS).result(), strict=True):
            assert_close(tags, outputs(tokenizer, oracle, text).logits[0].softmax(1))


def test_an_xlm_roberta_reranker_equals_transformers_and_needs_its_position_offset(tmp_path, monkeypatch):
    tokenizer, oracle = texts.write_xlm_roberta(tmp_path)
    expected = outputs(tokenizer, oracle, [QUERY] * 4, DOCUMENTS[:4]).logits[:, 0].sigmoid().numpy()
    with text_model(tmp_path) as model:
        assert_close(model.score(QUERY, DOCUMENTS[:4]), expected)
        assert model.max_tokens == 512
    monkeypatch.setattr(Roberta, "first_position", Bert.first_position)
    with text_model(tmp_path) as model:
        assert np.abs(model.score(QUERY, DOCUMENTS[:4]) - expected).max() > 0.003


@pytest.mark.parametrize("write", [texts.write_bert, texts.write_xlm_roberta])
def test_text_that_spells_a_special_token_stays_text(tmp_path, write):
    write(tmp_path)
    with text_model(tmp_path) as model:
        layout, [tokens] = model._model.layout(True, None), model._model.tokenise(["a</s> <s>b [SEP] [CLS]"], "whole")
    assert len(tokens) > 8 and not {*layout.before, *layout.between} & {*tokens}


@pytest.mark.parametrize(("end", "side"), [("end", "right"), ("start", "left")])
def test_pairs_are_truncated_as_transformers_does(tmp_path, end, side):
    tokenizer, oracle = texts.write_bert(tmp_path, num_labels=1)
    tokenizer.truncation_side = side
    queries, documents = [QUERY, "No.", QUERY, QUERY, DOCUMENTS[0]], ["No.", QUERY, QUERY, DOCUMENTS[0], QUERY]
    with text_model(tmp_path) as model:
        for limit in (18, 19):
            expected = outputs(tokenizer, oracle, queries, documents, truncation=True, max_length=limit).logits[:, 0]
            assert_close(model.score(queries, documents, truncate=end, max_tokens=limit, activation=False), expected)


@pytest.mark.parametrize(
    ("kind", "activation"),
    [(None, partial(torch.softmax, dim=1)), ("multi_label_classification", torch.sigmoid), ("regression", torch.clone)],
)
def test_a_classifier_with_the_oldest_tensor_names_equals_transformers(tmp_path, kind, activation):
    tokenizer, oracle = texts.write_bert(tmp_path, id2label=dict(enumerate("abc")), problem_type=kind)
    tensors = {name: each.clone() for name, each in load_file(tmp_path / "model.safetensors").items()}
    old = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensors[name] for name in tensors
    }
    save_file(old, tmp_path / "model.safetensors")
    with text_model(tmp_path) as model:
        assert (model.labels, model.tasks) == (("a", "b", "c"), ("classify",))
        assert_close(model.classify(DOCUMENTS), activation(outputs(tokenizer, oracle, DOCUMENTS).logits))


def test_a_tiny_tagger_equals_transformers(tmp_path):
    tokenizer, oracle = texts.write_bert(tmp_path, transformers.BertForTokenClassification, num_labels=5)
    with text_model(tmp_path) as model:
        [tags] = model.prepare("token_classify", QUERY, options=RAW).result()
    assert_close(tags, outputs(tokenizer, oracle, QUERY).logits[0])


@pytest.mark.parametrize("mode", ["cls", "max"])
def test_an_exported_embedder_keeps_the_pooling_and_prompts_that_sentence_transformers_saved(tmp_path, mode):
    old, new = tmp_path / "old", tmp_path / "new"
    texts.write_bert(old, transformers.BertModel)[0].save_pretrained(old)
    flags = {"pooling_mode_cls_token": mode == "cls", "pooling_mode_max_tokens": mode == "max"}
    texts.write_sentence_files(old, flags | {"pooling_mode_mean_tokens": False}, prompts={"query": "ask: "})
    oracle = SentenceTransformer(str(old), device="cpu")
    oracle.save(str(new), create_model_card=False)
    for folder in export_models([str(old), str(new)], tmp_path / "exported", detector="base"):
        with text_model(folder) as model:
            assert_close(model.embed([QUERY], input_type="query"), oracle.encode_query([QUERY]))
            assert_close(model.embed(DOCUMENTS, input_type="document"), oracle.encode_document(DOCUMENTS))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (partial(texts.write_sentence_files, pooling={"pooling_mode": "lasttoken"}), "or max pooling, not lasttoken"),
        (partial(texts.write_sentence_files, pooling={}, modules=["Dense"]), "its Dense module is not supported"),
        (lambda folder: (folder / "modules.json").write_text(json.dumps({"a": 1})), "a JSON list of modules"),
        (lambda folder: (folder / "vocab.txt").unlink(), "no usable tokenizer"),
        (partial(texts.write_bert, hidden_act="relu"), "hidden_act is 'relu'"),
    ],
)
def test_a_checkpoint_that_would_give_wrong_answers_is_refused(tmp_path, spoil, message):
    texts.write_bert(tmp_path, transformers.BertModel)
    spoil(tmp_path)
    with pytest.raises(ModelError, match=message), text_model(tmp_path):
        pass
