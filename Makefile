PYTHON ?= python3
BIN := .venv/bin
# One worker more than there are cores, since tests spend part of their time waiting. A file stays on one
# worker, so that its servers start once, and files keep their order, so that the long ones do not come last.
WORKERS := -n $$(($$(getconf _NPROCESSORS_ONLN) + 1)) --dist loadfile --no-loadscope-reorder

.PHONY: bench demo lab quick test compat lint bundle lint-bundle chaos kills wander

demo: .venv/.base
	$(BIN)/nbgate demo

# JupyterLab's options go in LAB, as in: make lab LAB=--allow-root
lab: .venv/.lab
	$(BIN)/nbgate demo --lab -- $(LAB)

# Every test that needs no kernel, server or browser. These seldom wait, so each core gets one worker.
# Their many small ledgers go in memory, where the system has a folder for that in which scripts may run.
IN_MEMORY = $(shell findmnt -n /dev/shm 2>/dev/null | grep -qv noexec && echo TMPDIR=/dev/shm)
quick: .venv/.dev
	$(IN_MEMORY) $(BIN)/pytest -q -n logical --dist worksteal -o tmp_path_retention_policy=failed \
		-m 'not (kernel or service or browser or packaging)'

# All tests. Their branch coverage, with that of the kernel tests' processes, must reach the floor in pyproject.toml.
test: .venv/.dev
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest $(WORKERS)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

# The demo and the kernel tests, at the lowest versions that pyproject.toml declares, and on the newest Python.
OLDEST_PYTHON ?= $(BIN)/python
NEWEST_PYTHON ?= 3.15
compat: .venv/.dev
	.ci/compat lowest $(OLDEST_PYTHON)
	.ci/compat highest $(NEWEST_PYTHON)

# Options for the harness go in CHAOS, as in: make kills CHAOS='--runs 50 --seed 7'
chaos: .venv/.dev
	CHAOS_EFFORT=20 $(BIN)/pytest -n auto tests/chaos/test_faults.py tests/chaos/test_orphans.py tests/ledger/test_faults.py \
		tests/core/test_any_order.py tests/core/test_fuzzed_parsers.py tests/core/test_fuzz_findings.py
	$(MAKE) kills

kills: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m chaos $(CHAOS)

# Options go in WANDER, as in: make wander WANDER='--browser --seeds 1-20'
wander: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m wander $(WANDER)

# Cases and options go in BENCH, as in: make bench BENCH='commands --repeats 9'
bench: .venv/.bench
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(BENCH)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/nbgate lint runbooks/*.ipynb

# The extension's bundle is committed, so that installing needs no Node. These two targets do.
NPM := npm --prefix widgets/labextension --silent
PACKAGES := widgets/labextension/node_modules/.package-lock.json
bundle: $(PACKAGES)
	$(NPM) run build

# It fails if the bundle was not the one that its source builds.
lint-bundle: $(PACKAGES)
	$(NPM) run lint
	before=$$(mktemp -d) && trap 'rm -r $$before' EXIT && cp -R widgets/bundle $$before \
		&& $(NPM) run build && diff -rq $$before/bundle widgets/bundle

$(PACKAGES): widgets/labextension/package-lock.json
	$(NPM) ci --ignore-scripts

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "nbgate needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# Even an editable install copies the extension.
INSTALLED := pyproject.toml widgets/bundle/nbgate/package.json
.venv/.base: $(INSTALLED) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.lab .venv/.dev .venv/.bench: .venv/.%: $(INSTALLED) | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@ .venv/.base
