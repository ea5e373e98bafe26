# The full table, on the bundled demo. Put your own models and data here.
models:
  board:  {python: "../../fixtures/board_net.py:build", path: ../../fixtures/board-net.safetensors}
  # A decoder this small does not learn the rules well enough, and is declared so.
  early:  {path: ../../fixtures/decoder-early, expect_fail: [legality]}
  late:   {path: ../../fixtures/decoder-late, expect_fail: [legality]}
  fp32:   {path: ../../fixtures/exports/model.onnx, export_of: late, expect_fail: [legality],
           gates: {parity: ">= 0.999"}}
  fp16:   {path: ../../fixtures/exports/model-fp16.onnx, export_of: late, expect_fail: [legality]}
  int8:   {path: ../../fixtures/exports/model-int8.onnx, export_of: late, expect_fail: [legality]}
  random: {builtin: random}
data:
  games: ../../fixtures/synthetic-games.pgn.zst
  puzzles: ../../fixtures/synthetic-puzzles.csv.zst
  synthetic: true
positions: {count: 1000}
evals:
  legality: {}
  accuracy: {}
  puzzles: {}
  entropy: {}
  elo: {precision: 40}
  matches:
    - {a: late, b: early, games: 128}
  parity: {games: 96}
  search: {examples: 50}
  controls: {models: [board, late]}
  twins: {models: [late]}
gates:
  legality: ">= 0.99"
