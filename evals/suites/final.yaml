# The full table, on the bundled demo. Put your own models and data here.
models:
  board:  {python: "../../fixtures/board_net.py:build", path: ../../fixtures/board-net.safetensors,
           card: &card {licence: apache-2.0,
                        trained_on: [{origin: rated games from Lichess, licence: CC0-1.0}]}}
  # A decoder this small does not learn the rules well enough, and is declared so.
  early:  {path: ../../fixtures/decoder-early, expect_fail: [legality], card: *card}
  late:   {path: ../../fixtures/decoder-late, expect_fail: [legality], card: *card}
  fp32:   {path: ../../fixtures/exports/model.onnx, export_of: late, expect_fail: [legality],
           gates: {parity: ">= 0.999"}}
  fp16:   {path: ../../fixtures/exports/model-fp16.onnx, export_of: late, expect_fail: [legality]}
  int8:   {path: ../../fixtures/exports/model-int8.onnx, export_of: late, expect_fail: [legality]}
  random: {builtin: random}
data:
  games: ../../fixtures/synthetic-games.pgn.zst
  puzzles: ../../fixtures/synthetic-puzzles.csv.zst
  synthetic: true
  origin: a weakened Stockfish 15.1 playing itself
  licence: Apache-2.0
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
