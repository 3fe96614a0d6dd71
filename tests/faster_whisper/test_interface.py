"""The drop-in's names, signatures and helpers, against faster-whisper itself."""

import dataclasses
import importlib
import inspect
import io
import subprocess
import sys

import faster_whisper as theirs
import numpy as np
import pytest
import tokenizers

import asr
import asr.faster_whisper as ours
from asr.loading.hub import find_files
from asr.loading.registry import short_names
from tests import recordings
from tests.recordings import RATE, join, silence, speech

TALK = join(silence(3), speech("garden"), silence(4), speech("train", "kitchen"), silence(3))


def both(name):
    module, _, attributes = name.partition(":")
    found = [importlib.import_module(f"{package.__name__}.{module}") for package in (ours, theirs)]
    for attribute in attributes.split("."):
        found = [getattr(each, attribute) for each in found]
    return found


@pytest.mark.parametrize(
    "name",
    [
        *(f"transcribe:WhisperModel.{method}" for method in ("__init__", "transcribe", "detect_language")),
        *(f"transcribe:BatchedInferencePipeline.{method}" for method in ("__init__", "transcribe")),
        *(f"transcribe:{result}" for result in ("Segment", "Word", "TranscriptionInfo", "TranscriptionOptions")),
        *(f"vad:{name}" for name in ("VadOptions", "get_speech_timestamps", "collect_chunks")),
        *("audio:decode_audio", "utils:download_model", "utils:format_timestamp"),
    ],
)
def test_the_parameters_and_defaults_are_the_same_and_in_the_same_order(name):
    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return [(each.name, each.kind, np.array(each.default).tolist()) for each in found]

    assert parameters(both(name)[0]) == parameters(both(name)[1])


def test_the_names_of_models_languages_and_exports_are_the_same():
    assert set(theirs.__all__) <= set(ours.__all__) and ours.__version__ == theirs.__version__
    assert set(ours.tokenizer._LANGUAGE_CODES) == set(theirs.tokenizer._LANGUAGE_CODES)
    assert ours.utils._MODELS == theirs.utils._MODELS and ours.available_models() == theirs.available_models()
    assert set(ours.available_models()) <= set(short_names())


@pytest.mark.parametrize(("model", "language"), [("base", "fr"), ("base", "zh"), ("tiny.en", None)])
def test_the_tokenizer_gives_the_same_tokens_and_texts(model, language):
    vocabulary = tokenizers.Tokenizer.from_file(
        str(find_files(f"openai/whisper-{model}", ["tokenizer.json"]) / "tokenizer.json")
    )
    found, expected = (kind(vocabulary, bool(language), "translate", language) for kind in both("tokenizer:Tokenizer"))
    said = " L'été, c'est 3.5 mois… 今天天气很好 ♪ 😀!"
    tokens = [expected.timestamp_begin, *expected.encode(said), 246, 526, expected.timestamp_begin + 77, expected.eot]
    for name in (name for name in dir(expected) if not name.startswith("_")):
        values = [getattr(each, name) for each in (found, expected)]
        if inspect.ismethod(values[1]):
            values = [method(said if name == "encode" else tokens) for method in values]
        assert values[0] == values[1], name
    suppressed, expected_suppressed = both("transcribe:get_suppressed_tokens")
    for given in ([-1], [13], [-1, 13], []):
        assert suppressed(found, given) == expected_suppressed(expected, list(given))
    with pytest.raises(ValueError, match="elvish"):
        type(found)(vocabulary, True, "transcribe", "elvish")


def test_a_model_that_faster_whisper_has_downloaded_is_used_with_no_network(tmp_path):
    repository = tmp_path / "models--Systran--faster-whisper-small"
    (folder := repository / "snapshots" / "abc").mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
    for name in ("model.bin", "vocabulary.txt"):
        (folder / name).touch()
    assert ours.download_model("small", cache_dir=tmp_path, local_files_only=True) == str(folder)
    assert ours.download_model("small", cache_dir=tmp_path, local_files_only=True, revision="abc") == str(folder)
    with pytest.raises(asr.ModelError, match="openai/whisper-base has not been downloaded, and local_files_only"):
        ours.download_model("base", cache_dir=tmp_path, local_files_only=True)


@pytest.mark.parametrize("arguments", [(0,), (59.9996,), (61.5, True, ","), (3600,), (400_000.123,)])
def test_time_stamps(arguments):
    assert ours.format_timestamp(*arguments) == theirs.format_timestamp(*arguments)


@pytest.mark.parametrize("arguments", [(), (8000,), (RATE, True), (44_100, True)], ids=str)
def test_audio_decodes_to_the_same_samples(tmp_path, arguments):
    samples = recordings.channels(speech("phrase"), speech("word")) if arguments else speech("phrase")
    path = recordings.write(tmp_path / "talk.wav", samples)
    expected = theirs.decode_audio(str(path), *arguments)
    for source in (path, io.BytesIO(path.read_bytes())):
        np.testing.assert_allclose(ours.decode_audio(source, *arguments), expected, atol=1e-4)
    with pytest.raises(asr.InputError):
        ours.decode_audio(io.BytesIO(b"no audio"), *arguments)


@pytest.mark.parametrize("settings", [{}, {"min_silence_duration_ms": 1500, "speech_pad_ms": 2500}], ids=str)
def test_speech_is_found_in_the_same_places(settings):
    found, expected = (function(TALK, **settings) for function in both("vad:get_speech_timestamps"))
    edges = [[[chunk["start"], chunk["end"]] for chunk in chunks] for chunks in (found, expected)]
    np.testing.assert_allclose(*edges, atol=0.25 * RATE)
    (arrays, details), (expected_arrays, expected_details) = (
        function(TALK, found, max_duration=60) for function in both("vad:collect_chunks")
    )
    assert details == expected_details and np.array_equal(arrays, expected_arrays)


def test_long_speech_is_split_and_none_of_it_is_lost():
    whole = ours.vad.get_speech_timestamps(TALK)
    parts = ours.vad.get_speech_timestamps(TALK, dataclasses.replace(ours.vad.VadOptions(), max_speech_duration_s=5))
    assert max(part["end"] - part["start"] for part in parts) <= 5 * RATE
    assert ours.vad.speech_samples(parts) == ours.vad.speech_samples(whole)
    assert all(len(array) <= 10 * RATE for array in ours.vad.collect_chunks(TALK, parts, max_duration=10)[0])


@pytest.mark.system
def test_an_installed_command_runs_with_its_imports_redirected(tmp_path):
    (tmp_path / "tool-1.dist-info").mkdir()
    (tmp_path / "tool-1.dist-info" / "METADATA").write_text("Name: tool\nVersion: 1\n")
    (tmp_path / "tool-1.dist-info" / "entry_points.txt").write_text("[console_scripts]\ntool = tool:main\n")
    (tmp_path / "tool.py").write_text(
        "import sys\nfrom faster_whisper.transcribe import Segment\n"
        "def main():\n    print(Segment.__module__, sys.argv, 'ctranslate2' in sys.modules)\n"
    )
    command = [sys.executable, "-m", "asr.faster_whisper", "tool", "--flag"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert printed == "asr.faster_whisper.results ['tool', '--flag'] False\n"
