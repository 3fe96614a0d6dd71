"""Subtitles: how well they keep the reading rules, and how well a file that is out of step is retimed.

python -m benchmarks.subtitles rules SRT_FILE...    # as `transcribe -f srt` wrote them, in any release
python -m benchmarks.subtitles retiming AUDIO SRT_FILE --model small

The files are read by pysubs2. retiming tags the cues, moves them by 4 s, stretches them by 25/23.976 and aligns them.
"""

from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pysubs2

import asr
from benchmarks.harness import print_figures, run

GAP_MS = 80  # two frames at 25 a second
SHORTEST_MS = 800
FASTEST_CPS = 20
TAGS = ("{}", "<i>{}</i>", r"{{\an8}}{}", '<font color="#ffff00">{}</font>')


def rules(files: list[Path], /) -> None:
    """A short cue has room if the gaps around it, less two frames each, would make it long enough."""
    counts = Counter[str]()
    for file in files:
        cues = pysubs2.load(str(file), format_="srt").events
        gaps = [cues[0].start + GAP_MS, *(b.start - a.end for a, b in pairwise(cues)), GAP_MS] if cues else []
        for cue, around in zip(cues, pairwise(gaps), strict=True):
            is_short, room_ms = cue.duration < SHORTEST_MS, sum(max(0, gap - GAP_MS) for gap in around)
            counts.update(
                cues=1,
                gaps_under_two_frames=int(0 <= around[1] < GAP_MS),
                overlaps=int(around[1] < 0),
                short=int(is_short),
                short_with_room=int(is_short and cue.duration + room_ms >= SHORTEST_MS),
                too_fast=int(1000 * len(cue.plaintext.replace("\n", "")) > FASTEST_CPS * cue.duration),
            )
    print_figures(counts)


def retiming(audio: Path, subtitles: Path, /, *, model: str = "small") -> None:
    cues = pysubs2.load(str(subtitles)).events
    texts = [TAGS[index % len(TAGS)].format(cue.plaintext) for index, cue in enumerate(cues)]
    spoilt = "".join(
        f"{number}\n{_spoilt_time(cue.start)} --> {_spoilt_time(cue.end)}\n{text}\n\n"
        for number, (cue, text) in enumerate(zip(cues, texts, strict=True), start=1)
    )
    with asr.Transcriber(model) as transcriber:
        mended = asr.render(transcriber.align(audio, spoilt), "srt")
    is_same = [block.split("\n", 2)[2] for block in mended.split("\n\n")[:-1]] == texts
    starts_ms = [cue.start for cue in pysubs2.SSAFile.from_string(mended)]
    errors_ms = np.abs(np.subtract(starts_ms, [cue.start for cue in cues]))
    figures = {"cues": len(cues), "same_cues_and_text": is_same, "starts_within_200_ms": int((errors_ms <= 200).sum())}
    print_figures(figures | {"median_ms": np.median(errors_ms), "worst_ms": int(errors_ms.max())})


def _spoilt_time(milliseconds: int) -> str:
    return pysubs2.formats.subrip.SubripFormat.ms_to_timestamp(round(milliseconds * 25 / 23.976) + 4000)


if __name__ == "__main__":
    run(rules, retiming)
