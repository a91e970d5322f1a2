PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
INSTALL ?= $(BIN)/python -m pip install

.PHONY: demo test test-ci test-all lint served bench

demo: $(READY)
	$(BIN)/pytest suites/demo.suite.yaml

# Each of the two workers has a core, so more threads would only spin.
test test-ci test-all: export OMP_NUM_THREADS = 1
test test-ci test-all: export OPENBLAS_NUM_THREADS = 1
# Many tests start pytest, which would compile its plugins anew each time.
unexport PYTHONDONTWRITEBYTECODE

test: $(READY)
	$(BIN)/pytest tests -n 2 --dist worksteal -m "not slow and not ci"

# What CI adds: runs that are killed, interrupted or raced, the placebos on all real panels, and
# all shipped suites in one pytest.
test-ci: $(READY)
	$(BIN)/pytest tests -n 2 --dist worksteal -m "ci and not slow"

# Adds the long simulations and the runs of real models.
test-all: $(READY)
	$(BIN)/pytest tests -n 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A sweep against a real server that we did not write.
served: $(READY)
	$(BIN)/python -m pip install --quiet fastapi uvicorn
	$(BIN)/python benchmarks/real_server.py

# Inspect AI gets an environment of its own, as it pins libraries that we use too.
bench: $(READY)
	test -x .venv-inspect/bin/inspect || \
	  ($(PYTHON) -m venv .venv-inspect && .venv-inspect/bin/pip install --quiet inspect-ai openai)
	status=0; \
	for script in "sweep.py .venv-inspect/bin/python" scale.py caching.py requests_cpu.py report.py analysis.py local.py; do \
	  $(BIN)/python benchmarks/$$script || status=1; \
	done; exit $$status

# torch comes first and is pinned, so that nothing else chooses its build.
$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(INSTALL) --quiet --editable ".[local,dev]"
	$(BIN)/python -m compileall -q pytest_selfrec
	touch $@
