# Each target makes the virtual environment that it needs. PYTHON must be 3.11 or newer.
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN = Scripts
else
PYTHON ?= python3
BIN = bin
endif

# The tested versions of torch and Numba have no builds for Intel Macs.
SYSTEM ?= $(shell $(PYTHON) -c "import platform; print(platform.system(), platform.machine())")
PINS = $(if $(findstring Darwin x86_64,$(SYSTEM)),,--constraint constraints.txt)
PIP = -m pip install --quiet --disable-pip-version-check $(PINS)
WITH_GPU = '.[baselines,cuda]' 'jax[cuda13]'
BENCH_EXTRAS = $(if $(shell command -v nvidia-smi),$(WITH_GPU),'.[baselines]')
REAL_RAY = tests/baselines/distributed/test_ray.py::test_on_real_ray
PYTEST = .venv/$(BIN)/pytest -q -n auto --maxprocesses 4 --ignore tests/ecosystem --deselect $(REAL_RAY)

.PHONY: demo docs test test-slow test-ecosystem bench

demo: .venv-demo/ready
	.venv-demo/$(BIN)/marl-comm demo

docs: .venv/ready
	.venv/$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . site
	.venv/$(BIN)/python docs/check_site.py site

test: .venv/ready
	.venv/$(BIN)/ruff check .
	.venv/$(BIN)/ruff format --check --quiet .
	.venv/$(BIN)/mypy --num-workers 2
	.venv/$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(PYTEST) -m 'not slow'

# The last line runs the environments' tests again with Numba checking every index.
test-slow: .venv/ready
	OMP_NUM_THREADS=1 $(PYTEST) -m slow
	NUMBA_BOUNDSCHECK=1 $(PYTEST) tests/envs/test_golden.py::test_golden_trajectory

test-ecosystem: .venv/ready
	OMP_NUM_THREADS=1 .venv/$(BIN)/pytest -q $(REAL_RAY)
	PYTHON=$(PYTHON) BIN=$(BIN) tests/ecosystem/run

bench: .venv-bench/ready
	.venv-bench/$(BIN)/python benchmarks/speed.py
	.venv-bench/$(BIN)/python benchmarks/learning.py
	.venv-bench/$(BIN)/python benchmarks/workers.py
	.venv-bench/$(BIN)/python benchmarks/gpu_training.py
	.venv-bench/$(BIN)/python benchmarks/gpu_worlds.py

.venv/ready: WHAT = --editable '.[dev]'
.venv-demo/ready: WHAT = --editable '.[baselines,render]'
.venv-bench/ready: WHAT = --editable $(BENCH_EXTRAS) --requirement benchmarks/peers.txt
.venv-bench/ready: benchmarks/peers.txt

.venv/ready .venv-demo/ready .venv-bench/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(@D)
	$(@D)/$(BIN)/python $(PIP) --no-compile $(WHAT)
	@# pip would compile on one core. A few packages hold files for a newer Python, which fail.
	@$(@D)/$(BIN)/python -m compileall -qq -j 0 $(@D) || true
	@touch $@
