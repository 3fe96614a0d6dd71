"""Canary's weights as the two graphs that onnx-asr's nemo-conformer-aed model runs, in float32 and in int8.

The decoder has NeMo's interface. It is handed the encoder's output and its own earlier hidden states, and so it
projects their keys and values again at every step.
"""

import json
from pathlib import Path

import torch
import transformers
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

Canary = transformers.CanaryForConditionalGeneration


class _Encoder(nn.Module):
    def __init__(self, model: Canary) -> None:
        super().__init__()
        self.encoder = model.model.encoder

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """[clips, bins, frames] -> [clips, rows, hidden_size], and which rows are not padding."""
        is_audio = torch.arange(features.shape[2]) < lengths[:, None]
        encoded = self.encoder(features.transpose(1, 2), attention_mask=is_audio)
        return encoded.last_hidden_state, encoded.attention_mask.long()


class _Decoder(nn.Module):
    def __init__(self, model: Canary) -> None:
        super().__init__()
        self.decoder, self.head = model.model.decoder, model.proj_out

    def forward(self, tokens: Tensor, audio: Tensor, is_audio: Tensor, earlier: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next token's log-probabilities, and each layer's inputs: [layers, clips, tokens, hidden_size]."""
        decoder, known = self.decoder, earlier.shape[2]
        positions = torch.arange(known + tokens.shape[1])
        is_before = positions <= positions[known:, None]
        hidden = decoder.embedding_layernorm(decoder.embed_tokens(tokens) + decoder.pos_emb(positions[known:]))
        inputs = []
        for index, layer in enumerate(decoder.layers):
            inputs.append(torch.cat([earlier[index], hidden], dim=1))
            text = layer.input_layernorm(inputs[-1])
            hidden = hidden + _attend(layer.self_attn, text[:, known:], text, is_before)
            asking = layer.post_attention_layernorm(hidden)
            hidden = hidden + _attend(layer.encoder_attn, asking, audio, is_audio[:, None, None] > 0)
            hidden = hidden + layer.mlp(layer.final_layernorm(hidden))
        return self.head(decoder.norm(hidden[:, -1:])).log_softmax(-1), torch.stack(inputs)


def _attend(attention: nn.Module, asking: Tensor, source: Tensor, may_see: Tensor) -> Tensor:
    def by_head(rows: Tensor) -> Tensor:
        return rows.reshape(rows.shape[0], rows.shape[1], -1, attention.head_dim).transpose(1, 2)

    scores = by_head(attention.q_proj(asking)) @ by_head(attention.k_proj(source)).transpose(2, 3) * attention.scaling
    mixed = scores.masked_fill(~may_see, -torch.inf).softmax(-1) @ by_head(attention.v_proj(source))
    return attention.o_proj(mixed.transpose(1, 2).flatten(2))


@torch.no_grad()
def export(source: Path, folder: Path) -> None:
    """Write config.json last, so that it marks a whole export."""
    folder.mkdir(parents=True, exist_ok=True)
    model = Canary.from_pretrained(source, attn_implementation="eager")
    sizes, bins = model.config.decoder_config, model.config.encoder_config.num_mel_bins
    rows = {0: "clips", 1: "rows"}
    _write_graph(
        _Encoder(model),
        folder / "encoder-model.onnx",
        {
            "audio_signal": (torch.randn(2, bins, 50), {0: "clips", 2: "frames"}),
            "length": (torch.tensor([49, 30]), {0: "clips"}),
        },
        {"encoder_embeddings": rows, "encoder_mask": rows},
    )
    _write_graph(
        _Decoder(model),
        folder / "decoder-model.onnx",
        {
            "input_ids": (torch.ones(2, 3, dtype=torch.long), {0: "clips", 1: "new"}),
            "encoder_embeddings": (torch.randn(2, 7, sizes.hidden_size), rows),
            "encoder_mask": (torch.ones(2, 7, dtype=torch.long), rows),
            "decoder_mems": (torch.randn(sizes.num_hidden_layers, 2, 5, sizes.hidden_size), {1: "clips", 2: "known"}),
        },
        {"logits": {0: "clips"}, "decoder_hidden_states": {1: "clips", 2: "tokens"}},
    )
    del model
    for name in ("encoder-model", "decoder-model"):
        quantize_dynamic(folder / f"{name}.onnx", folder / f"{name}.int8.onnx", weight_type=QuantType.QUInt8)
    pieces = transformers.AutoTokenizer.from_pretrained(source).convert_ids_to_tokens(range(sizes.vocab_size))
    (folder / "vocab.txt").write_text("".join(f"{piece} {index}\n" for index, piece in enumerate(pieces)), "utf-8")
    (folder / "config.json").write_text(json.dumps({"features_size": bins, "subsampling_factor": 8}))


Axes = dict[int, str]  # those whose sizes vary


def _write_graph(
    module: nn.Module, path: Path, inputs: dict[str, tuple[Tensor, Axes]], outputs: dict[str, Axes]
) -> None:
    torch.onnx.export(
        module.eval(),
        tuple(example for example, _ in inputs.values()),
        str(path),
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes={name: axes for name, (_, axes) in inputs.items()} | outputs,
        dynamo=False,
    )
