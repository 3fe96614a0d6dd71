"""Use the installed `transcribe` command as a person would, with Whisper tiny.

python platforms/smoke.py [TRIAL...]
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil

WINDOWS = sys.platform == "win32"
COMMAND = str(Path(sysconfig.get_path("scripts"), "transcribe"))
SAMPLES = Path(__file__).absolute().parents[1] / "samples"
GARDEN = "waters the roses in her garden"
LIMIT_SECONDS = 900  # only keeps a failure from hanging
BATCH_FILES = 40
STOPPED_STATUS = 130 if WINDOWS else 0  # after Ctrl-C, and after SIGTERM

# Only a process on the same console can, and it must ignore the key itself.
PRESS_CTRL_C = """
import ctypes, sys
system = ctypes.windll.kernel32
system.FreeConsole()
assert system.AttachConsole(int(sys.argv[1])) and system.SetConsoleCtrlHandler(None, True)
assert system.GenerateConsoleCtrlEvent(0, 0)
"""


def doctor(folder: Path) -> str:
    report = run("doctor").stdout
    assert re.search(r"^Kernels +int8-", report, re.MULTILINE), report
    return f"\n{report}"


def file(folder: Path) -> str:
    done = run(SAMPLES / "garden.flac", "--model", "tiny")
    assert GARDEN in done.stdout and "int8-" in done.stderr, done
    return done.stdout.strip()


def names(folder: Path) -> str:
    """Names and text outside any one code page, a wildcard, and files that are replaced."""
    recording = Path(shutil.copy(SAMPLES / "mandarin.flac", folder / "会议 [é].flac"))
    given = folder / "*.flac" if WINDOWS else recording  # elsewhere the shell expands it
    run(given, "--model", "tiny", "--language", "zh", "-o", folder)
    run("render", recording.with_suffix(".json"), "-o", folder, "-f", "txt")
    text = recording.with_suffix(".txt").read_text(encoding="utf-8").strip()
    assert not text.isascii() and text[:2] in run("search", text[:2], folder, "--every").stdout
    return f"{text[:2]} is in the transcript of {recording.name}"


def serve(folder: Path) -> str:
    """One request, and then one that is still being sent when the server is told to stop."""
    log = folder / "log"
    with started(log, "serve", "--model", "tiny", "--host", "127.0.0.1", "--port", "0", "--data-dir", folder) as server:
        wait_for(lambda: "Ready" in read(log), server)
        port = int(re.findall(r"Listening on http://127\.0\.0\.1:(\d+)", read(log))[0])
        text = begin_request(port)()
        finish_request = begin_request(port)
        wait_for(lambda: list(folder.glob("sayso-upload-*")), server)
        ask_to_stop(server)
        wait_for(lambda: refuses(port), server)
        assert GARDEN in text and finish_request() == text
        assert server.wait(LIMIT_SECONDS) == STOPPED_STATUS and "Traceback" not in read(log), server.returncode
    assert not list(folder.glob("sayso-upload-*"))
    return f"{text} A second request was finished while draining."


def batch(folder: Path) -> str:
    """A batch keeps a second one out of its folder, is killed in the middle, and is run again."""
    (recordings := folder / "recordings").mkdir()
    for number in range(BATCH_FILES):
        shutil.copy(SAMPLES / "garden.flac", recordings / f"{number}.flac")
    results, arguments = folder / "out/results.jsonl", ("batch", recordings, "-o", folder / "out", "--model", "tiny")

    def finished() -> list[dict[str, Any]]:
        return [json.loads(line) for line in read(results).split("\n")[:-1]]

    def written_at() -> dict[str, int]:
        return {row["audio"]: (results.parent / row["transcript"]).stat().st_mtime_ns for row in finished()}

    with started(folder / "log", *arguments) as first:
        wait_for(results.parent.joinpath(".sayso-scratch").exists, first)
        second = run(*arguments, status=1)
        assert "in use by another" in second.stderr, second
        wait_for(lambda: results.exists() and results.stat().st_size, first)
    before = written_at()
    assert 0 < len(before) < BATCH_FILES, len(before)
    run(*arguments)
    assert len(finished()) == BATCH_FILES and all(GARDEN in row["text"] for row in finished())
    assert before.items() <= written_at().items(), "a finished file was done again"
    return f"killed after {len(before)} of {BATCH_FILES} files; the next run did only the others"


def run(*arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    command = [COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=LIMIT_SECONDS)
    assert done.returncode == status, done
    return done


@contextmanager
def started(log: Path, *arguments: object) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command with its temporary files beside the log, and at the end kill what is left of it."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            [COMMAND, *map(str, arguments)],
            stdout=output,
            stderr=output,
            env=os.environ | {"TMPDIR": str(log.parent)},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # a console of its own, for Ctrl-C
        )
    try:
        yield process
    except BaseException as error:
        error.add_note(read(log))
        raise
    finally:
        if process.poll() is None:
            kill_with_children(psutil.Process(process.pid))


def kill_with_children(parent: psutil.Process) -> None:
    family = [parent, *parent.children(recursive=True)]
    for each in family:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    psutil.wait_procs(family, 10)


def ask_to_stop(process: subprocess.Popen[bytes]) -> None:
    if WINDOWS:
        subprocess.run([sys.executable, "-c", PRESS_CTRL_C, str(process.pid)], check=True)
    else:
        process.terminate()


def begin_request(port: int) -> Callable[[], str]:
    """Send all of a request but its end. The function that is returned sends that, and returns the text."""
    heading = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="garden.flac"\r\n\r\n'
    start, end = heading + (SAMPLES / "garden.flac").read_bytes(), b"\r\n--edge--\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=edge", "Content-Length": str(len(start + end))}
    connection = HTTPConnection("127.0.0.1", port, timeout=LIMIT_SECONDS)
    connection.request("POST", "/v1/audio/transcriptions", start, headers)

    def finish() -> str:
        connection.send(end)
        reply = json.load(connection.getresponse())
        connection.close()
        assert "text" in reply, reply
        return reply["text"]

    return finish


def refuses(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def wait_for(condition: Callable[[], object], process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + LIMIT_SECONDS
    while not condition():
        assert process.poll() is None, f"it ended with status {process.returncode}"
        assert time.monotonic() < deadline, "it took too long"
        time.sleep(0.02)


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    trials = {trial.__name__: trial for trial in (doctor, file, names, serve, batch)}
    for name in sys.argv[1:] or trials:
        with tempfile.TemporaryDirectory(prefix="sayso-smoke-") as scratch:
            print(f"ok {name}: {trials[name](Path(scratch))}", flush=True)
