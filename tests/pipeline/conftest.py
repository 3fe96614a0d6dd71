from concurrent.futures import Future

import pytest

from asr.engine.engine import EngineThread
from asr.engine.requests import GenerateOutput, GenerateRequest
from asr.sampling.params import Hypothesis


@pytest.fixture
def script(monkeypatch):
    """`script(reply)`: where `reply(request)` gives text and seconds, the model says those. Returns the requests."""
    submit, requests = EngineThread.submit, []

    def tokens(model, piece):
        return model.tokenise(piece) if isinstance(piece, str) else [model.vocabulary.first_timestamp + int(piece * 50)]

    def install(reply, ended=True, logprob=-0.1, no_speech=0.0):
        def scripted(engine, request):
            requests.extend([request] if isinstance(request, GenerateRequest) else [])
            if not isinstance(request, GenerateRequest) or (pieces := reply(request)) is None:
                return submit(engine, request)
            said, future = tuple(token for piece in pieces for token in tokens(request.clip.model, piece)), Future()
            future.set_result(
                GenerateOutput(Hypothesis(said, (logprob,) * len(said), logprob * len(said), ended), no_speech)
            )
            return future

        monkeypatch.setattr(EngineThread, "submit", scripted)
        return requests

    return install
