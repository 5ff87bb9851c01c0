PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: run test lint install

run: install
	"$(BIN)/dvc" repro

# A third process uses the time in which the others wait for a server or the disk.
test: install
	"$(BIN)/pytest" -n 3 --dist loadfile --no-loadscope-reorder

lint: install
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache

# Compiled now, or each stage would compile the package again where PYTHONDONTWRITEBYTECODE is set.
install: .venv/installed
	"$(BIN)/python" -m compileall -q pipeline stages

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
