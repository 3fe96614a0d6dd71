"""The layout of funasr: config.yaml, model.pt, and a folder with the language model's settings and tokenizer."""

import logging
from typing import Any

import yaml

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint, require
from asr.layers.weights import Weights
from asr.models.funasr.layout import AdaptorLayout, BlockNames, CtcLayout, Layout, StackLayout
from asr.models.funasr.network import ROW_FRAMES
from asr.models.qwen.config import QwenConfig, language_model_folder

log = logging.getLogger("sayso")

LANGUAGE_MODEL = "Qwen3-0.6B"
CTC_VOCABULARY = "multilingual.tiktoken"
FILES = [
    (f"{LANGUAGE_MODEL}/config.json",),
    (f"{LANGUAGE_MODEL}/tokenizer.json",),
    (CTC_VOCABULARY, "config.yaml"),  # fetched if there is one, and not missed otherwise
    ("model.pt",),
]

_ENCODER_NAMES = BlockNames(
    attention_norm="norm1",
    query_key_value=("self_attn.linear_q_k_v",),
    out="self_attn.linear_out",
    memory="self_attn.fsmn_block",
    feed_forward_norm="norm2",
    up="feed_forward.w_1",
    down="feed_forward.w_2",
)
_ADAPTOR_NAMES = _ENCODER_NAMES._replace(query_key_value=tuple(f"self_attn.linear_{part}" for part in "qkv"))


def read_config(checkpoint: Checkpoint) -> dict[str, Any]:
    """The contents of config.yaml, or nothing if there is no such file."""
    path = checkpoint.folder / "config.yaml"
    try:
        return dict(yaml.safe_load(path.read_bytes()) or {}) if path.exists() else {}
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise ModelError(f"{path} is not a YAML mapping: {' '.join(str(error).split())}") from error


def read_layout(weights: Weights) -> Layout:
    config = read_config(weights.checkpoint)
    front_end, adaptor, dataset = config["frontend_conf"], config["audio_adaptor_conf"], config.get("dataset_conf", {})
    require(config, audio_encoder="SenseVoiceEncoderSmall", audio_adaptor="Transformer")
    require(config["llm_conf"], use_lora=False)
    require(front_end, fs=16_000, window="hamming", frame_length=25, frame_shift=10, lfr_n=ROW_FRAMES)
    require(front_end, cmvn_file=None, snip_edges=True, upsacle_samples=True)

    tokenizer = language_model_folder(weights.checkpoint, LANGUAGE_MODEL)
    language_model = QwenConfig.parse(tokenizer.settings("config.json"))
    weights = weights.reading(weights.checkpoint.readers("model.pt"))
    return Layout(
        weights=weights,
        bins=front_end["n_mels"],
        stacked_frames=front_end["lfr_m"],
        stages=_stages(config["audio_encoder_conf"]),
        adaptor=_adaptor("audio_adaptor", adaptor, language_model.width),
        low_frame_rate=adaptor.get("use_low_frame_rate", False),
        ctc=_ctc(config, weights.checkpoint),
        language_model=language_model,
        body="llm.model.",
        head="llm.",
        tokenizer=tokenizer,
        system_turn=dataset.get("sys_prompt", True),
        empty_thought=not dataset.get("do_think", True),
    )


def _stages(config: dict[str, Any]) -> list[tuple[StackLayout, str]]:
    require(config, sanm_shfit=0)

    def stack(blocks: list[str]) -> StackLayout:
        return StackLayout(
            blocks=[f"audio_encoder.{name}" for name in blocks],
            names=_ENCODER_NAMES,
            width=config["output_size"],
            inner_width=config["linear_units"],
            heads=config["attention_heads"],
            memory_taps=config["kernel_size"],
        )

    first = ["encoders0.0", *(f"encoders.{index}" for index in range(config["num_blocks"] - 1))]
    second = [f"tp_encoders.{index}" for index in range(config["tp_blocks"])]
    return [(stack(first), "audio_encoder.after_norm"), (stack(second), "audio_encoder.tp_norm")]


def _adaptor(name: str, config: dict[str, Any], width: int) -> AdaptorLayout:
    require(config, downsample_rate=1)
    stack = StackLayout(
        blocks=[f"{name}.blocks.{index}" for index in range(config.get("n_layer", 2))],
        names=_ADAPTOR_NAMES,
        width=width,
        inner_width=width // 4,
        heads=config.get("attention_heads", 8),
    )
    inner_width = config.get("ffn_dim", 2048)
    return AdaptorLayout(up=f"{name}.linear1", down=f"{name}.linear2", inner_width=inner_width, stack=stack)


def _ctc(config: dict[str, Any], checkpoint: Checkpoint) -> CtcLayout | None:
    """Some releases describe the CTC head in config.yaml and leave its tensors out, so the tensors decide."""
    if "ctc.ctc_lo.weight" not in checkpoint:
        return None
    if not (checkpoint.folder / CTC_VOCABULARY).exists():
        log.warning("%s has no %s, so this model will not time words", checkpoint.folder, CTC_VOCABULARY)
        return None
    adaptor, classes = config["ctc_decoder_conf"], config.get("ctc_vocab_size", 60_515)
    return CtcLayout(
        adaptor=_adaptor("ctc_decoder", adaptor, adaptor["llm_dim"]),
        head="ctc.ctc_lo",
        classes=classes,
        blank=config.get("ctc_conf", {}).get("blank_id", classes - 1),
        vocabulary_file=CTC_VOCABULARY,
    )
