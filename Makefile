PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint wheel

demo: $(VENV)/installed
	$(BIN)/npl train addition --out runs/demo --overwrite
	$(BIN)/npl run runs/demo 3141592653589793238462643383279502884197169399375105820974944592 \
		2718281828459045235360287471352662497757247093699959574966967627
	$(BIN)/npl eval runs/demo --digits 1000 --json

test: $(VENV)/installed-test
	$(BIN)/pytest -n 2 --dist loadgroup

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

wheel: $(BIN)/pip
	$(BIN)/pip wheel --no-deps --wheel-dir dist .

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
