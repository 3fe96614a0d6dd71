"""Finding the two files of diarization, and copying them for a machine with no network."""

from pathlib import Path

from asr.core.errors import ModelError
from asr.core.settings import Settings
from asr.loading.export import copy_files
from asr.loading.hub import find_model

FOLDER = "speakers"  # beside the speech models, in what `models download` writes
# By setting: its file in that folder, and on the hub.
DEFAULTS = {
    "segmentation_model": ("segmentation.onnx", "hf://onnx-community/pyannote-segmentation-3.0/onnx/model.onnx"),
    "speaker_model": (
        "campplus.onnx",
        "hf://csukuangfj/speaker-embedding-models/3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    ),
}


def find_speaker_models(settings: Settings, beside: Path | None = None) -> list[Path]:
    """Return the segmentation model's file and the embedding model's: as set, by a speech model, or from the hub."""
    return [_find(setting, getattr(settings, setting), beside) for setting in DEFAULTS]


def export_speaker_models(settings: Settings, destination: Path | None) -> Path:
    """Copy both files to where the speech models in `destination` will find them, and return that folder.

    With no destination, they are only downloaded.
    """
    if destination is None:
        return find_speaker_models(settings)[0].parent
    folder = destination / FOLDER
    for source, (name, _) in zip(find_speaker_models(settings), DEFAULTS.values(), strict=True):
        try:
            copy_files({Path(name).with_suffix(source.suffix): source}, folder)
        except OSError as error:
            raise ModelError(f"cannot copy {source.name} to {folder}: {error.strerror}") from error
    return folder


def _find(setting: str, given: str | None, beside: Path | None) -> Path:
    name, on_the_hub = DEFAULTS[setting]
    if given is None and beside and beside.is_dir() and (copy := _file_in(beside.absolute().parent / FOLDER, name)):
        return copy
    if given and (folder := Path(given).expanduser()).is_dir():
        networks = [*folder.glob("*.onnx"), *folder.glob("*.pt")]
        if path := (networks[0] if len(networks) == 1 else _file_in(folder, name)):
            return path
        raise ModelError(f"{folder} has no {name}; give {setting} the model's file")
    try:
        return find_model(given or on_the_hub)
    except ModelError as error:
        flag = setting.replace("_", "-")
        raise ModelError(f"{error}. Diarization needs it: give --{flag} a file, or hf://OWNER/NAME/FILE") from error


def _file_in(folder: Path, name: str) -> Path | None:
    return next((path for path in (folder / name, (folder / name).with_suffix(".pt")) if path.is_file()), None)
