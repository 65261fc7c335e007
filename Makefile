PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= $(shell uv python find --system $(PYTHON_VERSION) 2>/dev/null || echo python$(PYTHON_VERSION))
BIN := .venv/bin
EXTRAS := train,bench,postgres,telegram,notify,dev
INSTALL := $(BIN)/pip install --quiet --build-constraint constraints/development.txt

.PHONY: serve test lint constraints

serve: .venv/runtime-installed
	$(BIN)/erisk-edge serve $(ARGS)

test: .venv/dev-installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

constraints: .venv/python-$(PYTHON_VERSION)
	$(BIN)/python scripts/resolve_constraints.py '.' > constraints/runtime.new
	$(BIN)/python scripts/resolve_constraints.py '.[$(EXTRAS)]' > constraints/development.new
	for name in runtime development; do mv constraints/$$name.new constraints/$$name.txt; done

.venv/python-$(PYTHON_VERSION):
	@$(PYTHON) -c 'import sys; sys.exit(not sys.version.startswith("$(PYTHON_VERSION)."))' 2>/dev/null || { \
	    echo "Python $(PYTHON_VERSION) was not found. Install it with 'uv python install $(PYTHON_VERSION)'" \
	        "(https://docs.astral.sh/uv/) or from python.org, or run make PYTHON=/path/to/python$(PYTHON_VERSION)." >&2; \
	    exit 1; }
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/runtime-installed: pyproject.toml | .venv/python-$(PYTHON_VERSION)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev-installed: pyproject.toml constraints/development.txt | .venv/python-$(PYTHON_VERSION)
	$(INSTALL) --constraint constraints/development.txt --editable '.[$(EXTRAS)]'
	touch $@
