"""From sound to sentence through the command, with tiny models that have learnt a few samples by heart.

This proves the wiring of dictionary, text and times, and says nothing about accuracy.
"""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from asr import OptionError, Transcriber
from tests.models.firered.checkpoints import LESSONS, save, second, trained_oracle
from tests.oracles import sample, transcribe

pytestmark = pytest.mark.system  # trains a model


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {kind: save(trained_oracle(kind), tmp_path_factory.mktemp(kind)) for kind in ("v1", "v2", "lid")}


@pytest.fixture(scope="module")
def transcriber(models):
    with Transcriber(models, detector=str(models["lid"]), memory_budget="3GB", threads=1) as transcriber:
        yield transcriber


@pytest.mark.parametrize("name", LESSONS)
def test_the_first_version_writes_capitals_and_the_second_does_not(capsys, models, name):
    assert transcribe(capsys, name, models["v1"]) == LESSONS[name]
    assert transcribe(capsys, name, models["v2"]) == LESSONS[name].lower()


def test_int8_says_the_same(capsys, models):
    assert transcribe(capsys, "mandarin", models["v2"], "--dtype", "int8") == LESSONS["mandarin"]


@pytest.mark.parametrize("name", ["phrase", "mandarin"])
def test_words_and_their_times_are_the_makers(capsys, models, name):
    config = second.FireRedAsr2Config(use_gpu=False, return_timestamp=True)
    makers = second.FireRedAsr2.from_pretrained("aed", str(models["v2"]), config)
    [expected] = makers.transcribe([name], [(16_000, sample(name) * 32768)])
    printed = transcribe(capsys, name, models["v2"], "--exact", "--word-timestamps", "--no-vad", "-f", "json")
    words = [word for segment in json.loads(printed)["segments"] for word in segment["words"]]
    texts, starts, ends = zip(*expected["timestamp"], strict=True)
    assert tuple(word["word"].strip() for word in words) == texts
    assert [word["end"] for word in words] == pytest.approx(ends, abs=0.002)
    # The makers start a word where the one before ends, even across a pause. We leave the pause out.
    pulled_back = [min(word["start"], end) for word, end in zip(words, [math.inf, *ends], strict=False)]
    assert pulled_back == pytest.approx(starts, abs=0.002)


def test_the_detector_serves_several_models_at_once(transcriber):
    jobs = [(name, kind) for name in LESSONS for kind in ("v1", "v2")]
    with ThreadPoolExecutor(len(jobs)) as pool:
        transcripts = list(pool.map(lambda job: transcriber.transcribe(sample(job[0]), model=job[1]), jobs))
    assert [each.text.upper() for each in transcripts] == [LESSONS[name] for name, _ in jobs]
    assert [each.language for each in transcripts[:2] + transcripts[-2:]] == ["en", "en", "zh", "zh"]


def test_the_aligner_times_the_words_of_the_first_version(transcriber):
    segments = transcriber.transcribe(sample("phrase"), model="v1", word_timestamps=True).segments
    words = [word for segment in segments for word in segment.words]
    assert [word.word.strip() for word in words] == LESSONS["phrase"].split()
    assert all(word.start < word.end for word in words)


def test_what_they_cannot_do_is_refused(transcriber):
    with pytest.raises(OptionError, match="lid only tells languages"):
        transcriber.transcribe(sample("word"), model="lid")
