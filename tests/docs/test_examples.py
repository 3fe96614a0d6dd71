"""Follows each page of the manual from top to bottom, in a folder with stand-ins for the files that it names."""

import os
import re
import shutil
import subprocess
import sysconfig
from contextlib import ExitStack, redirect_stdout
from difflib import SequenceMatcher
from functools import partial
from io import StringIO

import pytest

import asr
from tests import speaker_weights
from tests.docs import pages
from tests.docs.pages import MANUAL, ROOT, RUNNABLE, Block
from tests.servers import Server

pytestmark = pytest.mark.system

URL = "http://127.0.0.1:8000"
STRICT_SHELL = 'set -o pipefail; curl() { command curl --fail-with-body --no-progress-meter --noproxy "*" "$@"; }; '
STAND_INS = """
ffmpeg -v error -i samples/garden.flac talk.mp3
ffmpeg -v error -i samples/train.flac ada.wav
ffmpeg -v error -i samples/garden.flac -i samples/spanish-school.flac -filter_complex concat=v=0:a=1 meeting.m4a
ffmpeg -v error -i samples/phrase.flac -i samples/train.flac -filter_complex '[0]apad[a];[a][1]amerge' call.wav
mkdir calls && cp samples/train.flac samples/phrase.flac calls
printf 'Lovelace\\nTeamViewer\\n' > names.txt
echo 'Every morning my neighbor waters the roses in her garden.' > script.txt
echo 'Then she sits under the apple tree and reads the newspaper until noon.' >> script.txt
"""
# A pattern for each thing that a page's examples must print, besides any output that the page shows.
PRINTED = {
    "README.md": ["midnight"],
    "docs/batches.md": ['"custom_id": ?"hello"', "train.flac at 0:00:0"],
    "docs/install.md": ["Smallest budget"],
    "docs/live.md": ['"type": "final"', r"\(' window', ", "welcome"],
    "docs/migrating.md": ["-->", r"en \[.*roses", "welcome", '"language_code":"en"', '{"text":" Every'],
    "docs/models.md": [r"base +\d"],
    "docs/python.md": ["midnight", "<v Ms Lovelace>"],
    "docs/server.md": ["welcome", "transcript.text.done", "WEBVTT", '"embedding"', "relevance_score"],
    "docs/troubleshooting.md": ["agree with the reference"],
    "docs/transcribing.md": ["WEBVTT", "customer: .*train", "Ada: .*morning", r"\*\*Ada:\*\*"],
}
WRITTEN = {
    "README.md": {"subs/meeting.srt": "(?s)A: .*B: ", "out/results.jsonl": "midnight"},
    "docs/batches.md": {"calls/train.srt": "midnight", "out/results.csv": "midnight"},
    "docs/live.md": {"notes/stdin.txt": "window"},
    "docs/transcribing.md": {
        "timed/talk.srt": "newspaper",
        "sent/call.html": "customer",
        "clips/train/metadata.jsonl": "roses",
    },
}


def to_run(page):
    return [
        each for each in pages.blocks(page) if each.is_output or (each.language in RUNNABLE and not each.why_not_run)
    ]


class Reader(ExitStack):
    """Types each block as a user would. A server runs on a free port, until the next one starts or the page ends."""

    def __init__(self, folder, variables):
        super().__init__()
        self.folder, self.variables, self.url = folder, variables, None

    def run(self, block: Block) -> str:
        if block.language == "sh":
            return "".join(self.shell(line) for line in block.lines)
        with redirect_stdout(StringIO()) as printed:
            exec(compile(self.with_port(block.text), block.place, "exec"), {"__name__": "__main__"})
        return printed.getvalue()

    def shell(self, line: str) -> str:
        match pages.commands(line):
            case [["transcribe", "serve", *flags]]:
                self.close()
                self.url = self.enter_context(Server(*flags, environment=self.variables, cwd=self.folder)).url
                return ""
        path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
        done = subprocess.run(
            ["bash", "-c", STRICT_SHELL + self.with_port(line)],
            cwd=self.folder,
            env=os.environ | self.variables | {"PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def with_port(self, text: str) -> str:
        assert self.url or f"{URL}/" not in text, "the page has started no server"
        return text.replace(URL.removeprefix("http"), (self.url or URL).removeprefix("http"))  # for ws:// too


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    shutil.copytree(ROOT / "samples", folder / "samples")
    subprocess.run(["bash", "-ec", STAND_INS], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def speaker_model(tmp_path_factory):
    return str(speaker_weights.export(tmp_path_factory.mktemp("speakers") / "campplus.onnx"))


def is_alike(printed: str, shown: str) -> bool:
    """Whether only a comma or a few digits differ, as they may between processors."""
    return SequenceMatcher(None, printed, shown, autojunk=False).ratio() > 0.9


@pytest.mark.parametrize("page", [page for page in MANUAL if to_run(page)], ids=pages.name_of)
def test_the_examples_do_what_the_page_says(page, stand_ins, speaker_model, tmp_path, monkeypatch):
    shutil.copytree(stand_ins, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    # The default models are too large for a test, or cannot be had everywhere.
    variables = {"TRANSCRIBE_MODEL": "tiny", "TRANSCRIBE_SPEAKER_MODEL": speaker_model}
    monkeypatch.setattr(asr, "Transcriber", partial(asr.Transcriber, speaker_model=speaker_model))

    outputs = []
    with Reader(tmp_path, variables) as reader:
        for block in to_run(page):
            if block.is_output:
                assert is_alike(outputs[-1], block.text), f"{block.place} is not what was printed:\n{outputs[-1]}"
            else:
                outputs.append(reader.run(block))

    for pattern in PRINTED[pages.name_of(page)]:
        assert re.search(pattern, "".join(outputs)), pattern
    for file, pattern in WRITTEN.get(pages.name_of(page), {}).items():
        assert re.search(pattern, (tmp_path / file).read_text(encoding="utf-8")), file
