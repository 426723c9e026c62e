PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
LOWEST ?= $(VENV)/lowest
RECIPES ?= $(VENV)/recipes
PINS := tests/recipes/requirements
RECIPE_ENVIRONMENTS := $(patsubst $(PINS)/%,$(RECIPES)/%/.installed,$(basename $(wildcard $(PINS)/*)))
UV := $(RECIPES)/installer/bin/uv
# Compiled first, or each process that a test starts would compile tracekit again where PYTHONDONTWRITEBYTECODE is set.
# With worksteal each worker takes neighbouring tests, so most module fixtures are built once.
pytest = $(1)/python -m compileall -q tracekit && $(1)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal
TEST_TOOLS := aiosmtpd pytest-asyncio googleapis-common-protos httpx hypothesis playwright psutil pytest pytest-xdist scipy statsmodels xlsxwriter

# Prints each requirement pinned to its floor. The MCP SDK is left out, as it needs more than our floors.
define FLOORS
import tomllib
project = tomllib.load(open("pyproject.toml", "rb"))["project"]
extras = [group for name, group in project["optional-dependencies"].items() if name not in ("dev", "mcp")]
for requirement in sum(extras, project["dependencies"]):
    assert ">=" in requirement, f"pyproject.toml: give {requirement} a lowest version, with >="
    print(requirement.replace(">=", "=="))
endef
export FLOORS

.PHONY: demo test test-slow test-lowest test-recipes lint docs

demo: $(VENV)/.installed
	$(BIN)/tracekit demo

# The workers fill the cores, so the libraries get one thread each. The other targets run with several.
test: export POLARS_MAX_THREADS = 1
test: export OPENBLAS_NUM_THREADS = 1
test: $(VENV)/.installed-dev
	$(call pytest,$(BIN)) -m "not slow"

test-slow: $(VENV)/.installed-dev
	$(call pytest,$(BIN)) -m slow

# Left out: the fault harness, which is slow; tests written with the agent frameworks or with OpenTelemetry's
# newer logs API; and the generated docs, which follow the wording of the pinned Typer.
test-lowest: $(LOWEST)/.installed
	$(call pytest,$(LOWEST)/bin) --ignore tests/faults \
		--ignore tests/record/test_frameworks.py \
		--ignore tests/receive/test_exporters.py --ignore tests/mcp_server --ignore tests/testing/test_framework.py \
		-k "not (run_by_pydantic_ai or a_bad_log_record or generated_files)"

# Runs each recipe of docs/frameworks.md, with its framework in an environment of its own. Needs Node.js and npm.
test-recipes: $(VENV)/.installed-dev $(RECIPE_ENVIRONMENTS)
	RECIPE_ENVIRONMENTS=$(abspath $(RECIPES)) $(BIN)/python -m pytest -q -n auto --maxprocesses 4 tests/recipes/run_recipes.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python docs/generate.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[dev]"
	touch $@ $(VENV)/.installed

$(LOWEST)/.installed: pyproject.toml Makefile
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/python -c "$$FLOORS" >$(LOWEST)/floors.txt
	$(LOWEST)/bin/python -m pip install --quiet --requirement $(LOWEST)/floors.txt --editable . $(TEST_TOOLS)
	touch $@

$(UV): | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --target $(RECIPES)/installer uv==0.13.15

$(RECIPES)/%/.installed: $(PINS)/%.txt | $(UV)
	$(UV) venv --quiet --clear --python $(BIN)/python $(@D)
	$(UV) pip install --quiet --python $(@D) --requirement $<
	touch $@

$(RECIPES)/%/.installed: $(PINS)/%.json
	mkdir -p $(@D)
	cp $< $(@D)/package.json
	cd $(@D) && npm install --loglevel error --no-package-lock --no-audit --no-fund --ignore-scripts
	touch $@
