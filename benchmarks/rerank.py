"""Reranking 100 passages, against sentence-transformers' CrossEncoder on the same cores.

    python -m benchmarks.rerank TRANSCRIPTS [--dtype float32] [--during RECORDING]

The passages are runs of 40 to 80 words, spread evenly over the folder's JSON transcripts. Each engine is timed from
the texts to the scores, over the same questions, after a warm-up.
"""

import json
import multiprocessing
import os
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import numpy as np

from benchmarks.harness import run, timed

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
PASSAGES = 100
PEER_BATCH_SIZES = (8, 16, 32)  # its default is 32, and the fastest is the one that counts
QUESTIONS = [
    json.loads(line)["question"] for line in Path(__file__).with_name("search_questions.jsonl").read_text().splitlines()
]


def cut_passages(text: str) -> list[str]:
    words = text.split()
    if len(words) < 20 * PASSAGES:
        raise SystemExit(f"the transcripts hold {len(words)} words, and {20 * PASSAGES} are needed")
    starts = np.linspace(0, len(words) - 80, PASSAGES, dtype=int)
    lengths = np.random.default_rng(0).integers(40, 80, PASSAGES, endpoint=True)
    return [" ".join(words[start : start + length]) for start, length in zip(starts, lengths, strict=True)]


def time_questions(score: Callable[[str], np.ndarray], questions: list[str] = QUESTIONS) -> tuple[float, np.ndarray]:
    """The median seconds for a question, and the scores [questions, passages]."""
    seconds, scores = zip(*(timed(score, question) for question in questions), strict=True)
    return statistics.median(seconds), np.stack(scores)


def time_peer(passages: list[str], threads: int) -> tuple[int, float, np.ndarray]:
    """Runs in a process that never imports Sayso, which would change how OpenMP's threads wait."""
    os.environ.pop("OMP_WAIT_POLICY", None)
    import torch
    from sentence_transformers import CrossEncoder

    torch.set_num_threads(threads)
    model = CrossEncoder(MODEL, device="cpu")

    def scorer(batch_size: int) -> Callable[[str], np.ndarray]:
        return lambda question: model.predict([(question, each) for each in passages], batch_size=batch_size)

    scorer(32)(QUESTIONS[0])
    fastest = min(PEER_BATCH_SIZES, key=lambda size: time_questions(scorer(size), QUESTIONS[:2])[0])
    return fastest, *time_questions(scorer(fastest))


def main(
    transcripts: Path, dtype: Literal["auto", "float32"] = "auto", threads: int = 2, during: Path | None = None
) -> None:
    """With `during`, also time Whisper base on that recording: alone, and while reranking never stops."""
    from asr import Transcriber, read_transcript

    passages = cut_passages(" ".join(read_transcript(file).text for file in sorted(transcripts.glob("*.json"))))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        batch_size, peer_seconds, peer_scores = process.submit(time_peer, passages, threads).result()

    models = {"reranker": MODEL} | ({"speech": "base"} if during else {})
    with Transcriber(models, device="cpu", dtype=dtype, threads=threads, encoder_cache=0) as transcriber:
        reranker = transcriber.text_models["reranker"]
        warm_up = reranker.prepare("score", passages, QUESTIONS[0])
        warm_up.result()
        seconds, scores = time_questions(lambda question: reranker.score(question, passages))
        same_top = (scores.argmax(1) == peer_scores.argmax(1)).sum()
        print(f"{PASSAGES} passages, {warm_up.tokens:,} tokens with the first question, {threads} threads")
        print(f"CrossEncoder, batches of {batch_size}: {peer_seconds:.3f} s")
        print(f"Sayso, {reranker.backend}: {seconds:.3f} s, {peer_seconds / seconds:.2f} times as fast")
        print(f"The same top result for {same_top} of {len(QUESTIONS)} questions")
        print(f"The largest difference in a score: {np.abs(scores - peer_scores).max():.2g}")
        if during:
            compare_sharing(lambda: transcriber.transcribe(during).text, lambda: reranker.score(QUESTIONS[0], passages))


def compare_sharing(transcribe: Callable[[], str], rerank: Callable[[], object]) -> None:
    transcribe()
    alone_seconds, alone_text = timed(transcribe)
    with ThreadPoolExecutor(1) as thread:
        beside, reranks = thread.submit(timed, transcribe), 0
        while not beside.done():
            rerank()
            reranks += 1
    seconds, text = beside.result()
    print(f"Transcribing: {alone_seconds:.2f} s alone, {seconds:.2f} s beside {reranks} reranks")
    print(f"The text is {'the same' if text == alone_text else 'not the same'}")


if __name__ == "__main__":
    run(main)
