PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
DIST ?= dist
BIN = $(VENV)/bin
# Most tests compile a small program and run it briefly. With these flags XLA compiles about four
# times as fast, and the program runs far slower.
QUICK_XLA = --xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true \
	--xla_cpu_parallel_codegen_split_count=1 \
	--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters

.PHONY: demo test lint wheel

demo: $(VENV)/installed
	$(BIN)/npl train addition --out runs/demo --overwrite
	$(BIN)/npl run runs/demo 3141592653589793238462643383279502884197169399375105820974944592 \
		2718281828459045235360287471352662497757247093699959574966967627
	$(BIN)/npl eval runs/demo --digits 1000 --json

test: $(VENV)/installed-test
	XLA_FLAGS='$(QUICK_XLA)' $(BIN)/pytest -n 2 --dist loadgroup -m 'not long'
	$(BIN)/pytest -n 2 --dist loadgroup -m long

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

wheel: $(BIN)/pip
	$(BIN)/pip wheel --no-deps --wheel-dir $(DIST) .

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
