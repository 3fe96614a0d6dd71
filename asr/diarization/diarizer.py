"""Who speaks when in one channel: segment it, embed its pieces, cluster them, and look again at mixed ones."""

import asyncio
import base64
import itertools
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from asr.audio import SAMPLE_RATE, Recording
from asr.contract.speakers import SpeakerTask
from asr.core.errors import InputError, OptionError
from asr.core.options import MAX_SPEAKERS, split_known_speaker
from asr.core.results import MemoryPlan
from asr.core.settings import Settings
from asr.diarization import clustering
from asr.diarization import segmentation as frames
from asr.diarization.clustering import Piece, Voice
from asr.diarization.excerpts import Bounds, map_excerpts
from asr.diarization.models import DIMENSIONS, SpeakerModels
from asr.diarization.segmentation import Segmentation
from asr.diarization.timeline import Diarization, speaker_turns
from asr.engine.client import EngineClient
from asr.engine.requests import Priority
from asr.loading.budget import fit_speaker_models
from asr.loading.speaker_files import find_speaker_models

SHORTEST_EMBEDDED_FRAMES = 12
PART_FRAMES = (22, 64)  # of a piece that is looked at again
CLIP_SECONDS = 60.0  # of a known speaker; the rest is not read
CLIP_SPEAKERS = 4
TELEPHONE_HERTZ = 4400
NARROWBAND_SHARE = 3e-5  # of the power, above that frequency

Opener = Callable[[], Recording]


