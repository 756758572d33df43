PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: install repro pretrain test test-ops test-install test-gpu lint ci other-ops bench

repro: $(VENV)/trains
	@test -e .git || $(VENV)/bin/dvc config --local core.no_scm true
	$(VENV)/bin/dvc repro

pretrain: $(VENV)/installed pretraining/packages
	cd pretraining && dvc repro
	rm -rf pipeline_core/pretrained
	cp -R pretraining/models/shipped pipeline_core/pretrained

# Openly licensed pictures and fonts from Debian 12. They are unpacked here, not installed.
pretraining/packages: pretraining/packages.txt
	rm -rf $@ $@.partial && mkdir $@.partial
	cd $@.partial && xargs apt-get download < ../packages.txt
	for package in $@.partial/*.deb; do dpkg-deb --extract $$package $@.partial && rm $$package; done
	mv $@.partial $@

test: $(VENV)/installed
	$(VENV)/bin/pytest --durations=15 -m "not ops and not install"

test-ops: $(VENV)/installed
	$(VENV)/bin/pytest -m ops

test-install: $(VENV)/installed
	$(VENV)/bin/pytest -m install

# With the venv's Python if there is one, and else with the host's.
test-gpu:
	NO_ALBUMENTATIONS_UPDATE=1 PYTHONPATH=. $(PYTHON) tests/on_device.py $(DEVICE)

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# All of the above but the GPU's, in parts. With the longest first, `--jobs` keeps every core busy.
OPS_PARTS := faults schedule promotion elsewhere learning_more
ci: test ops-faults other-ops test-install $(OPS_PARTS:%=ops-%) lint

ops-%: $(VENV)/installed
	$(VENV)/bin/pytest --durations=5 tests/ops/test_$*.py

other-ops: $(VENV)/installed
	$(VENV)/bin/pytest --durations=5 -m ops $(OPS_PARTS:%=--ignore=tests/ops/test_%.py)

install: $(VENV)/installed

bench: $(VENV)/installed
	PYTHONPATH=tests $(VENV)/bin/python -m benchmarks $(ONLY)

$(VENV)/installed: EXTRAS := train,geo,heic,ray,dev
$(VENV)/trains: EXTRAS := train
$(VENV)/installed $(VENV)/trains: pyproject.toml constraints.txt
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@ $(VENV)/trains
