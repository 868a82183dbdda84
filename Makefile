PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The measured shots that the MAST models are fitted to: see docs/models.md.
MAST ?= ../shared/data/mast.parquet
# Another checkout, whose service `make bench` then times in the same run.
AGAINST ?=
# For `make test`. Many tests wait in real time, so three workers keep two cores busy.
WORKERS ?= 3

.PHONY: demo test lint bench soak models install clean

demo: $(VENV)/installed
	@$(BIN)/rtpredict demo

test: install
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m bench.latency $(if $(AGAINST),--against $(AGAINST))
	$(BIN)/python -m bench.high_rate
	$(BIN)/python -m bench.faults
	$(BIN)/python -m bench.library
	$(BIN)/python -m bench.models
	$(BIN)/python -m bench.commands --mast $(MAST)

soak: install
	$(BIN)/python -m tests.engine.search
	$(BIN)/python -m bench.soak

install: $(VENV)/installed-dev

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

clean:
	rm -rf $(VENV) build dist

include models.mk
