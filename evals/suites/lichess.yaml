# The demo's models on real games and puzzles, of which only the heads are fetched from the Hub.
# Lichess's puzzles come without their games, so a model that reads moves is n/a on them.
models:
  board: {python: "../../fixtures/board_net.py:build", path: ../../fixtures/board-net.safetensors,
          revision: 1}
  late:  {path: ../../fixtures/decoder-late}
data:
  games: "hf://datasets/Lichess/standard-chess-games/data/year=2025/month=02/*.parquet"
  puzzles: "hf://datasets/Lichess/chess-puzzles/data/*.parquet"
  origin: Lichess
  licence: CC0-1.0
evals:
  legality: {}
  accuracy: {}
  puzzles: {pool: 6000}
