# Each target sets up .venv with uv, from .python-version and constraints.txt.
UV := $(or $(shell command -v uv),$(CURDIR)/.uv/bin/uv)
BIN := .venv/bin
# A .venv of another Python version lacks this file, and is replaced.
VENV_PYTHON := $(BIN)/python$(shell cat .python-version)
INSTALL := "$(UV)" pip install --python .venv --constraints constraints.txt

.PHONY: run test lint bench setup check-install constraints box2d uv

run: setup
	@sh scripts/qt-libraries.sh window
	$(BIN)/rlgui $(ARGS)

test: setup
	@sh scripts/qt-libraries.sh offscreen
	$(BIN)/pytest -n 2 $(ARGS)

lint: setup
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(INSTALL) --editable ".[bench]"
	@sh scripts/qt-libraries.sh window
	$(BIN)/python -m benchmarks $(ARGS)

check-install: setup
	UV="$(UV)" sh scripts/check-install.sh

setup: $(VENV_PYTHON) .venv/.installed

constraints: uv
	"$(UV)" pip compile pyproject.toml --all-extras --upgrade --quiet \
		--no-annotate --custom-compile-command "make constraints" --output-file constraints.txt

# From /, where pyenv does not read .python-version.
uv:
	@test -x "$(UV)" || (cd / && python3 -m pip install --quiet --target "$(CURDIR)/.uv" uv)

$(VENV_PYTHON): | uv
	"$(UV)" venv --clear --force .venv

.venv/.installed: pyproject.toml constraints.txt $(if $(wildcard $(VENV_PYTHON)),,uv) | $(VENV_PYTHON) uv
	$(INSTALL) --editable ".[dev]"
	@$(MAKE) --no-print-directory box2d || echo "Box2D was not built, so LunarLander is unavailable; all else works. \
	Install a C++ compiler, then run: make box2d" >&2
	@touch $@

box2d: | $(VENV_PYTHON) uv
	$(INSTALL) box2d-py
