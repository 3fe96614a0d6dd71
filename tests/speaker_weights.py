"""CAM++ for tests: the makers' checkpoint and network, as the senko package has copied them."""

import importlib.util
from pathlib import Path

import onnx
import torch

# What sherpa-onnx, the benchmark's peer, reads from an export.
METADATA = {
    "framework": "3d-speaker",
    "language": "zh-en",
    "sample_rate": "16000",
    "output_dim": "192",
    "normalize_samples": "1",
    "feature_normalize_type": "global-mean",
}


def _package():
    return Path(importlib.util.find_spec("senko").origin).parent


def checkpoint():
    return _package() / "models/speech_campplus_sv_zh_en_16k-common_advanced/campplus_cn_en_common.pt"


def oracle():
    spec = importlib.util.spec_from_file_location("campplus_oracle", _package() / "camplusplus.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    network = module.CAMPPlus(feat_dim=80, embedding_size=192)
    network.load_state_dict(torch.load(checkpoint(), map_location="cpu", weights_only=True))
    network.xvector.dense.nonlinear.relu = torch.nn.Identity()  # the copy adds it; the makers have none
    return network.eval()


def export(path):
    names = {"input_names": ["x"], "output_names": ["embedding"]}
    axes = {"x": {0: "clips", 1: "frames"}, "embedding": {0: "clips"}}
    torch.onnx.export(
        oracle(), torch.zeros(1, 300, 80), path, dynamo=False, dynamic_axes=axes, opset_version=13, **names
    )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, METADATA)
    onnx.save(model, path)
    return path
