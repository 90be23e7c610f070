PYTHON ?= python3
BIN := .venv/bin
# Most modules of these libraries are never imported, so each is compiled on its first use.
INSTALL := $(BIN)/pip install -q --disable-pip-version-check --no-compile
# Many tests start a process, which would compile it all again if Python wrote no bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test generate

demo: .venv/installed
	$(BIN)/ascendsim run rms_norm_quant_v3 --shape 4096x8192 --timeline
	$(BIN)/ascendsim run trans_quant_param --shape 1000000 --with offset
	$(BIN)/python examples/w8a8_layer.py

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@# Neighbouring tests share fixtures and traces, and worksteal keeps them on one worker.
	@# Each processor has a worker, so more threads of NumPy's BLAS would only spin.
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

# The editor stubs, the reference pages and the pictures, which tests hold to the code.
generate: .venv/installed-dev
	$(BIN)/python tools/generate.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) -e .
	touch $@

.venv/installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) -e '.[dev]'
	touch .venv/installed $@
