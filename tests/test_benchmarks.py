import runpy
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "benchmarks"


def test_every_benchmark_that_can_be_run_is_listed(capsys):
    runpy.run_path(str(FOLDER / "__main__.py"))
    listed = {line.split()[0] for line in capsys.readouterr().out.splitlines()[2:]}
    runnable = {path.stem for path in FOLDER.glob("*.py") if 'if __name__ == "__main__"' in path.read_text("utf-8")}
    assert listed == runnable - {"peer", "canary_peers"}  # which other benchmarks start
