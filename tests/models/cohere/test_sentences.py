"""From sound to sentence through the command, with a tiny model that has learnt a few samples by heart.

This proves the wiring of prompt, tokenizer and text, and says nothing about accuracy.
"""

import json

import pytest

from serving.cli import main
from tests.models.cohere.checkpoints import LESSONS, save_as_published, trained_oracle
from tests.models.firered import checkpoints as firered
from tests.oracles import SAMPLES, SENTENCES, join_samples, transcribe

pytestmark = pytest.mark.system  # trains a model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_as_published(trained_oracle(), tmp_path_factory.mktemp("models") / "cohere")


@pytest.fixture(autouse=True)
def whole_sentences(monkeypatch):
    """The model knows only whole samples, and has too few positions for that much Chinese if it were spoken fast."""
    monkeypatch.setattr("asr.pipeline.pace.FAST_TOKENS_PER_SECOND", 2.5)


@pytest.mark.parametrize(("lesson", "sentence"), LESSONS.items(), ids=str)
def test_it_says_what_it_learnt(capsys, model, lesson, sentence):
    name, language, punctuation = lesson
    switch = "--punctuation" if punctuation else "--no-punctuation"
    said = transcribe(capsys, name, model, "--detector", "none", "--language", language, switch)
    assert said.replace("\n", "") == sentence  # each sentence is a segment, and so a line


@pytest.mark.parametrize(
    "flags", [["--dtype", "int8"], ["--beam-size", "3"], ["--repetition-penalty", "1.05"]], ids=str
)
def test_other_ways_to_decode_say_the_same(capsys, model, flags):
    said = transcribe(capsys, "mandarin", model, "--detector", "none", "--language", "zh", *flags)
    assert said.replace("\n", "") == SENTENCES["mandarin"]


def test_by_default_a_small_whisper_times_the_words(capsys, model, base):
    printed = transcribe(capsys, "mandarin", model, "--word-timestamps", "--output-format", "json")
    words = [word for segment in json.loads(printed)["segments"] for word in segment["words"]]
    assert "".join(word["word"] for word in words).strip() == SENTENCES["mandarin"]
    segments = base.transcribe(SAMPLES / "mandarin.flac").segments
    assert (words[0]["start"], words[-1]["end"]) == pytest.approx((segments[0].start, segments[-1].end), abs=0.6)


def test_by_default_a_small_whisper_tells_the_language(capsys, model):
    transcript = json.loads(transcribe(capsys, "mandarin", model, "--output-format", "json"))
    assert (transcript["language"], transcript["text"]) == ("zh", SENTENCES["mandarin"])


def test_a_detector_that_lies_beside_the_model_is_the_one_used(capsys, model, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (tmp_path / "cohere").symlink_to(model)
    firered.save(firered.trained_oracle("lid"), tmp_path / "firered-lid")
    said = [transcribe(capsys, name, tmp_path / "cohere", "--detector", "firered-lid") for name in ("phrase", "word")]
    assert said == [SENTENCES["phrase"], LESSONS["word", "de", True]]  # the detector has learnt "word" as German


def test_a_long_recording_gets_times_from_its_pauses(capsys, model, tmp_path):
    names = ["phrase", "word"] * 4
    starts = join_samples(tmp_path / "long.wav", names, pause_seconds=4)
    flags = "--detector", "none", "--language", "en", "--output-format", "json"
    segments = json.loads(transcribe(capsys, tmp_path / "long.wav", model, *flags))["segments"]
    assert [each["text"].strip() for each in segments] == [SENTENCES[name] for name in names]
    assert [each["start"] for each in segments] == pytest.approx(starts, abs=0.5)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ([], "cannot detect the language"),
        (["--language", "sv"], "does not know Swedish"),
        (["--language", "en", "--word-timestamps", "--aligner", "none"], "cannot give word_timestamps"),
    ],
)
def test_what_it_cannot_do_is_refused(capsys, model, flags, reason):
    assert main([str(SAMPLES / "word.flac"), "--model", str(model), "--detector", "none", *flags]) == 2
    assert reason in capsys.readouterr().err
