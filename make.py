"""Set up .venv and run something in it, on any system and with no `make`: python make.py demo"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

VENV = Path(".venv")
BIN = VENV / ("Scripts" if sys.platform == "win32" else "bin")
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
INDEX_TIMEOUT_SECONDS = 10  # without an answer. It is asked twice


def demo() -> None:
    """Download Whisper base, and transcribe a sample."""
    set_up()
    run("transcribe", "--model", "base", "samples/garden.flac")


def install() -> None:
    """Install Sayso into the environment of the Python that runs this. A torch that is there stays."""
    if not torch_version(sys.executable):
        prefer_cpu_torch(sys.executable)
    subprocess.run([sys.executable, "-m", "pip", "install", "."], check=True)


def test() -> None:
    """Run the tests."""
    set_up_for_tests()
    os.environ["PYTHONUTF8"] = "1"  # the tests read and write text as on Linux
    run("pytest", "-q", "--numprocesses", "2", "--dist", "loadfile", "--no-loadscope-reorder")


def test_system() -> None:
    """Run the slower tests, some of which need chromium, firefox and nginx on PATH."""
    set_up_for_tests()
    install_pinned("--no-deps", "--requirement", "tests/system-oracles.txt")
    run("pytest", "-q", "-m", "system")


def lint() -> None:
    """Check style, types and imports."""
    set_up_for_tests()
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    run("mypy")
    run("lint-imports")


def set_up() -> None:
    stamp = VENV / "installed"
    if is_older(stamp, "pyproject.toml", "constraints.txt"):
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
        if torch_version(BIN / "python") != pinned_torch_version():
            prefer_cpu_torch(BIN / "python")
        install_pinned("--editable", ".")
        stamp.write_text("done\n")


def set_up_for_tests() -> None:
    set_up()
    stamp = VENV / "installed-for-tests"
    if is_older(stamp, VENV / "installed", "tests/oracles.txt"):
        install_pinned("--editable", ".[test]")
        install_pinned("--no-deps", "--requirement", "tests/oracles.txt")
        stamp.write_text("done\n")


def is_older(stamp: Path, *sources: str | Path) -> bool:
    return not stamp.exists() or stamp.stat().st_mtime < max(map(os.path.getmtime, sources))


def prefer_cpu_torch(python: str | Path) -> None:
    """Install torch's CPU build if there is no NVIDIA card. Otherwise, or if that fails, pip will take PyPI's."""
    if sys.platform != "linux":  # only there does PyPI's torch bring CUDA
        return
    if has_nvidia_card():
        print("Found an NVIDIA card, so torch comes with its CUDA libraries: several GB", flush=True)
        return
    print("Found no NVIDIA card, so installing torch's CPU build: about 200 MB", flush=True)
    # What torch needs is installed with Sayso, from the usual index.
    command = [python, "-m", "pip", "install", "--no-deps", f"torch=={pinned_torch_version()}+cpu"]
    own_index = ["--index-url", TORCH_CPU_INDEX, "--timeout", str(INDEX_TIMEOUT_SECONDS), "--retries", "1"]
    for source in ([], own_index):  # a mirror that pip is set up with may have it
        attempt = subprocess.run([*command, *source], capture_output=True, text=True, errors="replace")
        if attempt.returncode == 0:
            return
    print(attempt.stderr, end="", file=sys.stderr, flush=True)
    print(f"Cannot get it from {TORCH_CPU_INDEX}, so torch comes with its CUDA libraries: several GB", flush=True)


def has_nvidia_card() -> bool:
    driver_tool = shutil.which("nvidia-smi")
    return bool(driver_tool) and subprocess.run([driver_tool, "--list-gpus"], capture_output=True).returncode == 0


def pinned_torch_version() -> str:
    return re.findall(r"^torch==(\S+)", Path("constraints.txt").read_text(), re.MULTILINE)[0]


def torch_version(python: str | Path) -> str:
    """Return the version that this Python has, without the name of its build. Empty if it has none."""
    script = "from importlib.metadata import version; print(version('torch').partition('+')[0])"
    return subprocess.run([python, "-c", script], capture_output=True, text=True).stdout.strip()


def install_pinned(*arguments: str) -> None:
    run("python", "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", *arguments)


def run(program: str, *arguments: str) -> None:
    print(BIN / program, *arguments, flush=True)
    subprocess.run([(BIN / program).absolute(), *arguments], check=True)


def main() -> int:
    targets = {target.__name__.replace("_", "-"): target for target in (demo, install, test, test_system, lint)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=targets)
    target = targets[parser.parse_args().target]
    os.chdir(Path(__file__).absolute().parent)
    try:
        target()
    except subprocess.CalledProcessError as error:  # the program has said why
        return error.returncode
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
