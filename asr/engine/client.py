"""The only door to the engine. What goes in is plain data, and so is what comes out."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from asr.contract.family import AlignmentProbe, Instruction
from asr.contract.pooling import PoolingFamily, PoolingTask
from asr.contract.speakers import SpeakerNetworks, SpeakerTask
from asr.core.errors import SaysoError
from asr.engine import requests
from asr.engine.checkpoint import Checkpoint
from asr.engine.engine import EngineThread
from asr.engine.requests import Clip, GenerateOutput, Priority, ScoreOutput, TextTokens
from asr.engine.runners.speech import SpeechRunner
from asr.sampling.params import SamplingParams


class EngineClient:
    """Asks on behalf of one piece of work, such as a recording. A clip stays encoded until `release` or `close`.

    Once `checkpoint` is open, `generate` and `detect` answer from it. Scores and encoder outputs are too large for it,
    so their callers keep what they make of them there.
    """

    probes_ahead = 0  # how many more windows are worth probing for their language while one is awaited

    def __init__(self, engine: EngineThread) -> None:
        self.checkpoint = Checkpoint()
        self._engine = engine
        self._held: set[Clip] = set()
        self._is_closed = False

    def another(self) -> "EngineClient":
        return EngineClient(self._engine)

    @property
    def is_engine_idle(self) -> bool:
        return not self._engine.engine.busy

    async def generate(
        self, clip: Clip, instruction: Instruction, params: SamplingParams, is_retry: bool, **search: Any
    ) -> GenerateOutput:
        """Decode a clip. The keywords change fields of `params`, which must be the same throughout a checkpoint."""
        runner = self._engine.engine.runners[clip.model]
        assert isinstance(runner, SpeechRunner)
        request = runner.request(clip, instruction, replace(params, **search), is_retry)
        return await self.checkpoint.generation(clip, (instruction, search), partial(self._ask, request))

    async def detect(self, clip: Clip, role: str, parts: Sequence[range | None] = (None,)) -> np.ndarray:
        """Return the probabilities of the model's languages in these encoder rows: [parts, languages].

        None is the whole clip. `role` tells this model's answers from another's in the checkpoint.
        """
        probe = clip.model.language_probe
        assert probe

        async def score(rows: range | None) -> list[float]:
            request = requests.ScoreRequest(clip, probe.prompt, [len(probe.prompt) - 1], audio_rows=rows)
            [logits], _ = await self._ask(request)
            own = logits.numpy()[list(probe.tokens.values())]
            weights = np.exp(own - own.max())
            return (weights / weights.sum()).tolist()

        question = "language", role, parts
        return np.array(await self.checkpoint.answer(clip, question, lambda: asyncio.gather(*map(score, parts))))

    async def attend(self, clip: Clip, probe: AlignmentProbe, tokens: list[int]) -> Tensor:
        """Force the tokens, and return the cross-attention of the probe's heads: [heads, prompt and tokens, rows]."""
        output = await self._ask(requests.ScoreRequest(clip, probe.before + tokens + probe.after, heads=probe.heads))
        return output.attention

    async def score(self, clip: Clip, probe: AlignmentProbe, tokens: list[int]) -> ScoreOutput:
        """Like `attend`, and also return at each position the log-probabilities of the next token and of the end."""
        return await self._ask(requests.ForcedRequest(clip, probe, tokens))

    async def encode(self, clip: Clip) -> None:
        """Run the encoder now, for the requests to come."""
        await self._ask(requests.EncodeRequest(clip))

    async def encoder_output(self, clip: Clip) -> Tensor:
        """[rows, hidden_size]"""
        return await self._ask(requests.EncoderOutputRequest(clip))

    async def time_tokens(self, clip: Clip, tokens: list[int]) -> list[tuple[float, float]] | None:
        """Return each token's start and end, from a model that has a head of its own for that."""
        return await self._ask(requests.TokenTimesRequest(clip, tokens))

    async def pool(
        self, model: PoolingFamily, task: PoolingTask, inputs: Sequence[TextTokens], priority: Priority
    ) -> list[np.ndarray]:
        return await self._ask(requests.PoolingRequest(model, task, inputs, priority))

    async def hear_speakers(
        self, model: SpeakerNetworks, task: SpeakerTask, excerpts: np.ndarray, priority: Priority
    ) -> np.ndarray:
        return await self._ask(requests.SpeakerRequest(model, task, excerpts, priority))

    def release(self, clip: Clip, keep: bool) -> None:
        """Cancel the clip's requests. With `keep`, its encoder output stays in the cache."""
        self._held.discard(clip)
        self._engine.release(clip, keep)

    def close(self) -> None:
        """Release every clip, and take no more requests: work that outlives a failure is not to hold a clip again."""
        self._is_closed = True
        for clip in list(self._held):
            self.release(clip, keep=False)
        self.checkpoint.close()

    async def _ask(self, request: requests.Request) -> Any:
        if self._is_closed:
            raise SaysoError("the work that this request belongs to has ended")
        if request.clip:
            self._held.add(request.clip)
        return await asyncio.wrap_future(self._engine.submit(request))
