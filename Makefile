PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test lint generated install

demo: $(VENV)/.installed
	$(VENV)/bin/concept-geom demo

# One thread each suits notebooks that run side by side.
test: $(VENV)/.installed-dev
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && \
	CONCEPT_GEOM_CACHE=$$cache MPLBACKEND=Agg OMP_NUM_THREADS=1 $(VENV)/bin/nbdev-test --n-workers 2
	$(VENV)/bin/pytest -q

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

# The package and the README, from their notebooks.
generated: $(VENV)/.installed-dev
	$(VENV)/bin/nbdev-export
	$(VENV)/bin/jupytext --quiet --to md --opt notebook_metadata_filter=-all --output - nbs/index.ipynb \
		| sed '/^<!-- #.*region.* -->$$/d' | cat -s > README.md

install: $(VENV)/.installed-dev

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: settings.ini | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: settings.ini | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable '.[hf,onnx,baselines,datasets,dev]'
	touch $@ $(VENV)/.installed
