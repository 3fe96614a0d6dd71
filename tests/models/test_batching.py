"""Every family's encoder on several clips at once, against one clip at a time."""

import warnings
from functools import partial

import pytest
import torch

from asr.kernels.cuda.backend import GpuKernels
from asr.kernels.reference import Kernels
from asr.loading.registry import FAMILIES
from asr.models.canary.family import Canary
from asr.models.fast_conformer.transformers_layout import build_encoder
from asr.models.firered.family import FireRedAed, FireRedLid
from asr.models.parakeet.family import Parakeet
from asr.models.wav2vec2.family import Wav2Vec2
from asr.models.wav2vec2.network import Wav2Vec2Encoder
from benchmarks.cuda_models import NETWORKS, NOWHERE, DrawnWeights

# Two of one length, some that are padded to it, one that makes a batch of its own, and one too short for a row.
CLIP_SECONDS = (4.1, 5.5, 0.9, 5.5, 3.8, 0.01)
LAYERS = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 96}
PARAKEET = LAYERS | {"num_mel_bins": 80, "subsampling_conv_channels": 8, "conv_kernel_size": 9}
WAV2VEC2 = LAYERS | {"conv_dim": [16] * 3, "conv_kernel": [10, 8, 8], "conv_stride": [5, 8, 8], "vocab_size": 30}
WAV2VEC2 |= {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}

ENCODERS = {family: lambda weights, build=build: build(weights)[0] for family, build in NETWORKS.items()}
ENCODERS[FireRedLid] = ENCODERS[FireRedAed]
ENCODERS[Parakeet] = ENCODERS[Canary] = partial(build_encoder, config=PARAKEET, projection=("projection", 32))
ENCODERS[Wav2Vec2] = partial(Wav2Vec2Encoder, config=WAV2VEC2, normalises=True)


class CountingKernels(GpuKernels):
    products = 0

    def linear(self, *arguments):
        self.products += 1
        return super().linear(*arguments)


def clips(kernels, seconds=CLIP_SECONDS):
    torch.manual_seed(0)
    return [(kernels.upload(0.1 * torch.randn(int(16_000 * each))), True) for each in seconds]


def alone(family):
    encoder = ENCODERS[family](DrawnWeights(NOWHERE, Kernels(), {}))
    return [encoder.encode(*clip) for clip in clips(Kernels())]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_gives_each_clip_its_own_output_with_fewer_products(family):
    kernels = CountingKernels(torch.device("cpu"), torch.float32)
    encoder = ENCODERS[family](DrawnWeights(NOWHERE, kernels, {}))
    kernels.products = 0
    torch.testing.assert_close(encoder.encode_batch(clips(kernels)), alone(family), atol=2e-4, rtol=0)
    batched, kernels.products = kernels.products, 0
    for clip in clips(kernels):
        encoder.encode(*clip)
    assert batched < 0.8 * kernels.products


@pytest.fixture
def card(monkeypatch):
    pytest.importorskip("triton")
    from tests.gpu.simulated import SimulatedGpu

    return SimulatedGpu(monkeypatch)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_clip_of_a_new_length_needs_no_new_plan_from_cudnn(family, card):
    with card:
        kernels = GpuKernels(torch.device("cuda"), torch.bfloat16)
        encoder = ENCODERS[family](DrawnWeights(NOWHERE, kernels, {}))
        card.cudnn_plans.clear()
        encoder.encode(*clips(kernels, [1.1])[0])
        encoder.encode_batch(clips(kernels, [1.3, 1.5]))
    assert not card.cudnn_plans and torch.backends.cudnn.enabled


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_runs_on_a_card_in_16_bits_and_never_makes_the_host_wait(family, card):
    expected = alone(family)
    with card:
        kernels = GpuKernels(torch.device("cuda"), torch.bfloat16)
        encoder, inputs = ENCODERS[family](DrawnWeights(NOWHERE, kernels, {})), clips(kernels, CLIP_SECONDS[:2])
        torch.cuda.set_sync_debug_mode("warn")
        with warnings.catch_warnings(action="error"):
            outputs = encoder.encode_batch(inputs)
        torch.cuda.set_sync_debug_mode("default")
        torch.testing.assert_close([each.cpu().float() for each in outputs], expected[:2], atol=0.15, rtol=0)
