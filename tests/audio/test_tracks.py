"""Files with several audio tracks."""

import numpy as np
import pytest
from av.stream import Disposition

from asr.audio.tracks import choose_tracks
from tests import recordings
from tests.pipeline.expectations import codes, normalise
from tests.recordings import channels, gain, join, silence, speech

ANN, BOB = speech("garden")[:100_000], speech("train")[:100_000]
FIRST, SECOND = join(ANN, 0 * BOB), join(0 * ANN, BOB)


def label(number, **labels):
    def edit(streams):
        streams[number].disposition = labels.pop("disposition", streams[number].disposition)
        streams[0].metadata["language"] = "eng"
        streams[number].metadata.update(labels)

    return edit


@pytest.mark.parametrize(
    ("tracks", "edit", "read"),
    [
        ([ANN, BOB], None, [0, 1]),
        ([silence(5), BOB], None, [0, 1]),
        ([ANN, gain(np.roll(ANN, 500), -6)], None, [0]),
        ([FIRST + SECOND, FIRST, SECOND], None, [0]),
        ([FIRST, SECOND, FIRST + SECOND], None, [2]),
        ([ANN, BOB], label(1, language="fra"), [0]),
        ([ANN, BOB], label(1, title="Director's Commentary"), [0]),
        ([ANN, BOB], label(1, disposition=Disposition.visual_impaired), [0]),
        ([channels(*[ANN] * 6), BOB], None, [0]),
    ],
    ids=["two people", "silent", "copy", "mix first", "mix last", "dub", "commentary", "description", "downmix"],
)
def test_each_person_is_read_and_other_versions_are_not(tmp_path, tracks, edit, read):
    file = recordings.write_video(tmp_path / "x.mkv", tracks, seconds=1, edit=edit)
    chosen, [notice] = choose_tracks(file, "x.mkv")
    assert chosen == read and f"read: {read[0]} (" in notice.message


def test_two_people_who_speak_at_once_on_their_own_tracks(base, tmp_path):
    file = recordings.write_video(tmp_path / "x.mp4", [speech("phrase"), speech("word")], seconds=3)
    transcript = base.transcribe(file, language="en")
    assert sorted(normalise(transcript.text).split()) == sorted(normalise(recordings.text("phrase", "word")).split())
    assert codes(transcript) == ["audio_tracks"]
