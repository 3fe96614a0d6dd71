"""Finding out whether a fine-tune has kept its timestamps. No setting records that, so the model is asked."""

import numpy as np

from asr.contract.family import Family
from asr.contract.model import Model
from asr.engine.engine import Engine
from asr.engine.profile import cache_spec
from asr.engine.requests import Clip, ScoreRequest
from asr.kernels.reference import Kernels

# OpenAI's models choose timestamps about 43% of the time, as in their training. That falls below 4% within forty
# steps of training without them.
LEAST_PROBABILITY = 0.1
SILENT_SAMPLES = 16_000


def has_lost_timestamps(model: Model, kernels: Kernels) -> bool:
    if not (isinstance(model, Family) and (probe := model.timestamp_probe)):
        return False
    spec = cache_spec(model, kernels)
    engine = Engine({model: kernels}, spec.window_bytes)
    clip = Clip(model, np.zeros(SILENT_SAMPLES, np.float32), sparse_padding=False)
    engine.add(request := ScoreRequest(clip, probe.prompt, logits_at=[len(probe.prompt) - 1]))
    while engine.busy:
        engine.step()
    [logits] = request.future.result().logits
    odds = logits[probe.timestamps.start : probe.timestamps.stop].logsumexp(0) - logits[probe.no_timestamps]
    return bool(odds.sigmoid() < LEAST_PROBABILITY)
