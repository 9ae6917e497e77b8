PYTHON ?= python3
VENV ?= .venv
FLOORS ?= .venv-floors
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo quick test test-package test-notebooks lint generated tutorials docs bench floors install

demo: $(VENV)/.installed
	$(VENV)/bin/concept-geom demo

test: test-package test-notebooks

# One thread each suits tests that run side by side. glibc keeps freed memory, as it does under the command.
TESTING = OMP_NUM_THREADS=1 PYTHONPATH="$(CURDIR)/scripts/startup" MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=1073741824

quick: $(VENV)/.installed-dev
	$(TESTING) $(VENV)/bin/pytest -q --numprocesses 2 --dist worksteal --quick

test-package: $(VENV)/.installed-dev
	$(TESTING) $(VENV)/bin/pytest -q --numprocesses 2 --dist worksteal

test-notebooks: $(VENV)/.installed-dev
	cache=$$(mktemp -d) && trap 'rm -rf "$$cache"' EXIT && \
	CONCEPT_GEOM_CACHE=$$cache QUICK_TUTORIALS=1 MPLBACKEND=Agg $(TESTING) \
		$(VENV)/bin/python scripts/preload.py nbdev-test --n-workers 2

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check . concept_geom/models/serve.py
	$(VENV)/bin/mypy

# The package and the README, from their notebooks.
generated: $(VENV)/.installed-dev
	$(VENV)/bin/nbdev-export
	$(VENV)/bin/jupytext --quiet --to md --opt notebook_metadata_filter=-all --output - nbs/index.ipynb \
		| sed '/^<!-- #.*region.* -->$$/d' | cat -s > README.md

tutorials: $(VENV)/.installed-dev
	$(VENV)/bin/python scripts/run_notebooks.py nbs/tutorials/*.ipynb nbs/explanations/*.ipynb
	$(VENV)/bin/nbdev-clean

# The notebooks are prepared in _proc, where the manual joins them.
docs: $(VENV)/.installed-dev
	@command -v quarto >/dev/null || { echo "make docs needs Quarto: see https://quarto.org, or conda-forge." >&2; exit 1; }
	rm -rf _proc _docs
	$(VENV)/bin/python scripts/prepare_site.py
	cp -r docs CONTRIBUTING.md CHANGELOG.md _proc/
	quarto render _proc --quiet
	mv _proc/_docs _docs
	$(VENV)/bin/python scripts/check_links.py _docs

bench: $(VENV)/.installed-dev
	$(VENV)/bin/python benchmarks/speed.py $(if $(DATA),--data "$(DATA)") $(ARGS)

# The oldest version of each requirement that settings.ini allows. ONNX export needs a newer torch, so it has its own.
floors_of = $$(sed -n '/^$(1) =/,/^[a-z[]/s/^  *\([^ ]*\)>=\([0-9.]*\).*/\1==\2/p' settings.ini)
floors:
	$(PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/pip install --quiet pytest hypothesis $(foreach group,install baselines datasets,$(call floors_of,$(group)))
	$(FLOORS)/bin/python -m concept_geom train --help >/dev/null
	$(FLOORS)/bin/python -m pytest -q tests/test_hazards_*.py tests/test_baselines.py tests/test_data_sets.py tests/test_repair.py tests/test_names.py \
		-k 'not naflex and not onnx and not page'
	$(PYTHON) -m venv $(FLOORS)-onnx
	$(FLOORS)-onnx/bin/pip install --quiet pytest hypothesis $(call floors_of,onnx) $$(printf '%s\n' $(call floors_of,install) | grep -v ^torch)
	$(FLOORS)-onnx/bin/python -m pytest -q tests/test_saved_models.py

install: $(VENV)/.installed-dev

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: settings.ini | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: settings.ini | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable '.[onnx,baselines,datasets,dev]'
	touch $@ $(VENV)/.installed
