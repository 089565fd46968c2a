PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test bench docs

run: .venv/installed
	$(BIN)/hushgate serve

test: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

bench: .venv/ready
	$(BIN)/python -m benchmarks

# Rewrites the CLI and API references from the code.
docs: .venv/ready
	$(BIN)/python -m tests.support.references

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/ready: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
