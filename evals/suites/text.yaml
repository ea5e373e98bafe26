# Tool calls and questions on a small real model (a download of 270 MB; the `transformers` extra).
models:
  smollm2: {path: HuggingFaceTB/SmolLM2-135M-Instruct, template: {extends: json-examples, max_tokens: 64}}
tasks:
  tools:   {path: ../../fixtures/text/tools.yaml, origin: model-written, pass_mark: 80%}
  choices: {path: ../../fixtures/text/choices.yaml, origin: model-written, choose_by: log_probability}
  answers: {path: ../../fixtures/text/answers.yaml, origin: model-written}
  fields:  {path: ../../fixtures/text/fields.yaml, origin: model-written}
evals:
  controls: {}
  protocols:
    - {task: tools, before: {extends: hermes, max_tokens: 64}}
