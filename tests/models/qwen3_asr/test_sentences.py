"""From sound to sentence, with a tiny model that has learnt two samples by heart. This says nothing about accuracy."""

import pytest

from asr import Transcriber
from tests.models.qwen3_asr.checkpoints import save_as_makers, trained_oracle
from tests.oracles import SAMPLES, SENTENCES, join_samples

pytestmark = pytest.mark.system  # trains a model


@pytest.fixture(scope="module")
def transcriber(tmp_path_factory):
    with Transcriber(save_as_makers(trained_oracle(), tmp_path_factory.mktemp("qwen3-asr")), threads=1) as it:
        yield it


@pytest.mark.parametrize("options", [{}, {"language": "en"}, {"beam_size": 3, "hotwords": ["Sayso"]}], ids=str)
def test_it_says_what_it_learnt(transcriber, options):
    transcript = transcriber.transcribe(SAMPLES / "phrase.flac", **options)
    assert (transcript.language, transcript.text) == ("en", SENTENCES["phrase"])


def test_it_names_each_windows_language_and_a_small_whisper_times_the_words(transcriber, tmp_path):
    starts = join_samples(tmp_path / "long.wav", ["phrase", "word", "phrase"], pause_seconds=14)
    segments = transcriber.transcribe(tmp_path / "long.wav", word_timestamps=True).segments
    english = "en", SENTENCES["phrase"]
    assert [(each.language, each.text.strip()) for each in segments] == [english, ("de", "ja."), english]
    assert [each.words[0].start for each in segments] == pytest.approx(starts, abs=0.6)
