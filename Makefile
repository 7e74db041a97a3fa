PYTHON ?= python3
BIN := .venv/bin

LOCK := requirements.lock
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
	--constraints $(LOCK) --build-constraints $(LOCK)

.PHONY: demo test test-old-brokers lint kafka bench lock

demo: .venv/.product
	$(BIN)/outlier-monitor demo $(ARGS)

test: .venv/.dev
	sh tests/support/install-tools.sh
	@# Compile the kernels once, not in each test process.
	$(BIN)/python deploy/precompile.py
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

test-old-brokers: .venv/.dev
	$(BIN)/pytest tests/compat/test_old_brokers.py $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka:
	$(PYTHON) -m tests.support.broker

# `make bench ONLY="detector stream"` picks benchmarks. DATA names the folder of labelled data for accuracy.
bench: .venv/.bench .venv-quix
	$(BIN)/python -m tests.benchmarks $(ONLY)

# Adds what pyproject.toml newly needs. `make lock ARGS=--upgrade` moves every package to its latest version.
lock: | $(BIN)/uv
	printf '%s\n' uv hatchling editables | $(BIN)/uv pip compile --quiet pyproject.toml - --all-extras \
		--universal --python-version 3.11 --no-annotate --no-header --output-file $(LOCK) $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint $(LOCK) uv

.venv/.product: pyproject.toml $(LOCK) | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml $(LOCK) | $(BIN)/uv
	$(INSTALL) --editable '.[$*]'
	@touch $@

# This peer pins other versions of libraries that the product uses.
.venv-quix: | $(BIN)/uv
	$(BIN)/uv venv --quiet --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --python $@/bin/python quixstreams numpy
