"""`auto` and `best`: which models they choose among, for a file, for live audio and on a GPU."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from asr.contract.family import Capabilities
from asr.core.settings import NAME_CLASSIFIER
from asr.loading.registry import published_capabilities

MARKER_FILE = "selection.txt"  # names a selection, in the folder that stands for it beside its exported models


class Size(NamedTuple):
    download_bytes: float
    int8_bytes: float  # once loaded. float32 takes four times as much


SIZES = {
    "parakeet": Size(2.5e9, 690e6),
    "canary": Size(3.9e9, 1060e6),
    "turbo": Size(1.6e9, 990e6),
    "small": Size(1.0e9, 370e6),
    "base": Size(0.3e9, 170e6),
    "tiny": Size(0.2e9, 110e6),
    NAME_CLASSIFIER: Size(0.4e9, 190e6),
}
LEADS = ("base", "small", "tiny", "turbo")  # the first at hand stays loaded, and tells each window's language
ALIGNER = "small"  # of a given text. The lead knows too little of many languages, and only stands in


@dataclass(frozen=True)
class Selection:
    """Short names, best first. A window goes to the first that has its language, honours the options, and fits."""

    members: tuple[str, ...]
    live: tuple[str, ...]
    voters: int = 1
    lead: str | None = None  # the member that stays loaded

    @property
    def capabilities(self) -> Capabilities:
        """What one member or another can do."""
        each = [published_capabilities()[name] for name in self.members]
        return Capabilities(
            languages=tuple(sorted({code for can in each for code in can.languages}, key=lambda code: code != "en")),
            takes_language=any(can.takes_language for can in each),
            translates=any(can.translates for can in each),
            translates_english_to=max(can.translates_english_to for can in each),
            timestamps=True,
            word_times=True,
            writes_figures=all(can.writes_figures for can in each),
            context_tokens=max(can.context_tokens for can in each),
            searches=any(can.searches for can in each),
        )

    def with_lead(self, name: str) -> "Selection":
        """Return it with a model that is sure to be at hand."""
        added = () if name in self.members else (name,)
        return replace(self, members=self.members + added, live=self.live + added, lead=name)

    def on_gpu(self, load: Callable[[str], bool]) -> "Selection":
        """A GPU keeps those that `load` at the start, and runs the larger Whisper fast enough for live audio."""
        members = tuple(name for name in self.members if (name != "canary" or self.voters > 1) and load(name))
        return replace(self, members=members, live=members)


# In the order of the accuracy matrix. Canary is as accurate as Parakeet but slower, and turbo is too slow to be live.
_AUTO = Selection(("parakeet", "canary", "turbo", "small", "base"), live=("parakeet", "small", "canary", "base"))
SELECTIONS = {"auto": _AUTO, "best": replace(_AUTO, voters=3)}


def selection_name(source: str | os.PathLike[str]) -> str | None:
    """Return the selection that a name or an exported folder stands for. A model's folder of that name wins."""
    path = Path(source).expanduser()
    if (path / MARKER_FILE).is_file():
        source = (path / MARKER_FILE).read_text(encoding="utf-8").strip()
    elif any(path.glob("*.json")) or any(path.glob("*.pt*")) or any(path.glob("*.yaml")):
        return None
    return source if isinstance(source, str) and source in SELECTIONS else None
