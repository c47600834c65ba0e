PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install -c constraints.txt
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder

.PHONY: run prepare test test-quick lint constraints

run: .venv/installed
	$(BIN)/python app.py

prepare: .venv/installed
	$(BIN)/python -m diet_core.cli prepare

test: .venv/installed-dev
	$(PYTEST)

test-quick: .venv/installed-dev
	$(PYTEST) -m "not real_model and not browser and not umap"

# mypy takes app.py and app/ for the same module, so they are checked apart.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy app diet_core examples scripts
	$(BIN)/mypy --command "$$(cat app.py)"

# Records the versions in .venv. torch chooses its own CUDA packages, which differ by platform.
constraints:
	echo "# The versions that CI passes on. Written by: make constraints" > constraints.txt
	$(BIN)/pip freeze --exclude diet-lab | grep -Eiv '^(nvidia-|cuda-|triton=)' >> constraints.txt

.venv/installed: requirements.txt constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -r requirements.txt
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(INSTALL) -r requirements-dev.txt
	command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| $(BIN)/playwright install chromium
	touch $@
