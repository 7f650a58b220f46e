PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
NODE_RUNTIME := $(VENV)/node_modules/onnxruntime-node
BIGQUERY_EMULATOR := $(VENV)/bigquery-emulator
LOWEST := $(VENV)/lowest
REFERENCE := $(VENV)/reference
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test-tools test test-quick test-thorough test-lowest test-reference test-scikit lint sdist

install: $(READY)

# In compat mode the checkout is an ordinary path entry, so a stray models/ folder cannot hide ours.
$(READY): setup.py requirements-scoring.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev,vertex]' --config-settings editable_mode=compat
	touch $@

# Its install script only fetches GPU libraries.
$(NODE_RUNTIME): | $(READY)
	npm install --silent --no-save --ignore-scripts --prefix $(VENV) onnxruntime-node

# It has an environment of its own, since it holds protobuf back.
$(BIGQUERY_EMULATOR): | $(READY)
	$(BIN)/uv venv --quiet --python $(BIN)/python $@
	$(BIN)/uv pip install --quiet --python $@/bin/python bqemulator==1.4.0 numpy

# The package of Chronos-2's authors has an environment of its own, since it needs PyTorch.
$(REFERENCE)/.installed:
	$(PYTHON) -m venv $(REFERENCE)
	$(REFERENCE)/bin/python -m pip install --quiet --no-compile torch==2.13.0 chronos-forecasting==3.0.0
	touch $@

demo: $(READY)
	$(BIN)/tabkiln demo

test-tools: $(NODE_RUNTIME) $(BIGQUERY_EMULATOR)

test: $(READY) test-tools
	$(PYTEST) -m 'not thorough'

test-thorough: $(READY) test-tools
	$(PYTEST)

test-quick: $(READY)
	$(PYTEST) -m 'not slow and not thorough'

# make test-thorough, in an environment of the lowest versions that setup.py allows.
test-lowest: $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --python $(BIN)/python setup.py \
		$(addprefix --extra=,bigquery delta mlflow vertex) > $(LOWEST)/versions.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST)/bin/python --constraint $(LOWEST)/versions.txt \
		--editable '.[dev,vertex]' --config-settings editable_mode=compat
	touch $(LOWEST)/.installed
	$(MAKE) test-thorough VENV=$(LOWEST)

# Compares our Chronos-2 with that package. REFERENCE_MODEL=amazon/chronos-2 takes the real weights.
test-reference: $(READY) $(REFERENCE)/.installed
	REFERENCE_PYTHON=$(abspath $(REFERENCE))/bin/python \
		$(BIN)/python -m pytest tests/reference/compare_chronos.py

# All of scikit-learn's estimator checks. make test runs only a few, since each trains models.
test-scikit: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 -rx tests/trainer/scikit_checks.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

sdist: $(READY)
	$(BIN)/python -m build --sdist
