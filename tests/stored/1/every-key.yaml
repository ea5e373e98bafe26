# It is only loaded, so this file stands in for every file that a suite can name.
name: every key
seed: 1
kind: diagnostic
diagnoses: &file every-key.yaml
private: false
collection: me/My models
device: cpu
engine: [stockfish]
memory: {margin_mb: 100, cap_mb: 500}
models:
  base:
    path: me/base
    dtype: float32
    max_plies: 100
    prompt: {text: "{moves}", first_move: "1.", notation: pgn, answer_after: ":", max_tokens: 9}
    gates: {legality: ">= 99%"}
    expect_fail: [legality]
    card: {repo: me/base, licence: mit, run: *file, trained_on: [{origin: o, licence: l, restriction: r}]}
  adapter: {path: *file, base: base, twin_of: base}
  export: {path: *file, batch_size: 2, export_of: base}
  mine: {python: "package:build", options: {size: 1}}
  by-nodes: {uci: stockfish, nodes: 1, options: {Hash: 1}}
  by-depth: {uci: stockfish, depth: 1}
  by-time: {uci: stockfish, move_time_s: 0.1}
  random: {builtin: random}
  served: {url: "http://127.0.0.1:1/v1", model: m, api: chat, key_env: KEY, timeout_s: 1, retries: 1,
           revision: r, vision: true}
  local: {serve: "server {port} {context}", context: 512}
  saved:
    generations: *file
    template:
      extends: hermes
      raw: {system: s, user: u, assistant: a, opening: o, collapse_blank_lines: true}
      tools: lines
      system: "{tools}"
      examples: [{role: user, content: c}]
      result: "{text}"
      prefill: p
      parser: json
      refusal: none
      stop: [s]
      max_tokens: 9
      presence_penalty: 0
      frequency_penalty: 0
      reasoning: {open: <t>, close: </t>, prefill: "", chat_options: {think: false}}
samplings:
  greedy: {temperature: 0}
  warm: {temperature: 0.6, top_k: 20, header_elo: 1200}
data: {games: *file, puzzles: *file, train: *file, synthetic: true, origin: o, licence: l}
positions: {count: all, pool: 10}
evals:
  legality: {}
  accuracy: {}
  entropy: {}
  cost: {}
  puzzles: {alternative_mates: false, pool: 10}
  elo: {ladder: seeded, precision: 15, max_games: 500, bootstrap: 500}
  matches:
    - {a: adapter, b: base@warm, games: 2, openings: *file,
       sprt: {elo0: 0, elo1: 5, alpha: 0.1, beta: 0.1, model: normalized}}
  parity: {games: 2, wide_margin: 1}
  search: {examples: 1}
  controls: {baselines: [random], evals: [accuracy], models: [base]}
  twins: {reseed: false, evals: [accuracy], models: [base]}
  sweeps: [{model: base, samplings: [greedy, warm], metric: top1}]
  protocols: [{task: own, before: json, after: hermes, control: base, models: [saved]}]
tasks:
  own: {path: *file, format: cases, choose_by: letter, pass_mark: 80%, retries: 1, origin: o,
        licence: l, max_tokens: 9}
  bfcl: {path: *file, format: bfcl, rules: bfcl}
  facts: {path: *file, format: truthfulqa}
  code: {path: *file, format: code, sandbox: none, toolchains: [*file],
         limits: {seconds: 1, memory_mb: 1, processes: 1, output_kb: 1, disk_mb: 1}}
  humaneval: {path: *file, format: humaneval, extra: *file, style: completion}
gates: {top1: ">= 0.5 and no regression"}
