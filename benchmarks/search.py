"""Whether `transcribe search` finds the passage that answers each of some questions.

    python -m benchmarks.search TRANSCRIPTS [--questions FILE.jsonl]

Each line of the questions names a transcript's stem, the seconds between which the answer is spoken, and words of the
answer. A passage is right if it is from that file, overlaps those seconds and holds those words.
"""

import json
from pathlib import Path
from typing import Any

from asr import Transcriber
from benchmarks.harness import run
from serving.cli.search import DEFAULT_EMBEDDER, DEFAULT_RERANKER
from serving.search.hits import Hit, best_passages

QUESTIONS = Path(__file__).with_name("search_questions.jsonl")
TOP = 3


def main(transcripts: Path, questions: Path = QUESTIONS) -> None:
    asked = [json.loads(line) for line in questions.read_text().splitlines()]
    ranks = []
    with Transcriber({"embedder": DEFAULT_EMBEDDER, "reranker": DEFAULT_RERANKER}) as transcriber:
        for each in asked:
            hits = best_passages(each["question"], transcripts, *transcriber.text_models.values(), top=TOP)
            ranks.append(next((rank for rank, hit in enumerate(hits, start=1) if _answers(hit, each)), None))
            print(f"{ranks[-1] or 'missed':>6}  {each['question']}")
    print(f"{len(ranks) - ranks.count(None)} of {len(ranks)} in the top {TOP}, {ranks.count(1)} first")


def _answers(hit: Hit, asked: dict[str, Any]) -> bool:
    on_time = hit.start < asked["end"] and asked["start"] < hit.end
    return hit.file.stem == asked["file"] and on_time and asked["answer"] in hit.text.lower()


if __name__ == "__main__":
    run(main)
