"""Seconds for each feature through Python, HTTP and the command, on English recordings.

python -m benchmarks.features CLIP LONG_FILE

Python and the server are warm, and cannot hit their encoder cache. The command is a whole process, with its loading.
"""

import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import asr
from asr.loading import disk_cache
from benchmarks.harness import run, timed
from tests.servers import Server

FEATURES: dict[str, dict[str, Any]] = {
    "plain": {},
    "words": {"word_timestamps": True},
    "hotwords": {"hotwords": ["Kubernetes", "Okonkwo", "metoprolol"]},
    "diarize": {"diarize": True},
    "redact": {"redact": ["names", "numbers"]},
    "align": {},
    "translate": {"to_language": "de"},
    "best": {"model": "best"},
}

Interface = Callable[[Path, dict[str, Any]], object]  # given a recording and options, of which `text` is a file


def _variables(speaker_model: str | None) -> dict[str, str]:
    named = {"TRANSCRIBE_SPEAKER_MODEL": speaker_model} if speaker_model else {}
    return {"TRANSCRIBE_CACHE_DIR": str(disk_cache.folder()), **named}


@contextmanager
def python(speaker_model: str | None) -> Iterator[Interface]:
    with asr.Transcriber(encoder_cache=0, speaker_model=speaker_model) as transcriber:
        yield lambda audio, options: transcriber.transcribe(audio, **options)


@contextmanager
def http(speaker_model: str | None) -> Iterator[Interface]:
    def post(audio: Path, options: dict[str, Any]) -> object:
        fields = options | ({"text": options["text"].read_text()} if "text" in options else {})
        route = "alignments" if "text" in options else "transcriptions"
        reply = server.http.post(f"/v1/audio/{route}", data=fields, files={"file": audio.read_bytes()}, timeout=None)
        return reply.raise_for_status()

    with Server(
        "--model", "auto", "--model", "best", "--encoder-cache", "0", environment=_variables(speaker_model)
    ) as server:
        yield post


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _command(variables: dict[str, str], audio: Path, options: dict[str, Any]) -> object:
    arguments = ["align", audio, options["text"]] if "text" in options else [audio]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if name != "text":
            arguments += [flag] if value is True else [f"{flag}={each}" for each in _listed(value)]
    program = [sys.executable, "-m", "serving.cli"]
    return subprocess.run([*program, *arguments], check=True, capture_output=True, env=variables)


@contextmanager
def command(speaker_model: str | None) -> Iterator[Interface]:
    yield partial(_command, os.environ | _variables(speaker_model))


def main(
    *recordings: Path, features: tuple[str, ...] = tuple(FEATURES), rounds: int = 1, speaker_model: str | None = None
) -> None:
    """The first recording warms each feature up, so it should be the shortest. Features take turns in each round."""
    with TemporaryDirectory() as folder:
        texts = {audio: Path(folder, f"{index}.txt") for index, audio in enumerate(recordings)}
        with python(speaker_model) as transcribe:
            for audio, path in texts.items():
                path.write_text(transcribe(audio, {}).text)

        def options(feature: str, audio: Path) -> dict[str, Any]:
            return {"text": texts[audio]} if feature == "align" else FEATURES[feature]

        for interface in (python, http, command):
            with interface(speaker_model) as call:
                for feature in features:
                    call(recordings[0], options(feature, recordings[0]))
                seconds = defaultdict(list)
                for _, audio, feature in product(range(rounds), recordings, features):
                    seconds[feature, audio].append(timed(call, audio, options(feature, audio))[0])
            for feature in features:
                medians = (f"{median(seconds[feature, audio]):7.2f}" for audio in recordings)
                print(f"{interface.__name__:<9}{feature:<11}", *medians, flush=True)


if __name__ == "__main__":
    run(main)
