PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/pip install --quiet --no-compile
# On Linux, pip's default PyTorch brings several GB of CUDA. It takes the small CPU build wherever it can see one: to
# show it one, put PyTorch's CPU index in PIP_EXTRA_INDEX_URL.
TORCH ?= torch==2.13.0

.PHONY: quickstart test lint

quickstart: .venv/installed
	$(BIN)/sparsight quickstart

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

# Static tools cannot follow the mapping of folders to packages, so they read an installed copy.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build && $(INSTALL) --no-deps --no-build-isolation --target build/installed .
	cd build/installed && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p sparsight
	cd build/installed && PYTHONPATH=. ../../$(BIN)/lint-imports --config ../../pyproject.toml

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) '$(TORCH)'
	$(INSTALL) --editable '.[train]'
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev,cc,cluster,label,tflite]'
	touch $@
