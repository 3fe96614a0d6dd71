"""Running a transducer by label looping: each step takes every request past its blanks, to its next token."""

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.contract.family import Instruction, TransducerFamily
from asr.core.errors import ModelError
from asr.engine.requests import Clip, Request, ScheduledRequest, TransduceRequest
from asr.engine.runners.speech import SpeechRunner, dummy_clip_batches
from asr.engine.sizes import Limits
from asr.kernels.layout import TILE_ROWS
from asr.kernels.reference import Kernels
from asr.sampling.params import SamplingParams
from asr.sampling.transducer import Choice

# The joint network runs on this many rows at once. Reading its weights is the cost, so they take as long as one.
LOOKAHEAD_ROWS = TILE_ROWS


class TransducerRunner(SpeechRunner):
    model: TransducerFamily

    @classmethod
    def worst_case(cls, model: TransducerFamily, kernels: Kernels, limits: Limits) -> tuple[list[list[Request]], int]:
        """Return the most clips at once, with the most sequences at once."""
        [clips] = dummy_clip_batches(model, limits.encoder_clips)
        params = SamplingParams(rules=model.rules(False, ()), beam_policy=None, max_tokens=3)
        requests: list[Request] = [
            TransduceRequest(clips[index % len(clips)], model.decoder, params) for index in range(limits.sequences)
        ]
        return [requests], len(clips) * cls.cache_spec(model, kernels).window_bytes

    def request(self, clip: Clip, instruction: Instruction, params: SamplingParams, is_retry: bool) -> Request:
        return TransduceRequest(clip, self.model.decoder, params, is_retry)

    def decode(self, batch: list[ScheduledRequest]) -> None:
        requests: list[TransduceRequest] = [request for request, _ in batch]
        self._predict([request for request in requests if request.unread_token is not None])
        for request, choices in zip(requests, self._choose(requests), strict=True):
            if request.greedy.advance(choices):
                request.unread_token = request.greedy.tokens[-1]
            request.is_done = request.greedy.is_over

    def _predict(self, requests: list[TransduceRequest]) -> None:
        """Give the predictor each request's last token."""
        if not requests:
            return
        transducer = self.model.decoder
        first_state = torch.zeros(transducer.state_size, device=self.kernels.device)
        states = torch.stack([first_state if request.state is None else request.state for request in requests])
        input_ids = self.kernels.upload(torch.tensor([request.unread_token for request in requests]))
        predictions, states = transducer.predict(transducer.embed_input_ids(input_ids), states)
        for request, prediction, state in zip(requests, predictions, states, strict=True):
            request.prediction, request.state, request.unread_token = prediction, state, None

    def _choose(self, requests: list[TransduceRequest]) -> list[list[Choice]]:
        """Return each request's likeliest token and duration at each of its next rows."""
        transducer = self.model.decoder
        audio_rows = torch.cat([self._next_rows(request) for request in requests])
        predictions = torch.stack([request.prediction for request in requests]).repeat_interleave(LOOKAHEAD_ROWS, 0)
        logits = transducer.joint(audio_rows, predictions)  # [requests * LOOKAHEAD_ROWS, tokens and durations]
        token_logits, duration_logits = logits.tensor_split([transducer.vocab_size], dim=1)
        for request, own in zip(requests, token_logits.split(LOOKAHEAD_ROWS), strict=True):
            request.rules.apply(own, ())

        logprobs = token_logits.log_softmax(1)
        best_logprobs, tokens = logprobs.max(1)
        duration_indices = duration_logits.argmax(1) if duration_logits.numel() else torch.zeros_like(tokens)
        picked = torch.stack([tokens, best_logprobs, duration_indices, logprobs[:, transducer.blank]], dim=1).cpu()
        if picked.isnan().any():
            raise ModelError("the model's logits are not finite, or allow no token")
        choices = [
            Choice(int(token), logprob, transducer.durations[int(duration_index)], blank_logprob)
            for token, logprob, duration_index, blank_logprob in picked.tolist()
        ]
        return [choices[first : first + LOOKAHEAD_ROWS] for first in range(0, len(choices), LOOKAHEAD_ROWS)]

    def _next_rows(self, request: TransduceRequest) -> Tensor:
        """Return [LOOKAHEAD_ROWS, hidden_size], with zeros past the clip's end."""
        row = request.greedy.row
        rows = self.encoder_output(request.clip, row, min(row + LOOKAHEAD_ROWS, request.clip.rows))
        return F.pad(rows, (0, 0, 0, LOOKAHEAD_ROWS - len(rows)))
