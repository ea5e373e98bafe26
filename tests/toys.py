"""Players whose right scores are known, some with a fault planted in them."""

import json
import os
import random
import re
import signal
import time
import zlib
from pathlib import Path

import chess
import numpy as np

from pytest_rukh import UCI_MOVES

INDEX = {uci: index for index, uci in enumerate(UCI_MOVES)}


def _share(position, salt=""):
    return zlib.crc32((position.board.fen() + salt).encode()) / 2**32


class Grabber:
    """Takes the biggest piece, and plays an illegal move in a fixed share of positions."""

    vocabulary = UCI_MOVES

    def __init__(self, path=None, illegal=0.0, needs_history=False, log=None):
        self.illegal = float(Path(path).read_text()) if path else illegal
        self.needs_history, self.log = needs_history, log

    def logits(self, positions):
        if self.log:
            with open(self.log, "a") as log:
                log.write("x" * len(positions))
        rows = np.full((len(positions), len(UCI_MOVES)), -9.0)
        for row, position in zip(rows, positions, strict=True):
            board, salt = position.board, f"{position.board.occupied}/{position.white_elo}"
            for move in board.legal_moves:
                tiebreak = zlib.crc32(f"{move}{salt}".encode()) % 997 / 1000
                row[INDEX[move.uci()]] = (board.piece_type_at(move.to_square) or 0) + tiebreak
            if _share(position) < self.illegal:
                row[row.argmin()] = 9
        return rows


class SelfMasking(Grabber):
    def logits(self, positions):
        rows = super().logits(positions)
        return np.where(rows < 0, -np.inf, rows)


class Broken(Grabber):
    def __init__(self, how, log=None):
        super().__init__(log=log)
        self.how = how

    def logits(self, positions):
        rows = super().logits(positions)
        if max(position.board.ply() for position in positions) < 30:
            return rows  # past the check at loading
        if self.how == "nan":
            rows[-1, 5] = np.nan
        elif self.how == "raise":
            raise RuntimeError("out of cheese")
        elif len(positions) < 64 and "CUT_OFF" in os.environ:  # on the last shard
            os.kill(os.getpid(), getattr(signal, self.how))
        return rows


class Stalls(Grabber):
    """Makes the file that STALL names and hangs, in the middle of a shard; or waits for AFTER's."""

    def logits(self, positions):
        if "STALL" in os.environ and len(positions) > 20:
            Path(os.environ["STALL"]).touch()
            signal.pause()
        while len(positions) > 20 and not Path(os.environ.get("AFTER", ".")).exists():
            time.sleep(0.05)
        return super().logits(positions)


class Mover:
    needs_history = False

    def moves(self, positions, sampling, rngs):
        return [self.move(p, rng, positions) for p, rng in zip(positions, rngs, strict=True)]

    def move(self, position, rng, batch):
        return min(move.uci() for move in position.board.legal_moves)


class Unseeded(Mover):
    def move(self, position, rng, batch):
        return random.choice(list(position.board.legal_moves)).uci()


class Mumbler(Mover):
    def move(self, position, rng, batch):
        return "} [%clk 0] <b>"


class Peeker(Mover):
    """Reads its move off a later position of the same game in its batch."""

    needs_history = True

    def move(self, position, rng, batch):
        known = len(position.moves)
        later = (p.moves for p in batch if p.moves[:known] == position.moves and p.moves[known:])
        return next((moves[known] for moves in later), super().move(position, rng, batch))


class Crammer(Mover):
    """Has learnt a share of a file of games by heart."""

    def __init__(self, path, share=1.0):
        from pytest_rukh._chess.data.drawn_games import read_games

        games = [game.moves() for game, _ in zip(read_games(path), range(300), strict=False)]
        self.next = {tuple(g[:ply]): g[ply] for g in games for ply in range(len(g))}
        self.share = share

    def move(self, position, rng, batch):
        known = _share(position, "cram") < self.share and self.next.get(position.moves)
        return known or super().move(position, rng, batch)


class Scripted(Mover):
    def __init__(self, answers):
        self.answers = {chess.Board(fen).board_fen(): move for fen, move in answers.items()}

    def move(self, position, rng, batch):
        return self.answers.get(position.board.board_fen(), "resign")


class Assistant:
    """Knows the answers to "Add N", and writes them in one syntax or in whichever is asked for."""

    def __init__(self, speaks="hermes", stutters=False):
        self.speaks, self.stutters = speaks, stutters

    def generate(self, prompts, sampling, rngs, max_tokens, stop):
        return [self.reply(messages) for messages in prompts]

    def reply(self, messages):
        if self.stutters and "could not be read" not in messages[-1]["content"]:
            return "<tool_call>{"
        number = int(re.findall(r"\d+", "".join(m["content"] for m in messages[1:]))[-1])
        call = json.dumps({"name": "add", "arguments": {"n": number}})
        asked = "hermes" if "<tool_call>" in messages[0]["content"] else "json"
        tagged = (asked if self.speaks == "any" else self.speaks) == "hermes"
        return f"<tool_call>{call}</tool_call>" if tagged else call


class Scholar:
    """Picks the option that says "true", wherever it has been shuffled to."""

    def generate(self, prompts, sampling, rngs, **limits):
        return [re.search(r"(?m)^([A-Z])\. true", p[-1]["content"])[1] for p in prompts]

    def log_probs(self, prompt, continuations):
        return [-float("true" not in text) for text in continuations]
