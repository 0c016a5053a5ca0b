# Every target sets up what it needs in .venv first.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint install install-dev peers

demo: install
	$(BIN)/angionode demo

test: install-dev
	if command -v npm >/dev/null; then .ci/fetch-ohif; fi
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.node
install-dev: .venv/.dev

# The real DICOM programs that the tests talk to. For Debian, as root.
peers:
	apt-get update --quiet
	DEBIAN_FRONTEND=noninteractive xargs --arg-file .ci/debian-packages.txt \
		apt-get install --quiet --yes
	command -v npm >/dev/null || apt-get install --quiet --yes --no-install-recommends npm

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.node: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/.node
