PYTHON ?= python3
# The development pin. The package itself declares only a floor.
TORCH ?= torch==2.13.0

.PHONY: demo test

demo: .venv-demo/installed
	.venv-demo/bin/uncrumple demo

test: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/pytest -n 2 --dist loadfile

.venv-demo/installed: TARGET = .
.venv/installed: TARGET = .[test]

# --no-compile: byte-compiling all of torch and SciPy takes longer than importing the parts that are used.
%/installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --no-compile $(TORCH) --editable "$(TARGET)"
	touch $@
