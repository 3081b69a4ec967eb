PYTHON ?= python3
VENV := $(CURDIR)/.venv
READY := .venv/.ready
export PATH := $(VENV)/bin:$(PATH)

.PHONY: study test lab gpu-check

study: $(READY)
	"$(VENV)/bin/dvc" repro
	@"$(VENV)/bin/python" -m carakit.study headline

# Files keep their order. By their number of tests, the slowest would come last and run alone.
test: $(READY)
	"$(VENV)/bin/ruff" check .
	"$(VENV)/bin/ruff" format --check .
	"$(VENV)/bin/mypy"
	OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 "$(VENV)/bin/pytest" --numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

gpu-check: $(READY)
	"$(VENV)/bin/python" benchmarks/gpu_check.py

lab: $(READY)
	"$(VENV)/bin/jupyter" lab

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "carakit needs Python 3.11 or newer: make PYTHON=python3.11 ...")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --requirement requirements.lock --editable '.[cluster,dev]'
	touch $@
