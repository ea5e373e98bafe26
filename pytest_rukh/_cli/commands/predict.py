"""``pytest-rukh predict``: what a model is fed and what it answers, to check before trusting it."""

import contextlib
import functools
import json
import random
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

import chess

from pytest_rukh._chess.answers import turns_of
from pytest_rukh._chess.data.drawn_games import DrawnGame
from pytest_rukh._chess.data.pgn import PgnGame, UnusableError
from pytest_rukh._chess.data.puzzle_files import Puzzle, board_from
from pytest_rukh._chess.players.base import Player, Position, Turn
from pytest_rukh._chess.players.language import TextPlayer
from pytest_rukh._chess.players.logits import LogitPlayer, prompt_of
from pytest_rukh._chess.players.parse_move import cause_of
from pytest_rukh._chess.suite_data import SuiteData, solver_positions
from pytest_rukh._cli.chosen_model import (
    add_model_arguments,
    chosen_model,
    chosen_row,
    chosen_sampling,
    spec_in,
)
from pytest_rukh._core.errors import InputError, NotApplicable, suggest
from pytest_rukh._core.store.jobs import MemoryStore
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.language.base import Limits, Request
from pytest_rukh._render.items.passages import placed_passages
from pytest_rukh._render.items.prompt_parts import PromptLayout
from pytest_rukh._render.layout import printable
from pytest_rukh._run.registry import open_suite, suite_file
from pytest_rukh._suite.model_spec import ChessPrompt
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._tasks.base import Asking, LoadedTask, task_named
from pytest_rukh._tasks.generate import generations

_PLACEHOLDER = re.compile(r"\{(moves|fen|legal_moves)\}")
_MOST_TOKENS = 128
# What a model is asked, seeded as in the run, and the move that is expected of it.
Steps = list[tuple[Turn, str]]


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
        own = getattr(player, "tokens", None)  # an ONNX file's
        ids = own.of(turn.position) if own else prompt_of(turn.position, player.block)
        return {"prompt": " ".join(player.vocabulary[token] for token in ids), "tokens": ids}
    return {}


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser, is_optional=True)
    parser.add_argument("--python", metavar="MODULE:FUNCTION", help="your own loader of MODEL")
    parser.add_argument("--prompt", metavar="NAME_OR_TEXT", help="how a language model is asked")
    parser.add_argument("--moves", default="", help="the game so far, in SAN or UCI")
    parser.add_argument("--fen", help="a position without a game")
    parser.add_argument("--item", metavar="ID", help="a position, puzzle or case of the --suite")
    parser.add_argument("--task", metavar="NAME", help="whose case, if several tasks have that id")
    parser.add_argument("--sampling", metavar="NAME", help="of the suite (default: greedy)")


def run(options: Namespace) -> None:
    if sum(map(bool, [options.moves, options.fen, options.item])) > 1:
        raise InputError("give only one of --moves, --fen and --item")
    if not options.model and (options.suite or not options.python):
        raise InputError("give a MODEL, or --python for a loader that takes no file")
    if options.item:
        _ask_an_item(options)
        return
    if options.prompt and " " in options.prompt and not _PLACEHOLDER.search(options.prompt):
        _ask_a_question(options)
        return
    board = _board(options)
    history = None if options.fen else tuple(move.uci() for move in board.move_stack)
    with chosen_row(options, _keys(options)) as (player, sampling):
        if options.fen and player.traits.needs_history:
            raise InputError("this model needs the game's history: give --moves")
        position = Position(board, history, sampling.header(), sampling.header())
        _ask(player, Turn(position, random.Random(0)), sampling)


def _keys(options: Namespace) -> dict[str, object]:
    keys = {"python": options.python, "prompt": options.prompt}
    if options.prompt and _PLACEHOLDER.search(options.prompt):
        keys["prompt"] = ChessPrompt(text=options.prompt.replace("\\n", "\n"))
    return {key: value for key, value in keys.items() if value}


