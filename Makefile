PYTHON ?= python3
# The development pin. The package itself declares only a floor.
TORCH ?= torch==2.13.0
OLDEST ?= .venv-oldest
NEWEST ?= .venv-newest
# The path of the newest Python for which every library has wheels. By default, micromamba fetches 3.14.
NEWEST_PYTHON ?= .venv-python/bin/python
# Without bytecode, each process that a test starts would spend seconds compiling torch and SciPy.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-quick test-plain test-oldest test-newest test-newest-files

demo: .venv-demo/installed
	.venv-demo/bin/uncrumple demo -o uncrumple-demo

docs: .venv/installed
	.venv/bin/zensical build --strict

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	MYPY_NUM_WORKERS=2 .venv/bin/mypy
	.venv/bin/pytest -n 2 --dist loadfile

test-quick: .venv/installed
	.venv/bin/pytest -n 2 --dist loadfile -m "not slow"

# The main job, from an install with no extra, and so with no torch.
test-plain: .venv-demo/installed
	.venv-demo/bin/uv pip install --quiet --python .venv-demo/bin/python "pytest>=8"
	! .venv-demo/bin/python -c "import torch" 2> /dev/null
	.venv-demo/bin/pytest tests/test_without_torch.py

# scikit-learn 1.6 cannot import its estimator checks without that variable, once anndata has brought array-api-compat.
test-oldest: $(OLDEST)/floors
	SCIPY_ARRAY_API=1 $(OLDEST)/bin/pytest -n 2 --dist loadfile

test-newest: $(NEWEST)/everything
	$(NEWEST)/bin/pytest -n 2 --dist loadfile

# What new releases of pandas and anndata break most. It needs no torch, which is a download of gigabytes.
test-newest-files: $(NEWEST)/files
	$(NEWEST)/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder tests/test_scanpy.py tests/io tests/test_files.py tests/test_jit.py

# uv installs in a third of pip's time.
.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --no-compile uv
	.venv-demo/bin/uv pip install --quiet --python .venv-demo/bin/python --editable .
	touch $@

# torch comes through pip, whose settings may name a build without CUDA.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --no-deps uv $(TORCH)
	.venv/bin/uv pip install --quiet --python .venv/bin/python $(TORCH) --editable ".[test]"
	touch $@

# uv can pick the lowest release that each line of pyproject.toml admits; pip cannot. PYTHON must be 3.11.
$(OLDEST)/floors: pyproject.toml
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/pip install --quiet uv
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST) --upgrade --resolution lowest-direct --editable ".[test]"
	touch $@

.venv-python/bin/python:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-python" --channel conda-forge python=3.14

# With these floors, a library that holds pandas or anndata back is an error and not a silent downgrade.
INSTALL_NEWEST = $(NEWEST)/bin/uv pip install --quiet --python $(NEWEST) --upgrade "anndata>=0.14" "pandas>=3.1"

$(NEWEST)/files: pyproject.toml | $(NEWEST_PYTHON)
	$(NEWEST_PYTHON) -m venv $(NEWEST)
	$(NEWEST)/bin/pip install --quiet uv
	$(INSTALL_NEWEST) --editable ".[test-files]"
	touch $@

$(NEWEST)/everything: $(NEWEST)/files
	$(INSTALL_NEWEST) --editable ".[test]"
	touch $@
