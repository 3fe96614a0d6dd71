"""The side of the contract of FireRedASR-AED and of FireRedLID. They differ in what their tokens say."""

import argparse
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from asr.contract.family import Capabilities, DecoderFamily, Instruction, LanguageProbe, Prompt
from asr.core.errors import ModelError
from asr.core.languages import NAMES
from asr.features.kaldi import Normalisation
from asr.layers.checkpoint import Checkpoint
from asr.layers.ctc import align
from asr.layers.weights import Weights
from asr.models.firered.decoder import FireRedBeams, FireRedDecoder
from asr.models.firered.dictionary import Dictionary
from asr.models.firered.encoder import ROW_SECONDS, FireRedEncoder
from asr.models.rules import PlainRules
from asr.sampling.params import TokenRules

MODEL_FILE, STATISTICS_FILE, DICTIONARY_FILE = "model.pth.tar", "cmvn.ark", "dict.txt"
WINDOW_SECONDS = 20  # where the makers' own pipeline cuts; the longer a clip, the more the model invents
CTC_BLANK = 0
LID_TOKENS = 2  # a language, and for Chinese its dialect

FRAME_SECONDS = 0.025
LAG_SECONDS = 0.06  # the CTC head fires this long after a token begins


class SearchDefaults(NamedTuple):
    """The makers' defaults."""

    beam_size: int
    smoothing: float
    length_penalty: float


FIRST_SEARCH = SearchDefaults(beam_size=1, smoothing=1.0, length_penalty=0.0)
SECOND_SEARCH = SearchDefaults(beam_size=3, smoothing=1.25, length_penalty=0.6)


def _open(weights: Weights) -> tuple[Weights, dict[str, Any]]:
    """Return the model file's tensors, and the arguments of the script that trained them."""
    checkpoint = weights.checkpoint
    readers = checkpoint.readers(MODEL_FILE)
    arguments = checkpoint.unpickle(MODEL_FILE).get("args")
    if not isinstance(arguments, argparse.Namespace):
        raise ModelError(f"{checkpoint.folder / MODEL_FILE} has no args, which give the model's sizes")
    return weights.reading(readers), vars(arguments)


class _FireRed(DecoderFamily):
    decoder_class = FireRedDecoder

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        return all((checkpoint.folder / name).exists() for name in (STATISTICS_FILE, DICTIONARY_FILE))

    @classmethod
    def files(cls, checkpoint: Checkpoint) -> Sequence[Sequence[str]]:
        return [[MODEL_FILE]]

    def _build(self, weights: Weights, sizes: Mapping[str, Any], decoder: str, search: SearchDefaults) -> None:
        folder = weights.checkpoint.folder
        self.start_token, self.end_token = sizes["sos_id"], sizes["eos_id"]
        self.dictionary = Dictionary(folder / DICTIONARY_FILE, sizes["odim"])
        self.encoder = FireRedEncoder(weights, sizes, Normalisation.read(folder / STATISTICS_FILE), WINDOW_SECONDS)
        max_positions = 1 + self.encoder.rows(self.encoder.max_samples, sparse_padding=False)
        self.decoder = FireRedDecoder(weights, decoder, sizes, max_positions, search.smoothing)
        self.beam_policy = FireRedBeams(search.length_penalty)

    def rules(self, timestamps: bool, suppress: tuple[int, ...]) -> TokenRules:
        return PlainRules(self.end_token, self.decoder.vocab_size, tuple(token for token in suppress if token != -1))

    def tokenise(self, text: str) -> list[int]:
        return self.dictionary.tokenise(text.upper())

    def token_bytes(self, token: int) -> bytes:
        return self.dictionary.texts[token].encode()


