PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: run test test-slow test-wheel lint bench gpu install

run: install
	.venv/bin/dvc repro
	.venv/bin/dvc metrics show

test: install
	.venv/bin/pytest --numprocesses=2 --dist=loadfile -m 'not slow'

test-slow: install
	.venv/bin/pytest --numprocesses=2 --dist=loadfile -m slow

test-wheel:
	PYTHON=$(PYTHON) .ci/wheel

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: install
	.venv/bin/python -m benchmarks
	$(if $(VIDEO),.venv/bin/python -m benchmarks recordings "$(VIDEO)" $(ASK))

gpu: install
	.venv/bin/python -m benchmarks gpu

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --editable '.[dev]'
	touch $@
