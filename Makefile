PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint bench

demo: .venv/.examples
	$(BIN)/merope run recipe/g2p/experiment.py

# Tests start hundreds of processes, and under PYTHONDONTWRITEBYTECODE each would compile the source.
test: .venv/.dev .venv/.peers .venv/.originals
	@$(BIN)/python -m compileall -q merope serialization jobs returnn_runtime
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup $(PYTEST_ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.examples .venv/.peers .venv/.originals
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.examples: pyproject.toml constraints.txt $(wildcard packaging/*.*) | $(BIN)/python
	@echo "Installing Merope and PyTorch into .venv"
	$(PIP) --editable ".[examples,fast]"
	@touch $@

.venv/.dev: .venv/.examples
	$(PIP) --editable ".[examples,fast,gpu,monitoring,onnx,dev]"
	@touch $@

# Real RETURNN, the oracle of tests and benchmarks. It stays off the import path, so Merope cannot lean on it.
# Later releases of sentencepiece do not repeat their samples under a seed.
.venv/.peers: | $(BIN)/python
	$(PIP) --upgrade --no-deps --target .venv/peers returnn==1.20261022.211313 dm-tree absl-py attrs wrapt sentencepiece==0.2.1
	@touch $@

# What RETURNN's features and the checkouts of the originals import. i6_core's tests need this version of black.
.venv/.originals: | $(BIN)/python
	$(PIP) --upgrade --target .venv/originals better_exchook black==22.3.0 flask librosa pydantic scipy soundfile
	@touch $@
