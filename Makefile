PYTHON ?= python3
BIN := .venv/bin
export DAGSTER_DISABLE_TELEMETRY := 1

.PHONY: run test dev stack lint

run: .venv/.installed
	$(BIN)/quality-pipeline build

test: .venv/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4

dev: .venv/.installed
	mkdir -p .dagster
	test -e .dagster/dagster.yaml || cp deploy/local.yaml .dagster/dagster.yaml
	DAGSTER_HOME="$(CURDIR)/.dagster" PATH="$(CURDIR)/$(BIN):$$PATH" dagster dev --host 127.0.0.1

stack: .venv/.installed-stack
	$(BIN)/python deploy/stack.py

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/.installed

.venv/.installed-stack: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[postgres,alerts]'
	touch $@ .venv/.installed
