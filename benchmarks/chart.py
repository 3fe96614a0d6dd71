"""Draws docs/images/speed.png from the speed table of docs/performance.md.

python -m benchmarks.chart
"""

from itertools import dropwhile, takewhile
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
BARS = ("Sayso", 2, -0.29, "#1f6f8b"), ("faster-whisper", 3, 0, "#b9c0c6"), ("OpenVINO", 4, 0.29, "#7d858c")


def main() -> None:
    page = (DOCS / "performance.md").read_text()
    lines = dropwhile(lambda line: not line.startswith("| Model"), page.splitlines())
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in takewhile(bool, lines)][2:]
    labels = [f"{model}: {work}" for model, work, *_ in rows]
    figure, axes = plt.subplots(figsize=(8, 4.8), layout="constrained")
    for name, column, shift, colour in BARS:
        speeds = [float(row[column]) for row in rows]
        bars = axes.barh([index + shift for index in range(len(rows))], speeds, 0.27, label=name, color=colour)
        axes.bar_label(bars, fmt="%g", padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), labels)
    axes.invert_yaxis()
    axes.set_xlabel("Seconds of audio per second, on two cores")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
