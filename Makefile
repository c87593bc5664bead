PYTHON ?= python3
BIN := .venv/bin
# --inexact keeps uv itself, which is not in the lock file.
SYNC := $(BIN)/uv sync --locked --inexact --python $(BIN)/python
PYTEST := PATH="$(CURDIR)/$(BIN):$$PATH:$(CURDIR)/.tools/bin" OMP_NUM_THREADS=1 $(BIN)/pytest

.PHONY: install demo lint test test-stack test-cuda

install: .venv/.installed-all

demo: .venv/.installed-demo
	$(BIN)/python examples/demo/run.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST) --numprocesses 2 --dist loadfile --ignore tests/stack

test-stack: install
	.ci/tools
	$(PYTEST) tests/stack

# Refuses a machine without a working GPU, where the tests would use the emulated one. SUITE adds the public sets.
test-cuda: install
	$(BIN)/python -c 'from forecasting.models.device import resolve_device; resolve_device("cuda")'
	$(PYTEST) tests/cuda
	$(BIN)/python -m benchmarks.devices
ifdef SUITE
	$(BIN)/python -m benchmarks.accuracy "$(SUITE)" --again --run fast balanced best lstm xgboost random_forest \
		--results .forecasting/cuda --page .forecasting/cuda/accuracy.md
endif

$(BIN)/uv:
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m ensurepip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "uv==0.14.0"

.venv/.installed-demo: pyproject.toml uv.lock | $(BIN)/uv
	$(SYNC) --no-dev --group demo
	touch $@

.venv/.installed-all: pyproject.toml uv.lock | $(BIN)/uv
	$(SYNC) --all-extras
	touch $@ .venv/.installed-demo
