# Is a quantization still the same model? `make text` makes the two GGUF files, and runs this.
# It needs the `transformers` and `lm-eval` extras, and llama-server on the PATH.
models:
  float: {path: HuggingFaceTB/SmolLM2-135M-Instruct}
  q8:    {path: ../../.tools/smollm2.gguf, export_of: float, context: 2048}
  q4:    {path: ../../.tools/smollm2-q4.gguf, export_of: float, context: 2048}
data: {text: ../../fixtures/text/prose.txt, origin: model-written}
tasks:
  # A task of lm-evaluation-harness. Where the Hub's data can be fetched, try {lm_eval: arc_easy, limit: 50}.
  quiz:    {lm_eval: quiz, include: ../../fixtures/harness, path: ../../fixtures/harness/data,
            origin: model-written}
  answers: {path: ../../fixtures/text/answers.yaml, origin: model-written, match: contains, max_tokens: 24}
evals:
  likelihood: {}
  parity: {}
