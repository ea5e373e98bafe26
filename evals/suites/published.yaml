# Rukh's own protocol on its published models and data, to check our figures against its table.
# `pytest-rukh pull published` fetches several GB, and each Elo takes some 12 minutes
# of a core. Rukh used Stockfish 19.
seed: 42
models:  # A comment names the row in Rukh's table, where that differs. Its `small-greedy` is an older model.
  tiny:           {path: chorcat/rukh-tiny}           # tiny-greedy
  small:          {path: chorcat/rukh-small}          # small-v3-greedy
  medium:         {path: chorcat/rukh-medium}         # medium-v4-greedy
  medium-elo:     {path: chorcat/rukh-medium-elo}
  medium-masters: {path: chorcat/rukh-medium-masters}
  medium-dpo:     {path: chorcat/rukh-medium-dpo}     # medium-v4-dpo-onpolicy-greedy
  medium-grpo:    {path: chorcat/rukh-medium-grpo}    # medium-v4-grpo-greedy
  lora-e4:        {path: chorcat/rukh-lora-e4, base: medium}
  lora-d4:        {path: chorcat/rukh-lora-d4, base: medium}
  # Rukh replaces these models' illegal moves by the first legal one, and we by the likeliest.
  # Their legality and top-1 compare with Rukh's; their puzzles and Elo need not.
  karvonen-8l:    {path: "hf://adamkarvonen/chess_llms/lichess_8layers_ckpt_no_optimizer.pt"}
  qwen3:          {path: Qwen/Qwen3-0.6B, prompt: rukh-qwen, dtype: bfloat16}
  qwen3-pgn:      {path: chorcat/rukh-qwen3-pgn-qlora, base: qwen3, prompt: rukh-qwen, dtype: bfloat16}  # qwen3-pgn-qlora
samplings:
  greedy: {temperature: 0.05, top_k: 1}
data:
  games: "hf://datasets/chorcat/rukh-games-1800/year=2025/month=02/games.parquet"
  puzzles: "hf://datasets/chorcat/rukh-puzzles-split/puzzles.parquet"
  origin: Lichess, through the Rukh project
  licence: CC0-1.0
positions: {count: 1000, pool: 20000}
evals:
  legality: {}
  accuracy: {}
  puzzles: {alternative_mates: false}
  entropy: {}
  elo: {ladder: clock, move_time_s: 0.1, games_per_rung: 20, bootstrap: 500}
