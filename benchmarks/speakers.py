"""Diarization: its error rate beside sherpa-onnx's, counts and words in hard conversations, and the time it adds.

python -m benchmarks.speakers SPEECH_FOLDER --speaker-model CAMPPLUS.onnx --trials der words time

The peer needs `pip install sherpa-onnx`. `tests.speaker_weights.export` makes an export that both can read.
"""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

import asr
from asr.audio import SAMPLE_RATE, Recording
from asr.engine.requests import Priority
from asr.loading.speaker_files import find_speaker_models
from benchmarks.audio import samples_of
from benchmarks.conversations import Conversation, conversations
from benchmarks.harness import run, timed
from serving.evaluation import der
from serving.manifest import read_manifest

CALL_SECONDS = 120
TIMED_ROUNDS = 3


def error_rates(speech: Path, settings: asr.Settings) -> None:
    import sherpa_onnx as sherpa

    segmentation, embedding = map(str, find_speaker_models(settings))
    with tempfile.TemporaryDirectory() as folder:
        pyannote = sherpa.OfflineSpeakerSegmentationPyannoteModelConfig(model=_for_the_peer(segmentation, folder))
        peer = sherpa.OfflineSpeakerDiarization(
            sherpa.OfflineSpeakerDiarizationConfig(
                segmentation=sherpa.OfflineSpeakerSegmentationModelConfig(pyannote=pyannote),
                embedding=sherpa.SpeakerEmbeddingExtractorConfig(model=embedding),
                clustering=sherpa.FastClusteringConfig(),
            )
        )
    diarizer = asr.Transcriber("tiny", settings)._diarizer  # which needs an engine, and none of its speech models

    def ours(audio: Path) -> list[asr.Turn]:
        turns = asyncio.run(diarizer.diarize(partial(Recording, audio), 0, 1, 100, Priority.LONG)).turns
        return [asr.Turn(start, end, str(speaker)) for start, end, speaker in turns]

    def theirs(audio: Path) -> list[asr.Turn]:
        turns = peer.process(samples_of(audio)).sort_by_start_time()
        return [asr.Turn(turn.start, turn.end, str(turn.speaker)) for turn in turns]

    rows = list(read_manifest(speech / "speakers.jsonl"))
    references = [der.read_rttm(speech / row.fields["rttm"], row.audio.stem) for row in rows]
    for name, system in (("Sayso", ours), ("sherpa-onnx", theirs)):
        heard = [system(row.audio) for row in rows]
        errors = list(map(der.count_speaker_errors, references, heard))
        right = sum(
            len({t.speaker for t in turns}) == row.fields["speakers"] for turns, row in zip(heard, rows, strict=True)
        )
        print(f"{name}: DER {der.error_rate(errors):.1f}, the count right in {right} of {len(rows)}")
        for source in dict.fromkeys(row.fields["source"] for row in rows):
            own = [each for each, row in zip(errors, rows, strict=True) if row.fields["source"] == source]
            print(f"  {source}: {der.error_rate(own):.1f}")


def _for_the_peer(segmentation: str, folder: str) -> str:
    """Return a copy of the segmentation model with the facts that sherpa-onnx reads from its metadata."""
    import onnx

    facts = {"sample_rate": 16_000, "window_size": 160_000, "receptive_field_size": 991, "receptive_field_shift": 270}
    facts |= {"num_speakers": 3, "powerset_max_classes": 2, "num_classes": 7}
    model = onnx.load(segmentation)
    onnx.helper.set_model_props(model, {name: str(value) for name, value in facts.items()})
    onnx.save(model, path := f"{folder}/segmentation.onnx")
    return path


def words_by_speaker(transcript: asr.Transcript, truth: Conversation) -> Counter[tuple[str, str]]:
    """Count the words by who said them, and by the speaker whom they were given."""
    words = [word for segment in transcript.segments for word in segment.words]
    return Counter((truth.speaker_of(word), word.speaker or "") for word in words)


def right_words(counts: Counter[tuple[str, str]]) -> int:
    true, given = ({pair[side] for pair in counts} for side in (0, 1))
    table = np.array([[counts[one, other] for other in given] for one in true])
    return int(table[linear_sum_assignment(table, maximize=True)].sum())


def word_speakers(talks: Iterable[Conversation], transcriber: asr.Transcriber) -> None:
    right = total = 0
    for truth in talks:
        transcript = transcriber.transcribe(truth.samples, language="en", diarize=True)
        counts = words_by_speaker(transcript, truth)
        right, total = right + right_words(counts), total + counts.total()
        found, people = (len({turn.speaker for turn in each.turns}) for each in (transcript, truth))
        print(f"{found} speakers of {people}; {right_words(counts)} of {counts.total()} words right", flush=True)
    print(f"{right / total:.1%} of {total} words right")


def added_time(talk: Conversation, transcriber: asr.Transcriber) -> None:
    call = talk.samples[: CALL_SECONDS * SAMPLE_RATE]
    transcriber.transcribe(call[: 20 * SAMPLE_RATE], language="en", diarize=True)
    rounds = [
        [timed(transcriber.transcribe, call, language="en", diarize=diarize)[0] for diarize in (False, True)]
        for _ in range(TIMED_ROUNDS)
    ]
    plain, diarized = np.median(rounds, axis=0)
    print(f"a call of {CALL_SECONDS} s: {plain:.2f} s without, {diarized:.2f} s with: {diarized / plain - 1:+.0%}")


def main(
    speech: Path,
    *,
    speaker_model: str | None = None,
    model: str = "parakeet",
    trials: tuple[Literal["der", "words", "time"], ...] = ("der", "words", "time"),
    voices: Literal["tuning", "held-out"] = "held-out",
    count: int = 10,
) -> None:
    settings = asr.Settings(speaker_model=speaker_model)
    if "der" in trials:
        error_rates(speech, settings)
    if {*trials} & {"words", "time"}:
        with asr.Transcriber(model, settings) as transcriber:
            if "words" in trials:
                word_speakers(conversations(speech, voices, count), transcriber)
            if "time" in trials:
                added_time(next(conversations(speech, voices, 1)), transcriber)


if __name__ == "__main__":
    run(main)
