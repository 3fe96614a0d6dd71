"""What it means for a transcript to have the right text at the right time."""

import jiwer
import numpy as np
from whisper_normalizer.basic import BasicTextNormalizer

from tests.recordings import RATE

ON_TIME_SECONDS = 0.7
normalise = BasicTextNormalizer(remove_diacritics=True)


def assert_text(text, expected, most_wer=0.15):
    """Few words wrong, with no more than 3 in a row lost or 2 added."""
    result = jiwer.process_words(normalise(expected), normalise(text))
    assert result.wer <= most_wer, text
    for chunk in result.alignments[0]:
        assert chunk.type != "delete" or chunk.ref_end_idx - chunk.ref_start_idx <= 3, text
        assert chunk.type != "insert" or chunk.hyp_end_idx - chunk.hyp_start_idx <= 2, text


def sound_bounds(samples):
    """When the speech of a clean clip begins and ends, by its level alone."""
    loud = np.flatnonzero(np.abs(samples) > 0.03 * np.abs(samples).max())
    return loud[0] / RATE, loud[-1] / RATE


def assert_on_time(timed, clip, offset):
    """`timed` are the segments or words of `clip`, which begins `offset` seconds into the recording."""
    start, end = sound_bounds(clip)
    assert abs(timed[0].start - offset - start) <= ON_TIME_SECONDS, timed[0]
    assert abs(timed[-1].end - offset - end) <= ON_TIME_SECONDS, timed[-1]


def words_of(transcript):
    return [word for segment in transcript.segments for word in segment.words]


def codes(transcript):
    return [warning.code for warning in transcript.warnings]
