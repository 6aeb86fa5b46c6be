PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-wheel lint bench gpu

demo: .venv/base
	$(BIN)/feint demo --out out

test: .venv/dev
	$(BIN)/pytest -m "not slow"

test-slow: .venv/dev
	$(BIN)/pytest -m slow

test-wheel: .venv/dev
	.ci/wheel

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev
	$(BIN)/python benchmarks/speed.py $(ARGS)

gpu: .venv/dev
	$(BIN)/pytest -m cuda
	$(BIN)/python benchmarks/speed.py --device cuda $(ARGS)

.venv/base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
