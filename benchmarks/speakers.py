"""Diarization: its error rate beside sherpa-onnx's, words' speakers, the time that it adds, and an hour's recording.

python -m benchmarks.speakers SPEECH_FOLDER --speaker-model CAMPPLUS.onnx --trials der words time hour

The peer needs `pip install sherpa-onnx`. `tests.speaker_weights.export` makes an export that both can read.
"""

import asyncio
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment

import asr
from asr.audio import SAMPLE_RATE, Recording
from asr.engine.requests import Priority
from asr.loading.speaker_files import find_speaker_models
from benchmarks import conversations
from benchmarks.audio import samples_of
from benchmarks.conversations import Conversation, Readers
from benchmarks.harness import run, timed
from serving.cli.trial import run_trial
from serving.evaluation import der
from serving.manifest import Row, read_manifest

CONVERSATIONS = 9
ABSENT_MINUTES = (5, 57)  # of the hour, for the speaker who returns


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
    """Count the words by who speaks in their last tenth of a second or so, and by the speaker whom they were given."""
    words = [word for segment in transcript.segments for word in segment.words]
    return Counter((truth.speaker_at(max((w.start + w.end) / 2, w.end - 0.15)), w.speaker or "") for w in words)


def right_words(counts: Counter[tuple[str, str]]) -> int:
    true, given = ({pair[side] for pair in counts} for side in (0, 1))
    table = np.array([[counts[one, other] for other in given] for one in true])
    return int(table[linear_sum_assignment(table, maximize=True)].sum())


def word_speakers(readers: Readers, transcriber: asr.Transcriber) -> None:
    for name, turns, quick in (("whole clips", 8, False), ("turns of 0.5 to 4 s", 24, True)):
        right = total = right_counts = same_texts = 0
        for seed in range(CONVERSATIONS):
            truth = conversations.conversation(readers, speakers := 2 + seed % 3, turns, seed, quick)
            transcript = transcriber.transcribe(truth.samples, language="en", diarize=True)
            counts = words_by_speaker(transcript, truth)
            right, total = right + right_words(counts), total + counts.total()
            right_counts += len({segment.speaker for segment in transcript.segments}) == speakers
            same_texts += transcript.text == transcriber.transcribe(truth.samples, language="en").text
        print(f"{name}: {100 * right / total:.1f}% of {total} words right;", end=" ")
        print(f"of {CONVERSATIONS}, {right_counts} have the right count and {same_texts} the same text as without")


def added_time(speech: Path, readers: Readers, transcriber: asr.Transcriber) -> None:
    talk = conversations.conversation(readers, 4, 40, seed=0).samples
    files = [row.audio for row in read_manifest(speech / "long.jsonl")]
    transcriber.transcribe(talk[: 20 * SAMPLE_RATE], diarize=True)
    for name, audios in (("long.jsonl", files), (f"a conversation of {len(talk) / SAMPLE_RATE:.0f} s", [talk])):
        seconds = {False: 0.0, True: 0.0}
        for audio in audios:
            for diarize in seconds:
                seconds[diarize] += timed(transcriber.transcribe, audio, language="en", diarize=diarize)[0]
        plain, diarized = seconds.values()
        print(f"{name}: {plain:.1f} s without, {diarized:.1f} s with: {diarized / plain - 1:+.0%}")


def hour(readers: Readers, model: str, settings: asr.Settings) -> None:
    """The readers' clips come round again and again, except that the one who returns says new ones."""
    generator = np.random.default_rng(0)
    returning, *others = sorted(readers, key=lambda name: -len(readers[name]))[:5]
    spoken, seconds = [], 0.0
    while seconds < 3600:
        is_away = ABSENT_MINUTES[0] < seconds / 60 < ABSENT_MINUTES[1]
        name = str(generator.choice(others if is_away else [returning, *others]))
        clips = readers[name][seconds > 1800 :: 2] if name == returning else readers[name]
        spoken.append((name, clips[generator.integers(len(clips))]))
        seconds += len(spoken[-1][1]) / SAMPLE_RATE + 0.275
    truth = conversations.splice(spoken, generator)
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(path := Path(folder) / "hour.flac", truth.samples, SAMPLE_RATE)
        for end in (600, None):
            trial = run_trial(model, settings, [Row(1, path, {})], [asr.Options(language="en", diarize=True, end=end)])
            [transcript] = trial.outcomes
            print(f"{transcript.duration / 60:.0f} min: {trial.seconds:.0f} s, peak {trial.peak_bytes / 1e6:.0f} MB")
    counts = words_by_speaker(transcript, truth)
    found = {turn.speaker for turn in transcript.turns}
    print(f"{len(found)} speakers of 5; {right_words(counts) / counts.total():.1%} of words right")
    for name, is_late in (("at first", False), ("on returning", True)):
        segments = [each for each in transcript.segments if (each.start > 1800) == is_late]
        labels = Counter(
            each.speaker for each in segments if truth.speaker_at((each.start + each.end) / 2) == returning
        )
        print(f"the labels of the one who returns, {name}: {dict(labels)}")


def main(
    speech: Path,
    *,
    speaker_model: str | None = None,
    model: str = "small",
    trials: tuple[Literal["der", "words", "time", "hour"], ...] = ("der", "words", "time"),
) -> None:
    settings = asr.Settings(speaker_model=speaker_model)
    if "der" in trials:
        error_rates(speech, settings)
    readers = conversations.read_readers(speech / "short.jsonl")
    if "hour" in trials:
        hour(readers, model, settings)
    if {*trials} & {"words", "time"}:
        with asr.Transcriber(model, settings) as transcriber:
            if "words" in trials:
                word_speakers(readers, transcriber)
            if "time" in trials:
                added_time(speech, readers, transcriber)


if __name__ == "__main__":
    run(main)
