PYTHON ?= python3
BIN := .venv/bin

.PHONY: run prepare test lint

run: .venv/installed
	$(BIN)/python app.py

prepare: .venv/installed
	$(BIN)/python -m diet_core.cli prepare

test: .venv/installed-dev
	$(BIN)/pytest

# mypy takes app.py and app/ for the same module, so they are checked apart.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy app diet_core scripts
	$(BIN)/mypy --command "$$(cat app.py)"

.venv/installed: requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -r requirements.txt
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/pip install -r requirements-dev.txt
	command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| $(BIN)/playwright install chromium
	touch $@
