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

from pytest_rukh._chess.players.base import (
    Answer,
    Attempt,
    Player,
    Traits,
    Turn,
    drawn_move,
    legal_moves,
)
from pytest_rukh._chess.players.batches import in_batches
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
from pytest_rukh._suite.sampling import Sampling

_BATCH = 64


class Lc0Player(Player):
    """An lc0 network. It is masked, since it was trained on legal moves only."""

    def __init__(self, path: Path, device: str = "cpu") -> None:
        devices.use_device(device)
        with torch.device(device):
            self._weights = weights = read_lc0(path)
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
        """Its architecture, and a hash of the policy network alone, as it plays."""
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

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Answer]:
        answers = []
        for batch in in_batches(turns, _BATCH):
            for turn, policy in zip(batch, self._policies(batch), strict=True):
                logits = self._legal(turn.position.board, policy)
                move = drawn_move(logits, sampling, turn.rng)
                answers.append(Answer(turn, Attempt.legal(move), logits))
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
