PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test test-system lint

demo: .venv/installed
	$(BIN)/transcribe --model base samples/garden.flac

test: .venv/installed-for-tests
	$(BIN)/pytest -q

# Slower tests, some of which need chromium and nginx on PATH.
test-system: .venv/installed-for-tests
	$(BIN)/pytest -q -m system

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed-for-tests: .venv/installed tests/oracles.txt
	$(INSTALL) --editable '.[test]'
	$(INSTALL) --no-deps --requirement tests/oracles.txt
	touch $@
