ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN = .venv/Scripts
else
PYTHON ?= python3
BIN = .venv/bin
endif

.PHONY: demo install test test-system lint constraints

demo install test test-system lint:
	@$(PYTHON) make.py $@

# Pins that are there stay, unless they conflict. To move one: make constraints UPGRADE="--upgrade-package torch"
constraints:
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --only-binary :all: \
		--no-annotate --custom-compile-command "make constraints" --output-file constraints.txt --quiet $(UPGRADE)
