PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install -c constraints.txt
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder

.PHONY: run prepare test test-quick test-core test-space test-scripts lint constraints

run: $(VENV)/installed
	$(BIN)/python app.py

prepare: $(VENV)/installed
	$(BIN)/python -m diet_core.cli prepare

test: $(VENV)/installed-dev
	$(PYTEST)

test-quick: $(VENV)/installed-dev
	$(PYTEST) -m "not real_model and not browser and not slow"

# These need none of bench, course, drawing and takedown. `make lint` keeps it so.
CORE := audit cli data figures geometry io methods models real_models records training words
test-core: $(VENV)/installed-dev
	$(PYTEST) $(addprefix tests/,$(CORE))

# A Space has an older torch. This environment has that one, and borrows all other packages.
SPACE := $(VENV)/space
test-space: $(SPACE)/installed
	$(SPACE)/bin/python -m pytest tests/deploy/test_zero_gpu.py tests/models/test_encoder.py

# The page's scripts. Only their checks need Node.
test-scripts:
	npm test

# mypy takes app.py and app/ for the same module, so they are checked apart.
lint: $(VENV)/installed-dev node_modules/.package-lock.json
	npm run lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy app benchmarks diet_core examples scripts
	$(BIN)/mypy --command "$$(cat app.py)"

# Records the versions that are installed. torch chooses its own CUDA packages, which differ by platform.
constraints:
	echo "# The versions that CI passes on. Written by: make constraints" > constraints.txt
	$(BIN)/pip freeze --exclude diet-lab | grep -Eiv '^(nvidia-|cuda-|triton=)' >> constraints.txt

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

$(VENV)/installed: requirements.txt constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -r requirements.txt
	touch $@

$(VENV)/installed-dev: $(VENV)/installed requirements-dev.txt
	$(INSTALL) -r requirements-dev.txt
	command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| $(BIN)/playwright install chromium
	touch $@

SITE_PACKAGES := -c "import site; print(site.getsitepackages()[0])"
$(SPACE)/installed: $(VENV)/installed-dev
	$(PYTHON) -m venv $(SPACE)
	$(SPACE)/bin/pip install "torch==2.11.*" "torchvision==0.26.*"
	$(BIN)/python $(SITE_PACKAGES) > "$$($(SPACE)/bin/python $(SITE_PACKAGES))/borrowed.pth"
	touch $@
