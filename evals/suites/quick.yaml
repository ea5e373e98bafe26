# A first look at every headline metric, with wide intervals.
models:
  board: {python: "../../fixtures/board_net.py:build", path: ../../fixtures/board-net.safetensors,
          revision: 1}
  late:  {path: ../../fixtures/decoder-late, expect_fail: [legality]}
data:
  games: ../../fixtures/synthetic-games.pgn.zst
  puzzles: ../../fixtures/synthetic-puzzles.csv.zst
  synthetic: true
positions: {count: 500}
evals:
  legality: {}
  accuracy: {}
  puzzles: {}
  entropy: {}
  elo: {games_per_rung: 2}
gates:
  legality: ">= 0.99"
