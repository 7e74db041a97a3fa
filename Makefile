PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint kafka bench

demo: .venv/.product
	$(BIN)/outlier-monitor demo $(ARGS)

test: .venv/.dev
	sh tests/support/install-tools.sh
	@# Compile the kernels once, not in each test process.
	$(BIN)/python -m tests.support.warm_up
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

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

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.product: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[$*]'
	@touch $@

# This peer pins other versions of libraries that the product uses.
.venv-quix: | $(BIN)/uv
	$(BIN)/uv venv --quiet --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --python $@/bin/python quixstreams numpy