class FireRedAed(_FireRed):
    """Both versions. The second is known by its CTC head."""

    short_names = {  # noqa: RUF012
        "firered-aed": "FireRedTeam/FireRedASR2-AED",
        "firered-aed-v1": "FireRedTeam/FireRedASR-AED-L",
    }

    @classmethod
    def published_capabilities(cls, short_name: str) -> Capabilities:
        return cls._capabilities(second_version=not short_name.endswith("-v1"))

    @staticmethod
    def _capabilities(second_version: bool) -> Capabilities:
        return Capabilities(
            languages=("zh", "en", "yue") if second_version else ("zh", "en"),
            takes_language=False,
            word_times=second_version,
            punctuates=False,
            beam_size=(SECOND_SEARCH if second_version else FIRST_SEARCH).beam_size,
        )

    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        weights, sizes = _open(weights)
        self.second_version = "ctc.ctc_lo.weight" in weights.checkpoint
        self.capabilities = self._capabilities(self.second_version)
        self._build(weights, sizes, "decoder", SECOND_SEARCH if self.second_version else FIRST_SEARCH)
        if self.second_version:
            self.ctc_head = weights.linear(
                "ctc.ctc_lo", inputs=self.encoder.hidden_size, outputs=self.decoder.vocab_size
            )

    def prompt(self, instruction: Instruction, audio_rows: int) -> Prompt:
        return Prompt([self.start_token], max_new_tokens=audio_rows)

    def postprocess_text(self, text: str) -> str:
        return text.lower() if self.second_version else text

    def time_tokens(self, encoder_output: Tensor, tokens: Sequence[int]) -> list[tuple[float, float]] | None:
        runs = align(self.ctc_head(encoder_output).cpu(), tokens, CTC_BLANK) if self.second_version else None
        return _token_seconds(runs, len(encoder_output)) if runs else None


class FireRedLid(_FireRed):
    short_names = {"firered-lid": "FireRedTeam/FireRedLID"}  # noqa: RUF012

    @classmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        """Whether it is a language identifier. Until its weights are there, it passes for an AED."""
        if not (super().recognises(checkpoint) and (checkpoint.folder / MODEL_FILE).exists()):
            return False
        return any(name.startswith("lid_decoder.") for name in checkpoint.readers(MODEL_FILE))

    @classmethod
    def published_capabilities(cls, short_name: str) -> Capabilities:
        return cls._capabilities(languages=())  # only its dictionary lists them

    @staticmethod
    def _capabilities(languages: tuple[str, ...]) -> Capabilities:
        return Capabilities(languages=languages, transcribes=False, punctuates=False, beam_size=SECOND_SEARCH.beam_size)

    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        weights, sizes = _open(weights)
        # Releases differ in which argument holds the decoder's depth, so the layers are counted.
        is_stored = (f"lid_decoder.layer_stack.{n}.mlp_norm.weight" in weights.checkpoint for n in itertools.count(1))
        layers = 1 + sum(itertools.takewhile(bool, is_stored))
        sizes = {**sizes, "odim": sizes["lid_odim"], "n_layers_dec": layers}
        self._build(weights, sizes, "lid_decoder", SECOND_SEARCH)
        # The first token is the language. "yue" only ever follows "zh", as a dialect.
        labels = {"he" if label == "iw" else label: token for label, token in self.dictionary.ids.items()}
        languages = {code: token for code, token in labels.items() if code in NAMES and code != "yue"}
        self.language_probe = LanguageProbe([self.start_token], languages)
        self.capabilities = self._capabilities(tuple(languages))

    def prompt(self, instruction: Instruction, audio_rows: int) -> Prompt:
        return Prompt([self.start_token], LID_TOKENS)


def _token_seconds(runs: Sequence[range], rows: int) -> list[tuple[float, float]]:
    """Return each token's start and end, from the rows that it fills. By the makers' rules, it lasts until the next."""
    starts = [(run.start + 1) * ROW_SECONDS for run in runs]
    ends = [*starts[1:], rows * ROW_SECONDS + FRAME_SECONDS]
    mean_seconds = (ends[-1] - starts[0]) / len(runs)
    times = []
    for run, start, end in zip(runs, starts, ends, strict=True):
        if end - start > 2 * mean_seconds:  # most of that is a pause
            end = start + max(1.5 * mean_seconds, len(run) * ROW_SECONDS)
        times.append((max(0.0, start - LAG_SECONDS), max(0.0, end - LAG_SECONDS)))
    return times
