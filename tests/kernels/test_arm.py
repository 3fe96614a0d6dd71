"""What can be told of the Arm kernels on any machine. `platforms/arm.sh` runs them."""

import subprocess
import sys
from pathlib import Path

import pytest

from asr.kernels.cpu.target import targets_for
from asr.loading.cpu_kernels import torch_threads
from platforms.arm_loops import faults, inner_loops


@pytest.mark.skipif(sys.platform != "linux", reason="Numba's loader must take ELF symbols")
@pytest.mark.parametrize("target", ["neon-matrix", "neon-dotprod", "neon"])  # neon-i8mm's loops are among the first's
def test_the_inner_loops_hold_the_intended_instructions_and_keep_their_sums_in_registers(target):
    command = [sys.executable, "-m", "platforms.arm_compile", "product", target]
    assembly = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert faults(target, inner_loops(assembly)) == []


def test_a_bad_loop_is_noticed():
    assembly = (
        "smull_1_rows:\n\tmov x8, xzr\n.LBB0_1:\n\tldr q0, [sp, #16]\n\tmul v0.4s, v1.4s, v2.4s\n\tb.lt .LBB0_1\n"
    )
    assert faults("neon", inner_loops(assembly)) == [
        "smull_2_rows is missing",
        "smull_1_rows makes 0 products with its intended instruction",
        "smull_1_rows spills, copies or calls: ldr q0, [sp, #16]",
    ]


@pytest.mark.parametrize(
    ("features", "blas", "threads"),
    [({"neon"}, "nvpl", 1), ({"neon"}, "open", 4), ({"neon", "lse", "dotprod"}, "nvpl", 4)],
)
def test_torch_gets_one_thread_where_more_would_crash_its_blas(monkeypatch, features, blas, threads):
    monkeypatch.setattr("asr.loading.cpu_kernels.host_targets", lambda: targets_for(features))
    monkeypatch.setattr("torch.__config__.show", lambda: f"Build settings: BLAS_INFO={blas}, BUILD_TYPE=Release")
    assert torch_threads(4) == threads
