"""Canary's peers: transformers in float32, and onnx-asr. `benchmarks.canary` starts this file as a peer's own process.

Each imports only its own libraries, so that the process's memory is the peer's. A request is a line of JSON, with the
path of each clip's samples and its language, and the reply is a line with their texts.
"""

import json
import sys
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

MAX_TOKENS = 512  # transformers would stop at 20

Recogniser = Callable[[list[np.ndarray], str], list[str]]  # from clips in one language, as a padded batch


class Transformers:
    def __init__(self, folder: Path) -> None:
        import transformers

        self.model = transformers.CanaryForConditionalGeneration.from_pretrained(folder)
        self.processor = transformers.AutoProcessor.from_pretrained("nvidia/canary-1b-v2")  # with its chat template

    def tokens(self, clips: list[np.ndarray], language: str, to_language: str | None = None) -> list[list[int]]:
        """Return each clip's greedy tokens, between the prompt and the end."""
        inputs = self.processor.apply_transcription_request(clips, language, to_language)
        # The template lacks the first token of the prompt, which Sayso and onnx-asr have.
        prompts = inputs["decoder_input_ids"]
        space = self.processor.tokenizer.convert_tokens_to_ids("▁")
        inputs["decoder_input_ids"] = prompts.new_tensor([[space, *prompt] for prompt in prompts.tolist()])
        inputs.pop("decoder_attention_mask", None)
        end = self.model.config.eos_token_id
        rows = self.model.generate(**inputs, decoder_start_token_id=space, max_new_tokens=MAX_TOKENS)
        rows = rows[:, inputs["decoder_input_ids"].shape[1] :]
        return [row[: [*row, end].index(end)] for row in rows.tolist()]

    def text_of(self, tokens: Sequence[int]) -> str:
        return self.processor.decode(tokens, skip_special_tokens=True).strip()


def _open(name: str, folder: Path, threads: int) -> Recogniser:
    if name == "transformers":
        import torch

        torch.set_num_threads(threads)
        peer = Transformers(folder)
        return lambda clips, language: list(map(peer.text_of, peer.tokens(clips, language)))

    import onnx_asr
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    quantization = "int8" if name == "onnx-int8" else None
    model = onnx_asr.load_model("nemo-conformer-aed", folder, quantization=quantization, sess_options=options)
    return lambda clips, language: model.recognize(clips, language=language)


def _texts(recognise: Recogniser, request: list[tuple[str, str]], batch_size: int) -> list[str]:
    """Batch the clips of about one length, which pads least."""
    clips, languages = [np.load(path) for path, _ in request], [language for _, language in request]
    order = sorted(range(len(clips)), key=lambda index: (languages[index], len(clips[index])))
    texts: dict[int, str] = {}
    for language, group in groupby(order, languages.__getitem__):
        indices = list(group)
        for first in range(0, len(indices), batch_size):
            batch = indices[first : first + batch_size]
            texts.update(zip(batch, recognise([clips[index] for index in batch], language), strict=True))
    return [texts[index] for index in range(len(clips))]


def _serve(name: str, folder: str, threads: int, batch_size: int) -> None:
    recognise = _open(name, Path(folder), threads)
    for line in sys.stdin:
        print(json.dumps(_texts(recognise, json.loads(line), batch_size)), flush=True)


if __name__ == "__main__":
    _serve(**json.loads(sys.argv[1]))
