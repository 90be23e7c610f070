PYTHON ?= python3
BIN := .venv/bin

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
	@# Many tests start a process, which would compile it all again where Python writes no bytecode.
	$(BIN)/python -m compileall -q isa simulator kernels
	$(BIN)/pytest -q -n auto

# The editor stubs, the reference pages and the pictures, which tests hold to the code.
generate: .venv/installed-dev
	$(BIN)/python tools/generate.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q --disable-pip-version-check -e '.[dev]'
	touch $@
