"""Copying models into plain folders, for machines with no network."""

import filecmp
import os
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from asr.contract.family import Family
from asr.core.errors import ModelError
from asr.core.files import remove_abandoned_partials, write_atomically
from asr.core.settings import DEFAULT_ALIGNER
from asr.layers.checkpoint import Checkpoint
from asr.loading.checkpoints import BORROWED_FILES, SOURCE_FILE, open_checkpoint
from asr.loading.hub import find_model, model_files
from asr.loading.layouts import peft
from asr.loading.registry import family_of, short_names
from asr.loading.selections import MARKER_FILE, SELECTIONS, selection_name

COPY_BYTES = 2**24


def export_models(names: Iterable[str], destination: Path, detector: str | None) -> Iterator[Path]:
    """Yield each model's new folder within `destination`, once it is whole.

    An adapter brings its base, and a model that needs `detector` brings that. Unless there is no `detector`, another
    that has no word times brings the default aligner.
    """
    wanted = list(dict.fromkeys(names))
    for name in wanted:
        if selection := selection_name(name):
            wanted += [member for member in SELECTIONS[selection].members if member not in wanted]
            yield _mark(destination / selection)
            continue
        source = find_model(name)
        checkpoint = open_checkpoint(source)
        family = family_of(checkpoint)
        if detector and name != detector and issubclass(family, Family):
            aligner = DEFAULT_ALIGNER if _lacks_word_times(family, name) else None
            helper = detector if family.uses_detector(checkpoint) else aligner
            wanted += [helper] if helper and helper not in wanted else []
        if peft.recognises(source) and peft.base_name(source) not in wanted:
            wanted.append(peft.base_name(source))
        files = _files_of(source, checkpoint)
        target = destination / Path(name).absolute().name.removesuffix(".pt")
        origin = short_names().get(name, name)
        try:
            if _holds_another_model(target, files, origin):
                target = destination / "--".join(part for part in _last_two_names(origin) if part.strip("."))
            if _holds_another_model(target, files, origin):
                raise ModelError(f"{target} holds another model; move it away, or choose another folder for {name}")
            target.mkdir(parents=True, exist_ok=True)
            write_atomically(target / SOURCE_FILE, [os.fsencode(origin)])
            copy_files(files, target)
        except OSError as error:
            raise ModelError(f"cannot copy the model {name} to {target}: {error.strerror}") from error
        yield target


def download_models(names: Iterable[str]) -> Iterator[Path]:
    """Yield each model's folder in the hub's cache, once it is there."""
    members = (SELECTIONS[selection].members if (selection := selection_name(name)) else [name] for name in names)
    yield from map(find_model, dict.fromkeys(chain.from_iterable(members)))


def _mark(folder: Path) -> Path:
    """Make the folder that stands for a selection, whose members lie beside it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(path.name != MARKER_FILE for path in folder.iterdir()):
            raise ModelError(f"{folder} holds other files; move it away, or choose another folder")
        write_atomically(folder / MARKER_FILE, [folder.name.encode()])
    except OSError as error:
        raise ModelError(f"cannot write {folder}: {error.strerror}") from error
    return folder


def _last_two_names(origin: str) -> tuple[str, ...]:
    """The root is no name, and on Windows neither is the drive."""
    return Path(origin).relative_to(Path(origin).anchor).parts[-2:]


def _lacks_word_times(family: type[Family], name: str) -> bool:
    """Whether that is known without loading the model, as it is of a short name."""
    can = family.published_capabilities(name) if name in family.short_names else None
    return can is not None and can.transcribes and not can.word_times


def copy_model(source: Path, target: Path) -> None:
    """Copy one model's files into a folder, over any of the same names."""
    copy_files(_files_of(source, open_checkpoint(source)), target)


def _files_of(source: Path, checkpoint: Checkpoint) -> dict[Path, Path]:
    """Return the model's files by their places in a folder of its own."""
    files = {path.relative_to(checkpoint.folder): path for path in model_files(source)}
    if peft.recognises(source):
        return files
    borrowed = [checkpoint.tokenizer_folder / name for name in BORROWED_FILES]
    return {Path(path.name): path for path in borrowed if path.exists()} | files


def _holds_another_model(target: Path, files: dict[Path, Path], origin: str) -> bool:
    if (target / SOURCE_FILE).exists():
        return (target / SOURCE_FILE).read_bytes() != os.fsencode(origin)
    copies = {path: target / place for place, path in files.items()}
    return any(copy.exists() and not filecmp.cmp(path, copy, shallow=False) for path, copy in copies.items())


def copy_files(files: dict[Path, Path], target: Path) -> None:
    """Copy files to their places within a folder, each whole or not at all."""
    # The weights go last, as in a download. Files are copied and not linked, since the folder is to travel.
    for place, path in sorted(files.items(), key=lambda item: item[1].stat().st_size):
        copy = target / place
        copy.parent.mkdir(parents=True, exist_ok=True)
        remove_abandoned_partials(copy.parent)
        with path.open("rb") as file:
            write_atomically(copy, iter(partial(file.read, COPY_BYTES), b""))
