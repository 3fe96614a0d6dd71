"""The parts that need no network weights, on drawn embeddings."""

import asyncio
import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from asr import OptionError, Options, Turn, has_speaker_channels
from asr.audio import Recording, as_samples
from asr.diarization import clustering
from asr.diarization.clustering import Piece, Voice
from asr.diarization.excerpts import map_excerpts
from asr.diarization.models import unit
from asr.diarization.timeline import Diarization, label_speakers, speaker_turns
from asr.pipeline.segments import Draft
from asr.pipeline.speakers import SpeakerTimeline
from asr.pipeline.words import TokenWord
from tests import recordings

VOICES = unit(np.random.default_rng(0).standard_normal((8, 192)))


def pieces_of(speakers, frames=100, seed=0):
    generator, pieces = np.random.default_rng(seed), []
    for index, speaker in enumerate(speakers):
        noisy = unit(VOICES[speaker] + 0.8 * unit(generator.standard_normal(192)))
        pieces.append(Piece(index * 150, index * 150 + frames, {}, noisy, False))
    return pieces


def found(pieces, fewest=1, most=100):
    labels = clustering.assign(pieces, clustering.find_speakers(pieces, fewest, most)).tolist()
    order = list(dict.fromkeys(labels))
    return [order.index(label) for label in labels]


@pytest.mark.parametrize("count", [1, 2, 5, 8])
def test_the_count_is_found(count):
    speakers = [*range(count)] * 4
    assert found(pieces_of(speakers)) == speakers


def test_a_speaker_who_returns_after_hours_keeps_the_label():
    speakers = [0] * 6 + [1, 1, 2] * 700 + [0] * 2
    assert found(pieces_of(speakers)) == speakers


@pytest.mark.parametrize(("fewest", "most", "count"), [(2, 2, 2), (1, 1, 1), (4, 4, 4), (2, 5, 3), (50, 50, 12)])
def test_a_given_count_holds_as_far_as_there_is_speech(fewest, most, count):
    assert len(set(found(pieces_of([0, 1, 2] * 4), fewest, most))) == count


def test_a_given_count_absorbs_a_splinter_and_keeps_two_similar_people_apart(monkeypatch):
    monkeypatch.setitem(globals(), "VOICES", unit(np.array([VOICES[0], VOICES[1] + 0.3 * VOICES[0], VOICES[2]])))
    pieces = pieces_of([0, 1] * 8 + [2] * 2)
    assert found(pieces) == [0, 1] * 8 + [2] * 2
    assert found(pieces, 2, 2)[:16] == [0, 1] * 8


def test_scattered_laughs_are_nobody_but_one_sentence_is_somebody():
    talk = [0, 0, 0, 1, 1, 1] * 3
    assert len(set(found(pieces_of([*talk, 2] * 8)))) == 2
    assert found(pieces_of(talk * 8 + [2] * 3)) == talk * 8 + [2] * 3


def test_someone_who_only_gives_short_answers_is_a_speaker():
    interview = ([0] * 5 + [1]) * 8
    assert found(pieces_of(interview)) == interview


@pytest.mark.parametrize(("pieces", "count"), [(2, 2), (40, 3)])
def test_a_voice_like_another_is_a_speaker_only_if_it_says_much(pieces, count, monkeypatch):
    one, other, third = np.eye(3, 192)
    monkeypatch.setitem(globals(), "VOICES", unit(np.array([one, other, third + 0.5 * one])))
    labels = found(pieces_of([0] * 50 + [1] * 50 + [2] * pieces, frames=140))
    assert len(set(labels)) == count and labels[-1] == (0 if count == 2 else 2)


def test_a_moment_of_speech_has_a_speaker():
    assert found(pieces_of([3], frames=15)) == [0]


def test_an_overlap_goes_to_the_two_who_speak_nearest():
    pieces, counts = pieces_of([0, 1, 2]), np.zeros(450, np.int8)
    for piece in pieces:
        counts[piece.first : piece.stop] = 1
    counts[250:300] = 2
    turns = speaker_turns(counts, pieces, np.array([7, 5, 6]), start=10.0).turns
    assert [speaker for _, _, speaker in turns] == [0, 1, 2]
    assert np.array(turns)[1:, :2] == pytest.approx(np.array([[12.55, 15.08], [14.24, 16.77]]), abs=0.01)


def test_known_voices_get_names_and_the_others_letters():
    def voices(*speakers):
        return Diarization([], [Voice.of(pieces_of([speaker] * 3, seed=speaker)) for speaker in speakers])

    known = {name: Voice.of(pieces_of([speaker] * 3, seed=9)) for name, speaker in {"A": 2, "Absent": 7}.items()}
    assert label_speakers([voices(0, 2, 1)], (), known) == [["B", "A", "C"]]
    assert label_speakers([voices(), voices(0, 1)], (), {}) == [["A"], ["B", "C"]]
    assert label_speakers([voices(0), voices(1, 3)], ("agent", "home"), {}) == [["agent"], ["home 1", "home 2"]]


