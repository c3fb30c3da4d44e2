PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: install demo test lint pytest bench

install: .venv/.everything

demo: .venv/.essentials
	$(BIN)/pagella demo

test: lint pytest

lint: .venv/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/.everything
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

bench: .venv/.everything
	$(BIN)/python benchmarks/run.py $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.essentials: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.everything: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/.essentials
