"""Canary beside transformers and onnx-asr: tokens, error rate, translations, speed and peak memory.

python -m benchmarks.canary tokens MANIFEST --every 2
python -m benchmarks.canary translations MANIFEST
python -m benchmarks.canary talk AUDIO --to-language de
python -m benchmarks.canary speed MANIFEST --clients 1 16

Manifests are of short clips, which the peers hear whole. All are told the language, and clips in one that Canary lacks
are left out. What transformers writes is kept in the disk cache by audio, since it never changes and is slow.
"""

import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import asr

# isort: split
import numpy as np
import sacrebleu
import xxhash

from asr.contract.family import Instruction
from asr.core.settings import usable_cores
from asr.loading import disk_cache
from asr.loading.hub import find_model
from asr.models.canary.family import Canary
from asr.text.sentences import ends_sentence
from benchmarks.audio import samples_of
from benchmarks.canary_peers import MAX_TOKENS, Transformers
from benchmarks.contestants import Contestant, sayso
from benchmarks.harness import run
from benchmarks.speed import WARM_UP, Record, duration, print_ratio
from serving.evaluation.wer import count_errors, error_rate
from serving.manifest import Row, read_manifest
from tests import oracles
from tests.servers import ROOT

MODEL = "canary"
PARTNERS = ("de", "fr", "es")  # of English, in both directions
THIN_SHARE = 0.5  # of a sentence's characters: a translation with fewer may have left a clause out

Peer = Literal["transformers", "onnx-int8", "onnx-float"]


class Output(NamedTuple):
    tokens: list[int]
    text: str


def tokens(manifest: Path, *, every: int = 1, exact: bool = True) -> None:
    """Compare tokens and WER with those of transformers. With --no-exact, only the default settings are run."""
    rows = _rows(manifest, every)
    expected = [_oracle_output(row) for row in rows]
    _oracle.cache_clear()  # which frees 4 GB
    print(f"{manifest.name}, {len(rows)} clips\ntransformers: {_wer(rows, expected)}")
    if exact:
        _print_agreement("--exact, first greedy attempt", rows, _first_attempts(rows), expected, shows_texts=True)
    for is_exact in (True, False) if exact else (False,):
        with asr.Transcriber(MODEL, device="cpu", exact=is_exact) as transcriber:
            transcripts = [transcriber.transcribe(row.audio, language=row.fields["language"]) for row in rows]
        ours = [Output([token for part in each.segments for token in part.tokens], each.text) for each in transcripts]
        _print_agreement(f"{'--exact' if is_exact else 'default'}, whole pipeline", rows, ours, expected)


def translations(
    manifest: Path, *, every: int = 1, partners: tuple[str, ...] = PARTNERS, verbose: bool = False
) -> None:
    """Score the default translations against those of transformers: English into each partner, and the reverse."""
    rows = _rows(manifest, every)
    with asr.Transcriber(MODEL, device="cpu") as transcriber:
        for language, target in [*(("en", each) for each in partners), *((each, "en") for each in partners)]:
            if not (spoken := [row for row in rows if row.fields["language"] == language]):
                continue
            ours = [transcriber.transcribe(row.audio, language=language, to_language=target).text for row in spoken]
            theirs = [_oracle_output(row, target).text for row in spoken]
            unequal = [(own, other) for own, other in zip(ours, theirs, strict=True) if own != other]
            score = sacrebleu.corpus_chrf(ours, [theirs]).score
            print(f"{language} to {target}: chrF {score:.1f}, {len(spoken) - len(unequal)} of {len(spoken)} equal")
            for own, other in unequal if verbose else ():
                print(f"  ours   {own}\n  theirs {other}")


def talk(audio: Path, *, language: str = "en", to_language: str = "de", end: float | None = None) -> None:
    """Count the sentences of a long recording's transcript that have no translation over them, or a thin one.

    A translation is stretched over the speech that it stands for, so a lost sentence may show only as a thin one.
    """
    with asr.Transcriber(MODEL, device="cpu") as transcriber:
        options = asr.Options(language=language, end=end, word_timestamps=True)
        sentences = _sentences(transcriber.transcribe(audio, options))
        translation = transcriber.transcribe(audio, options, to_language=to_language)
    words = [word for segment in translation.segments for word in segment.words]
    missing = thin = 0
    for sentence in sentences:
        first, last, said = sentence[0].start, sentence[-1].end, "".join(segment.text for segment in sentence)
        written = "".join(word.word for word in words if word.start < last and word.end > first)
        if len(written) < THIN_SHARE * len(said):
            missing, thin = missing + (not written), thin + bool(written)
            print(f"{first:7.1f} s {said}\n          {written}")
    print(f"{audio.name} into {to_language}: of {len(sentences)} sentences, {missing} missing and {thin} thin")
    for warning in translation.warnings:
        print(f"warning: {warning}")


