"""``pytest-rukh export``."""

from argparse import Namespace

from pytest_rukh._cli.chosen import chosen_row
from pytest_rukh._errors import InputError
from pytest_rukh._players.decoder import Decoder
from pytest_rukh._players.export import export


def run(options: Namespace) -> None:
    with chosen_row(options) as (player, _):
        if not isinstance(player, Decoder):
            raise InputError(f"{options.model}: only Rukh decoders and their adapters are exported")
        print(*export(player.network, options.out), sep="\n")
