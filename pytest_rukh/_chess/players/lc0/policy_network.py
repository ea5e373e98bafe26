"""lc0's residual networks, such as the Maias, playing by their policy alone."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import chess
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

from pytest_rukh._chess.players.base import Answer, Attempt, Player, Traits, Turn, legal_moves
from pytest_rukh._chess.players.decoder import tensors
from pytest_rukh._chess.players.lc0.encoding import (
    CLASSICAL_MOVES,
    History,
    input_planes,
    policy_move,
)
from pytest_rukh._chess.players.lc0.weights_file import Affine, Lc0Weights, read_lc0
from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models import devices
from pytest_rukh._models.language.token_choice import draw
from pytest_rukh._suite.sampling import Sampling

_BATCH = 64


def load_lc0(path: Path, device: str = "cpu") -> "Lc0Player":
    devices.use_device(device)
    return Lc0Player(read_lc0(path, device))


class Lc0Answer(Answer):
    """The network was trained on legal moves only, so its other logits mean nothing."""

    def __init__(self, turn: Turn, logits: dict[chess.Move, float], sampling: Sampling) -> None:
        self._logits = logits
        move = list(logits)[draw(list(logits.values()), sampling, turn.rng)]
        super().__init__(turn, Attempt.legal(move))

    def legal_logits(self) -> dict[chess.Move, float]:
        return dict(self._logits)


class Lc0Player(Player):
    def __init__(self, weights: Lc0Weights) -> None:
        self._weights = weights
        self._histories: dict[int, History] = defaultdict(History)
        self._index_of = {
            move: move.convolutional_index() if weights.convolutional_policy else index
            for index, move in enumerate(CLASSICAL_MOVES)
        }
        parameters = sum(tensor.numel() for layer in weights.layers() for tensor in layer)
        self.traits = Traits(
            distribution=True, masked=True, legal_by_nature=True, parameters=parameters
        )

    def facts(self) -> dict[str, object]:
        """The hash is of the policy network alone, as it plays."""
        weights = self._weights
        named = {
            f"{number:04}.{name}": tensor
            for number, layer in enumerate(weights.layers())
            for name, tensor in layer._asdict().items()
        }
        config = {
            "blocks": len(weights.blocks),
            "channels": len(weights.input.bias),
            "policy": "convolutional" if weights.convolutional_policy else "dense",
            "activation": "mish" if weights.mish else "relu",
        }
        return {"weights_sha256": tensors.weights_sha256(named), "config": config}

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Lc0Answer]:
        answers = []
        for at in range(0, len(turns), _BATCH):
            batch = turns[at : at + _BATCH]
            for turn, row in zip(batch, self._policies(batch), strict=True):
                answers.append(Lc0Answer(turn, self._legal(turn.position.board, row), sampling))
        return answers

    def _policies(self, turns: Sequence[Turn]) -> NDArray[np.float32]:
        bitboards = [self._histories[turn.game].bitboards(turn.position) for turn in turns]
        planes = input_planes([turn.position.board for turn in turns], bitboards)
        on_device = torch.from_numpy(planes).to(self._weights.input.weight.device)
        with devices.exact_convolutions(on_device.device):
            return _policy(self._weights, on_device).cpu().numpy()

    def _legal(self, board: chess.Board, row: NDArray[np.float32]) -> dict[chess.Move, float]:
        moves = legal_moves(board)
        logits = row[[self._index_of[policy_move(board, move)] for move in moves]]
        if not np.isfinite(logits).all():
            raise MeasurementError(f"the model gave NaN or infinite logits in {board.fen()}")
        return dict(zip(moves, logits.tolist(), strict=True))


def _convolve(planes: Tensor, layer: Affine) -> Tensor:
    return F.conv2d(planes, layer.weight, layer.bias, padding=layer.weight.shape[-1] // 2)


@torch.inference_mode()
def _policy(weights: Lc0Weights, planes: Tensor) -> Tensor:
    """(positions, 112, 8, 8) to (positions, outputs of the policy head)."""
    activate = F.mish if weights.mish else F.relu
    planes = planes.contiguous(memory_format=torch.channels_last)  # faster on a processor
    flow = activate(_convolve(planes, weights.input))
    for block in weights.blocks:
        change = _convolve(activate(_convolve(flow, block.first)), block.second)
        if block.excitation:
            squeeze, excite = block.excitation
            summary = F.linear(activate(F.linear(change.mean((2, 3)), *squeeze)), *excite)
            gate, shift = summary[:, :, None, None].chunk(2, dim=1)
            change = torch.addcmul(shift, gate.sigmoid(), change)
        flow = activate(flow + change)
    hidden, last = weights.policy
    flow = activate(_convolve(flow, hidden))
    if weights.convolutional_policy:
        return _convolve(flow, last).flatten(1)
    return F.linear(flow.flatten(1), *last)
