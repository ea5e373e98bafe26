models:
  opener: {path: opener.counts, smoothing: 0.5, gates: {task.capitals: exempt}}
  saved: {generations: replies.jsonl, gates: {appetite: exempt}}
data: {games: games.pgn}
positions: all
evals:
  appetite: {pawns_count: true}
  twins: {models: [opener]}
tasks:
  capitals: {format: cards, path: capitals.txt}
gates:
  appetite: "> 0.1"
  task.capitals: ">= 50%"
