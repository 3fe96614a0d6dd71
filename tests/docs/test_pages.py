"""What the manual names exists, and what exists is named. No model runs."""

import ast
import re
import tomllib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from asr.pipeline.spans import MESSAGES
from serving.cli.app import app
from tests.docs import pages, parsing, reference
from tests.docs.pages import ALL_PAGES, MANUAL, ROOT, RUNNABLE

each_page = pytest.mark.parametrize("page", MANUAL, ids=pages.name_of)
TROUBLESHOOTING = ROOT / "docs/troubleshooting.md"
WITH_OTHERS_FLAGS = ("migrating.md", "performance.md")  # openai-whisper's, and the benchmarks'
# These take a warning's code first. Only these files give them one that is not written out.
WARNING_CALLS = ("Notice", "self._warn", "self._faults.add", "self._faults.add_once")
FILES_THAT_PASS_CODES_ON = {"clock.py", "spans.py", "stored.py", "plan.py", "turn_text.py"}
# Their errors are events of a socket, or lines of a batch.
NOT_HTTP_REPLIES = ("realtime/session.py", "sockets.py", "wyoming.py", "batches/runner.py")


def shell_commands(page):
    lines = [line for block in pages.blocks(page) if block.language == "sh" for line in block.lines]
    return [command for line in lines for command in pages.commands(line)]


def source_files(folder):
    return sorted((ROOT / folder).rglob("*.py"))


def calls(path, names):
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    return [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) in names]


def table_rows(page, heading):
    section = page.read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| ")][1:]


def test_the_reference_is_that_of_the_code():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.reference(), "run python -m tests.docs.reference"


@pytest.mark.parametrize("page", ALL_PAGES, ids=pages.name_of)
def test_links_reach_their_files_and_headings(page):
    targets = [each.attrs["href"] for each in pages.inline(page, "link_open")]
    targets += [each.attrs["src"] for each in pages.inline(page, "image")]
    for target in targets:
        if not target.startswith("https://"):
            file, _, anchor = target.partition("#")
            path = (page.parent / file).resolve() if file else page
            assert path.exists(), target
            assert not anchor or anchor in pages.anchors(path), target


def test_the_readme_lists_every_page():
    linked = {ROOT / each.attrs["href"] for each in pages.inline(MANUAL[0], "link_open")}
    assert {*MANUAL[1:]} <= linked


@each_page
def test_flags_and_paths_in_the_text_exist(page):
    commands = (command for _, command in reference.commands_of(app, "transcribe"))
    flags = {name for command in commands for each in reference.arguments(command) for name in each.names}
    flags |= {"--help", "--known-speaker"}
    for span in (each.content for each in pages.inline(page, "code_inline")):
        if span.startswith(("--", "transcribe ")) and page.name not in WITH_OTHERS_FLAGS:
            assert {*re.findall(r"--[\w-]+", span)} <= flags, span
        if re.match(r"(asr|serving|tests|benchmarks|platforms|\.ci|\.github)/\S*$", span):
            assert (ROOT / span).exists(), span
        if module := re.match(r"python -m ((?:asr|tests|benchmarks)\.\w[\w.]*)", span):
            path = ROOT / module[1].replace(".", "/")
            assert path.is_dir() or path.with_suffix(".py").exists(), span


@each_page
def test_commands_parse_even_if_they_are_not_run(page):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for command in shell_commands(page):
        match command:
            case ["transcribe", *arguments]:
                assert parsing.command_accepts(arguments), command
            case ["pip", "install", target] if "[" in target:
                assert {*target.strip(".[]").split(",")} <= extras.keys()
            case ["make", target]:
                assert target in (ROOT / "Makefile").read_text().partition(".PHONY:")[2].splitlines()[0].split()


@pytest.mark.system
def test_the_benchmarks_accept_their_arguments():
    commands = [each[2:] for each in shell_commands(ROOT / "docs/performance.md") if each[:2] == ["python", "-m"]]
    assert commands
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # importing a benchmark may change the process
        for module, *arguments in commands:
            assert not arguments or pool.submit(parsing.module_accepts, module, arguments).result(), module


@each_page
def test_no_block_escapes_the_tests_unseen(page):
    for block in pages.blocks(page):
        assert block.language in (*RUNNABLE, "text", "csv"), block.place
        assert not block.is_output or block.language == "text", block.place


def test_troubleshooting_has_every_warning_code_and_no_other():
    codes = {*MESSAGES}
    for path in source_files("asr") + source_files("serving"):
        for call in calls(path, WARNING_CALLS):
            if call.args and isinstance(call.args[0], ast.Constant):
                codes.add(call.args[0].value)
            else:
                assert path.name in FILES_THAT_PASS_CODES_ON, f"this test cannot see the codes that {path} gives"
    rows = table_rows(TROUBLESHOOTING, "Warnings")
    assert {code for cell, _, _ in rows for code in re.findall(r"`(\w+)`", cell)} == codes


def test_troubleshooting_has_every_http_error_code_under_its_status():
    raised = {
        (call.args[0].value, keyword.value.value)
        for path in source_files("serving/http")
        if not path.as_posix().endswith(NOT_HTTP_REPLIES)
        for call in calls(path, ["ApiError"])
        for keyword in call.keywords
        if keyword.arg == "code" and isinstance(keyword.value, ast.Constant)
    }
    rows = table_rows(TROUBLESHOOTING, "HTTP errors")
    assert {(int(status), code) for status, codes, _ in rows for code in re.findall(r"`(\w+)`", codes)} == raised
