"""Parakeet's peers: transformers in float32, and onnx-asr and sherpa-onnx on an export of the same weights."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor

from asr.audio import SAMPLE_RATE
from asr.loading import disk_cache
from asr.loading.hub import find_model

Recogniser = Callable[[np.ndarray], str]


class Transformers:
    def __init__(self) -> None:
        self.model = transformers.ParakeetForTDT.from_pretrained(find_model("parakeet"))
        self.processor = transformers.AutoProcessor.from_pretrained(find_model("parakeet"))

    @torch.inference_mode()
    def tokens(self, samples: np.ndarray) -> list[int]:
        output = self.model.generate(**self.processor(samples, sampling_rate=SAMPLE_RATE))
        return [token for token in output.sequences[0].tolist() if token != self.model.config.blank_token_id]

    def __call__(self, samples: np.ndarray) -> str:
        return self.text_of(self.tokens(samples))

    def text_of(self, tokens: list[int]) -> str:
        pieces = self.processor.tokenizer.convert_ids_to_tokens(tokens, skip_special_tokens=True)
        return "".join(pieces).replace("▁", " ")


def onnx_asr_recogniser(quantization: str | None, threads: int) -> Recogniser:
    import onnx_asr
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = onnx_asr.load_model("nemo-conformer-tdt", _exported(), quantization=quantization, sess_options=options)
    return lambda samples: model.recognize(samples)


def sherpa_onnx_recogniser(threads: int) -> Recogniser:
    import sherpa_onnx

    networks = (str(_exported() / f"{name}-model.int8.onnx") for name in ("encoder", "decoder", "joint"))
    model = sherpa_onnx.OfflineRecognizer.from_transducer(
        *networks, str(_exported() / "vocab.txt"), num_threads=threads, model_type="nemo_transducer"
    )

    def recognise(samples: np.ndarray) -> str:
        stream = model.create_stream()
        stream.accept_waveform(SAMPLE_RATE, samples)
        model.decode_stream(stream)
        return stream.result.text

    return recognise


def _exported() -> Path:
    folder = disk_cache.folder() / "benchmark" / "parakeet-onnx"
    if not (folder / "config.json").exists():
        _export(folder)
    return folder


class _Encoder(torch.nn.Module):
    def __init__(self, model: transformers.ParakeetForTDT) -> None:
        super().__init__()
        self.encoder, self.projector = model.encoder, model.encoder_projector

    def forward(self, features: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        """[1, bins, frames] -> [1, hidden_size, rows]. One clip needs no mask."""
        hidden = self.encoder(features[:, :, : length[0]].transpose(1, 2)).last_hidden_state
        return self.projector(hidden).transpose(1, 2), (length + 7) // 8


class _DecoderJoint(torch.nn.Module):
    def __init__(self, model: transformers.ParakeetForTDT) -> None:
        super().__init__()
        self.decoder, self.head = model.decoder, model.joint.head

    def forward(self, row: Tensor, targets: Tensor, length: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, ...]:
        output, state = self.decoder.lstm(self.decoder.embedding(targets), (hidden, cell))
        return (
            self.head((row.transpose(1, 2) + self.decoder.decoder_projector(output)).relu())[None],
            length + 0,
            *state,
        )


class _Decoder(_DecoderJoint):
    def forward(self, targets: Tensor, length: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, ...]:
        output, state = self.decoder.lstm(self.decoder.embedding(targets), (hidden, cell))
        return self.decoder.decoder_projector(output).transpose(1, 2), length + 0, *state


class _Joint(_DecoderJoint):
    def forward(self, row: Tensor, prediction: Tensor) -> Tensor:
        return self.head((row + prediction).transpose(1, 2).relu())[None]


@torch.no_grad()
def _export(folder: Path) -> None:
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    folder.mkdir(parents=True, exist_ok=True)
    oracle = Transformers()
    oracle.model.set_attn_implementation("eager")
    size, one = oracle.model.config.decoder_hidden_size, torch.ones(1, 1, dtype=torch.int32)
    torch.onnx.export(
        _Encoder(oracle.model).eval(),
        (torch.randn(1, 128, 400), torch.tensor([399])),
        str(folder / "encoder-model.onnx"),
        input_names=["audio_signal", "length"],
        output_names=["outputs", "encoded_lengths"],
        dynamic_axes={"audio_signal": {2: "frames"}, "outputs": {2: "rows"}},
        dynamo=False,
    )
    torch.onnx.export(
        _DecoderJoint(oracle.model).eval(),
        (torch.randn(1, size, 1), one, one[0], torch.zeros(2, 1, size), torch.zeros(2, 1, size)),
        str(folder / "decoder_joint-model.onnx"),
        input_names=["encoder_outputs", "targets", "target_length", "input_states_1", "input_states_2"],
        output_names=["outputs", "prednet_lengths", "output_states_1", "output_states_2"],
        dynamo=False,
    )
    state, row = torch.zeros(2, 1, size), torch.zeros(1, size, 1)
    apart = {
        "decoder": (_Decoder, (one, one[0], state, state + 1)),
        "joint": (_Joint, (row, row + 1)),
    }  # for sherpa-onnx
    for name, (network, inputs) in apart.items():
        torch.onnx.export(network(oracle.model).eval(), inputs, str(folder / f"{name}-model.onnx"), dynamo=False)
    pieces = oracle.processor.tokenizer.convert_ids_to_tokens(range(oracle.model.config.blank_token_id))
    vocabulary = "".join(f"{piece} {index}\n" for index, piece in enumerate([*pieces, "<blk>"]))
    (folder / "vocab.txt").write_text(vocabulary, encoding="utf-8")
    del oracle
    for name in ("encoder-model", "decoder_joint-model", "decoder-model", "joint-model"):
        source, target = folder / f"{name}.onnx", folder / f"{name}.int8.onnx"
        quantize_dynamic(source, target, weight_type=QuantType.QUInt8)
    encoder = onnx.load(path := folder / "encoder-model.int8.onnx")
    sizes = {
        "vocab_size": len(pieces),
        "subsampling_factor": 8,
        "pred_rnn_layers": 2,
        "pred_hidden": size,
        "feat_dim": 128,
    }
    kinds = {"normalize_type": "per_feature", "url": "parakeet-tdt"}  # sherpa-onnx knows a TDT by its address
    onnx.helper.set_model_props(encoder, {name: str(value) for name, value in (sizes | kinds).items()})
    onnx.save(encoder, path)
    (folder / "config.json").write_text(json.dumps({"features_size": 128, "subsampling_factor": 8}))
