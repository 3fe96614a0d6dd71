"""The published Canary: `pytest -m published -k canary`, which also has it transcribe the samples."""

import pytest
from transformers import AutoProcessor

from asr import Transcriber
from asr.contract.family import Instruction
from tests.models.canary.checkpoints import PAIRS, prompt_of
from tests.recordings import path

pytestmark = pytest.mark.published


@pytest.fixture(scope="module")
def canary():
    with Transcriber("canary") as transcriber:
        yield transcriber


def test_the_prompt_is_a_space_and_then_the_published_template(canary):
    model, processor = canary._catalogue.families["canary"], AutoProcessor.from_pretrained("nvidia/canary-1b-v2")
    for language, to_language in PAIRS:
        instruction = Instruction(language=language, to_language=to_language)
        assert model.prompt(instruction, audio_rows=1).tokens == prompt_of(processor, instruction)


@pytest.mark.parametrize(
    ("sample", "to_language", "words"),
    [("science", "de", ("Sterne", "Vergangenheit")), ("spanish-family", "en", ("family", "week"))],
)
def test_each_translated_sentence_has_the_times_of_the_spoken_one(canary, sample, to_language, words):
    spoken, translated = (canary.transcribe(path(sample), to_language=each).segments for each in (None, to_language))
    assert [(each.start, each.end) for each in translated] == [(each.start, each.end) for each in spoken]
    assert all(word in segment.text for word, segment in zip(words, translated, strict=True))
