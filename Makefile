# `make demo` and `make test` set up .venv by themselves. They need Python 3.11 or later.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -c constraints.txt
# Bytecode for the sources too, on all cores, and not for the libraries' own tests. Without it,
# every start is seconds slower where Python may not write it. A few files there do not compile.
COMPILE := -$(BIN)/python -m compileall -qq -j 0 -x '/tests?/' src .venv/lib

.PHONY: demo test lint benchmark pytest reference

demo: .venv/core
	$(BIN)/teamsignals demo

test: lint pytest

pytest: .venv/dev
	$(BIN)/teamsignals weights
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/dev
	$(BIN)/python benchmarks/speed.py

reference: .venv/core
	$(BIN)/python docs/make_reference.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("teamsignals needs Python 3.11 or later." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	$(COMPILE)
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev,deep,cluster]'
	$(COMPILE)
	@touch .venv/core $@
