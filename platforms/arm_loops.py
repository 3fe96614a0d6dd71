"""Inspect the inner loops of the int8 product on Arm, and print llvm-mca's estimate of their share of peak.

    python -m platforms.arm_loops neon-dotprod < disassembly

The peak is what the same core could do if the loop held nothing but its multiplications. llvm-mca takes every load to
hit the first-level cache, and LLVM has one model for all of Apple's cores, that of the A7.
"""

import re
import subprocess
import sys

COLUMNS = 16
ITERATIONS = 200
# For each kind of loop, the instructions that multiply, how many products each makes, and the depth of a pass.
MULTIPLIERS = {
    "usmmla": (r"usmmla .*", 32, 8),
    "usdot": (r"sudot .*\[\d\]", 16, 16),  # the form of usdot that takes its unsigned bytes from one lane
    "sdot": (r"sdot .*\[\d\]", 16, 16),
    "smull": (r"sm(ull|lal)2? .*", 8, 8),
}
_USDOT = {f"usdot_{rows}_rows" for rows in range(1, 7)}
LOOPS = {
    "neon-matrix": {"usmmla_first_6_rows", "usmmla_6_rows", *_USDOT},
    "neon-i8mm": _USDOT,
    "neon-dotprod": {f"sdot_{rows}_rows" for rows in range(1, 7)},
    "neon": {"smull_1_rows", "smull_2_rows"},
}
CORES = {
    "neon-matrix": ("neoverse-n2", "neoverse-v1", "neoverse-v2"),
    "neon-i8mm": ("neoverse-v2", "apple-m2"),
    "neon-dotprod": ("neoverse-n1", "apple-m1"),
    "neon": ("cortex-a72", "neoverse-n1", "apple-m1"),
}


def inner_loops(assembly: str) -> dict[str, list[str]]:
    """Return the instructions of each product's loop, from the compiler's assembly or from llvm-objdump's."""
    assembly = re.sub(r"[ \t]*//.*|[<>]", "", assembly)
    loops = {}
    for function in re.finditer(r"^(\w+_rows(?:\.\d+)?):$", assembly, re.MULTILINE):
        loop = re.compile(r"^(\S+):\n((?:(?:[ \t].*)?\n)*?\s+b\.\w+\s+)\1$", re.MULTILINE).search(
            assembly, function.end()
        )
        assert loop, f"{function[1]} has no loop"
        loops[function[1]] = [" ".join(line.split()) for line in f"{loop[2]}0".splitlines() if line.strip()]
    return loops


def multiplications(name: str, loop: list[str]) -> list[str]:
    pattern, *_ = MULTIPLIERS[name.partition("_")[0]]
    return [instruction for instruction in loop if re.fullmatch(pattern, instruction)]


def faults(target: str, loops: dict[str, list[str]]) -> list[str]:
    """Return what is wrong with a target's loops."""
    found = [f"{name} is missing" for name in sorted(LOOPS[target] - set(loops))]
    for name, loop in loops.items():
        kind, *_, rows, _ = name.split("_")
        _, products_each, depth = MULTIPLIERS[kind]
        products = len(multiplications(name, loop)) * products_each
        if products != int(rows) * depth * COLUMNS:
            found.append(f"{name} makes {products} products with its intended instruction")
        if waste := [instruction for instruction in loop if re.search(r"\bsp\b|^mov v\d+\.16b|^bl", instruction)]:
            found.append(f"{name} spills, copies or calls: {waste[0]}")
    return found


def share_of_peak(name: str, loop: list[str], core: str) -> float:
    least_cycles = _estimate(multiplications(name, loop), core, "Block RThroughput")
    return least_cycles / (_estimate(loop, core, "Total Cycles") / ITERATIONS)


def _estimate(instructions: list[str], core: str, figure: str) -> float:
    command = ["llvm-mca-22", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.check_output(command, input="\n".join(instructions), text=True)
    return float(report.partition(f"{figure}:")[2].split()[0])


def main(target: str) -> None:
    loops = inner_loops(sys.stdin.read())
    if found := faults(target, loops):
        sys.exit("\n".join(found))
    print(f"{'loop':20}{'instructions':>14}{'multiply':>10}", *(f"{core:>12}" for core in CORES[target]))
    for name in sorted(LOOPS[target]):
        loop = loops[name]
        shares = (f"{share_of_peak(name, loop, core):12.0%}" for core in CORES[target])
        print(f"{name:20}{len(loop):14}{len(multiplications(name, loop)):10}", *shares)


if __name__ == "__main__":
    main(*sys.argv[1:])
