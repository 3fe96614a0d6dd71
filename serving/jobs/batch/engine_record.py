"""Which of the model and the settings a row's result depends on, so that no other change has it transcribed again."""

import itertools
import json
from typing import Any

import xxhash

import asr

_SPEAKER_MODELS = ("speaker_model", "segmentation_model")
_HELPERS = ("detector", "aligner", *_SPEAKER_MODELS)
_canonical = json.JSONEncoder(sort_keys=True).encode


def helpers_used(options: asr.Options, formats_time_words: bool) -> str:
    """Return the settings of the helper models that work for these options, with spaces between them."""
    times_words = formats_time_words or options.word_timestamps or options.diarize or options.redacts
    is_used = {
        "detector": times_words or not options.language,  # with no aligner, it may time the words
        "aligner": times_words,
        **dict.fromkeys(_SPEAKER_MODELS, options.diarize),
    }
    return " ".join(name for name in _HELPERS if is_used[name])


class EngineRecord:
    """This run's model and settings. `helpers` is always from `helpers_used`."""

    def __init__(self, model: asr.ModelInfo, settings: asr.Settings) -> None:
        self._main = {"revision": model.revision, "exact": settings.exact, "dtype": settings.dtype}
        self._main["backend"] = model.backend
        self._helpers = {name: getattr(settings, name) for name in _HELPERS}

    def describe(self, helpers: str) -> str:
        return json.dumps(self._main | {name: self._helpers[name] for name in helpers.split()})

    def would_repeat(self, described: str, helpers: str) -> bool:
        """Whether a row that was finished by the described engine would get the same result now."""
        if not described.startswith("{"):
            return described in self._version_1_digests(helpers.split())
        earlier = json.loads(described)
        if earlier.pop("backend") == self._main["backend"]:  # so auto came to the same as a dtype that is named
            del earlier["dtype"]
        now = self._main | self._helpers
        return all(
            now[name] == value for name, value in earlier.items() if name in self._main or name in helpers.split()
        )

    def _version_1_digests(self, used: list[str]) -> set[str]:
        """Version 1 has one digest of everything. A helper that the row does not use was as now, or not set."""
        choices = [{value} if name in used else {value, None} for name, value in self._helpers.items()]
        digests = set()
        for detector, *others in itertools.product(*choices):
            named = [f"{name}={value}" for name, value in zip(_HELPERS[1:], others, strict=True) if value]
            digests.add(digest(self._main["revision"], [self._main["dtype"], self._main["exact"], detector], *named))
        return digests


def digest(*values: Any) -> str:
    return xxhash.xxh3_128_hexdigest(_canonical(values).encode())
