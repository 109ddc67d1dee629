PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
INSTALL := $(PIP_INSTALL) -c constraints.txt
EVERYTHING := '.[langchain,llamaindex,crewai,autogen,dask,semantic,dev]'
QUICK := tests/audit tests/replay tests/tracing tests/studies tests/store tests/importing \
	tests/cli/test_commands.py tests/cli/test_options.py \
	--ignore tests/audit/test_shared_state.py --ignore tests/audit/test_brute_force.py

.PHONY: demo test quick matrix lint docs

demo: .venv/base
	$(BIN)/tracemask demo
	@echo; echo 'To run the commands above, first: . $(BIN)/activate'

# Some of them: make test MARKS='not slow'
test: .venv/dev
	$(PYTEST) -q -n auto --dist worksteal -m '$(MARKS)'

quick: .venv/dev
	$(PYTEST) -q -n auto --dist worksteal $(QUICK)

# Not in CI, as it installs an environment a row. One row: make matrix ROWS=oldest
matrix: .venv/dev
	$(BIN)/python tests/matrix/run.py $(ROWS)

docs: .venv/base
	$(BIN)/python docs/update_options.py

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Without constraints.txt, some of whose releases do not run on the newest Python.
.venv/base: pyproject.toml | $(BIN)/python
	$(PIP_INSTALL) -e .
	touch $@

# uv is minutes quicker, but does not read pip's settings, such as a private index.
.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt --compile-bytecode \
		-e $(EVERYTHING) || $(INSTALL) -e $(EVERYTHING)
	touch $@ .venv/base