class Diarizer:
    """Its models load when they are first needed. `beside` is a speech model's folder, by which they may lie."""

    def __init__(self, engine: EngineClient, settings: Settings, memory: MemoryPlan, beside: Path | None) -> None:
        self._engine, self._settings, self._memory, self._beside = engine, settings, memory, beside
        self._models: SpeakerModels | None = None
        self._loading = threading.Lock()
        self._voices: dict[tuple, Voice] = {}  # a batch asks for the same clips with every recording

    async def diarize(
        self, open_recording: Opener, start: float, fewest: int, most: int, priority: Priority
    ) -> Diarization:
        """Find from `fewest` to `most` speakers, or none where nobody speaks. The recording is read three times."""
        await asyncio.to_thread(self._load)
        segmentation = await self._segment(open_recording, start, priority)
        pieces = await self._embed(open_recording, segmentation, frames.cut_pieces(segmentation), priority)
        if not any(piece.embedding.any() for piece in pieces):
            return Diarization([], [])
        centroids = await asyncio.to_thread(clustering.find_speakers, pieces, fewest, most)

        mixed = await asyncio.to_thread(clustering.may_be_mixed, pieces, centroids)
        cuts = [frames.cut_at_quiet_frames(segmentation.power, each.first, each.stop, PART_FRAMES) for each in mixed]
        parts = [bounds for cut in cuts if len(cut) > 1 for bounds in cut]
        pieces += await self._embed(open_recording, segmentation, parts, priority)
        by_first_frame = {each.first: each for each in pieces}
        pieces = [by_first_frame[first] for first in sorted(by_first_frame)]

        labels = await asyncio.to_thread(clustering.assign, pieces, centroids)
        return await asyncio.to_thread(speaker_turns, segmentation.counts, pieces, labels, start)

    async def known_voices(self, known_speakers: Sequence[str], priority: Priority) -> dict[str, Voice]:
        """Return the voice of each NAME=CLIP."""
        voices = {}
        for name, clip in map(split_known_speaker, known_speakers):
            try:
                with _as_file(clip) as path:
                    voices[name] = await self.voice_in(path, "its clip" if clip.startswith("data:") else clip, priority)
            except InputError as error:  # an option's fault, since it would fail every recording
                raise OptionError(f"the known speaker {name}: {error}", "known_speakers") from error
        return voices

    async def voice_in(self, clip: Path, name: str, priority: Priority) -> Voice:
        """Return the voice of the one who says most in a clip. `name` is what messages call the file."""
        open_clip = partial(Recording, clip, name=name, end=CLIP_SECONDS)
        (await asyncio.to_thread(open_clip)).close()  # its errors name the cause
        status = clip.stat()
        key = clip.absolute(), status.st_size, status.st_mtime_ns
        if not (voice := self._voices.pop(key, None)):
            if not (heard := (await self.diarize(open_clip, 0.0, 1, CLIP_SPEAKERS, priority)).voices):
                raise InputError(f"{name}: no speech was heard in it")
            voice = max(heard, key=lambda each: each.seconds)
        self._voices = dict([*self._voices.items(), (key, voice)][-MAX_SPEAKERS:])
        return voice

    def _load(self) -> SpeakerModels:
        with self._loading:
            if self._models is None:
                batches, memory_bytes = fit_speaker_models(self._memory, self._settings)
                segmentation, embedding = find_speaker_models(self._settings, self._beside)
                self._models = SpeakerModels(segmentation, embedding, batches, memory_bytes)
        return self._models

    async def _hear(
        self,
        task: SpeakerTask,
        measure: Callable[[np.ndarray], Any],
        recording: Recording,
        wanted: Iterable[Bounds],
        priority: Priority,
    ) -> dict[Bounds, tuple[np.ndarray, Any]]:
        """Return a network's output for each excerpt, and what `measure` makes of its samples."""
        models = self._load()

        async def hear(excerpts: np.ndarray) -> list[tuple[np.ndarray, Any]]:
            outputs = await self._engine.hear_speakers(models, task, excerpts, priority)
            kept = outputs.astype(np.float16) if task == "classes" else outputs
            return list(zip(kept, await asyncio.to_thread(lambda: [*map(measure, excerpts)]), strict=True))

        # While one step's batches run, the next step's are read.
        return await map_excerpts(hear, recording, wanted, 2 * models.batches_at_once)

    async def _segment(self, open_recording: Opener, start: float, priority: Priority) -> Segmentation:
        recording = await asyncio.to_thread(open_recording)
        windows = ((first, first + frames.WINDOW_SAMPLES) for first in itertools.count(0, frames.STEP_SAMPLES))
        results = await self._hear("classes", frames.frame_power, recording, windows, priority)
        classes, powers = zip(*(results[bounds] for bounds in sorted(results)), strict=True)
        samples = round((recording.seconds - start) * SAMPLE_RATE)
        return await asyncio.to_thread(frames.join_windows, classes, powers, samples)

    async def _embed(
        self, open_recording: Opener, segmentation: Segmentation, cuts: Sequence[Bounds], priority: Priority
    ) -> list[Piece]:
        excerpts = {cut: _excerpt_of(*cut) for cut in cuts if cut[1] - cut[0] >= SHORTEST_EMBEDDED_FRAMES}
        results = {}
        if excerpts:
            recording = await asyncio.to_thread(open_recording)
            results = await self._hear("embed", _is_narrowband, recording, excerpts.values(), priority)
        unheard = np.zeros(DIMENSIONS, np.float32), False
        return [
            Piece(*cut, segmentation.local_speakers(*cut), *results.get(excerpts.get(cut, (0, 0)), unheard))
            for cut in cuts
        ]


def _excerpt_of(first_frame: int, stop_frame: int) -> Bounds:
    """Return the samples of a piece's middle, in one of a few lengths, so that pieces can be batched."""
    length = stop_frame - first_frame
    kept = length - length % (4 if length < 48 else 16)
    first_frame += (length - kept) // 2
    return frames.first_sample(first_frame), frames.first_sample(first_frame + kept)


def _is_narrowband(clip: np.ndarray) -> bool:
    power = np.abs(np.fft.rfft(clip * np.hanning(len(clip)))) ** 2
    return bool(power[len(clip) * TELEPHONE_HERTZ // SAMPLE_RATE :].sum() < NARROWBAND_SHARE * power.sum())


@contextmanager
def _as_file(clip: str) -> Iterator[Path]:
    if not clip.startswith("data:"):
        yield Path(clip).expanduser()
        return
    with tempfile.TemporaryDirectory(prefix="sayso-") as folder:
        try:
            (path := Path(folder) / "clip").write_bytes(base64.b64decode(clip.partition(",")[2]))
        except ValueError as error:
            raise InputError(f"its data URL is not base64 ({error})") from None
        yield path
