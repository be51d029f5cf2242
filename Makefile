PYTHON ?= python3
BIN = .venv/bin

.PHONY: quickstart test lint

quickstart: .venv/installed
	$(BIN)/sparsight quickstart

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

# Static tools cannot follow the mapping of folders to packages, so they read an installed copy.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build && $(BIN)/pip install --quiet --no-deps --target build/installed .
	cd build/installed && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p sparsight
	cd build/installed && PYTHONPATH=. ../../$(BIN)/lint-imports --config ../../pyproject.toml

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@
