"""The CUDA back end on a real GPU: first the checks, and then its speed beside transformers.

    python -m benchmarks.cuda [--checks-only] [--shapes turbo large-v3]

It needs no network and no audio library. The exit status is 1 if a check fails or a ratio is missed.
"""

import argparse
import sys
from importlib import metadata

import torch

from benchmarks.cuda_checks import check_all
from benchmarks.cuda_speed import SHAPES, WORKLOADS, compare


def main() -> int:
    # Not the shared harness: it needs cyclopts, which a bare GPU machine lacks.
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--checks-only", action="store_true")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch sees no GPU")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "triton", "transformers"))
    print(f"{torch.cuda.get_device_name()}, {versions}", flush=True)
    passed = check_all()
    for name in () if arguments.checks_only else arguments.shapes:
        print(f"Whisper {name}", flush=True)
        passed &= compare(SHAPES[name], WORKLOADS)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
