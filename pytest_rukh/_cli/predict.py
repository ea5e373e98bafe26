"""``pytest-rukh predict``: what a model is fed and what it answers, to check before trusting it."""

import json
import random
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import chess

from pytest_rukh._chess.data.pgn import PgnGame, UnusableError
from pytest_rukh._chess.data.puzzles import board_from
from pytest_rukh._chess.players.base import Player, Position, Turn
from pytest_rukh._chess.players.logits import LogitPlayer, prompts_of
from pytest_rukh._chess.players.reading import cause_of
from pytest_rukh._chess.players.text import TextPlayer
from pytest_rukh._chess.players.vocabulary import TOKENS
from pytest_rukh._cli.chosen import add_model_arguments, chosen_row
from pytest_rukh._cli.suite_items import CaseItem, bench_in_memory, find_item
from pytest_rukh._core.errors import InputError
from pytest_rukh._render.items.passages import Passage
from pytest_rukh._render.layout import printable
from pytest_rukh._suite.sampling import Sampling


def _board(options: Namespace) -> chess.Board:
    try:
        board = board_from(options.fen or chess.STARTING_FEN)
        for uci in PgnGame(0, movetext=options.moves).moves():
            board.push_uci(uci)
    except UnusableError as error:
        raise InputError(str(error)) from None
    if not any(board.legal_moves):
        raise InputError("the game is over in this position")
    return board


def _what_it_reads(player: Player, turn: Turn) -> dict[str, object]:
    if isinstance(player, TextPlayer):
        prompt = player.request(turn).prompt
        return {"prompt": prompt, "tokens": player.model.tokens(prompt)}
    if isinstance(player, LogitPlayer) and player.block:
        [ids] = prompts_of([turn], player.block)
        return {"prompt": " ".join(TOKENS[token] for token in ids), "tokens": ids}
    return {}


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--moves", default="", help="the game so far, in SAN or UCI")
    parser.add_argument("--fen", help="a position without a game")
    parser.add_argument("--item", metavar="ID", help="a position, puzzle or case of the --suite")
    parser.add_argument("--task", metavar="NAME", help="whose case, if several tasks have that id")
    parser.add_argument("--sampling", metavar="NAME", help="of the suite (default: greedy)")


def run(options: Namespace) -> None:
    if sum(map(bool, [options.moves, options.fen, options.item])) > 1:
        raise InputError("give only one of --moves, --fen and --item")
    if options.item:
        _ask_an_item(options)
        return
    board = _board(options)
    history = None if options.fen else tuple(move.uci() for move in board.move_stack)
    with chosen_row(options) as (player, sampling):
        if options.fen and player.traits.needs_history:
            raise InputError("this model needs the game's history: give --moves")
        position = Position(board, history, sampling.header(), sampling.header())
        _ask(player, Turn(position, random.Random(0)), sampling)


def _ask_an_item(options: Namespace) -> None:
    if not options.suite:
        raise InputError("--item needs the --suite that was measured, which holds its history")
    with bench_in_memory(options.suite) as context:
        item = find_item(context, options.item, options.task)
        if isinstance(item, CaseItem):
            _print_passages(item.asked_again(context, options.model, options.sampling))
            return
    with chosen_row(options) as (player, sampling):
        for turn, target in item.steps(sampling, context.suite.seed):
            position = turn.position
            if position.moves is None and player.traits.needs_history:
                raise InputError("this model needs the game's history, and this item has none")
            if position.moves is not None:
                print(f"history: {' '.join(position.moves)}")
            print(f"ratings: {position.white_elo} (White), {position.black_elo} (Black)")
            _ask(player, turn, sampling)
            print(f"expected: {target}\n")


def _print_passages(passages: Sequence[Passage]) -> None:
    for title, text in passages:
        print(f"{printable(title)}:")
        for line in text.expandtabs(4).splitlines():
            print(f"  {printable(line)}")


def _ask(player: Player, turn: Turn, sampling: Sampling) -> None:
    board = turn.position.board
    print(f"position: {board.fen()}")
    for name, value in _what_it_reads(player, turn).items():
        print(f"{name}: {json.dumps(value) if value else 'known only to the server'}")
    [answer] = player.answer([turn], sampling)
    print(f"answer: {json.dumps(answer.attempt.text)} ({cause_of(board, answer.attempt)})")
    if chances := answer.legal_chances():
        print("top moves, with their share among the legal ones:")
        for move in sorted(chances, key=lambda move: -chances[move])[:5]:
            print(f"  {move.uci():6}{board.san(move):8}{chances[move]:6.1%}")
