PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
COMPILED := setup.py $(shell find src -name '*.pyx' -o -name '*.pxi' -o -name '*.h')

.PHONY: quickstart test test-slow lint benchmark simulations

quickstart: $(VENV)/built
	$(BIN)/python examples/quickstart.py

test: $(VENV)/with-test
	$(BIN)/python -m pytest

test-slow: $(VENV)/with-test
	$(BIN)/python -m pytest -m slow

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter %.pyx %.pxi,$(COMPILED))
	$(BIN)/mypy

benchmark: $(VENV)/with-benchmark
	$(BIN)/python -m pytest benchmarks -q -W ignore --benchmark-quiet $(ARGS)

simulations: $(VENV)/built
	$(BIN)/python benchmarks/simulations.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'

$(VENV)/built: pyproject.toml $(COMPILED) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/with-%: $(VENV)/built
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@
