import numpy as np
import pytest
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

from asr import InputError, Turn
from serving.evaluation import der
from serving.manifest import option_values, read_manifest

RTTM = "SPEAKER talk 1 0.50 2.00 <NA> <NA> Zoë <NA> <NA>\nSPEAKER talk 1 2.0 1 <NA> <NA> Bo <NA> <NA>\n"


def drawn_turns(generator):
    edges = [np.sort(generator.uniform(0, 30, (4, 2)), axis=None) for _ in range(generator.integers(1, 5))]
    return [Turn(start, end, str(speaker)) for speaker, own in enumerate(edges) for start, end in own.reshape(-1, 2)]


def annotation(turns):
    result = Annotation()
    for index, turn in enumerate(turns):
        result[Segment(turn.start, turn.end), index] = turn.speaker
    return result


@pytest.mark.parametrize("seed", range(8))
def test_the_rate_is_that_of_pyannote_metrics(seed):
    generator = np.random.default_rng(seed)
    reference, heard = drawn_turns(generator), drawn_turns(generator)
    expected = DiarizationErrorRate()(annotation(reference), annotation(heard), uem=Timeline([Segment(0, 30)]))
    assert der.error_rate([der.count_speaker_errors(reference, heard)]) == pytest.approx(100 * expected)


def test_no_turns_at_all_miss_everything():
    assert der.error_rate([der.count_speaker_errors([Turn(0, 5, "A")], [])]) == 100
    assert der.error_rate([der.count_speaker_errors([], [])]) == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_rttm_is_read_as_it_is_saved(tmp_path, encoding):
    other = ";; a note\nSPKR-INFO talk 1 <NA> <NA> <NA> unknown Bo <NA>\n\nSPEAKER other 1 0 9 <NA> <NA> Cy\n"
    (tmp_path / "all.rttm").write_text((RTTM + other).replace(" ", "\t"), encoding, newline="\r\n")
    assert der.read_rttm(tmp_path / "all.rttm", "talk") == [Turn(0.5, 2.5, "Zoë"), Turn(2, 3, "Bo")]
    with pytest.raises(InputError, match="none is named absent"):
        der.read_rttm(tmp_path / "all.rttm", "absent")


@pytest.mark.parametrize(
    "line", ["talk 1 4,5 1 <NA> <NA> Bo", "talk 1 4 1 <NA> <NA> Speaker 1 <NA> <NA>", "my talk 1 4 1 <NA> <NA> Bo"]
)
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "a.rttm").write_text(RTTM + f"SPEAKER {line}\n", "utf-8")
    with pytest.raises(InputError, match="line 3"):
        der.read_rttm(tmp_path / "a.rttm", "talk")


def test_a_manifests_speakers_column_is_a_note_unless_the_row_asks_for_diarization(tmp_path):
    (tmp_path / "m.csv").write_text("audio,speakers,diarize,known_speakers\na.wav,Ada and Bo,,\nb.wav,2,yes,A=c.wav\n")
    assert list(map(option_values, read_manifest(tmp_path / "m.csv"))) == [{}, {"speakers": 2, "diarize": True}]
