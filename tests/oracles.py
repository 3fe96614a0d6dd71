"""For comparing a family with its reference implementation: drawing and training tiny oracles, and running ours."""

import functools
import json
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import torch

from asr.contract.family import Instruction
from asr.core.settings import Settings
from asr.engine.engine import Engine
from asr.engine.requests import Clip, GenerateRequest, ScoreRequest
from asr.kernels.reference import Kernels
from asr.layers.checkpoint import Checkpoint
from asr.layers.weights import Weights
from asr.loading.load import load_model
from asr.loading.registry import family_of
from asr.sampling.params import SamplingParams
from serving.cli import main

SAMPLES = Path(__file__).parents[1] / "samples"
SENTENCES = {
    Path(row["audio"]).stem: row["text"]
    for row in map(json.loads, (SAMPLES / "manifest.jsonl").read_text(encoding="utf-8").splitlines())
}
ENGLISH = Instruction(language="en")


@functools.cache
def sample(name):
    return soundfile.read(SAMPLES / f"{name}.flac", dtype="float32")[0]


@torch.no_grad()
def redraw(oracle, seed):
    """Default initialisation leaves a tiny model deaf, and hides any mistake with a bias or a norm."""
    generator = torch.Generator().manual_seed(seed)
    for name, tensor in oracle.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 1.5, generator=generator)
        elif tensor.dim() == 1:
            tensor.normal_(1.0 if name.endswith("weight") else 0.0, 0.1, generator=generator)
        elif tensor.dim() > 1 and not name.endswith(".pe"):  # tables of sinusoids stay
            tensor.normal_(0, 1.5 * tensor[0].numel() ** -0.5, generator=generator)
    return oracle.eval()


def train(oracle, loss, steps, rate=5e-3):
    optimiser = torch.optim.Adam(oracle.parameters(), rate, betas=(0.9, 0.98), fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min(1, 4 * (1 - step / steps))
        optimiser.zero_grad()
        loss().backward()
        torch.nn.utils.clip_grad_norm_(oracle.parameters(), 1.0)
        optimiser.step()


@contextmanager
def load(folder, dtype="float32"):
    loaded = load_model(folder, Settings(dtype=dtype, threads=1))
    try:
        yield loaded
    finally:
        loaded.kernels.close()


def run(loaded, requests, page_bytes=10**8):
    """Their results, from one batch."""
    engine = Engine({loaded.model: loaded.kernels}, page_bytes)
    for request in requests:
        engine.add(request)
    while engine.busy:
        engine.step()
    return [request.future.result() for request in requests]


def generate(loaded, recordings, instruction=ENGLISH, suppress=(-1,), page_bytes=10**8, **settings):
    """Each recording's best hypothesis. `settings` are fields of `SamplingParams`."""
    model, requests = loaded.model, []
    for samples in recordings:
        clip = Clip(model, samples)
        prompt = model.prompt(instruction, clip.rows)
        defaults = {"max_tokens": prompt.max_new_tokens, "beam_size": model.capabilities.beam_size}
        params = SamplingParams(
            rules=model.rules(False, suppress), beam_policy=model.beam_policy, **defaults | settings
        )
        requests.append(GenerateRequest(clip, prompt, params))
    return [generated.hypothesis for generated in run(loaded, requests, page_bytes)]


def logits(loaded, samples, tokens):
    """[tokens, vocabulary]."""
    [scores] = run(loaded, [ScoreRequest(Clip(loaded.model, samples), tokens, logits_at=range(len(tokens)))])
    return torch.stack(scores.logits)


class _CountingWeights(Weights):
    def reading(self, readers):
        def note(name):
            self.prepared[name] = readers[name]()
            return self.prepared[name]

        return super().reading({name: functools.partial(note, name) for name in readers})


def parameters_read(folder):
    """The size of each tensor that loading the model reads. The checkpoint may lie on the meta device."""
    checkpoint, tensors = Checkpoint(folder), {}
    family_of(checkpoint)(_CountingWeights(checkpoint, Kernels(), tensors), sparse_padding=False)
    return {name: tensor.numel() for name, tensor in tensors.items()}


def total(sizes, prefix=""):
    return sum(size for name, size in sizes.items() if name.startswith(prefix))


def transcribe(capsys, audio, model, *flags):
    """What the command prints. `audio` is a path, or a sample's name."""
    path = audio if isinstance(audio, Path) else SAMPLES / f"{audio}.flac"
    status = main([str(each) for each in (path, "--model", model, "--threads", 1, *flags)])
    printed = capsys.readouterr()
    assert status == 0, printed.err
    return printed.out.strip()


def join_samples(path, names, pause_seconds):
    """Write one recording of these samples. Returns the second at which each starts."""
    pieces = [np.pad(sample(name), (0, int(pause_seconds * 16_000))) for name in names]
    soundfile.write(path, np.concatenate(pieces), 16_000)
    return np.cumsum([0, *map(len, pieces[:-1])]) / 16_000
