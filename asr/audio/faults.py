"""What was wrong with a recording, kept as a short list of warnings."""

import math
from dataclasses import replace

from asr.core.results import Notice

MERGE_SECONDS = 1.0
MAX_RANGES_PER_CODE = 20


class FaultLog:
    """Collects the faults that touch the wanted part of a recording, from `start` to `end` seconds."""

    def __init__(self, start: float = 0.0, end: float = math.inf) -> None:
        self.notices: list[Notice] = []
        self._start, self._end = start, end

    def add(self, code: str, message: str, start: float, end: float) -> None:
        """Note a fault. Those of one code must come in time order."""
        if end < self._start or start >= self._end:
            return
        start, end = round(max(start, self._start), 3), round(min(end, self._end), 3)
        earlier = [index for index, notice in enumerate(self.notices) if notice.code == code]
        if earlier:
            last = self.notices[earlier[-1]]
            if last.message == message and start - (last.end or 0.0) <= MERGE_SECONDS:
                self.notices[earlier[-1]] = replace(last, end=end)
                return
            if len(earlier) == MAX_RANGES_PER_CODE:
                self.notices[earlier[-1]] = replace(last, message=f"in several places, {message}", end=end)
                return
        self.notices.append(Notice(code, message, start, end))

    def add_once(self, code: str, message: str) -> None:
        """Note something that has no one time range."""
        if all(notice.code != code for notice in self.notices):
            self.notices.append(Notice(code, message))
