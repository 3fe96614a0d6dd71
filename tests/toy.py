"""A tiny family with random weights, and a plain decoder loop to compare the engine with."""

import numpy as np
import torch
import torch.nn.functional as F

from asr.contract.family import Capabilities, DecoderFamily, Instruction, Prompt
from asr.contract.network import AUDIO_ROW, Decoder, Encoder
from asr.engine.requests import Clip, GenerateRequest
from asr.kernels.masks import TokenMask
from asr.kernels.pages import KVShape
from asr.kernels.reference import Kernels, Matrix, Norm
from asr.layers.transformer import CrossAttention, FeedForward, SelfAttention
from asr.layers.weights import Linear
from asr.models.whisper.rules import WhisperBeams
from asr.sampling.params import SamplingParams, TokenRules

WIDTH, HEADS, LAYERS, VOCABULARY, POSITIONS = 32, 2, 2, 40, 800
TEXT_TOKENS, END, START = 30, 38, 39  # 30 to 37 are generated but are not text, like timestamps
NORM = Norm(torch.ones(WIDTH), torch.zeros(WIDTH), 1e-5)


class ToyEncoder(Encoder):
    hidden_size, max_samples = WIDTH, 700 * WIDTH

    def rows(self, samples, sparse_padding):
        return samples // WIDTH

    def encode_layerwise(self, samples, sparse_padding):
        yield
        if samples[0] > 100:
            raise RuntimeError("this clip breaks the encoder")
        return samples.view(-1, WIDTH).clone()


class ToyDecoder(Decoder):
    kv, vocab_size, max_positions = KVShape(LAYERS, HEADS, WIDTH // HEADS), VOCABULARY, POSITIONS

    def __init__(self, kernels, cross):
        generator = torch.Generator().manual_seed(0)

        def linear(outputs, gain=1.5):
            weight = torch.randn(outputs, WIDTH, generator=generator) * gain / WIDTH**0.5
            return Linear(kernels, Matrix(*kernels.pack(weight, torch.zeros(outputs)), outputs))

        self.cross_kv = self.kv if cross else None
        self.tokens, self.positions = (
            torch.randn(rows, WIDTH, generator=generator) for rows in (VOCABULARY, POSITIONS)
        )
        self.self_attention = [SelfAttention(NORM, linear(3 * WIDTH), linear(WIDTH), HEADS) for _ in range(LAYERS)]
        self.cross_attention = [
            CrossAttention(NORM, linear(WIDTH), linear(2 * WIDTH), linear(WIDTH), HEADS) for _ in range(LAYERS)
        ]
        self.feed_forward = [FeedForward(NORM, linear(WIDTH), linear(WIDTH)) for _ in range(LAYERS)]
        self.head = linear(VOCABULARY)

    def embed_input_ids(self, input_ids, positions, audio_rows):
        embeddings = self.tokens[input_ids]
        if audio_rows is not None:
            embeddings[input_ids == AUDIO_ROW] = audio_rows
        return embeddings + self.positions[positions]

    def forward(self, embeddings, positions, attention):
        hidden = embeddings
        for layer in range(LAYERS):
            own, cross = self.self_attention[layer], self.cross_attention[layer]
            hidden = own.out(attention.self_attention(layer, *own.project(hidden)), residual=hidden)
            if self.cross_kv:
                queries = cross.query(hidden, cross.norm).view(len(hidden), HEADS, -1)
                hidden = cross.out(attention.cross_attention(layer, queries), residual=hidden)
            hidden = self.feed_forward[layer](hidden)
        return hidden

    def logits(self, hidden):
        return self.head(hidden, NORM)

    def project_audio(self, layer, audio_rows):
        return self.cross_attention[layer].project_audio(audio_rows)


class ToyRules(TokenRules):
    end_token, text_tokens = END, TEXT_TOKENS

    def __init__(self, shortest=4):
        self.shortest = shortest

    def mask(self, generated):
        return TokenMask(torch.tensor([START]), [range(END, END + 1)] * (len(generated) < self.shortest))


class Toy(DecoderFamily):
    """Its audio rows are spliced into the prompt, or with `cross` read through cross-attention."""

    decoder_class, beam_policy, capabilities = ToyDecoder, WhisperBeams(), Capabilities(languages=("en",))

    @classmethod
    def recognises(cls, checkpoint):
        return False

    def __init__(self, kernels=None, cross=False):
        self.kernels = kernels or Kernels()
        self.encoder, self.decoder = ToyEncoder(), ToyDecoder(self.kernels, cross)

    def prompt(self, instruction, audio_rows):
        return Prompt([START, *[AUDIO_ROW] * (0 if self.decoder.cross_kv else audio_rows), START], 50)

    def rules(self, timestamps, suppress):
        return ToyRules()

    def tokenise(self, text):
        return [ord(letter) % TEXT_TOKENS for letter in text]

    def token_bytes(self, token):
        return b"%d " % token if token < TEXT_TOKENS else b""


def clip(model, rows, seed=0, **keywords):
    return Clip(model, np.random.default_rng(seed).standard_normal(rows * WIDTH), **keywords)


def generate(clip, **settings):
    defaults = {"rules": ToyRules(), "beam_policy": clip.model.beam_policy, "max_tokens": 24}
    return GenerateRequest(
        clip, clip.model.prompt(Instruction(language="en"), clip.rows), SamplingParams(**defaults | settings)
    )


def run(engine, requests):
    for request in requests:
        engine.add(request)
    while engine.busy:
        engine.step()
    return [request.future.result().hypothesis.tokens for request in requests]


class _WholeAttention:
    """Attention with no pages and no cache."""

    def __init__(self, decoder, audio_rows):
        self.decoder, self.audio_rows = decoder, audio_rows

    def self_attention(self, layer, *projected, causal=True):
        attended = F.scaled_dot_product_attention(*(each.transpose(0, 1) for each in projected), is_causal=causal)
        return attended.transpose(0, 1).flatten(1)

    def cross_attention(self, layer, queries):
        return self.self_attention(layer, queries, *self.decoder.project_audio(layer, self.audio_rows), causal=False)


def plain_logits(clip, generated=()):
    """The next token's logits, from running the whole sequence at once."""
    decoder, audio_rows = clip.model.decoder, torch.from_numpy(clip.samples).view(-1, WIDTH)
    ids = torch.tensor(clip.model.prompt(None, clip.rows).tokens + list(generated))
    positions = torch.arange(len(ids))
    embeddings = decoder.embed_input_ids(ids, positions, None if decoder.cross_kv else audio_rows)
    return decoder.logits(decoder.forward(embeddings, positions, _WholeAttention(decoder, audio_rows)))[-1]
