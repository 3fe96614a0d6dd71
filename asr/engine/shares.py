"""Sharing the engine's time between priorities, and between models."""

from collections import defaultdict
from collections.abc import Collection

from asr.contract.model import Model
from asr.engine.requests import Priority

# The part of the time that a priority gets while more urgent work would take it all.
GUARANTEED_SHARES = {Priority.SHORT: 0.25, Priority.LONG: 0.1, Priority.JOB: 0.05}
# It takes no step until it is owed this much, so that a brief burst of urgent work runs undisturbed.
MIN_OWED_SECONDS = 0.05
MAX_OWED_SECONDS = 0.1  # one that has no room to run must not save up for a long run later


class PriorityShares:
    """The most urgent priority runs, except when another is owed time."""

    def __init__(self) -> None:
        self._owed_seconds = dict.fromkeys(Priority, 0.0)

    def order(self, busy: Collection[Priority]) -> list[Priority]:
        """Return the priorities that have work, in the order of their claim to the next step."""
        return sorted(busy, key=lambda priority: (self._owed_seconds[priority] < MIN_OWED_SECONDS, priority))

    def charge(self, served: Priority, busy: Collection[Priority], seconds: float) -> None:
        """Account for a step of `served`."""
        self._owed_seconds[served] -= seconds
        for priority in Priority:
            if priority not in busy or priority == min(busy):
                self._owed_seconds[priority] = 0.0
            elif self._owed_seconds[priority] < MAX_OWED_SECONDS:
                self._owed_seconds[priority] += GUARANTEED_SHARES[priority] * seconds


class ModelShares:
    """Models get equal time and not equal steps, since a step of whole texts lasts as long as many of tokens."""

    def __init__(self) -> None:
        self._used_seconds: defaultdict[Model, float] = defaultdict(float)

    def choose(self, models: Collection[Model]) -> Model:
        """Return the model that has had the least time."""
        chosen = min(models, key=self._used_seconds.__getitem__)
        # Counted from the chosen one, so that a model saves up no time while it is idle.
        origin = self._used_seconds[chosen]
        for model, seconds in self._used_seconds.items():
            self._used_seconds[model] = max(0.0, seconds - origin)
        return chosen

    def forget(self, model: Model) -> None:
        self._used_seconds.pop(model, None)

    def charge(self, model: Model, seconds: float) -> None:
        self._used_seconds[model] += seconds
