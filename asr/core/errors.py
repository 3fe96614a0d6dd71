"""The errors that users see. Each message is one line that names the cause."""


class SaysoError(Exception):
    """Something that the user can put right."""


class OptionError(SaysoError, ValueError):
    """An option that is out of range, or that the model cannot honour."""

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option


class SpokenLanguageError(OptionError):
    """A translation or redaction that cannot be made of this speech, though it could of another recording's."""


class InputError(SaysoError):
    """A recording, manifest or saved transcript that cannot be read."""


class ModelError(SaysoError):
    """A model that cannot be found, loaded or run."""


class EngineCrashError(SaysoError):
    """A worker process has died under a live session, or twice under a recording."""


class MemoryBudgetError(SaysoError):
    """A memory budget too small for the model or the request."""
