"""A request, a batch's row and an evaluation's row all meet the defaults in one way."""

from types import SimpleNamespace

import pytest

from asr import Options
from serving.cli.evaluate import _options_for
from serving.http.transcription_request import parse_request
from serving.jobs.batch.inputs import list_items
from serving.jobs.batch.workers import LocalWorkers
from serving.manifest import read_manifest
from tests.serving.http.test_transcription_request import MODELS
from tests.serving.jobs.batches import write_manifest


def in_a_request(defaults, own, manifest):
    return parse_request(own, MODELS, defaults).options


def in_an_evaluation(defaults, own, manifest):
    return _options_for(next(read_manifest(manifest)), defaults, manifest)


def in_a_batch(defaults, own, manifest):
    echo = SimpleNamespace(speech_model=lambda: None, engines=1, transcribe=lambda _, options, **__: options)
    [item] = list_items(str(manifest), manifest.parent)
    return LocalWorkers(echo).submit(item, defaults).result()


@pytest.mark.parametrize("options_of", [in_a_request, in_a_batch, in_an_evaluation])
@pytest.mark.parametrize(
    ("defaults", "own", "expected"),
    [
        ({"language": "de"}, {"language": "fr"}, {"language": "fr"}),
        ({"language_per_window": True}, {"language": "fr"}, {"language": "fr"}),
        ({"task": "translate"}, {"to_language": "de"}, {"to_language": "de"}),
        ({"to_language": "de"}, {"task": "translate"}, {"task": "translate"}),
        ({"to_language": "de"}, {"task": "transcribe"}, {}),
        ({"to_language": "de"}, {"language": "en"}, {"language": "en", "to_language": "de"}),
        ({"hotwords": "Ada"}, {"hotwords": "Bo"}, {"hotwords": "Ada,Bo"}),
        ({"speakers": 2}, {"diarize": False}, {}),
        ({"speakers": 2}, {"diarize": True, "max_speakers": 4}, {"max_speakers": 4}),
        ({"max_speakers": 4}, {"diarize": True, "speakers": 6}, {"speakers": 6}),
        ({"max_speakers": 4}, {"diarize": True, "min_speakers": 2}, {"min_speakers": 2, "max_speakers": 4}),
        ({"max_speakers": 4}, {"diarize": True, "min_speakers": 5}, {"min_speakers": 5}),
        ({"min_speakers": 4}, {"diarize": True, "max_speakers": 3}, {"max_speakers": 3}),
        ({"channel_names": "Ada,Bo"}, {"split_channels": False}, {}),
        ({"beam_size": 5}, {"temperature": 0.4}, {"temperature": 0.4}),
        ({"temperature": 0.4}, {"beam_size": 5}, {"beam_size": 5}),
        ({"end": 60}, {"start": 90}, {"start": 90}),
        ({"start": 60}, {"end": 30}, {"end": 30}),
        ({"start": 10}, {"end": 30}, {"start": 10, "end": 30}),
    ],
)
def test_own_values_win_and_only_contradicted_defaults_give_way(tmp_path, options_of, defaults, own, expected):
    manifest = write_manifest(tmp_path / "list.jsonl", [{"audio": "a.wav", **own}])
    assert options_of(Options(**defaults), own, manifest) == Options(**expected)
