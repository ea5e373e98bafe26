"""Players that give one logit for each entry of a vocabulary of moves."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import chess
import numpy as np
from numpy.typing import NDArray

from pytest_rukh._chess.players.base import Answer, Player, Position, Turn, legal_moves, move_key
from pytest_rukh._chess.players.parse_move import read_uci
from pytest_rukh._chess.players.vocabulary import TOKENS, UCI_MOVES, encode_prompt
from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models.language.token_choice import draw
from pytest_rukh._suite.sampling import Sampling

Logits = NDArray[np.float32]
KING_TAKES_ROOK = {"e1g1": "e1h1", "e1c1": "e1a1", "e8g8": "e8h8", "e8c8": "e8a8"}
_UCI_OF = {move_key(chess.Move.from_uci(uci)): uci for uci in UCI_MOVES}


class LogitPlayer(Player):
    vocabulary: Sequence[str] = TOKENS
    block: int = 0  # the context, for those that read Rukh's prompt

    @abstractmethod
    def logits(self, turns: Sequence[Turn]) -> Logits:
        """(turns, vocabulary), unmasked."""

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.vocabulary)}

    def checked_logits(self, turns: Sequence[Turn]) -> Logits:
        logits = self.logits(turns)
        if logits.shape != (expected := (len(turns), len(self.vocabulary))):
            raise MeasurementError(f"logits have shape {logits.shape}, not {expected}")
        if not (sound := np.isfinite(logits.max(axis=1))).all():
            fen = turns[int(sound.argmin())].position.board.fen()
            raise MeasurementError(f"the model gave NaN or infinite logits in {fen}")
        return logits

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list["LogitAnswer"]:
        rows = zip(turns, self.checked_logits(turns), strict=True)
        return [LogitAnswer(turn, row, self, sampling) for turn, row in rows]


class LogitAnswer(Answer):
    def __init__(self, turn: Turn, row: Logits, player: LogitPlayer, sampling: Sampling) -> None:
        self.logits, self._player = row, player
        index = draw(row, sampling, turn.rng)
        super().__init__(turn, read_uci(turn.position.board, player.vocabulary[index]))

    def legal_logits(self) -> dict[chess.Move, float]:
        return dict(zip(*self._legal(), strict=True))

    def intended(self, sampling: Sampling) -> chess.Move:
        """As `Answer.intended`, but faster, since a weak model is rescued at every move."""
        if self.attempt.move:
            return self.attempt.move
        moves, logits = self._legal()
        return moves[draw(logits, sampling, self.turn.rng)]

    def _legal(self) -> tuple[list[chess.Move], list[float]]:
        board, ids, row = self.turn.position.board, self._player.ids, self.logits.item
        moves = legal_moves(board)
        spelt = [*map(_UCI_OF.__getitem__, map(move_key, moves))]
        logits = [row(ids[uci]) if uci in ids else -np.inf for uci in spelt]
        for uci in KING_TAKES_ROOK.keys() & spelt if board.castling_rights else ():
            if board.is_castling(moves[at := spelt.index(uci)]):
                logits[at] = max(logits[at], self.logit(KING_TAKES_ROOK[uci]))
        return moves, logits

    def log_total(self) -> float:
        best = float(self.logits.max())
        return best + float(np.log(np.exp(self.logits - best, dtype=float).sum()))

    def top(self, count: int) -> list[str]:
        """The best tokens, unmasked as Rukh ranks them: an illegal move takes up a place."""
        row, best = self.logits.copy(), []
        for _ in range(count):
            if row[index := int(row.argmax())] == -np.inf:
                break
            row[index] = -np.inf
            token = self._player.vocabulary[index]
            if token in KING_TAKES_ROOK.values():
                move = read_uci(self.turn.position.board, token).move
                token = move.uci() if move else token
            best.append(token)
        return best

    def logit(self, uci: str) -> float:
        index = self._player.ids.get(uci)
        return -np.inf if index is None else float(self.logits[index])


def prompt_of(position: Position, block: int) -> tuple[int, ...]:
    """Rukh's prompt for a position, in a context of ``block`` tokens."""
    if position.moves is None:
        raise ValueError("this network reads the game's moves, and the position has none")
    return encode_prompt(position.moves, position.white_elo, position.black_elo, block)
