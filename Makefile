PYTHON ?= python3
BIN := .venv/bin
ENGINES := .bench/engines
# Many tests wait for other processes.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 2)
TORCH ?= torch==2.13.0
E ?= clickhouse mariadb mysql trino spark

.PHONY: compiled demo test test-engines test-flower test-superset audit fuzz faults lint bench bench-engines plots plot-unlearning screenshots

demo: $(BIN)/epsiledger
	$(BIN)/epsiledger demo

# Without the tests' tools, and so without PyTorch.
$(BIN)/epsiledger: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

test: compiled
	$(BIN)/pytest -q -n $(WORKERS) --dist loadfile

test-engines: $(ENGINES)/venv/installed $(E:%=$(ENGINES)/%/installed)
	ENGINES="$(E)" $(ENGINES)/venv/bin/python -m pytest -q tests/engines/check_*.py

bench-engines: $(ENGINES)/venv/installed $(E:%=$(ENGINES)/%/installed)
	$(ENGINES)/venv/bin/python -m tests.engines.timing $(E)

$(ENGINES)/venv/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '.[dev,clickhouse,mysql,spark,trino]' $(TORCH)
	touch $@

$(ENGINES)/clickhouse/installed: | $(ENGINES)/venv/installed
	$(ENGINES)/venv/bin/pip install --quiet chdb
	mkdir -p $(@D) && touch $@

$(ENGINES)/spark/installed: | $(ENGINES)/venv/installed
	$(ENGINES)/venv/bin/pip install --quiet --no-deps --upgrade --target $(@D) pyspark
	touch $@

$(ENGINES)/mysql/installed $(ENGINES)/trino/installed: $(ENGINES)/%/installed:
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge $*-server
	touch $@

$(ENGINES)/mariadb/installed:
	command -v mariadb-install-db && command -v my_print_defaults || \
		apt-get install -y --no-install-recommends mariadb-server-core mariadb-client-core
	mkdir -p $(@D) && touch $@

test-flower: .venv/installed .bench/flower/installed
	GATEWAY_PYTHON=$(abspath $(BIN)/python) .bench/flower/bin/pytest -q flower

.bench/flower/installed: flower/pyproject.toml $(wildcard flower/src/*/*.py)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet ./flower flwr==1.42.0 pytest
	touch $@

test-superset: .venv/installed .bench/superset/installed
	$(BIN)/pytest -q tests/superset/check_dashboard.py

.bench/superset/installed: tests/superset/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet uv
	$(@D)/bin/uv pip install --quiet --python $(@D)/bin/python --requirement $<
	touch $@

audit: .venv/installed
	$(BIN)/python -m tests.audit_of_privacy

fuzz: .venv/installed
	$(BIN)/python -m tests.fuzzing

faults: .venv/installed
	$(BIN)/python -m tests.faults

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: compiled
	$(BIN)/python -m benchmarks.$(or $(B),$(error name a benchmark, as in: make bench B=sql))

.bench/plots/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet matplotlib
	touch $@

plots: .bench/plots/installed .bench/sql.out .bench/dashboard.out
	.bench/plots/bin/python benchmarks/plots.py .bench/sql.out .bench/dashboard.out

plot-unlearning: .bench/plots/installed .bench/unlearning.out
	.bench/plots/bin/python benchmarks/unlearning_plot.py .bench/unlearning.out

screenshots: .venv/installed
	$(BIN)/python -m tests.console.screenshots

# As pip does for a wheel. Under PYTHONDONTWRITEBYTECODE, every process would compile the source anew.
compiled: .venv/installed
	$(BIN)/python -m compileall -q src

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]' $(TORCH)
	touch $@
