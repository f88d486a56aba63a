PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
ORIGINALS := $(if $(I6_CORE_CHECKOUT)$(MINI_RETURNN_CHECKOUT),.venv/.originals)

.PHONY: demo test lint bench

demo: .venv/.examples
	$(BIN)/merope run recipe/g2p/experiment.py

test: .venv/.dev .venv/.peers $(ORIGINALS)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup $(PYTEST_ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.examples .venv/.peers $(ORIGINALS)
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

# What checkouts of Sisyphus, i6_core and MiniReturnn import. Their tests compare text that this version of black formats.
.venv/.originals: | $(BIN)/python
	$(PIP) --upgrade --target .venv/originals better_exchook black==22.3.0 flask librosa pydantic scipy soundfile
	@touch $@
