"""From sound to sentence, with a tiny model that has learnt a few samples. This tests the wiring, not accuracy."""

import json

import pytest

from tests.models.firered_llm.reference import LESSONS, trained
from tests.oracles import transcribe

pytestmark = pytest.mark.system  # trains a model


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    reference = trained(tmp_path_factory.mktemp("original"))
    return {"original": reference.save(), "merged": reference.save_merged(tmp_path_factory.mktemp("merged"))}


@pytest.mark.parametrize("layout", ["original", "merged"])
@pytest.mark.parametrize("name", LESSONS)
def test_it_says_what_it_learnt(capsys, folders, layout, name):
    assert transcribe(capsys, name, folders[layout]) == LESSONS[name]


def test_int8_says_the_same(capsys, folders):
    assert transcribe(capsys, "phrase", folders["original"], "--dtype", "int8") == LESSONS["phrase"]


def test_the_aligner_times_its_words(capsys, folders):
    printed = transcribe(capsys, "phrase", folders["merged"], "--word-timestamps", "--output-format", "json")
    words = [word for segment in json.loads(printed)["segments"] for word in segment["words"]]
    assert [word["word"].strip() for word in words] == LESSONS["phrase"].split()
    assert all(word["start"] < word["end"] for word in words)


def test_a_prompt_is_reported_as_unused(capsys, folders):
    printed = transcribe(capsys, "word", folders["merged"], "--prompt", "Jess", "--output-format", "json")
    assert "takes no prompt" in json.dumps(json.loads(printed)["warnings"])
