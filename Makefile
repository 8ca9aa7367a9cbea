PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test

demo: .venv/.installed
	$(BIN)/stancemoe demo

test: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist loadfile

.venv/.installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[onnx,dev]"
	touch $@
