"""A file of the models' answers for one recording, with which a killed transcription resumes.

The pipeline is deterministic given those answers. So a resumed run starts from the beginning, takes each answer that
it finds, and asks the models for the rest. An answer is found only under a digest of all that it depends on, and each
line has a checksum: a torn or stale file costs time, and cannot change the text.
"""

import json
import logging
import os
import threading
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash

from asr.engine.requests import Clip, GenerateOutput
from asr.sampling.params import Hypothesis

log = logging.getLogger("sayso")

VERSION = 1  # of the lines. A file of another version is begun again


class Checkpoint:
    """Until it is opened, it keeps nothing and passes every question on. For any thread."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None
        self._identity = ""
        self._answers: dict[str, bytes] = {}  # of earlier runs, as JSON
        self._writing = threading.Lock()

    def open(self, path: Path, identity: str) -> None:
        """Read an earlier run's answers, if it had this identity: the same recording, options and models."""
        self._identity = _digest(f"{VERSION} {identity}".encode(errors="backslashreplace"))
        heading = f"sayso-checkpoint {self._identity}\n".encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        # Private, since its tokens are the transcript.
        self._file = open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        self._file.seek(0)
        if self._file.readline(len(heading)) == heading:
            self._answers = dict(filter(None, map(_parse_line, self._file)))
        else:
            self._file.truncate(0)
            self._write(heading)

    def close(self) -> None:
        with self._writing:
            self._close_file()
        self._answers = {}

    async def answer(self, clip: Clip | None, question: object, ask: Callable[[], Awaitable[Any]]) -> Any:
        """Return what `ask` gives, or gave. That must be plain JSON data, whose tuples may come back as lists.

        The clip and the `repr` of the question must say all that the answer depends on, beyond the run's identity.
        """
        if not self._identity:
            return await ask()
        key = self._key(
            repr((clip and (clip.model.revision, *clip.cache_key[1:]), question)).encode(errors="backslashreplace")
        )
        if key in self._answers:
            return json.loads(self._answers[key])
        answer = await ask()
        self._keep(key, answer)
        return answer

    async def generation(
        self, clip: Clip, question: object, ask: Callable[[], Awaitable[GenerateOutput]]
    ) -> GenerateOutput:
        """Like `answer`, for a decoding."""
        if not self._identity:
            return await ask()

        async def ask_plainly() -> tuple[Any, ...]:
            best, no_speech = await ask()
            return best.tokens, best.logprobs, best.score, best.ended, best.times, no_speech

        tokens, logprobs, score, ended, times, no_speech = await self.answer(clip, question, ask_plainly)
        pairs = tuple((start, end) for start, end in times)
        return GenerateOutput(Hypothesis(tuple(tokens), tuple(logprobs), score, ended, pairs), no_speech)

    def arrays(self, network: Callable[..., Sequence[np.ndarray]], *inputs: np.ndarray) -> Sequence[np.ndarray]:
        """Like `answer`, for a pure function of contiguous arrays that gives float32 ones."""
        if not self._identity:
            return network(*inputs)
        key = self._key(network.__name__.encode(), *(each.data for each in inputs))
        if key in self._answers:
            stored = json.loads(self._answers[key])
            return [np.frombuffer(b64decode(data), "<f4").reshape(shape) for shape, data in stored]
        outputs = network(*inputs)
        self._keep(key, [(each.shape, b64encode(each.astype("<f4").tobytes()).decode()) for each in outputs])
        return outputs

    def _key(self, *parts: bytes | memoryview) -> str:
        return _digest(" ".join([self._identity, *map(_digest, parts)]).encode())

    def _keep(self, key: str, answer: Any) -> None:
        entry = f"{key} {json.dumps(answer, separators=(',', ':'))}".encode()
        self._write(b"\n%s %s" % (_digest(entry).encode(), entry))  # a line that a crash cut short spoils no other

    def _write(self, data: bytes) -> None:
        with self._writing:
            try:
                if self._file:
                    self._file.write(data)
                    self._file.flush()
            except OSError as error:  # the transcript may still find room
                log.warning("warning: a checkpoint cannot be written, so it ends here: %s", error.strerror)
                self._close_file()

    def _close_file(self) -> None:
        file, self._file = self._file, None
        with suppress(OSError):
            if file:
                file.close()


def _parse_line(line: bytes) -> tuple[str, bytes] | None:
    checksum, _, entry = line.rstrip(b"\n").partition(b" ")
    key, _, answer = entry.partition(b" ")
    return (key.decode(), answer) if checksum == _digest(entry).encode() else None


def _digest(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)
