"""Every family on a GPU, real or simulated, against the CPU."""

import pytest
import torch

from asr.engine.requests import Clip
from asr.kernels.cuda.backend import GpuKernels
from asr.kernels.cuda.fused import TritonKernels
from asr.models.firered_llm.family import FireRedLlm
from asr.models.funasr.family import FunAsr
from asr.models.whisper.family import Whisper
from benchmarks import cuda_checks
from benchmarks.cuda_models import NETWORKS

CUDA = torch.device("cuda")


@pytest.mark.parametrize("family", NETWORKS)
def test_the_checks_of_the_benchmark_pass(gpu, family):
    findings = dict(cuda_checks.check_family(family))
    assert len(findings) >= 6 and all(findings.values()), findings


@pytest.mark.parametrize("family", [Whisper, FunAsr])
def test_the_torch_kernels_serve_without_triton(gpu, family):
    assert cuda_checks.logits_error(family, GpuKernels(CUDA, torch.bfloat16)) < cuda_checks.TOLERANCES["bfloat16"]


@pytest.mark.system
@pytest.mark.parametrize("family", [Whisper, FireRedLlm])
def test_padded_steps_through_triton_give_the_eager_tokens(triton_gpu, family, monkeypatch):
    monkeypatch.setattr("asr.kernels.cuda.graphs.CAPTURE_SIZES", (4, 8))  # the interpreter is slow to record more
    assert cuda_checks.graphs_equal_eager(family, TritonKernels(CUDA, torch.float32, busy_programs=1), tokens=2)


def test_a_clip_is_encoded_in_a_batch_as_it_is_alone(gpu, monkeypatch):
    engine, clips = cuda_checks.start(Whisper, TritonKernels(CUDA, torch.float32))
    encoder, batches = clips[0].model.encoder, []
    inputs = [(torch.from_numpy(clip.samples).to(CUDA), True) for clip in clips]
    alone = [encoder.encode(*each).cpu() for each in inputs]
    torch.testing.assert_close([each.cpu() for each in encoder.encode_batch(inputs)], alone, atol=1e-3, rtol=0)

    run_layers = encoder.run_layers
    monkeypatch.setattr(encoder, "run_layers", lambda *batch: batches.append(batch[1].lengths) or run_layers(*batch))
    pair = [Clip(clip.model, clip.samples) for clip in clips[1:3]]
    cuda_checks.finish(engine, cuda_checks.searches(pair * 2, tokens=1))
    assert batches == [[pair[1].rows, pair[0].rows]] and engine.status().encoder_runs == 2
