import pytest

from tests import recordings
from tests.servers import Server


@pytest.fixture(scope="session")
def server():
    """With a key, and room for everything but the tests of limits."""
    flags = ("--model", "tiny", "--model", "team/second=tiny", "--root-path", "/speech", "--wyoming-port", 0)
    with Server(*flags, "--wyoming-clients", "192.0.2.7,127.0.0.0/8", api_key="sk-open-sesame") as server:
        yield server


@pytest.fixture(scope="session")
def small_server():
    """No API key, and limits that are quickly reached."""
    limits = {"active": 1, "queued": 1, "upload": "3MB", "audio-seconds": 600, "sockets": 2, "buffer-seconds": 5}
    flags = [part for name, value in limits.items() for part in (f"--max-{name}", value)]
    with Server("--model", "tiny", "--idle-seconds", 2, *flags) as server:
        yield server


@pytest.fixture(scope="session")
def long_mp3(tmp_path_factory):
    """Nine minutes of speech."""
    file = tmp_path_factory.mktemp("long") / "part.mp3"
    return recordings.write(file, recordings.speech("garden", "train", "kitchen")).read_bytes() * 22
