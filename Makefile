# Each target installs what it needs into .venv, and nothing more.
PYTHON ?= python3
MODEL ?= voc-zcu104
BIN := .venv/bin

# These reach the commands through the environment, so that they stay text whatever they hold.
override MODEL := $(value MODEL)
override BOARD := $(value BOARD)
override DECODER := $(value DECODER)
override LAUNCHER := $(value LAUNCHER)
export MODEL BOARD DECODER LAUNCHER JOBS
DESIGN = --model="$$MODEL" $${BOARD:+--board="$$BOARD"}

.PHONY: help demo test lint bench hardware bitstream

help:
	@echo 'make demo                     segment sample photos in the simulator'
	@echo 'make test | lint | bench      tests | ruff and mypy | benchmarks'
	@echo 'make hardware                 everything short of Vivado  [MODEL=...] [BOARD=...]'
	@echo 'make bitstream DECODER=skip   the static image if stale, then the partials'

demo: .venv/has-demo
	$(BIN)/python examples/demo.py out/demo

test: .venv/has-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/has-dev
	$(BIN)/python -m benchmarks

hardware: .venv/has-build
	@$(BIN)/polyhead bitstream $(DESIGN) --kit-only

bitstream: .venv/has-build
	@$(BIN)/polyhead bitstream $(DESIGN) --decoder="$$DECODER" \
		$${LAUNCHER:+--launcher="$$LAUNCHER"} $${JOBS:+--jobs="$$JOBS"}

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	@[ $* = demo ] || $(BIN)/python -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'This needs Python 3.11 or newer. Delete .venv, and add PYTHON=python3.11.'; exit 1; } >&2
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
