# Before a merge: are the model's moves legal? No engine is needed.
models:
  board: {python: "../../fixtures/board_net.py:build", path: ../../fixtures/board-net.safetensors,
          revision: 1}
  late:  {path: ../../fixtures/decoder-late, expect_fail: [legality]}
data: {games: ../../fixtures/synthetic-games.pgn.zst, synthetic: true}
positions: {count: 1000}
evals:
  legality: {}
gates:
  legality: ">= 0.99"
