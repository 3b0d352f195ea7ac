# The first Python of 3.11 or later on the path. Choose another with `make PYTHON=...`.
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin

.PHONY: help demo install javascript test lint

help:
	@echo 'make demo     watch the whole loop learn on a generated corpus'
	@echo 'make install  install into .venv'
	@echo 'make test     run the tests; ARGS="..." goes to pytest'
	@echo 'make javascript  install what the tests of the page and of generated clients need'
	@echo 'make lint     run ruff, mypy and import-linter'

demo: install
	$(BIN)/streaming-bls demo $(ARGS)

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

# The tests that need these skip without them.
javascript:
	npm install --prefix tests/javascript --no-package-lock --no-audit --no-fund

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[plot]'
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/installed

$(BIN)/pip:
	@test -n '$(PYTHON)' || { echo 'streaming-bls needs Python 3.11 or later.' >&2; exit 2; }
	$(PYTHON) -m venv .venv
