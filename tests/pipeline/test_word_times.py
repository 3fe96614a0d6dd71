"""The checks and the word times of an attempt share one teacher-forced pass."""

from asr.engine.requests import ScoreRequest
from tests.recordings import RATE, speech


def test_the_same_tokens_are_forced_once(base, monkeypatch):
    forced, result = [], ScoreRequest.result

    def counted(request):
        forced.extend([request] if request.heads else [])
        return result(request)

    monkeypatch.setattr(ScoreRequest, "result", counted)
    cut_off = speech("garden")[: 2 * RATE]  # so its ending is checked too
    transcript = base.transcribe(cut_off, language="en", word_timestamps=True)
    assert transcript.segments[0].words
    assert len(forced) == 1
