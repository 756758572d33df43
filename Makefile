PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: install repro pretrain test test-ops test-ops-a test-ops-b test-install test-gpu lint bench

repro: $(VENV)/installed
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
	$(VENV)/bin/pytest -m "not ops and not install"

# In two parts, which can run side by side.
OPS_A := $(addprefix tests/ops/test_,faults.py learning_more.py schedule.py)
test-ops: test-ops-a test-ops-b

test-ops-a: $(VENV)/installed
	$(VENV)/bin/pytest $(OPS_A)

test-ops-b: $(VENV)/installed
	$(VENV)/bin/pytest -m ops $(addprefix --ignore=,$(OPS_A))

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

install: $(VENV)/installed

bench: $(VENV)/installed
	PYTHONPATH=tests $(VENV)/bin/python -m benchmarks $(ONLY)

$(VENV)/installed: pyproject.toml constraints.txt
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable ".[train,geo,heic,ray,dev]"
	touch $@
