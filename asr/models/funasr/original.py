"""The layout of funasr: config.yaml, model.pt, and a folder with the language model's settings and tokenizer."""

import logging
from typing import Any

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint, require
from asr.layers.weights import Weights
from asr.models.funasr.layout import AdaptorLayout, BlockNames, CtcLayout, FunAsrLayout, StackLayout
from asr.models.funasr.network import ROW_FRAMES
from asr.models.funasr.trained import trained_tensors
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
    """Return the contents of config.yaml, or nothing if there is no such file."""
    import yaml  # the other families start without it

    path = checkpoint.folder / "config.yaml"
    try:
        return dict(yaml.safe_load(path.read_bytes()) or {}) if path.exists() else {}
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise ModelError(f"{path} is not a YAML mapping: {' '.join(str(error).split())}") from error


def is_for_vllm(checkpoint: Checkpoint) -> bool:
    return "FunASRForConditionalGeneration" in (checkpoint.settings("config.json").get("architectures") or ())


def read_for_vllm(weights: Weights) -> FunAsrLayout:
    """Read vLLM's layout: safetensors beside the language model's files, with the rest fixed as for Nano."""
    config = weights.checkpoint.settings("config.json")
    fixed = {"frontend_conf": {"n_mels": 80, "lfr_m": 7}, "audio_adaptor_conf": {"use_low_frame_rate": True}}
    language_model = Checkpoint(weights.checkpoint.folder, settings={"config.json": config | {"model_type": "qwen3"}})
    return _layout(weights, fixed | config, language_model)


def read_layout(weights: Weights) -> FunAsrLayout:
    config = read_config(weights.checkpoint)
    # The trainer copies no files into its folder. Its config.yaml points to those of the model that it started from.
    started_from = weights.checkpoint.folder / (config["llm_conf"].get("init_param_path") or LANGUAGE_MODEL)
    if (weights.checkpoint.folder / LANGUAGE_MODEL).exists() or not started_from.is_dir():
        language_model = language_model_folder(weights.checkpoint, LANGUAGE_MODEL)
    else:
        language_model = Checkpoint(started_from)
    return _layout(weights.reading(trained_tensors(weights.checkpoint, config)), config, language_model)


def _layout(weights: Weights, config: dict[str, Any], tokenizer: Checkpoint) -> FunAsrLayout:
    front_end, adaptor, dataset = config["frontend_conf"], config["audio_adaptor_conf"], config.get("dataset_conf", {})
    require(config, audio_encoder="SenseVoiceEncoderSmall", audio_adaptor="Transformer")
    require(front_end, fs=16_000, window="hamming", frame_length=25, frame_shift=10, lfr_n=ROW_FRAMES)
    require(front_end, cmvn_file=None, snip_edges=True, upsacle_samples=True)

    language_model = QwenConfig.parse(tokenizer.settings("config.json"))
    return FunAsrLayout(
        weights=weights,
        bins=front_end["n_mels"],
        stacked_frames=front_end["lfr_m"],
        stages=_stages(config["audio_encoder_conf"]),
        adaptor=_adaptor("audio_adaptor", adaptor, language_model.hidden_size),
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
            hidden_size=config["output_size"],
            intermediate_size=config["linear_units"],
            heads=config["attention_heads"],
            memory_taps=config["kernel_size"],
        )

    first = ["encoders0.0", *(f"encoders.{index}" for index in range(config["num_blocks"] - 1))]
    second = [f"tp_encoders.{index}" for index in range(config["tp_blocks"])]
    return [(stack(first), "audio_encoder.after_norm"), (stack(second), "audio_encoder.tp_norm")]


def _adaptor(name: str, config: dict[str, Any], hidden_size: int) -> AdaptorLayout:
    require(config, downsample_rate=1)
    stack = StackLayout(
        blocks=[f"{name}.blocks.{index}" for index in range(config.get("n_layer", 2))],
        names=_ADAPTOR_NAMES,
        hidden_size=hidden_size,
        intermediate_size=hidden_size // 4,
        heads=config.get("attention_heads", 8),
    )
    intermediate_size = config.get("ffn_dim", 2048)
    return AdaptorLayout(up=f"{name}.linear1", down=f"{name}.linear2", intermediate_size=intermediate_size, stack=stack)


def _ctc(config: dict[str, Any], checkpoint: Checkpoint) -> CtcLayout | None:
    """Return the CTC head's layout, if its tensors are there. Some releases describe it and leave them out."""
    if "ctc.ctc_lo.weight" not in checkpoint or "ctc_decoder_conf" not in config:
        return None
    places = [CTC_VOCABULARY, (config.get("ctc_tokenizer_conf") or {}).get("vocab_path") or CTC_VOCABULARY]
    vocabulary_file = next((place for place in places if (checkpoint.folder / place).is_file()), None)
    if vocabulary_file is None:
        log.warning("%s has no %s, so this model will not time words", checkpoint.folder, CTC_VOCABULARY)
        return None
    adaptor, classes = config["ctc_decoder_conf"], config.get("ctc_vocab_size", 60_515)
    return CtcLayout(
        adaptor=_adaptor("ctc_decoder", adaptor, adaptor["llm_dim"]),
        head="ctc.ctc_lo",
        classes=classes,
        blank=config.get("ctc_conf", {}).get("blank_id", classes - 1),
        vocabulary_file=vocabulary_file,
    )
