# Pass PYTHON=python3.12 to use another interpreter than the one in .python-version.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# With these, a stale handle into MLIR crashes at once in place of passing by luck.
POISON := MALLOC_PERTURB_=165 GLIBC_TUNABLES=glibc.malloc.tcache_count=0

.PHONY: run test lint types lit pytest

run: $(VENV)/has-warpfuse
	$(BIN)/python examples/rmsnorm.py

test: lint types lit pytest

lint: $(VENV)/has-test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow setuptools' package-dir, so it reads a tree of links in the installed shape.
types: $(VENV)/has-test-tools
	tree=$$(mktemp -d) && trap 'rm -rf "$$tree"' EXIT && \
	cp -rs "$(CURDIR)/pipeline" "$$tree/warpfuse" && \
	cp -rs "$(CURDIR)/dialects" "$(CURDIR)/passes" "$(CURDIR)/tools" "$$tree/warpfuse" && \
	MYPYPATH="$$tree" $(BIN)/mypy -p warpfuse

lit: $(VENV)/has-test-tools
	PATH="$(BIN):$$PATH" $(POISON) $(BIN)/lit -sv tests/lit

pytest: $(VENV)/has-test-tools
	PATH="$(BIN):$$PATH" $(BIN)/pytest -q -n auto

$(VENV)/has-warpfuse: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/has-test-tools: $(VENV)/has-warpfuse
	$(BIN)/python -m pip install -q -e '.[test]'
	touch $@
