"""Running the networks of diarization. They load when first needed, and then take their memory from the arena."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asr.engine.requests import Request, ScheduledRequest
from asr.engine.runners.base import Runner
from asr.engine.sizes import Limits
from asr.kernels.reference import Kernels


class SpeakerRunner(Runner):
    @classmethod
    def worst_case(cls, model: Any, kernels: Kernels, limits: Limits) -> tuple[list[list[Request]], int]:
        """Return nothing: a profile needs an idle process, so the networks declare their memory."""
        return [], 0

    def execute(self, batch: list[ScheduledRequest]) -> None:
        """Run the batches side by side, which is faster than several threads on each."""
        with ThreadPoolExecutor(len(batch), "sayso-speakers") as pool:
            futures = [pool.submit(getattr(self.model, request.task), request.excerpts) for request, _ in batch]
        outputs = [future.result() for future in futures]
        for (request, _), output in zip(batch, outputs, strict=True):
            request.output, request.is_done = output, True
