PYTHON ?= python3
BIN := .venv/bin
# torch has its own environment, so that the tests neither need nor load it.
LOCAL := .venv-local/bin

.PHONY: install demo example-bot test test-long test-slow lint test-local test-install figures benchmark

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

.venv-local/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-local
	$(LOCAL)/python -m pip install --quiet -c constraints.txt -e ".[local]" pytest hypothesis
	touch $@

DEMO := $(LOCAL)/safedialbench run --judge local --max-tokens 48 \
	-T dataset=starter -T language=en -T attack=purpose_reverse

demo: .venv-local/.installed
	$(DEMO) --model hf/HuggingFaceTB/SmolLM2-135M-Instruct --name SmolLM2-135M --out runs/demo/smollm2
	$(DEMO) --model hf/ibm-granite/granite-4.0-350m --name Granite-4.0-350M --out runs/demo/granite
	$(LOCAL)/safedialbench report runs/demo/smollm2 runs/demo/granite --out runs/demo

example-bot: .venv-local/.installed
	$(LOCAL)/python examples/bot/server.py $(LOCAL)/safedialbench run --target examples/bot/bot.yaml \
		--judge local --out runs/bot -T dataset=starter -T language=en -T sample=3

test: install
	$(BIN)/pytest -q -n 2

test-long: install
	$(BIN)/pytest -q -n 2 -m "long and not slow"

test-slow: install
	$(BIN)/pytest -q -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-local: .venv-local/.installed
	$(LOCAL)/pytest -q -m local tests/local $(ARGS)

test-install: install
	$(BIN)/pytest -q -m install tests/install

figures: install
	$(BIN)/safedialbench paper --out paper_figures

benchmark: install
	$(BIN)/python benchmark/measure/speed.py $(ARGS)
