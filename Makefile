PYTHON ?= python$(shell cat .python-version)
OLDEST_PYTHON ?= python3.12
BIN = .venv/bin

.PHONY: demo test test-oldest

demo: .venv/.installed
	$(BIN)/stancemoe demo

test: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist loadfile

.venv/.installed: .python-version setup.cfg constraints.txt
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[onnx,dev]"
	touch $@

test-oldest:
	$(OLDEST_PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet --constraint constraints-oldest.txt --editable ".[onnx,dev]"
	.venv-oldest/bin/pytest -n 2 --dist loadfile
