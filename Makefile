PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint check-wheel check-lowest

# One BLAS thread for each process: the matrices are small, and test workers already fill the cores.
export OMP_NUM_THREADS = 1
export OPENBLAS_NUM_THREADS = 1

demo: .venv/core
	$(BIN)/python examples/corrupted_chain.py

test: .venv/dev
	$(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel: .venv/dev
	.ci/check-wheel $(BIN)/python

check-lowest: .venv/dev
	.ci/check-lowest $(BIN)/python

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

# Compiling only the modules that get imported is quicker than compiling all.
.venv/core: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/dev: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[sb3,minari,dev]'
	touch $@ .venv/core
