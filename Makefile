ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN = .venv/Scripts
else
PYTHON ?= python3
BIN = .venv/bin
endif
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test test-system lint constraints

demo: .venv/installed
	$(BIN)/transcribe --model base samples/garden.flac

test: .venv/installed-for-tests
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Slower tests, some of which need chromium and nginx on PATH.
test-system: .venv/installed-for-tests
	$(INSTALL) --no-deps --requirement tests/system-oracles.txt
	$(BIN)/pytest -q -m system

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins that are there stay, unless they conflict. To move one: make constraints UPGRADE="--upgrade-package torch"
constraints:
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --only-binary :all: \
		--no-annotate --custom-compile-command "make constraints" --output-file constraints.txt --quiet $(UPGRADE)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	echo done > $@

.venv/installed-for-tests: .venv/installed tests/oracles.txt
	$(INSTALL) --editable ".[test]"
	$(INSTALL) --no-deps --requirement tests/oracles.txt
	echo done > $@
