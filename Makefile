# `make demo` and `make test` each set up all that they need, inside .venv.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable
CONDA := $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))

ifneq ($(wildcard ../shared/models),)
export FACEWINNOW_MODELS ?= $(abspath ../shared/models)
endif

.PHONY: demo test trials bench install lint mongod
.NOTPARALLEL:

demo: install
	$(BIN)/facewinnow demo

test: lint mongod
	$(BIN)/pytest

# 50 interrupted runs, and the wheel and a git install in an environment of their own.
trials: $(VENV)/installed-for-tests mongod
	$(BIN)/pytest -m trial

# docs/benchmarks.md says what DATA holds. ONLY names some of the benchmarks.
DATA ?= ../shared/data
bench: $(VENV)/installed-for-tests $(VENV)/peers/installed
	$(BIN)/python -m benchmarks.speed --data $(DATA) --peers $(VENV)/peers/bin --out $(VENV)/bench $(ONLY)

$(VENV)/peers/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(VENV)/peers
	$(VENV)/peers/bin/pip install --requirement $<
	@touch $@

install: $(VENV)/installed mongod
	@echo "To use the facewinnow command: source $(BIN)/activate"

lint: $(VENV)/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

mongod: $(VENV)/installed
	@$(BIN)/python -c "import apps.review.database as d; d.given_uri() or d.find_mongod()" 2>/dev/null || { \
	  test -n "$(CONDA)" || { echo "MongoDB is missing: install micromamba or conda, or put mongod on PATH."; exit 1; }; \
	  $(CONDA) create --yes --quiet --prefix $(abspath $(VENV))/mongodb --override-channels --channel conda-forge "mongodb=8"; }

$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11))" 2>/dev/null || \
	  { echo "Python 3.11 or later is missing: install it, or name it as in: make PYTHON=python3.12"; exit 1; }
	@$(PYTHON) -c "import ensurepip" 2>/dev/null || \
	  { echo "Python's venv module is missing: on Debian and Ubuntu, install python3-venv."; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/installed-for-tests: $(VENV)/installed
	$(INSTALL) ".[fan,ray,test]"
	@$(BIN)/python -c "import cv2" 2>/dev/null || \
	  { echo "face-alignment's OpenCV cannot load: on Debian and Ubuntu, install libgl1 and libglib2.0-0."; exit 1; }
	@touch $@
