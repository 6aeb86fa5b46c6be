PYTHON ?= python3
WORKERS ?= 2
BIN := .venv/bin
# glibc keeps freed memory, as it does for the command line.
PYTEST := OMP_NUM_THREADS=1 MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=1073741824 $(BIN)/pytest -n $(WORKERS) --dist worksteal

.PHONY: demo test test-slow test-wheel lint bench gpu

demo: .venv/base
	$(BIN)/feint demo --out out

test: .venv/dev
	$(PYTEST) -m "not slow"

test-slow: .venv/dev
	$(PYTEST) -m slow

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
