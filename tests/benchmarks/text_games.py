"""distilgpt2 at chess, for the row ``transformers``. It runs in the released commit too.

``play FILE`` plays whole games against random moves, and writes a sample of its turns to the file.
``replay FILE`` answers that sample alone. Each prints the time that its moves took.
"""

import importlib
import json
import random
import sys
import time
from pathlib import Path

import chess
import torch
from huggingface_hub import snapshot_download

GAMES, MAX_PLIES = 32, 196
SAMPLED_GAMES, SAMPLED_ROUNDS = 8, range(7, MAX_PLIES // 2, 14)


def module(name, as_released):
    try:
        return importlib.import_module(f"pytest_rukh.{name}")
    except ModuleNotFoundError:
        return importlib.import_module(f"pytest_rukh.{as_released}")


base, text = (module(f"_chess.players.{name}", f"_players.{name}") for name in ("base", "language"))
games = module("_chess.games.loop", "_engine.games")
hugging_face = module("_models.language.transformers.model", "_language.hugging_face")
GREEDY = text.Sampling()


def load():
    torch.set_num_threads(1)
    patterns = ["*.json", "*.txt", "model.safetensors"]
    folder = snapshot_download("distilbert/distilgpt2", allow_patterns=patterns)
    load = getattr(hugging_face.TransformersModel, "load", hugging_face.TransformersModel)
    model = load(Path(folder), None, "float32", "cpu")
    player = text.TextPlayer(model, text.PROMPTS["pgn"], MAX_PLIES)
    player.answer([turn(chess.Board())], GREEDY)[0].legal_logits()  # what is set up once
    return player


def turn(board, game=0):
    moves = tuple(move.uci() for move in board.move_stack)
    return base.Turn(base.Position(board, moves), random.Random(0), game)


class Clock:
    def __init__(self):
        self.found = {"seconds": 0, "cpu_seconds": 0, "moves": 0}

    def moves(self, player, boards):
        """With illegal answers replaced, as in a rating."""
        wall, cpu = time.perf_counter(), time.process_time()
        turns = [turn(board, game) for game, board in boards.items()]
        moves = [answer.playable(GREEDY) for answer in player.answer(turns, GREEDY)]
        self.found["seconds"] += time.perf_counter() - wall
        self.found["cpu_seconds"] += time.process_time() - cpu
        self.found["moves"] += len(moves)
        return dict(zip(boards, moves, strict=True))


def play(file):
    player, clock, rng, sample = load().for_games(GAMES), Clock(), random.Random(0), []
    boards = {game: chess.Board() for game in range(GAMES)}
    for number in range(MAX_PLIES // 2):
        for game, board in boards.items():
            if board.turn != game % 2:
                board.push(rng.choice(base.legal_moves(board)))
        if not (boards := {game: one for game, one in boards.items() if not games.ending_of(one)}):
            break
        for game, move in clock.moves(player, boards).items():
            boards[game].push(move)
        if number in SAMPLED_ROUNDS:
            shown = [board for game, board in boards.items() if game < SAMPLED_GAMES]
            sample.append([[move.uci() for move in board.move_stack] for board in shown])
        boards = {game: one for game, one in boards.items() if not games.ending_of(one)}
    file.write_text(json.dumps(sample))
    return clock.found


def replay(file):
    player, clock, same = load(), Clock(), 0
    for batch in filter(None, json.loads(file.read_text())):
        boards = {game: chess.Board() for game in range(len(batch))}
        for board, moves in zip(boards.values(), batch, strict=True):
            for uci in moves[:-1]:
                board.push_uci(uci)
        found = clock.moves(player, boards).values()
        same += sum(move.uci() == moves[-1] for move, moves in zip(found, batch, strict=True))
    return clock.found | {"same": same}


if __name__ == "__main__":
    print(json.dumps({"play": play, "replay": replay}[sys.argv[1]](Path(sys.argv[2]))))
