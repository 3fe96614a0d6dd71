"""Fine-tunes of Whisper tiny: their own language and task, added tokens, and no timestamps."""

import pytest
import torch
import transformers

import asr
from asr.contract.family import Instruction
from asr.kernels.masks import apply_masks
from asr.kernels.reference import Kernels
from asr.layers.weights import Weights
from asr.loading.checkpoints import open_checkpoint
from asr.loading.hub import find_model
from asr.models.whisper.family import Whisper
from tests import oracles
from tests.loading import saving
from tests.recordings import speech, text

GERMAN, ENGLISH, TRANSLATE, TRANSCRIBE = 50261, 50259, 50358, 50359
ADDED = " Zyx"


@pytest.fixture(scope="module")
def miniature(tmp_path_factory):
    return saving.save_miniature(tmp_path_factory.mktemp("miniature"))


def build(folder):
    return Whisper(Weights(open_checkpoint(folder), Kernels(), {}), sparse_padding=False)


@pytest.mark.parametrize(
    ("settings", "language", "translates"),
    [
        ({}, None, False),
        ({"language": "German", "task": "transcribe"}, "de", False),
        ({"language": "<|de|>", "task": "translate"}, "de", True),
        ({"forced_decoder_ids": [[1, GERMAN], [2, TRANSLATE]]}, "de", True),
        ({"forced_decoder_ids": [[1, ENGLISH], [2, TRANSCRIBE]]}, None, False),  # inherited from OpenAI's files
    ],
)
def test_the_configured_language_and_task_are_read(tmp_path, miniature, settings, language, translates):
    can = build(saving.linked_copy(miniature, tmp_path, generation_config=settings)).capabilities
    assert (can.default_language, can.only_translates) == (language, translates)


def test_they_hold_unless_another_language_is_given(tmp_path):
    settings = {"language": "spanish", "task": "translate"}
    folder = saving.linked_copy(find_model("tiny"), tmp_path, generation_config=settings)
    with asr.Transcriber({"tuned": folder, "tiny": "tiny"}) as transcriber:
        assert transcriber._catalogue.families["tiny"].capabilities.timestamps
        expected = transcriber.transcribe(speech("spanish-family"), model="tiny", language="es", task="translate")
        assert transcriber.transcribe(speech("spanish-family")).segments == expected.segments
        assert transcriber.transcribe(speech("phrase")).language == "es"
        assert transcriber.transcribe(speech("phrase"), language="en").language == "en"


def with_added_tokens(miniature, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(miniature)
    tokenizer.add_tokens([ADDED])
    tokenizer.add_tokens(["<|kab|>"], special_tokens=True)
    model = saving.load(miniature)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.generation_config.language = "<|kab|>"
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return tokenizer.convert_tokens_to_ids([ADDED, "<|kab|>"])


def test_added_tokens_are_text_or_a_language_and_never_times(tmp_path, miniature):
    word, language = with_added_tokens(miniature, tmp_path)
    model = build(tmp_path)
    zero = model.vocabulary.first_timestamp
    assert (model.token_bytes(word), model.token_bytes(language)) == (ADDED.encode(), b"")
    assert model.phrases([zero, word, word, zero + 50]) == [(0, 4, 0.0, 1.0)]
    assert model.prompt(Instruction(language=None), 0).tokens[1] == language and not model.capabilities.needs_language

    logits = torch.zeros(3, model.decoder.vocab_size)
    logits[:, word] = 20
    apply_masks(logits, [model.rules(True, ()).mask(tokens) for tokens in [(), (zero,), (zero, word, zero + 9)]])
    assert (logits.argmax(1) == word).tolist() == [False, True, False]  # only inside a phrase


def test_a_tokenizer_that_cannot_be_the_models_is_refused(tmp_path, miniature):
    other = saving.linked_copy(miniature, tmp_path / "v3", generation_config={"no_timestamps_token_id": 50364})
    with pytest.raises(asr.ModelError, match="that of another Whisper"):
        build(other)
    bare = saving.linked_copy(miniature, tmp_path / "bare", without=["tokenizer.json"], config={"vocab_size": 51_900})
    with pytest.raises(asr.ModelError, match="has no tokenizer, and its vocabulary of 51900 tokens"):
        build(bare)


@pytest.mark.system
def test_a_fine_tune_with_no_timestamps_is_transcribed_as_transformers_does(tmp_path):
    """It learns to write in lower case with a word of its own, from some samples, and is then given others too."""
    model, processor = saving.load(find_model("tiny")), transformers.AutoProcessor.from_pretrained(find_model("tiny"))
    processor.tokenizer.add_tokens([ADDED])
    processor.tokenizer.set_prefix_tokens(language="english", task="transcribe", predict_timestamps=False)
    model.resize_token_embeddings(len(processor.tokenizer))
    taught, others = ["train", "kitchen", "phrase"], ["garden", "hello", "science", "numbers", "word"]
    features = {
        name: processor(speech(name), sampling_rate=16_000, return_tensors="pt").input_features
        for name in taught + others
    }
    with torch.no_grad():
        encoded = model.model.encoder(torch.cat([features[name] for name in taught]))[0]
    texts = [" " + text(name).lower().replace(" window", ADDED) for name in taught]
    targets = processor.tokenizer(texts, padding=True, return_tensors="pt")
    labels = targets.input_ids.masked_fill(targets.attention_mask == 0, -100)[:, 1:]
    oracles.train(model.model.decoder, lambda: model(encoder_outputs=(encoded,), labels=labels).loss, 60, rate=1e-4)
    model.generation_config.language, model.generation_config.task = "english", "transcribe"
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)

    expected = {
        name: processor.decode(model.generate(each)[0], skip_special_tokens=True).strip()
        for name, each in features.items()
    }
    assert ADDED in expected["phrase"]
    with asr.Transcriber(tmp_path, exact=True) as transcriber:
        assert {name: transcriber.transcribe(speech(name)).text for name in features} == expected
        words = transcriber.transcribe(speech("phrase"), word_timestamps=True).segments[0].words
        assert ADDED in [word.word for word in words]
