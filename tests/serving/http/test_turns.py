import numpy as np

from serving.http.realtime.config import ServerVad
from serving.http.realtime.turns import Part, SpeechStarted, SpeechStopped, TurnCutter
from tests.recordings import RATE, join, noise, silence, speech, without_pauses


def fed(cutter, samples, step=800):
    return [each for start in range(0, len(samples), step) for each in cutter.add(samples[start : start + step])]


def test_a_turn_is_exactly_the_audio_between_its_times_however_it_arrives():
    samples = join(silence(3), without_pauses(speech("garden", "train")), silence(2))
    times = set()
    for step in (333, RATE):
        started, *parts, stopped, last = fed(TurnCutter(ServerVad()), samples, step)
        assert isinstance(started, SpeechStarted) and isinstance(stopped, SpeechStopped)
        assert last.ends_turn and len(parts) >= 2 and all(3 <= len(part.samples) / RATE <= 6 for part in parts)
        heard = join(*(part.samples for part in (*parts, last)))
        assert np.array_equal(heard, samples[started.ms * RATE // 1000 : stopped.ms * RATE // 1000])
        times.add((started, stopped))
    assert len(times) == 1


def test_a_long_manual_turn_is_cut_at_its_quietest_point():
    [part] = fed(TurnCutter(None), join(noise(21, -20), noise(0.3, -50), noise(10, -20)))
    assert isinstance(part, Part) and not part.ends_turn and 21 < len(part.samples) / RATE < 21.3


def test_silence_and_clicks_start_no_turn_and_are_not_kept():
    cutter = TurnCutter(ServerVad())
    assert fed(cutter, join(silence(5), noise(0.01, -6), silence(5))) == []
    [part] = cutter.commit()
    assert len(part.samples) < RATE / 2