def split(turns, *words, start=0.0, end=9.0):
    timed = [TokenWord(text, times=at) for text, at in words]
    draft = Draft(SimpleNamespace(), SimpleNamespace(), timed, start, end, "base")
    parts = SpeakerTimeline([Turn(*turn) for turn in turns], "A").split(draft)
    return [(speaker, "".join(word.text for word in part.words)) for part, speaker in parts]


def test_a_one_word_answer_goes_to_who_said_it():
    turns = [(0, 1, "A"), (1.2, 1.45, "B"), (1.7, 3, "A")]
    words = (" Ready?", (0.4, 1.0)), (" Yes.", (1.0, 1.5)), (" Good.", (1.5, 2.3))
    assert split(turns, *words) == [("A", " Ready?"), ("B", " Yes."), ("A", " Good.")]


def test_a_word_that_is_timed_a_little_early_stays_with_its_sentence():
    words = (" Fine.", (0, 0.8)), (" I", (0.8, 1.0)), (" agree.", (1.0, 1.8))
    assert split([(0, 0.95, "A"), (1.0, 2, "B")], *words) == [("A", " Fine."), ("B", " I agree.")]


@pytest.mark.parametrize(("pause", "speakers"), [(0, ["A"]), (0.5, ["A", "B"])])
def test_a_short_change_within_a_sentence_needs_a_pause(pause, speakers):
    words = (" That", (0, 0.5)), (" is", (0.5, 1.0)), (" right", (1.0 + pause, 1.4 + pause))
    assert [speaker for speaker, _ in split([(0, 1, "A"), (1 + pause, 3, "B")], *words)] == speakers


def test_words_outside_every_turn_or_with_no_times_have_speakers():
    turns = [(0, 1, "A"), (4, 9, "B")]
    assert split(turns, (" Well.", (3.0, 3.3))) == [("B", " Well.")]
    assert split(turns, (" Who?", None), (" That would be me.", None), end=6) == [
        ("A", " Who?"),
        ("B", " That would be me."),
    ]
    assert split([], (" Hello.", (0, 1))) == [("A", " Hello.")]


def test_excerpts_are_the_recordings_own_samples_and_end_with_it():
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, 400_000).astype(np.float32)

    async def unchanged(batch):
        return batch

    def excerpts(wanted):
        return asyncio.run(map_excerpts(unchanged, Recording(as_samples(samples, None, "noise")), wanted, at_once=2))

    apart = [(5, 900), (127_000, 129_000), (390_000, 390_895)]
    overlapping = excerpts((first, first + 160_000) for first in itertools.count(0, 100_000))
    assert sorted(first for first, _ in overlapping) == [0, 100_000, 200_000, 300_000]
    for (first, stop), excerpt in (excerpts(apart) | overlapping).items():
        assert np.array_equal(excerpt, np.pad(samples, (0, 60_000))[first:stop])


def test_a_call_is_told_from_ordinary_stereo(tmp_path):
    def is_call(*sides):
        return has_speaker_channels(recordings.write(tmp_path / "a.wav", recordings.channels(*sides)), "a", None, 2)

    first = recordings.speech("garden")
    second = recordings.join(recordings.silence(9), recordings.speech("train"))
    mixed = recordings.channels(first, second).sum(0)
    assert is_call(first, second)
    assert not is_call(mixed, mixed)
    assert not is_call(mixed, 0.7 * np.roll(mixed, 40))
    assert not is_call(mixed, recordings.silence(1))


def test_counts_and_known_speakers_imply_diarization():
    assert Options(known_speakers={"山田\u3000太郎": "a.wav"}).diarize
    assert Options(max_speakers=3).diarize and Options(max_speakers=3).speaker_range == (1, 3)
    assert Options(known_speakers={"Ada, MD": "a=b.wav"}) == Options(known_speakers="Ada, MD=a=b.wav", diarize=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speakers": 0}, "speakers must be from 1 to 100"),
        ({"speakers": 2, "max_speakers": 3}, "not both"),
        ({"min_speakers": 3, "max_speakers": 2}, "must not be above"),
        ({"known_speakers": ["ada.wav"]}, "NAME=CLIP"),
        ({"known_speakers": ["Ada=a.wav", "Ada=b.wav"]}, "'Ada' names more than one"),
        ({"known_speakers": ["B=b.wav"], "channel_names": ["A", "B"]}, "'B' names more than one"),
        ({"known_speakers": {"a=b": "a.wav"}}, "names without ="),
        ({"known_speakers": {"Ada": b"RIFF"}}, "paths of files"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        Options(**options)
