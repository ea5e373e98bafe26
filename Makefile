PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
unexport PYTHONDONTWRITEBYTECODE

.PHONY: eval text cards code bench test lint check-install gate baseline stockfish sandbox browser

eval: .venv/ready stockfish
	.venv/bin/pytest evals -n 8 --rukh-suite=final

text: .venv/ready
	.venv/bin/pytest evals -n 2 --rukh-suite=text

cards: eval
	.venv/bin/pytest-rukh card reports/final --out reports/cards

code: .venv/ready sandbox .tools/smollm2.gguf
	PATH="$(CURDIR)/.tools/llama/bin:$$PATH" .venv/bin/pytest evals --rukh-suite=code

bench: .venv/ready stockfish
	.venv/bin/python tests/benchmarks/speed.py

test: lint stockfish sandbox browser .tools/smollm2.gguf
	.venv/bin/pytest -n auto --maxprocesses=4 --dist=worksteal -rs

lint: .venv/ready
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

check-install: .venv/ready stockfish
	sh .ci/check-install

gate: .venv/ready
	.venv/bin/pytest evals --rukh-suite=gate --rukh-fresh --rukh-baseline=reports/baseline/report.json

baseline: .venv/ready
	.venv/bin/pytest evals --rukh-suite=gate --rukh-fresh --rukh-report=reports/baseline

stockfish:
	@[ -n "$$RUKH_STOCKFISH" ] || sh .ci/install-program stockfish stockfish

sandbox:
	@sh .ci/install-program bwrap bubblewrap
	@sh .ci/install-program /usr/bin/node nodejs

browser:
	@sh .ci/install-program chromium chromium

.venv/ready: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

.tools/smollm2.gguf: | .venv/ready
	sh .ci/install-llama-server
