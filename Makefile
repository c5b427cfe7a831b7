PYTHON ?= python3
BIN := .venv/bin
export DAGSTER_DISABLE_TELEMETRY := 1

.PHONY: run test dev stack lint test-slow test-spark test-lowest

run: .venv/.installed-base
	$(BIN)/quality-pipeline build

test: .venv/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

dev: .venv/.installed-base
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

test-slow: .venv/.installed-dev .azurite
	$(BIN)/pytest -n 2 --dist worksteal -m 'slow and not spark'

test-spark: .venv/.installed-spark
	$(BIN)/pytest -m spark

test-lowest: .venv-lowest/.installed
	.venv-lowest/bin/pytest -n auto --maxprocesses 4 --dist worksteal

EXTRAS_dev := [dev]
EXTRAS_stack := [postgres,alerts]
EXTRAS_spark := [dev,spark-server]

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.$(EXTRAS_$*)'
	touch $@

# A package's first pin counts, so what constraints-lowest.txt leaves out is as in constraints.txt.
.venv-lowest/.installed: pyproject.toml constraints-lowest.txt constraints.txt
	$(PYTHON) -m venv .venv-lowest
	awk -F == '!seen[$$1]++' constraints-lowest.txt constraints.txt > .venv-lowest/constraints.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/constraints.txt --editable '.[dev]'
	touch $@

# Azure's storage emulator. Without npm, the tests that need it are skipped.
.azurite:
	if command -v npm >/dev/null; then \
		npm install --prefix $@.partial --silent --no-audit --no-fund --ignore-scripts azurite@3.35.0 && mv $@.partial $@; \
	fi

$(BIN)/pip:
	$(PYTHON) -m venv .venv
