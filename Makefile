PYTHON ?= python3
VENV ?= .venv
PYTHONS ?= 3.12 3.13 3.14 3.14t oldest
BIN := $(VENV)/bin
COMPILED := setup.py $(shell find src -name '*.pyx' -o -name '*.pxd' -o -name '*.h')
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=undefined

.PHONY: quickstart test test-processes test-slow lint benchmark simulations installs sanitize battery pictures docs
.PHONY: test-aarch64 test-windows test-pythons

quickstart: $(VENV)/built
	$(BIN)/python examples/quickstart.py

test: $(VENV)/with-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4

test-processes: $(VENV)/with-test
	$(BIN)/python -m pytest -m processes

test-slow: $(VENV)/with-test
	$(BIN)/python -m pytest -m slow

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter %.pyx %.pxd,$(COMPILED))
	$(BIN)/mypy

benchmark: $(VENV)/with-benchmark
	$(BIN)/python -m pytest benchmarks -q -W ignore --benchmark-quiet $(ARGS)

simulations: $(VENV)/with-benchmark
	$(BIN)/python benchmarks/simulations.py $(ARGS)

pictures: $(VENV)/with-benchmark
	$(BIN)/python docs/pictures/draw.py
	$(BIN)/python docs/tutorials/draw_pictures.py

docs: $(VENV)/with-docs
	$(BIN)/sphinx-build --fail-on-warning --keep-going --quiet docs build/docs

installs:
	PYTHON=$(PYTHON) tests/installs.sh

# Its own environment, with the package installed there, so that the clone's build is untouched.
# The tests that it skips depend on timing.
sanitize:
	$(PYTHON) -m venv $(VENV)-sanitized
	$(VENV)-sanitized/bin/python -m pip install --quiet 'pip>=25.1'
	$(VENV)-sanitized/bin/python -m pip install --quiet --group test
	$(VENV)-sanitized/bin/python -m pip install --quiet --no-deps lifelines
	CC=gcc CFLAGS='$(SANITIZERS) -fno-wrapv' LDFLAGS='$(SANITIZERS)' FASTBOOT_BOUNDS_CHECK=1 \
		$(VENV)-sanitized/bin/python -m pip install --quiet .
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0 \
		$(VENV)-sanitized/bin/python -m pytest tests -m 'not slow' --capture=sys -k 'not ctrl_c and not killed' $(ARGS)

# docs/platforms.md says what these three need. The scripts read ARGS from the environment.
test-aarch64:
	platforms/aarch64.sh

test-windows:
	platforms/windows.sh

test-pythons:
	@failed=; for name in $(PYTHONS); do platforms/python.sh $$name || failed="$$failed $$name"; done; \
		test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }

battery: $(VENV)/built
	$(BIN)/python tests/battery.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'

$(VENV)/built: pyproject.toml $(COMPILED) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# lifelines declares pandas below 3, but runs on it, so the groups list its other dependencies.
$(VENV)/with-%: $(VENV)/built
	$(BIN)/python -m pip install --quiet --group $*
	$(if $(filter test benchmark,$*),$(BIN)/python -m pip install --quiet --no-deps lifelines)
	@touch $@
