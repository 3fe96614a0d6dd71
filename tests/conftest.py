import pytest

import asr


@pytest.fixture(scope="session")
def base():
    """Whisper base with default settings."""
    with asr.Transcriber("base") as transcriber:
        yield transcriber
