"""From sound to sentence, with a tiny model that has learnt two samples by heart. This says nothing about accuracy."""

import pytest

from asr import Transcriber
from tests.models.cohere2.checkpoints import LESSONS, save, trained_oracle
from tests.oracles import SAMPLES, SENTENCES, join_samples

pytestmark = pytest.mark.system  # trains a model


@pytest.fixture(scope="module")
def transcriber(tmp_path_factory):
    with Transcriber(save(trained_oracle(), tmp_path_factory.mktemp("cohere2")), threads=1) as it:
        yield it


@pytest.mark.parametrize("options", [{}, {"beam_size": 3, "hotwords": ["Sayso"]}], ids=str)
def test_it_says_what_it_learnt_in_the_given_language(transcriber, options):
    for (name, language), sentence in LESSONS.items():
        assert transcriber.transcribe(SAMPLES / f"{name}.flac", language=language, **options).text == sentence


def test_a_small_whisper_tells_the_language_and_times_the_words_of_a_long_recording(transcriber, tmp_path):
    names = ["phrase", "word", "phrase"]
    starts = join_samples(tmp_path / "long.wav", names, pause_seconds=14)
    transcript = transcriber.transcribe(tmp_path / "long.wav", word_timestamps=True)
    assert transcript.language == "en"
    assert [each.text.strip() for each in transcript.segments] == [SENTENCES[name] for name in names]
    assert [each.words[0].start for each in transcript.segments] == pytest.approx(starts, abs=0.6)
