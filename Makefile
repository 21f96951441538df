PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
SLOW := slow or languages

# The tests start hundreds of processes, which would each compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test-quick test test-slow test-more-toolchains test-cluster chromium check clean

demo: $(READY)
	$(BIN)/expert-council demo

test-quick: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m "not (docker or end_to_end or $(SLOW))"

test: $(READY)
	$(BIN)/expert-council images build python
	$(BIN)/pytest -n 3 --dist worksteal -m "not ($(SLOW))"

# In the files' own order. By their number of tests, the slowest would start last and run alone.
test-slow: $(READY) chromium
	$(BIN)/expert-council images build python node go rust
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "($(SLOW)) and not more_toolchains"

# Not in .ci/run, which must end within an hour on two cores. Each of these builds an image.
test-more-toolchains: $(READY)
	$(BIN)/expert-council images build --all
	$(BIN)/pytest -n 2 --dist worksteal -m more_toolchains

# The page's tests need it.
chromium:
	@command -v chromium >/dev/null || { \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null; \
	} || { echo "Install chromium and put it on PATH; on Debian, run: sudo make chromium"; exit 1; }

test-cluster: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt \
		--requirements pyproject.toml --extra kubernetes
	$(BIN)/expert-council images build python
	$(BIN)/python -m tests.cluster.local $(BIN)/pytest tests/conformance tests/cluster

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Not in .ci/run. It needs root and Debian's packages, and takes minutes for each engine.
.PHONY: test-engines
test-engines: $(READY)
	$(BIN)/python -m tests.support.other_engines $(ENGINES)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "uv>=0.9,<1"
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--constraints constraints.txt --editable . --group dev
	touch $@

clean:
	rm -rf .venv .cluster dist
