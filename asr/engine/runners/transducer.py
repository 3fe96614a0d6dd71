"""Running a transducer by label looping: each turn takes every request past its blanks, to its next token."""

from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from asr.contract.family import Instruction, TransducerFamily
from asr.core.errors import ModelError
from asr.engine.requests import Clip, Request, ScheduledRequest, TransduceRequest
from asr.engine.runners.speech import SpeechRunner, dummy_clip_batches
from asr.engine.sizes import Limits
from asr.kernels.layout import TILE_ROWS
from asr.kernels.masks import TokenMask
from asr.kernels.reference import Kernels
from asr.sampling.hotword_search import offer_tokens
from asr.sampling.hotword_transducer import Walk
from asr.sampling.params import SamplingParams
from asr.sampling.transducer import Choice
from asr.sampling.transfers import TopTokens, read_tokens

# The joint network runs on this many rows at once. Reading its weights is the cost, so they take as long as one.
LOOKAHEAD_ROWS = TILE_ROWS
STEP_TOKENS = 8  # since scheduling a step costs a fifth as much as a token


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
        for _ in range(STEP_TOKENS):
            self._next_token({request: walks for request in requests if (walks := request.due_walks())})
        for request in requests:
            request.is_done = not request.due_walks()

    def _next_token(self, due: dict[TransduceRequest, list[Walk]]) -> None:
        if not (walks := [(request, walk) for request, own in due.items() for walk in own]):
            return
        self._predict([walk for _, walk in walks if walk.unread_token is not None])
        logprobs, duration_logits = self._join(walks)
        masks = [mask for request, _ in walks for mask in [request.rules.mask(())] * LOOKAHEAD_ROWS]
        chosen = self._choose(logprobs, duration_logits, masks)
        unknown = self.model.unknown_token
        if unknown is not None and any(choice.token == unknown for own in chosen for choice in own):
            logprobs = self._spell_unknown(logprobs, unknown)
            chosen = self._choose(logprobs, duration_logits, masks)
        choices, offered = iter(chosen), iter(self._offer(walks, logprobs))
        for request, own in due.items():
            if request.hotword_walks:
                request.hotword_walks.advance(own, [next(choices) for _ in own], [next(offered) for _ in own])
            else:
                request.greedy.advance(next(choices))

    def _predict(self, walks: list[Walk]) -> None:
        """Give the predictor each walk's last token."""
        if not walks:
            return
        transducer = self.model.decoder
        first_state = torch.zeros(transducer.state_size, device=self.kernels.device)
        states = torch.stack([first_state if walk.state is None else walk.state for walk in walks])
        input_ids = self.kernels.upload(torch.tensor([walk.unread_token for walk in walks]))
        predictions, states = transducer.predict(transducer.embed_input_ids(input_ids), states)
        for walk, prediction, state in zip(walks, predictions, states, strict=True):
            walk.prediction, walk.state, walk.unread_token = prediction, state, None

    def _join(self, walks: list[tuple[TransduceRequest, Walk]]) -> tuple[Tensor, Tensor]:
        """Return the logits of the tokens and of the durations, each [walks * LOOKAHEAD_ROWS, choices]."""
        transducer = self.model.decoder
        audio_rows = torch.cat([self._next_rows(request.clip, walk.row) for request, walk in walks])
        predictions = torch.stack([walk.prediction for _, walk in walks]).repeat_interleave(LOOKAHEAD_ROWS, 0)
        logits = transducer.joint(audio_rows, predictions)
        return logits[:, : transducer.vocab_size], logits[:, transducer.vocab_size :]

    def _choose(self, logprobs: Tensor, duration_logits: Tensor, masks: list[TokenMask]) -> list[list[Choice]]:
        """Return each walk's likeliest token and duration at each of its next rows. Logits become log-probabilities."""
        transducer = self.model.decoder
        best_logprobs, tokens = (each[:, 0] for each in self.kernels.top_logprobs(logprobs, masks, 1))
        duration_indices = duration_logits.argmax(1) if duration_logits.numel() else torch.zeros_like(tokens)
        picked = torch.stack([tokens, best_logprobs, duration_indices, logprobs[:, transducer.blank]], dim=1).cpu()
        if picked.isnan().any():
            raise ModelError("the model's logits are not finite, or allow no token")
        choices = [
            Choice(int(token), logprob, transducer.durations[int(duration_index)], blank_logprob)
            for token, logprob, duration_index, blank_logprob in picked.tolist()
        ]
        return [choices[first : first + LOOKAHEAD_ROWS] for first in range(0, len(choices), LOOKAHEAD_ROWS)]

    def _spell_unknown(self, logprobs: Tensor, unknown_token: int) -> Tensor:
        """Return logits that allow only text in the rows where the unknown token leads.

        There the model has heard a symbol that it cannot write. Its next best is the word, as in "C plus plus", once
        it may not pass over the sound with a blank.
        """
        is_unknown = logprobs.argmax(1, keepdim=True).eq(unknown_token)
        return torch.where(is_unknown, logprobs.masked_fill(self._is_textless, -torch.inf), logprobs)

    @cached_property
    def _is_textless(self) -> Tensor:
        pieces = map(self.model.token_bytes, range(self.model.decoder.vocab_size))
        return self.kernels.upload(torch.tensor([not piece.strip() for piece in pieces]))

    def _offer(self, walks: list[tuple[TransduceRequest, Walk]], logprobs: Tensor) -> list[TopTokens]:
        """Return the likeliest tokens of hotwords at the next rows, for each walk that has hotwords."""
        offers = [
            offer_tokens(request.hotword_walks.hotwords, walk.match, logprobs[first : first + LOOKAHEAD_ROWS])
            for first, (request, walk) in zip(range(0, len(logprobs), LOOKAHEAD_ROWS), walks, strict=True)
            if request.hotword_walks
        ]
        return read_tokens(offers) if offers else []

    def _next_rows(self, clip: Clip, row: int) -> Tensor:
        """Return [LOOKAHEAD_ROWS, hidden_size], with zeros past the clip's end."""
        rows = self.encoder_output(clip, row, min(row + LOOKAHEAD_ROWS, clip.rows))
        missing = LOOKAHEAD_ROWS - len(rows)
        return F.pad(rows, (0, 0, 0, missing)) if missing else rows
