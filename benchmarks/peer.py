"""faster-whisper or OpenVINO GenAI in a process of its own, so that it may come from an environment without torch.

Each line of input lists files as JSON. The reply is a line with their texts and languages.
"""

import json
import queue
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio

BATCH_WINDOWS = 8

Recogniser = Callable[[dict[str, str]], dict[str, str]]


def faster_whisper(folder: str, workers: int, threads: int, beam_size: int, batched: bool) -> Recogniser:
    model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=threads, num_workers=workers)

    def transcribe(file: dict[str, str]) -> dict[str, str]:
        # Without timestamp tokens it has fewer to generate, which is its fastest setting.
        settings = {"language": file["language"], "beam_size": beam_size, "without_timestamps": True}
        if batched:
            segments, info = BatchedInferencePipeline(model).transcribe(
                file["audio"], batch_size=BATCH_WINDOWS, **settings
            )
        else:
            segments, info = model.transcribe(file["audio"], **settings)
        return {"text": "".join(segment.text for segment in segments), "language": info.language}

    return transcribe


def openvino(folder: str, workers: int, threads: int, beam_size: int, batched: bool) -> Recogniser:
    """It has no batches, and a pipeline serves one caller."""
    import openvino_genai

    idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for _ in range(workers):
        properties = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        idle.put(openvino_genai.WhisperPipeline(folder, "CPU", **properties))

    def transcribe(file: dict[str, str]) -> dict[str, str]:
        pipeline, settings = idle.get(), {"language": f"<|{file['language']}|>"} if file["language"] else {}
        [text] = pipeline.generate(decode_audio(file["audio"]), num_beams=beam_size, **settings).texts
        idle.put(pipeline)
        return {"text": text, "language": file["language"]}

    return transcribe


def main(workers: int, engine: str = "faster-whisper", **settings: Any) -> None:
    transcribe = {"faster-whisper": faster_whisper, "OpenVINO": openvino}[engine](workers=workers, **settings)
    with ThreadPoolExecutor(workers) as pool:
        for line in sys.stdin:
            print(json.dumps(list(pool.map(transcribe, json.loads(line)))), flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
