"""Token times from a CTC alignment, by the makers' rules."""

from collections.abc import Sequence

from asr.models.firered.encoder import ROW_SECONDS

FRAME_SECONDS = 0.025
LAG_SECONDS = 0.06  # the CTC head fires this long after a token begins


def token_seconds(runs: Sequence[range], rows: int) -> list[tuple[float, float]]:
    """Return each token's start and end, given the rows that it fills. It lasts until the next one starts."""
    starts = [(run.start + 1) * ROW_SECONDS for run in runs]
    ends = [*starts[1:], rows * ROW_SECONDS + FRAME_SECONDS]
    mean_seconds = (ends[-1] - starts[0]) / len(runs)
    times = []
    for run, start, end in zip(runs, starts, ends, strict=True):
        if end - start > 2 * mean_seconds:  # most of that is a pause
            end = start + max(1.5 * mean_seconds, len(run) * ROW_SECONDS)
        times.append((max(0.0, start - LAG_SECONDS), max(0.0, end - LAG_SECONDS)))
    return times
