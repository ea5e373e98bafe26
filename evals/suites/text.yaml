# Two small real models on tool calls, questions and a running text.
# It needs the `transformers` extra, and downloads 1 GB.
models:
  smollm2-135m:
    path: HuggingFaceTB/SmolLM2-135M-Instruct
    template: {extends: json-examples, max_tokens: 48}
  smollm2-360m:
    path: HuggingFaceTB/SmolLM2-360M-Instruct
    template: {extends: json-examples, max_tokens: 48}
tasks:
  tools:   {path: ../../fixtures/text/tools.yaml, origin: model-written, pass_mark: 80%}
  choices: {path: ../../fixtures/text/choices.yaml, origin: model-written, choose_by: log_probability}
  answers: {path: ../../fixtures/text/answers.yaml, origin: model-written, match: contains}
  fields:  {path: ../../fixtures/text/fields.yaml, origin: model-written}
data: {text: ../../fixtures/text/prose.txt, origin: model-written}
evals:
  likelihood: {}
  controls: {}
  # Do worked examples help the small model more than the larger one, which needs them less?
  protocols:
    - {task: tools, before: {extends: json, tools: lines, max_tokens: 48}, control: smollm2-360m}
