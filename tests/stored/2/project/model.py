import numpy as np

from pytest_rukh import UCI_MOVES

LEGAL_UP_TO_PLY = 999


class Net:
    vocabulary, needs_history, max_plies = UCI_MOVES, False, 40

    def logits(self, positions):
        rows = np.zeros((len(positions), len(UCI_MOVES)))
        for row, position in zip(rows, positions, strict=True):
            if position.board.ply() <= LEGAL_UP_TO_PLY:
                for move in position.board.legal_moves:
                    row[UCI_MOVES.index(move.uci())] = 1 + move.to_square / 64
        return rows
