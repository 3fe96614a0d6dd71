"""The layout of transformers: the same tensors under other names, without the CTC head."""

from typing import Any

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint, require
from asr.layers.weights import Weights
from asr.models.funasr.layout import AdaptorLayout, BlockNames, FunAsrLayout, StackLayout
from asr.models.qwen.config import QwenConfig

_NAMES = BlockNames(
    attention_norm="input_layernorm",
    query_key_value=tuple(f"self_attn.{part}_proj" for part in "qkv"),
    out="self_attn.o_proj",
    memory="self_attn.fsmn.conv",
    feed_forward_norm="post_attention_layernorm",
    up="mlp.fc1",
    down="mlp.fc2",
)


def read_config(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the contents of config.json. Refuses the first uploads, whose encoder is in three parts."""
    config = checkpoint.settings("config.json")
    if "num_timestamp_prediction_layers" not in config.get("audio_config", ()):
        advice = "Use fun-asr-nano, or the newest revision of FunAudioLLM/Fun-ASR-Nano-2512-hf"
        raise ModelError(f"{checkpoint.folder} is in an earlier layout of Fun-ASR, which Sayso does not run. {advice}")
    return config


def read_layout(weights: Weights) -> FunAsrLayout:
    config = read_config(weights.checkpoint)
    encoder, adaptor = config["audio_config"], config["adaptor_config"]
    layers = range(encoder["num_hidden_layers"])
    second_start = len(layers) - encoder["num_timestamp_prediction_layers"]
    stacks = [_stack("model.audio_tower", encoder, part) for part in (layers[:second_start], layers[second_start:])]
    projector = "model.multi_modal_projector"
    tying = {"tie_word_embeddings": config.get("tie_word_embeddings", True)}
    return FunAsrLayout(
        weights=weights,
        bins=encoder["num_mel_bins"],
        stacked_frames=encoder["num_stacked_frames"],
        stages=[(stack, f"{stack.blocks[-1]}.final_layernorm") for stack in stacks if stack.blocks],
        adaptor=AdaptorLayout(
            up=f"{projector}.linear_1",
            down=f"{projector}.linear_2",
            intermediate_size=adaptor["projector_hidden_size"],
            stack=_stack(projector, adaptor, range(adaptor["num_hidden_layers"])),
        ),
        # transformers has no such setting and uses every row, but the one model published this way is Nano.
        low_frame_rate=adaptor.get("use_low_frame_rate", True),
        language_model=QwenConfig.parse(config["text_config"] | tying),
        body="model.language_model.",
        head="",
        tokenizer=weights.checkpoint,
    )


def _stack(name: str, config: dict[str, Any], layers: range) -> StackLayout:
    require(config, hidden_act="relu", projector_hidden_act="relu")
    return StackLayout(
        blocks=[f"{name}.layers.{index}" for index in layers],
        names=_NAMES,
        hidden_size=config["hidden_size"],
        intermediate_size=config["intermediate_size"],
        heads=config["num_attention_heads"],
        memory_taps=config.get("fsmn_kernel_size", 0),
    )
