"""faster-whisper in a process of its own, so that it may come from an environment with nothing else in it.

Each line of input lists files as JSON. The reply is a line with their texts and languages.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

from faster_whisper import BatchedInferencePipeline, WhisperModel

BATCH_WINDOWS = 8


def main(folder: str, workers: int, threads: int, beam_size: int, batched: bool) -> None:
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

    with ThreadPoolExecutor(workers) as pool:
        for line in sys.stdin:
            print(json.dumps(list(pool.map(transcribe, json.loads(line)))), flush=True)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