def speed(
    manifest: Path,
    *,
    against: tuple[Peer, ...] = ("transformers", "onnx-int8"),
    clients: tuple[int, ...] = (1, 16),
    batch_sizes: tuple[int, ...] = (8,),
    every: int = 1,
    parts: int = 2,
    without_helper: bool = False,
) -> None:
    """Each contestant has its own process, and all take each part of the clips in turn. Sayso is asked through HTTP.

    Against many clients a peer has the better of single clips and padded batches, for which it may sort a whole part by
    length. --without-helper adds a Sayso that has neither a detector nor an aligner, as the peers have not.
    """
    rows = _rows(manifest, every)
    sizes = dict.fromkeys([1, *(batch_sizes if max(clients) > 1 else ())])
    setups = [(), ("--detector", "none", "--aligner", "none")] if without_helper else [()]
    with ExitStack() as stack:
        arrays = _saved_samples([WARM_UP, *rows], Path(stack.enter_context(tempfile.TemporaryDirectory())))
        peers = {
            (name, size): Record(stack.enter_context(_peer(name, size, arrays))) for name in against for size in sizes
        }
        ours = [
            (count, Record(stack.enter_context(sayso(MODEL, count, beam_size=None, flags=flags))))
            for flags in setups
            for count in clients
        ]
        records = [*(record for _, record in ours), *peers.values()]
        for record in records:
            record.contestant.transcribe([WARM_UP])
        for index in range(min(parts, len(rows))):
            for record in reversed(records) if index % 2 else records:
                record.run(rows[index::parts], detects=False)

    audio_seconds = sum(map(duration, rows))
    print(f"{manifest.name}, {len(rows)} clips, {audio_seconds:.0f} s, {usable_cores()} core(s)")
    for record in records:
        print(record.summary(audio_seconds))
    for count, record in ours:
        for name in against:
            choices = [peers[name, size] for size in sizes if size <= count]
            print_ratio(record, min(choices, key=lambda peer: sum(peer.seconds)))


def _rows(manifest: Path, every: int) -> list[Row]:
    rows = read_manifest(manifest, ["text", "language"])
    return [row for row in rows if row.fields["language"] in Canary.capabilities.languages][::every]


@functools.cache
def _oracle() -> Transformers:
    return Transformers(find_model(MODEL))


def _oracle_output(row: Row, to_language: str | None = None) -> Output:
    samples, language = samples_of(row.audio), row.fields["language"]
    name = f"{xxhash.xxh3_64_hexdigest(samples.tobytes())}-{language}-{to_language or language}.json"
    path = disk_cache.folder() / "benchmark" / "peer-texts" / find_model(MODEL).name / name
    if not path.exists():
        [written] = _oracle().tokens([samples], language, to_language)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps([written, _oracle().text_of(written)]))
    return Output(*json.loads(path.read_bytes()))


def _first_attempts(rows: Sequence[Row]) -> list[Output]:
    """Decode each whole clip once in float32, with no search for speech and no checks."""
    outputs = []
    with oracles.load(find_model(MODEL)) as loaded:
        for row in rows:
            instruction = Instruction(language=row.fields["language"])
            [best] = oracles.generate(loaded, [samples_of(row.audio)], instruction, max_tokens=MAX_TOKENS)
            text = b"".join(loaded.model.all_token_bytes(best.tokens)).decode(errors="replace")
            outputs.append(Output(list(best.tokens), text.strip()))
    return outputs


def _wer(rows: Sequence[Row], outputs: Sequence[Output]) -> str:
    pairs = zip(rows, outputs, strict=True)
    errors = [count_errors(row.fields["text"], output.text, row.fields["language"]) for row, output in pairs]
    return f"WER {error_rate(errors):.2f} ({sum(each.errors for each in errors)} errors)"


def _print_agreement(
    name: str, rows: Sequence[Row], ours: Sequence[Output], expected: Sequence[Output], shows_texts: bool = False
) -> None:
    unequal = [
        (row, own, other) for row, own, other in zip(rows, ours, expected, strict=True) if own.tokens != other.tokens
    ]
    print(f"{name}: {_wer(rows, ours)}, tokens equal for {len(rows) - len(unequal)} of {len(rows)} clips", flush=True)
    for row, own, other in unequal if shows_texts else ():
        print(f"  {row.fields['audio']}\n    ours   {own.text}\n    theirs {other.text}")


def _sentences(transcript: asr.Transcript) -> list[list[asr.Segment]]:
    sentences: list[list[asr.Segment]] = []
    for segment in transcript.segments:
        if not sentences or ends_sentence(sentences[-1][-1].text, segment.text):
            sentences.append([])
        sentences[-1].append(segment)
    return sentences


def _saved_samples(rows: Sequence[Row], folder: Path) -> dict[Path, Path]:
    """Decode the clips for the peers, which read no compressed audio. Returns each one's file of samples."""
    arrays = {row.audio: folder / f"{index}.npy" for index, row in enumerate(rows)}
    for audio, path in arrays.items():
        np.save(path, samples_of(audio))
    return arrays


def _onnx_folder() -> Path:
    from benchmarks.canary_onnx import export

    folder = disk_cache.folder() / "benchmark" / "canary-onnx"
    if not (folder / "config.json").exists():
        export(find_model(MODEL), folder)
    return folder


@contextmanager
def _peer(name: Peer, batch_size: int, arrays: dict[Path, Path]) -> Iterator[Contestant]:
    folder = find_model(MODEL) if name == "transformers" else _onnx_folder()
    settings = {"name": name, "folder": str(folder), "threads": usable_cores(), "batch_size": batch_size}
    command = [sys.executable, "-m", "benchmarks.canary_peers", json.dumps(settings)]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def transcribe(rows: Sequence[Row]) -> list[str]:
            request = [(str(arrays[row.audio]), row.fields["language"]) for row in rows]
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield Contestant(f"{name}, batches of {batch_size}", process.pid, transcribe)


if __name__ == "__main__":
    run(tokens, translations, talk, speed)
