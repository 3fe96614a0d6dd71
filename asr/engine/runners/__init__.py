"""A runner for each kind of model. This is the only place where the engine tells the kinds apart."""

from asr.contract.family import DecoderFamily, TransducerFamily
from asr.contract.pooling import PoolingFamily
from asr.contract.speakers import SpeakerNetworks
from asr.engine.runners.base import Runner
from asr.engine.runners.decoder import DecoderRunner
from asr.engine.runners.transducer import TransducerRunner
from asr.engine.runners.unpaged import PoolingRunner, SpeakerRunner

RUNNERS: dict[type, type[Runner]] = {
    DecoderFamily: DecoderRunner,
    TransducerFamily: TransducerRunner,
    PoolingFamily: PoolingRunner,
    SpeakerNetworks: SpeakerRunner,
}


def runner_class(model: object) -> type[Runner]:
    return next(runner for kind, runner in RUNNERS.items() if isinstance(model, kind))
