# Each target makes the virtual environment that it needs.
PYTHON ?= python3

.PHONY: demo test test-peers lint wheel-check benchmark clean

demo: .venv-demo/ready
	mkdir -p build
	.venv-demo/bin/ogive fit examples/penguins.csv --target sex --out build/penguins.json

test: .venv/ready
	.venv/bin/pytest --ignore tests/peers

test-peers: .venv/peers
	.venv/bin/pytest tests/peers

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

wheel-check:
	PYTHON=$(PYTHON) bash .ci/wheel-check

benchmark: .venv/ready
	.venv/bin/pip install -q -e ".[benchmark]"
	.venv/bin/python benchmarks/race.py

clean:
	rm -rf .venv .venv-demo build dist

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e ".[test,lint]"
	touch $@

.venv/peers: .venv/ready
	.venv/bin/pip install -q -e ".[peers]"
	touch $@
