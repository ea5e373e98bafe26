# The demo. Put your own models and data here.
models:
  board:   {python: "../../fixtures/board_net.py:build", path: ../../fixtures/board-net.safetensors,
            revision: 1,
            samplings: [greedy], card: &card {licence: apache-2.0,
              trained_on: [{origin: rated games from Lichess, licence: CC0-1.0}]}}
  # A decoder reads only the moves, and must learn the rules from them. These fall short of the
  # gate, the tiny one by far. That is declared, so the run passes only if they do fail it.
  tiny:    {path: ../../fixtures/decoder-late, samplings: [greedy], expect_fail: [legality], card: *card}
  decoder: {path: ../../fixtures/decoder, expect_fail: [legality], card: *card}
  int8:    {path: ../../fixtures/exports/decoder-int8.onnx, export_of: decoder, samplings: [greedy],
            expect_fail: [legality]}
samplings:
  greedy: {temperature: 0}
  warm:   {temperature: 1}
data:
  games: ../../fixtures/synthetic-games.pgn.zst
  puzzles: ../../fixtures/synthetic-puzzles.csv.zst
  synthetic: true
  origin: a weakened Stockfish 15.1 playing itself
  licence: Apache-2.0
positions: {count: 500}
evals:
  legality: {}
  accuracy: {}
  puzzles: {}
  entropy: {}
  elo: {precision: 110}
  matches:
    - {a: decoder@greedy, b: decoder@warm, games: 40}
  parity: {games: 40}
  controls: {evals: [accuracy], models: [tiny]}
  twins: {evals: [accuracy], models: [tiny], reseed: false}
gates:
  legality: ">= 0.99"
