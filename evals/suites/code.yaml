# Three small code tasks, and what they cost. It needs bubblewrap, Node.js and llama.cpp's server.
# In a checkout, `make code` installs those and this model. Elsewhere, name a GGUF file of your own.
models:
  smollm2:
    serve: llama-server -m ../../.tools/smollm2.gguf -c {context} --port {port} -np 1 --offline
    context: 8192
tasks:
  work: {format: code, path: ../../fixtures/code, origin: model-written, max_tokens: 512}
evals:
  cost: {}
