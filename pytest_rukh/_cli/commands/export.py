"""``pytest-rukh export``: writes a Rukh decoder as ONNX."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pytest_rukh._chess.players.decoder.rukh import Decoder
from pytest_rukh._chess.players.decoder.to_onnx import export
from pytest_rukh._cli.chosen_model import add_model_arguments, chosen_row
from pytest_rukh._core.errors import InputError, require_extra


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")


def run(options: Namespace) -> None:
    require_extra("onnxscript", "export")
    with chosen_row(options) as (player, _):
        if not isinstance(player, Decoder):
            raise InputError(f"{options.model}: only Rukh decoders and their adapters are exported")
        print(*export(player.network, options.out), sep="\n")
