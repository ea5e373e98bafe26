PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
unexport PYTHONDONTWRITEBYTECODE

.PHONY: eval text test lint gate baseline stockfish

eval: .venv/ready stockfish
	.venv/bin/pytest evals -n 8 --rukh-suite=final

text: .venv/ready
	.venv/bin/pytest evals -n 2 --rukh-suite=text

test: lint stockfish .tools/smollm2.gguf
	.venv/bin/pytest -n auto --maxprocesses=4 --dist=worksteal -rs

lint: .venv/ready
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

gate: .venv/ready
	.venv/bin/pytest evals --rukh-suite=gate --rukh-fresh --rukh-baseline=reports/baseline/report.json

baseline: .venv/ready
	.venv/bin/pytest evals --rukh-suite=gate --rukh-fresh --rukh-report=reports/baseline

stockfish:
	@sh .ci/install-stockfish

.venv/ready: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

.tools/smollm2.gguf: | .venv/ready
	sh .ci/install-llama-server