def _ask_a_question(options: Namespace) -> None:
    """Puts a prompt that names no part of a position to the model, as it is."""
    if options.moves or options.fen:
        raise InputError("--prompt must show the position, with {moves} or {fen}")
    keys = {"python": options.python} if options.python else {}
    with chosen_model(options, keys) as (loaded, sampling):
        if not (model := loaded.language):
            raise InputError("--prompt is for a language model")
        chat = [{"role": "user", "content": options.prompt}]
        chats = model.prefers_chat or model.has_chat_template or bool(options.python)
        request = Request(chat if chats else options.prompt, random.Random(0))
        [reply] = model.complete([request], sampling, Limits(_MOST_TOKENS))
    print(f"prompt: {json.dumps(request.prompt)}")
    print(f"answer: {json.dumps(reply.text)}{'' if reply.finished else ' (cut off)'}")


def _ask_an_item(options: Namespace) -> None:
    if not options.suite:
        raise InputError("--item needs the --suite that was measured, which holds its history")
    suite = open_suite(suite_file(options.suite))
    # With a store in memory the model is really asked, and no answer is an old one.
    with contextlib.closing(RunContext(suite, MemoryStore())) as context:
        steps_under = None if options.task else _chess_item(context, options.item)
        if not steps_under:
            _ask_a_case(context, _task_of_the_item(context, options), options)
            return
    with chosen_row(options, _keys(options)) as (player, sampling):
        for turn, target in steps_under(sampling):
            position = turn.position
            if position.moves is None and player.traits.needs_history:
                raise InputError("this model needs the game's history, and this item has none")
            if position.moves is not None:
                print(f"history: {' '.join(position.moves)}")
            print(f"ratings: {position.white_elo} (White), {position.black_elo} (Black)")
            _ask(player, turn, sampling)
            print(f"expected: {target}\n")


def _chess_item(context: RunContext, item: str) -> Callable[[Sampling], Steps] | None:
    """The steps of the position or puzzle with this id, under any sampling."""
    data, seed = SuiteData.of(context), context.suite.seed
    for game in data.test_games():
        for ply in game["plies"]:
            if item == f"{game['number']}:{ply}":
                return functools.partial(_position_steps, game, ply, seed)
    for puzzle in data.test_puzzles():
        if item == puzzle["id"]:
            return functools.partial(_puzzle_steps, puzzle, seed)
    return None


def _position_steps(game: DrawnGame, ply: int, seed: int, sampling: Sampling) -> Steps:
    [turn] = turns_of([{**game, "plies": [ply]}], sampling, seed)
    return [(turn, game["moves"][ply])]


def _puzzle_steps(puzzle: Puzzle, seed: int, sampling: Sampling) -> Steps:
    turns = [
        Turn(position, random.Random(f"{seed}/{puzzle['id']}/{step}"))
        for step, position in enumerate(solver_positions(puzzle, sampling))
    ]
    return list(zip(turns, puzzle["line"][1::2], strict=True))


def _task_of_the_item(context: RunContext, options: Namespace) -> LoadedTask:
    names, item = context.suite.tasks, options.item
    if options.task and options.task not in names:
        raise InputError(f"no task {options.task!r}; {suggest(options.task, names)}")
    tasks = [task_named(context, name) for name in names if options.task in (None, name)]
    having = [task for task in tasks if any(case.id == item for case in task.cases)]
    if len(having) > 1:
        choices = " or ".join(task.name for task in having)
        raise InputError(f"several tasks have a case {item!r}; give --task {choices}")
    if not having:
        advice = "`pytest-rukh show` lists a report's ids, and the suite's data must be the same"
        raise InputError(f"the suite has no item {item!r}: {advice}")
    return having[0]


def _ask_a_case(context: RunContext, task: LoadedTask, options: Namespace) -> None:
    suite = context.suite
    sampling = chosen_sampling(options, spec_in(suite, options.model), suite.samplings)
    asking = Asking.of(ModelUnderTest(context, options.model, suite.seed), sampling)
    layout = PromptLayout.of_task(asking.template, task.instrument())
    task.cases = [case for case in task.cases if case.id == options.item]
    try:
        [answers] = generations(task, asking).answers
    except NotApplicable as reason:
        raise InputError(f"{options.model} cannot be asked this case: {reason}") from None
    for answer in answers:
        # An agent's answer is an episode. Any other is a list of replies.
        evidence = answer if isinstance(answer, dict) else {"replies": answer}
        for title, text, _ in placed_passages(evidence, layout):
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
