PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
unexport PYTHONDONTWRITEBYTECODE

.PHONY: eval cards text code bench quick test lint check-install gate baseline
.PHONY: stockfish sandbox test-programs model-servers

eval: .venv/ready stockfish
	.venv/bin/pytest evals -n 8 --rukh-suite=final

cards: eval
	.venv/bin/pytest-rukh card reports/final --out reports/cards

text: .venv/ready .tools/smollm2-q4.gguf
	.venv/bin/pytest evals -n 2 --rukh-suite=text
	PATH="$(CURDIR)/.tools/llama/bin:$$PATH" .venv/bin/pytest evals --rukh-suite=quantized
code: .venv/ready sandbox .tools/smollm2.gguf
	PATH="$(CURDIR)/.tools/llama/bin:$$PATH" .venv/bin/pytest evals --rukh-suite=code

bench: .venv/ready stockfish
	.venv/bin/python tests/benchmarks/bench.py $(ROWS)
	$(if $(ROWS),,.venv/bin/python tests/benchmarks/speed.py)

quick: lint stockfish
	.venv/bin/pytest -q -n 2 --dist=worksteal -m "not slow"

test:
	$(MAKE) -j3 lint test-programs model-servers
	.venv/bin/pytest -n 3 --dist=worksteal -rs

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

# In turn, because a package manager runs only once at a time.
test-programs:
	@$(MAKE) -s stockfish
	@$(MAKE) -s sandbox
	@sh .ci/install-program chromium chromium
	@sh .ci/install-program firefox-esr firefox-esr
	@sh .ci/install-program /usr/share/fonts/truetype/dejavu fonts-dejavu-core

.venv/ready: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

model-servers: .tools/smollm2.gguf
	@sh .ci/install-ollama

.tools/smollm2.gguf: | .venv/ready
	sh .ci/install-llama-server

.tools/smollm2-q4.gguf: .tools/smollm2.gguf
	.tools/llama/bin/llama-quantize --allow-requantize $< $@ Q4_0 2> .tools/quantize.log
