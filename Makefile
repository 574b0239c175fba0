PYTHON ?= python3
# The development pin. The package itself declares only a floor.
TORCH ?= torch==2.13.0
OLDEST ?= .venv-oldest
# Without bytecode, each process that a test starts would spend seconds compiling torch and SciPy.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-quick test-oldest

demo: .venv-demo/installed
	.venv-demo/bin/uncrumple demo

docs: .venv/installed
	.venv/bin/mkdocs build --strict

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	MYPY_NUM_WORKERS=2 .venv/bin/mypy
	.venv/bin/pytest -n 2 --dist loadfile

test-quick: .venv/installed
	.venv/bin/pytest -n 2 --dist loadfile -m "not slow"

test-oldest: $(OLDEST)/floors
	$(OLDEST)/bin/pytest -n 2 --dist loadfile

.venv-demo/installed: TARGET = .
.venv/installed: TARGET = .[test]

# uv installs in a third of pip's time. torch comes through pip, whose settings may name a build without CUDA.
%/installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --no-compile --no-deps uv $(TORCH)
	$*/bin/uv pip install --quiet --python $*/bin/python $(TORCH) --editable "$(TARGET)"
	touch $@

# uv can pick the lowest release that each line of pyproject.toml admits; pip cannot. PYTHON must be 3.11.
$(OLDEST)/floors: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/pip install --quiet uv
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST) --upgrade --resolution lowest-direct --editable ".[test]"
	touch $@
