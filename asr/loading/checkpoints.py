"""Opening a model's folder or file, in whichever layout, with what it needs from other models."""

import os
from pathlib import Path

import xxhash

from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint, first_found
from asr.loading.hub import find_files, find_model
from asr.loading.layouts import ctranslate2, openai, peft, unsupported
from asr.models.whisper.published import original_of
from asr.models.whisper.vocabulary import TOKENIZER_FILES

BORROWED_FILES = ("tokenizer.json", "generation_config.json")
SOURCE_FILE = ".sayso-source"  # names the model that `export_models` made a folder from


def open_checkpoint(location: Path) -> Checkpoint:
    if location.is_file():
        unsupported.check_file(location)
        # The files beside one of several checkpoints may be those of another.
        is_alone = len(list(location.parent.glob(openai.PATTERN))) <= 1
        return _with_tokenizer(openai.read(location), use_own_files=is_alone)
    if base_location := base_of(location):
        base = open_checkpoint(base_location)
        checkpoint = peft.read(location, base)
        if not first_found(location, *TOKENIZER_FILES):
            checkpoint.tokenizer_folder = base.tokenizer_folder
        return checkpoint
    unsupported.check_names(location, [path.name for path in location.iterdir()])
    unsupported.check_settings(location)
    return _with_tokenizer(ctranslate2.read(location) if ctranslate2.recognises(location) else Checkpoint(location))


def base_of(location: Path) -> Path | None:
    """Return the model that an adapter applies to, or None for a model that stands alone."""
    if not peft.recognises(location):
        return None
    name = peft.base_name(location)
    origins = location.absolute().parent.glob(f"*/{SOURCE_FILE}")
    exported = [origin.parent for origin in origins if origin.read_bytes() == os.fsencode(name)]
    try:
        base = find_model(exported[0] if exported else name)
    except ModelError as error:
        raise ModelError(f"cannot find the base model that {location / peft.CONFIG_FILE} names: {error}") from error
    if peft.recognises(base):
        raise ModelError(f"the base of the adapter in {location} is itself an adapter: {name}")
    return base


def revision_of(location: Path) -> str:
    """Return a hub model's commit, or else a digest that changes whenever one of the model's files does."""
    folder = location.parent if location.is_file() else location
    if folder.parent.name == "snapshots" and folder.parent.parent.name.startswith("models--"):
        revision = folder.name
    else:
        paths = [location, *location.glob("*"), *location.glob("*/*")]
        files = sorted(path.resolve() for path in paths if path.is_file())
        states = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        revision = xxhash.xxh3_128_hexdigest(repr(states).encode())
    return f"{revision}+{revision_of(base)}" if (base := base_of(location)) else revision


def _with_tokenizer(checkpoint: Checkpoint, use_own_files: bool = True) -> Checkpoint:
    """Give a Whisper that has no tokenizer that of the published model which it was made from."""
    config = checkpoint.settings("config.json")
    if config.get("model_type") != "whisper" or (use_own_files and first_found(checkpoint.folder, *TOKENIZER_FILES)):
        return checkpoint
    original = original_of(config)
    if original is None:
        cause = f"its vocabulary of {config.get('vocab_size')} tokens is not one of Whisper's"
        raise ModelError(f"{checkpoint.folder} has no tokenizer, and {cause}: put its tokenizer.json there")
    try:
        folder = find_files(original, BORROWED_FILES)
    except ModelError as error:
        raise ModelError(f"the model in {checkpoint.folder} needs the tokenizer of {original}: {error}") from error
    own = checkpoint.settings("generation_config.json") if use_own_files else {}
    settings = {"config.json": config, "generation_config.json": own}
    if not own:
        published = Checkpoint(folder).settings("generation_config.json")
        settings["config.json"] = {
            name: published.get(name) for name in ("suppress_tokens", "alignment_heads")
        } | config
    completed = Checkpoint(checkpoint.folder, checkpoint.tensors, settings)
    completed.tokenizer_folder = folder
    return completed
