"""Layouts that cannot run here, refused by name before they could fail obscurely or write nonsense."""

from collections.abc import Collection
from fnmatch import fnmatch
from pathlib import Path
from typing import NoReturn

from asr.core.errors import ModelError
from asr.layers.checkpoint import WEIGHT_FILES, Checkpoint

_BY_FILE_NAME = {
    "*.gguf": "GGUF",
    "*ggml*.bin": "whisper.cpp's GGML",
    "weights.npz": "MLX",
    "openvino*.xml": "OpenVINO",
    "*.onnx": "ONNX",
    "*.mlmodelc*": "Core ML",
    "*.nemo": "NeMo",
    "*.engine": "TensorRT",
}
_BY_FIRST_BYTES = {b"GGUF": "GGUF", b"lmgg": "whisper.cpp's GGML"}


def check_file(path: Path) -> None:
    with path.open("rb") as file:
        if layout := _BY_FIRST_BYTES.get(file.read(4)):
            _refuse(path, layout)
    check_names(path, [path.name])


def check_names(model: Path | str, names: Collection[str]) -> None:
    """Refuse a model whose files hold weights in none but an unsupported layout."""
    if any(fnmatch(name, pattern) for name in names for pattern in (*WEIGHT_FILES, "model.bin", "*.pt", "*.pth.tar")):
        return
    for pattern, layout in _BY_FILE_NAME.items():
        if any(fnmatch(name, pattern) for name in names):
            _refuse(model, layout)


def check_settings(folder: Path) -> None:
    checkpoint = Checkpoint(folder)
    config = checkpoint.settings("config.json")
    if "n_audio_state" in config or "quantization" in config:
        _refuse(folder, "MLX")
    if isinstance(method := config.get("quantization_config") or config.get("compression_config"), dict):
        _refuse(folder, f"quantised {_scheme(method)}")
    if method := checkpoint.settings("hf_quant_config.json").get("quantization"):
        _refuse(folder, f"quantised {method.get('quant_algo')}")


def _scheme(method: dict) -> str:
    """Name a quantisation as model cards do: FP8, w8a8, bitsandbytes."""
    name = str(method.get("quant_method", "bitsandbytes"))
    for group in (method.get("config_groups") or {}).values():
        weights, activations = group.get("weights") or {}, group.get("input_activations") or {}
        bits = weights.get("num_bits")
        scheme = f"FP{bits}" if weights.get("type") == "float" else f"w{bits}a{activations.get('num_bits', 16)}"
        return f"{scheme} ({name})"
    return name.replace("fp8", "FP8")


def _refuse(model: Path | str, layout: str) -> NoReturn:
    advice = "Use the model that it was made from, such as openai/whisper-small: Sayso quantises as it loads"
    raise ModelError(f"{model} is in the {layout} layout, which Sayso does not run. {advice}")
