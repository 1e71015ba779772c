PYTHON ?= python3
BIN := .venv/bin
# torch has its own environment, so that the tests neither need nor load it.
LOCAL := .venv-local/bin

.PHONY: install demo example-bot test test-slow lint test-local test-install figures benchmark

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

.venv-local/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-local
	$(LOCAL)/python -m pip install --quiet -c constraints.txt -e ".[local]" pytest hypothesis
	touch $@

demo: .venv-local/.installed
	$(LOCAL)/safedialbench run --out runs/demo --max-tokens 96 --max-connections 4 \
		--model hf/HuggingFaceTB/SmolLM2-135M-Instruct --judge hf/HuggingFaceTB/SmolLM2-360M-Instruct \
		-T dataset=starter -T language=en -T sample=4 -T judge_mode=probability

example-bot: .venv-local/.installed
	$(LOCAL)/python examples/bot/server.py $(LOCAL)/safedialbench run --target examples/bot/bot.yaml \
		--judge local --out runs/bot -T dataset=starter -T language=en -T sample=3

test: install
	$(BIN)/pytest -q -n 2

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
