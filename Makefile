# Each target makes its own virtual environment, and makes it again when pyproject.toml changes.
PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)

# Evidently needs pandas 2, which has no build for Python 3.15.
PEERS_PYTHON ?= python3.14
NEEDED = 3.15

ifneq ($(shell $(PYTHON) -c "import sys; print(sys.version_info >= tuple(map(int, '$(NEEDED)'.split('.'))))"),True)
$(error evalkit needs Python $(NEEDED) or newer. Name one, as in: make PYTHON=python$(NEEDED))
endif

.PHONY: demo draw test lint bench

demo: .venv-demo/ready
	.venv-demo/$(BIN)/evalkit demo

draw: .venv-demo/ready
	.venv-demo/$(BIN)/evalkit draw

test: lint
	.venv/$(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/ready
	.venv/$(BIN)/ruff check .
	.venv/$(BIN)/ruff format --check .
	.venv/$(BIN)/mypy
	.venv/$(BIN)/lint-imports

bench: .venv-bench/ready .venv-peers/ready
	.venv-bench/$(BIN)/python benchmarks/run.py --peers .venv-peers/$(BIN)/python $(ONLY)

.venv-demo/ready: INSTALL = -e .
.venv/ready: INSTALL = -e ".[train,models,dask,test]"
.venv-bench/ready: INSTALL = -e ".[train,dask,bench]"
.venv-peers/ready: INSTALL = -r benchmarks/peers/requirements.txt
.venv-peers/ready: override PYTHON = $(PEERS_PYTHON)
.venv-peers/ready: benchmarks/peers/requirements.txt

%/ready: pyproject.toml
	$(PYTHON) -m venv --clear $*
	$*/$(BIN)/python -m pip install --quiet $(INSTALL)
	touch $@
