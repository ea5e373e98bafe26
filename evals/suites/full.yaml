# Every chess eval, on all the demo's models. `final` is the short version.
models:
  board:   {python: "../../fixtures/board_net.py:build", path: ../../fixtures/board-net.safetensors,
          revision: 1}
  early:   {path: ../../fixtures/decoder-early, expect_fail: [legality]}
  late:    {path: ../../fixtures/decoder-late, expect_fail: [legality]}
  fp16:    {path: ../../fixtures/exports/late-fp16.onnx, export_of: late, expect_fail: [legality],
            gates: {parity: ">= 0.99"}}
  decoder: {path: ../../fixtures/decoder, expect_fail: [legality]}
  int8:    {path: ../../fixtures/exports/decoder-int8.onnx, export_of: decoder, expect_fail: [legality]}
  random:  {builtin: random}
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
  likelihood: {}
  move_quality: {depth: 6}
  puzzles: {rating: true}
  entropy: {}
  elo: {precision: 40, models: [board, late, decoder]}
  matches:
    - {a: decoder, b: board, games: 128}
    - {a: late, b: early, games: 128}
  parity: {games: 200}
  search: {examples: 50}
  controls: {models: [board, late]}
  twins: {models: [late]}
gates:
  legality: ">= 0.99"
