PYTHON ?= python3
VENV ?= .venv
PIP = $(VENV)/bin/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint

demo: $(VENV)/.core
	$(VENV)/bin/ringmatch demo

test: $(VENV)/.dev
	$(VENV)/bin/pytest

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(PIP) --editable '.[dev]'
	touch $@
