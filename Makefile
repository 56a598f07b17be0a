PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= .venv/lowest
EXTRAS := dev,flare,onnx,pretrained,privacy,sql,stats

.PHONY: setup demo test pytest test-slow test-lowest lint

# The demo needs no extra and no tool for tests.
.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch .venv/product $@

setup: .venv/installed

demo: .venv/product
	$(BIN)/alphatune demo demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The lint takes one core, so it runs beside the tests.
test: setup
	$(MAKE) --jobs 2 lint pytest

# Where Python may not write bytecode itself, every process that a test starts would compile the source again.
# Three processes keep two cores busy, since the tests of deployed markets often wait.
pytest: setup
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses 3 --dist loadfile

test-slow: setup
	$(BIN)/pytest -m slow

# pip cannot resolve to the lowest versions, and uv can. The tools of `dev` have no floors, so they come second.
$(LOWEST)/versions.txt: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --upgrade --extra flare --extra onnx --extra privacy \
		--extra pretrained --extra sql --extra stats --output-file $@.new pyproject.toml
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --constraint $@.new --editable ".[$(EXTRAS)]"
	mv $@.new $@

test-lowest: $(LOWEST)/versions.txt
	$(LOWEST)/bin/pytest --numprocesses 2 --dist loadfile
