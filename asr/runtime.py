"""The threads behind a transcriber: the engine's, and the pipeline's loop."""

from contextlib import ExitStack

from asr.core.loop import LoopThread
from asr.engine.client import EngineClient
from asr.engine.engine import EngineThread
from asr.loading.catalogue import Catalogue
from asr.loading.on_demand import OnDemandModels


class Runtime(LoopThread):
    def __init__(self, catalogue: Catalogue) -> None:
        with ExitStack() as resources:
            self.engine = EngineThread(catalogue.build_engine, catalogue.close)
            resources.callback(self.engine.close)
            self.on_demand = OnDemandModels(catalogue, self.engine)
            super().__init__(max(2, catalogue.settings.thread_count), resources)

    def client(self) -> EngineClient:
        """Return a door to the engine, for one piece of work."""
        self.check_usable()
        return EngineClient(self.engine)
