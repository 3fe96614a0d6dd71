"""Texts for the models that read text, and tiny checkpoints of such models with random weights."""

import json
from contextlib import contextmanager

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

import asr

EMBEDDER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "When does the ferry leave?"
DOCUMENTS = [
    "Bees keep their hive warm all winter by shivering.",
    "The last ferry leaves the harbour at half past nine.",
    "No.",
    "Der Zug nach Köln fällt heute aus; 明天的火车 is on time 🚂",
    "Stir the soup, taste it, and add a little salt.  " * 12 + "Serve hot.",
]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}


@contextmanager
def text_model(source, **settings):
    with asr.Transcriber({"model": source}, **{"exact": True, "threads": 1, "device": "cpu"} | settings) as transcriber:
        yield transcriber.text_models["model"]


def redrawn(model):
    """As first drawn, biases are zero and weights are so small that every input gives about the same output."""
    generator = torch.Generator().manual_seed(0)
    for name, parameter in model.named_parameters():
        is_gain = name.lower().endswith("norm.weight")
        parameter.data = is_gain + 0.2 * torch.randn(parameter.shape, generator=generator)
    return model.eval()


def write_bert(folder, architecture=transformers.BertForSequenceClassification, **changes):
    """Its tokenizer is only a vocab.txt of letters, as in the oldest checkpoints. Returns it and the model."""
    letters = sorted(set("".join([QUERY, *DOCUMENTS]).lower()) - {" "})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    model = redrawn(architecture(transformers.BertConfig(vocab_size=len(pieces), **SIZES | changes)))
    model.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(pieces), encoding="utf-8")
    return transformers.BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}), model


def write_xlm_roberta(folder):
    """A reranker with a unigram tokenizer. Returns both."""
    learner = Tokenizer(models.Unigram())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trainer = trainers.UnigramTrainer(vocab_size=120, special_tokens=special, unk_token="<unk>", show_progress=False)
    learner.train_from_iterator([QUERY, *DOCUMENTS, "< / >"], trainer)
    learner.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> </s> $B </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    config = transformers.XLMRobertaConfig(
        vocab_size=120, max_position_embeddings=514, type_vocab_size=1, num_labels=1, layer_norm_eps=0.01, **SIZES
    )
    model = redrawn(transformers.XLMRobertaForSequenceClassification(config))
    model.save_pretrained(folder)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=learner, pad_token="<pad>")
    tokenizer.save_pretrained(folder)
    return tokenizer, model


def write_sentence_files(folder, pooling, modules=("Transformer", "Pooling"), **general):
    """What sentence-transformers saves beside the weights."""
    paths = {"Transformer": "", "Pooling": "1_Pooling"}
    listed = [
        {
            "idx": index,
            "name": str(index),
            "path": paths.get(kind, kind),
            "type": f"sentence_transformers.models.{kind}",
        }
        for index, kind in enumerate(modules)
    ]
    files = {
        "modules.json": listed,
        "1_Pooling/config.json": {"word_embedding_dimension": SIZES["hidden_size"], **pooling},
        "config_sentence_transformers.json": general,
    }
    (folder / "1_Pooling").mkdir(exist_ok=True)
    for name, contents in files.items():
        (folder / name).write_text(json.dumps(contents))
