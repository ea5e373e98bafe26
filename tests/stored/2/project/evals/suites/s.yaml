models:
  net: {python: "../../model.py:Net"}
data: {games: ../../games.pgn, synthetic: true}
positions: 12
evals:
  legality: {}
  accuracy: {bands: [1500], band_width: 1000}
  entropy: {}
  likelihood: {}
  twins: {evals: [legality]}
gates:
  legality: no regression
  top1: no regression
  log_loss: no regression
  same_piece: no regression
