"""Find a Whisper's register rows, and how far sparse padding moves its predictions.

python -m benchmarks.padding base            # the divergence from whole padding, on the samples
python -m benchmarks.padding medium --add    # first finds the registers, and lists the checkpoint as measured

A register is a row of the padding whose hidden state grows far beyond the others'. They are found on the synthetic
samples, so that no test recording has a say. Keep an added checkpoint only if it then passes `benchmarks.matrix`.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch

import asr
from asr.contract.family import Instruction
from asr.engine.requests import Clip, ScoreRequest
from asr.loading.checkpoints import open_checkpoint
from asr.loading.hub import find_model
from asr.loading.load import LoadedModel, load_model
from asr.models.whisper import measured
from asr.models.whisper.network import ROW_SAMPLES
from tests import oracles
from tests.recordings import MANIFEST, speech, text

REGISTER_NORM = 3.0  # times the median row's
FEWEST_REGISTERS = 64  # turbo has few that large, and many more that matter
LAST_ROWS = 4  # the end of the window draws attention, whatever its norms
CLIPS = {"word": 1, "phrase": 3, "spanish-school": 2, "mandarin": 5, "garden": 9}  # and their longest seconds


def find_registers(loaded: LoadedModel) -> list[int]:
    encoder, ratios = loaded.model.encoder, []
    encoder.sparse, encoder.final_norm = None, lambda hidden: hidden
    for name, seconds in CLIPS.items():
        samples = torch.from_numpy(speech(name)[: seconds * 16_000]).float()
        norms = encoder.encode(samples, sparse_padding=False).norm(dim=1)
        ratios.append(norms / norms.median() * (torch.arange(len(norms)) > len(samples) // ROW_SAMPLES))
    usual = torch.stack(ratios).topk(2, dim=0).values[1]  # what each row reaches in two clips
    largest = usual.topk(max(FEWEST_REGISTERS, int((usual > REGISTER_NORM).sum()))).indices.tolist()
    return sorted({*largest, *range(encoder.window_rows - LAST_ROWS, encoder.window_rows)})


def log_probabilities(loaded: LoadedModel, name: str) -> torch.Tensor:
    """Return the predictions after each token of a sample's prompt and text: [tokens, vocabulary]."""
    model = loaded.model
    tokens = model.prompt(Instruction(language=MANIFEST[name]["language"], timestamps=False), 0).tokens
    tokens += model.tokenise(f" {text(name)}")
    [scores] = oracles.run(loaded, [ScoreRequest(Clip(model, speech(name)), tokens, range(len(tokens)))], 10**9)
    return torch.stack(scores.logits).log_softmax(1)


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--add", action="store_true")
    parser.add_argument("--scout", action="store_true", help="only if it then passes `benchmarks.sentences`")
    parser.add_argument("--repeats", type=int, default=36, help="sample one row in this many")
    parser.add_argument("--every", type=int, default=3, help="compare only every nth sample")
    given = parser.parse_args()
    location, settings = find_model(given.model), asr.Settings(dtype="int8")
    if given.add:
        registers = find_registers(load_model(location, settings))
        table = json.loads(measured.TABLE.read_bytes())
        entry = measured.Measured(Path(given.model).name, given.scout, given.repeats, registers)
        table[measured.fingerprint(open_checkpoint(location))] = entry._asdict()
        lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(entry)}" for key, entry in table.items())
        measured.TABLE.write_text(f"{{\n{lines}\n}}\n")
        print(f"{len(registers)} registers")

    loaded = load_model(location, settings)
    names = [name for name, row in MANIFEST.items() if row["language"] in loaded.model.capabilities.languages]
    sparse = {name: log_probabilities(loaded, name) for name in names[:: given.every]}
    loaded.model.encoder.sparse = None
    whole = {name: log_probabilities(loaded, name) for name in sparse}
    nats = [float((whole[name].exp() * (whole[name] - sparse[name])).sum(1).mean()) for name in sparse]
    print(f"KL divergence from whole padding: {np.mean(nats):.4f} nats a token")


if __name__ == "__main__":
    main()
