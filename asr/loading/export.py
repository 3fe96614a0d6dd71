"""Copying models into plain folders, for machines with no network."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from asr.contract.family import Family
from asr.core.errors import ModelError
from asr.core.files import write_atomically
from asr.layers.checkpoint import Checkpoint
from asr.loading.hub import find_model, model_files
from asr.loading.registry import family_of

COPY_BYTES = 2**24


def export_models(names: Iterable[str], destination: Path, detector: str | None) -> Iterator[Path]:
    """Each model's new folder within `destination`, once it is whole. A model that needs `detector` brings it."""
    wanted = list(dict.fromkeys(names))
    for name in wanted:
        source = find_model(name)
        family = family_of(Checkpoint(source))
        if detector and detector not in wanted and issubclass(family, Family) and family.needs_detector:
            wanted.append(detector)
        target = destination / Path(name).absolute().name
        try:
            _copy(source, target)
        except OSError as error:
            raise ModelError(f"cannot copy the model {name} to {target}: {error.strerror}") from error
        yield target


def _copy(source: Path, target: Path) -> None:
    # The weights go last, as in a download. Files are copied and not linked, since the folder is to travel.
    for path in sorted(model_files(source), key=lambda path: path.stat().st_size):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with path.open("rb") as file:
            write_atomically(copy, iter(partial(file.read, COPY_BYTES), b""))
