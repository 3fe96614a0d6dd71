"""From sound to sentence, with a tiny model that has learnt a few samples. This tests the wiring, not accuracy."""

import json

import pytest

from serving.cli import main
from tests.models.funasr.reference import trained
from tests.oracles import SAMPLES, SENTENCES, transcribe

pytestmark = pytest.mark.system  # trains a model

MANDARIN = "你好，今天天气很好，我们一起去北京看朋友。 谢谢你。"  # it has learnt a pause mark where the space is


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    reference = trained(tmp_path_factory.mktemp("original"))
    return {"original": reference.save(), "native": reference.save_native(tmp_path_factory.mktemp("native"))}


@pytest.mark.parametrize("layout", ["original", "native"])
@pytest.mark.parametrize(
    ("name", "flags", "sentence"),
    [
        ("phrase", [], SENTENCES["phrase"]),
        ("mandarin", [], MANDARIN),
        ("word", [], "Yes."),
        ("word", ["--language", "Japanese"], "はい。"),
        ("word", ["--no-itn"], "yes"),
        ("word", ["--hotwords", "Jess"], "Jess."),
    ],
)
def test_it_says_what_it_learnt(capsys, folders, layout, name, flags, sentence):
    assert transcribe(capsys, name, folders[layout], *flags).replace("\n", " ") == sentence


@pytest.mark.parametrize("flags", [["--dtype", "int8"], ["--beam-size", "3"]], ids=str)
def test_other_ways_to_decode_say_the_same(capsys, folders, flags):
    assert transcribe(capsys, "phrase", folders["original"], *flags) == SENTENCES["phrase"]


@pytest.mark.parametrize(("name", "sentence"), [("phrase", SENTENCES["phrase"]), ("mandarin", MANDARIN)])
def test_the_ctc_head_times_every_word(capsys, folders, name, sentence):
    printed = transcribe(capsys, name, folders["original"], "--word-timestamps", "--output-format", "json")
    transcript = json.loads(printed)
    words = [word for segment in transcript["segments"] for word in segment["words"]]
    assert "".join(word["word"] for word in words).strip() == sentence
    times = [word[edge] for word in words for edge in ("start", "end")]
    assert times == sorted(times) and 0 <= times[0] < times[-1] <= transcript["duration"]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [(["--word-timestamps", "--aligner", "none"], "word_timestamps"), (["--language", "ko"], "Korean")],
)
def test_what_it_cannot_do_is_refused(capsys, folders, flags, reason):
    assert main([str(SAMPLES / "word.flac"), "--model", str(folders["native"]), *flags]) == 2
    assert reason in capsys.readouterr().err
