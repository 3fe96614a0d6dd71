"""Set up .venv and run something in it, on any system and with no `make`: python make.py demo"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

VENV = Path(".venv")
BIN = VENV / ("Scripts" if sys.platform == "win32" else "bin")


def demo() -> None:
    """Download Whisper base, and transcribe a sample."""
    set_up()
    run("transcribe", "--model", "base", "samples/garden.flac")


def test() -> None:
    """Run the tests."""
    set_up_for_tests()
    os.environ["PYTHONUTF8"] = "1"  # the tests read and write text as on Linux
    run("pytest", "-q", "--numprocesses", "2", "--dist", "loadfile", "--no-loadscope-reorder")


def test_system() -> None:
    """Run the slower tests, some of which need chromium and nginx on PATH."""
    set_up_for_tests()
    install("--no-deps", "--requirement", "tests/system-oracles.txt")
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
        install("--editable", ".")
        stamp.write_text("done\n")


def set_up_for_tests() -> None:
    set_up()
    stamp = VENV / "installed-for-tests"
    if is_older(stamp, VENV / "installed", "tests/oracles.txt"):
        install("--editable", ".[test]")
        install("--no-deps", "--requirement", "tests/oracles.txt")
        stamp.write_text("done\n")


def is_older(stamp: Path, *sources: str | Path) -> bool:
    return not stamp.exists() or stamp.stat().st_mtime < max(map(os.path.getmtime, sources))


def install(*arguments: str) -> None:
    run("python", "-m", "pip", "install", "--quiet", "--constraint", "constraints.txt", *arguments)


def run(program: str, *arguments: str) -> None:
    print(BIN / program, *arguments, flush=True)
    subprocess.run([(BIN / program).absolute(), *arguments], check=True)


def main() -> int:
    targets = {target.__name__.replace("_", "-"): target for target in (demo, test, test_system, lint)}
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
