"""``pytest-rukh predict``: what a model is fed and what it answers, to check before trusting it."""

import contextlib
import json
import random
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import chess

from pytest_rukh._chess.answers import turns_of
from pytest_rukh._chess.data.drawn_games import DrawnGame
from pytest_rukh._chess.data.pgn import PgnGame, UnusableError
from pytest_rukh._chess.data.puzzles import Puzzle, board_from
from pytest_rukh._chess.players.base import Player, Position, Turn
from pytest_rukh._chess.players.language import TextPlayer
from pytest_rukh._chess.players.logits import LogitPlayer, prompts_of
from pytest_rukh._chess.players.parse_move import cause_of
from pytest_rukh._chess.suite_data import SuiteData, solver_positions
from pytest_rukh._cli.chosen_model import add_model_arguments, chosen_model, chosen_row
from pytest_rukh._core.errors import InputError, NotApplicable, suggest
from pytest_rukh._core.store.jobs import MemoryStore
from pytest_rukh._models.context import ModelUnderTest, RunContext
from pytest_rukh._models.language.base import Limits, Request
from pytest_rukh._render.items.passages import Passage, passages
from pytest_rukh._render.layout import printable
from pytest_rukh._run.registry import open_suite, suite_file
from pytest_rukh._suite.model_spec import ChessPrompt
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._tasks.base import Asking, task_named
from pytest_rukh._tasks.generate import generations

_PLACEHOLDER = re.compile(r"\{(moves|fen|legal_moves)\}")
_MOST_TOKENS = 128
# What a model is asked, seeded as in the run, and the move that is expected of it.
Steps = list[tuple[Turn, str]]


@dataclass(frozen=True)
class PositionItem:
    game: DrawnGame
    ply: int

    def steps(self, sampling: Sampling, seed: int) -> Steps:
        [turn] = turns_of([{**self.game, "plies": [self.ply]}], sampling, seed)
        return [(turn, self.game["moves"][self.ply])]


@dataclass(frozen=True)
class PuzzleItem:
    puzzle: Puzzle

    def steps(self, sampling: Sampling, seed: int) -> Steps:
        turns = [
            Turn(position, random.Random(f"{seed}/{self.puzzle['id']}/{step}"))
            for step, position in enumerate(solver_positions(self.puzzle, sampling))
        ]
        return list(zip(turns, self.puzzle["line"][1::2], strict=True))


@dataclass(frozen=True)
class CaseItem:
    task: str
    id: str

    def asked_again(
        self, context: RunContext, model: str, sampling_name: str | None
    ) -> list[Passage]:
        suite = context.suite
        if model not in suite.models:
            raise InputError(f"no model {model!r}; {suggest(model, suite.models)}")
        samplings = {"greedy": Sampling(), **suite.samplings}
        if sampling_name and sampling_name not in samplings:
            raise InputError(f"no sampling {sampling_name!r}; {suggest(sampling_name, samplings)}")
        usual = suite.models[model].sampling or Sampling()
        sampling = samplings[sampling_name] if sampling_name else usual

        task, under_test = (
            task_named(context, self.task),
            ModelUnderTest(context, model, suite.seed),
        )
        task.cases = [case for case in task.cases if case.id == self.id]
        try:
            [answers] = generations(task, Asking.of(under_test, sampling)).answers
        except NotApplicable as reason:
            raise InputError(f"{model} cannot be asked this case: {reason}") from None
        # An agent's answer is an episode. Any other is a list of replies.
        records = [one if isinstance(one, dict) else {"replies": one} for one in answers]
        return [passage for record in records for passage in passages(record)]


SuiteItem = PositionItem | PuzzleItem | CaseItem


@contextlib.contextmanager
def bench_in_memory(suite: str) -> Iterator[RunContext]:
    """So that a model is really asked, and no answer comes from the store."""
    with contextlib.closing(RunContext(open_suite(suite_file(suite)), MemoryStore())) as context:
        yield context


def find_item(context: RunContext, wanted: str, task: str | None) -> SuiteItem:
    tasks = context.suite.tasks
    if task and task not in tasks:
        raise InputError(f"no task {task!r}; {suggest(task, tasks)}")
    if not task and (of_chess := next(_chess_items(context, wanted), None)):
        return of_chess
    having = [
        name
        for name in ([task] if task else tasks)
        if any(case.id == wanted for case in task_named(context, name).cases)
    ]
    if len(having) > 1:
        raise InputError(f"several tasks have a case {wanted!r}; give --task {' or '.join(having)}")
    if not having:
        advice = "`pytest-rukh show` lists a report's ids, and the suite's data must be the same"
        raise InputError(f"the suite has no item {wanted!r}: {advice}")
    return CaseItem(having[0], wanted)


def _chess_items(context: RunContext, wanted: str) -> Iterator[PositionItem | PuzzleItem]:
    data = SuiteData.of(context)
    for game in data.test_games():
        for ply in game["plies"]:
            if wanted == f"{game['number']}:{ply}":
                yield PositionItem(game, ply)
    yield from (PuzzleItem(puzzle) for puzzle in data.test_puzzles() if puzzle["id"] == wanted)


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
        ids = own.of(turn.position) if own else prompts_of([turn], player.block)[0]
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
    """A prompt that names no part of a position is put to the model as it is."""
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
    with bench_in_memory(options.suite) as context:
        item = find_item(context, options.item, options.task)
        if isinstance(item, CaseItem):
            _print_passages(item.asked_again(context, options.model, options.sampling))
            return
    with chosen_row(options, _keys(options)) as (player, sampling):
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
