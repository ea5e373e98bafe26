"""A language model as a player: the prompt that it is given, and how its reply is read."""

import copy
import functools
import random
import re
from collections.abc import Sequence

import chess

from pytest_rukh._chess.players.base import (
    GAMES_AT_ONCE,
    Answer,
    Attempt,
    Player,
    Position,
    Reply,
    Traits,
    Turn,
    legal_moves,
)
from pytest_rukh._chess.players.move_ranking import Question, Rankings
from pytest_rukh._chess.players.parse_move import (
    CUT_SHORT,
    REFUSED,
    answer_has_ended,
    bare_move,
    read_final,
    read_text,
)
from pytest_rukh._core.errors import InputError, NotApplicable, suggest
from pytest_rukh._models.language.base import Completion, LanguageModel, Limits, Prompt, Request
from pytest_rukh._models.language.reasoning import answer_of
from pytest_rukh._suite.model_spec import ChessPrompt
from pytest_rukh._suite.sampling import Sampling

PROMPTS = {
    "pgn": ChessPrompt(text='[WhiteElo "{white_elo}"]\n[BlackElo "{black_elo}"]\n\n{moves}'),
    "uci": ChessPrompt(text="Moves: {moves}", notation="uci"),
    "karvonen": ChessPrompt(text=";{moves}", notation="compact"),
    "rukh-qwen": ChessPrompt(
        text='[WhiteElo "1800"] [BlackElo "1800"]\n{moves}',
        first_move='[WhiteElo "1800"] [BlackElo "1800"] {moves}',
    ),
    "chat": ChessPrompt(
        text="You play {side} in a game of chess.\nPosition (FEN): {fen}\n"
        "Choose a move. End your reply with `Final Answer: ` and the move in SAN.",
        answer_after="Final Answer:",
        max_tokens=512,
    ),
}
_CHAT_MARKUP = re.compile(r"<\||\[INST\]|<start_of_turn>")  # of a template written by hand
# A game with every kind of move that a prompt can spell, but for promotion.
_SAMPLE_GAME = "e2e4 e7e5 g1f3 b8c6 f1b5 a7a6 b5c6 d7c6 e1g1 d8d4 f3d4 f8b4"
_FIELD = re.compile(r"\{(\w+)\}")
_FIELDS = ("moves", "fen", "side", "white_elo", "black_elo", "legal_moves")


def _with_feedback(prompt: Prompt, failed: Sequence[Answer], marker: str | None) -> Prompt:
    """The prompt with a complaint about each illegal try. A bare game score has no room for it."""
    if isinstance(prompt, str):
        complaints = " ".join(map(_complaint, failed))
        return f"{complaints} Choose a legal move.\n\n{prompt}" if marker else prompt
    how = f"End your reply with `{marker} ` and the move." if marker else "Reply with the move."
    messages = list(prompt)
    for answer in failed:
        feedback = f"{_complaint(answer)} Choose a legal move. {how}"
        messages.append({"role": "assistant", "content": _said(answer)})
        messages.append({"role": "user", "content": feedback})
    return messages


def _said(answer: Answer) -> str:
    """A reply without its reasoning, as chat templates expect. Some servers refuse an empty one."""
    text = answer_of(answer.reply["text"]) if answer.reply else None
    return (text or "").strip() or "(no answer)"


def _complaint(answer: Answer) -> str:
    """What was wrong with a try. Listing the legal moves would mask the model."""
    text, _, verdict = answer.attempt
    if verdict == "illegal":
        return f"{text} is not a legal move in this position."
    if verdict == "ambiguous":
        return f"{text} is ambiguous: two pieces can make that move."
    if verdict == CUT_SHORT:
        return "Your reply was cut off before it gave a move."
    return "No move could be read from your reply."


def checked_prompt(prompt: str | ChessPrompt) -> ChessPrompt:
    if isinstance(prompt, str):
        if prompt not in PROMPTS:
            raise InputError(f"no prompt {prompt!r}; {suggest(prompt, PROMPTS)}")
        return PROMPTS[prompt]
    fields = set(_FIELD.findall(prompt.text + (prompt.first_move or "")))
    if field := min(fields - set(_FIELDS), default=None):
        raise InputError(f"the prompt has no field {{{field}}}; {suggest(field, _FIELDS)}")
    if not fields & {"moves", "fen"}:
        raise InputError("a prompt needs {moves} or {fen}")
    return prompt


@functools.lru_cache(maxsize=4096)
def _in_san(moves: tuple[str, ...]) -> tuple[chess.Board, tuple[str, ...]]:
    """The board after the moves, and their SAN. Cached in blocks, so that no game is replayed."""
    start = (len(moves) - 1) // 8 * 8 if moves else 0
    earlier, sans = _in_san(moves[:start]) if moves else (chess.Board(), ())
    board = earlier.copy(stack=False)
    return board, (*sans, *(board.san_and_push(chess.Move.from_uci(m)) for m in moves[start:]))


def _movetext(moves: tuple[str, ...], notation: str) -> str:
    if notation == "uci":
        return " ".join(moves)
    gap, sans = " " if notation == "pgn" else "", enumerate([*_in_san(moves)[1], ""])
    return " ".join(san if ply % 2 else f"{ply // 2 + 1}.{gap}{san}" for ply, san in sans).rstrip()


def render(prompt: ChessPrompt, position: Position) -> str:
    board = position.board

    def fill(field: re.Match[str]) -> str:
        match field[1]:
            case "moves":
                return _movetext(position.moves or (), prompt.notation)
            case "fen":
                return board.fen()
            case "side":
                return "White" if board.turn else "Black"
            case "legal_moves":
                return " ".join(_spelt(prompt, board, legal_moves(board)))
        return str(getattr(position, field[1]))

    text = prompt.first_move if position.moves == () and prompt.first_move else prompt.text
    return _FIELD.sub(fill, text).rstrip(" ")  # a last space would become a token of its own


def _spelt(prompt: ChessPrompt, board: chess.Board, moves: list[chess.Move]) -> list[str]:
    return [*map(chess.Move.uci if prompt.notation == "uci" else board.san, moves)]


class TextPlayer(Player):
    def __init__(self, model: LanguageModel, prompt: ChessPrompt, max_plies: int) -> None:
        self.model, self.prompt = model, prompt
        # A prompt that asks for a marked answer is an instruction, and an instruct model only
        # follows one inside its chat template.
        is_instruction = bool(prompt.answer_after) and not _CHAT_MARKUP.search(prompt.text)
        self.chats = model.prefers_chat or (model.has_chat_template and is_instruction)
        self.traits = Traits(
            needs_history="{moves}" in prompt.text,
            # After free text and a marker, the prompt alone does not give the moves' chances.
            distribution=model.gives_probabilities and not (prompt.answer_after or self.chats),
            masked="{legal_moves}" in prompt.text,
            repeatable=model.repeatable,
            max_plies=max_plies,
            games_at_once=model.slots or GAMES_AT_ONCE,
            parameters=model.parameters,
        )

    @functools.cached_property
    def flag(self) -> str | None:
        board, moves = chess.Board(), tuple(_SAMPLE_GAME.split())
        for uci in moves:
            board.push_uci(uci)
        request = self.request(Turn(Position(board, moves), random.Random(0)))
        if unknown := self.model.unknown_tokens(request):
            lost = f"{unknown} <unk> or dropped in a sample of {len(moves)} plies"
            return f"its tokenizer cannot spell the prompt ({lost}): set a `prompt` that it knows"
        return None

    def request(self, turn: Turn) -> Request:
        text = render(self.prompt, turn.position)
        chat = [{"role": "user", "content": text}]
        return Request(chat if self.chats else text, turn.rng, turn.game)

    def answer(self, turns: Sequence[Turn], sampling: Sampling) -> list[Answer]:
        return self._ask(turns, [self.request(turn) for turn in turns], sampling)

    def retry(self, failed: Sequence[Sequence[Answer]], sampling: Sampling) -> list[Answer]:
        turns, requests = [answers[0].turn for answers in failed], []
        for turn, answers in zip(turns, failed, strict=True):
            request = self.request(turn)
            prompt = _with_feedback(request.prompt, answers, self.prompt.answer_after)
            requests.append(request._replace(prompt=prompt))
        return self._ask(turns, requests, sampling)

    def _ask(
        self, turns: Sequence[Turn], requests: Sequence[Request], sampling: Sampling
    ) -> list[Answer]:
        limits = Limits(self.prompt.max_tokens, crop=True)
        if not self.prompt.answer_after and not self.chats:
            limits = limits._replace(enough=answer_has_ended)
        completions = self.model.complete(requests, sampling, limits)
        attempts, questions = [], []
        for turn, request, reply in zip(turns, requests, completions, strict=True):
            board = turn.position.board.copy(stack=False)
            attempts.append(self._attempt(board, reply))
            questions.append(Question(request, board, is_answered=bool(attempts[-1].move)))
        rankings = None
        if self.traits.distribution:
            rankings = Rankings(self.model, self._words, questions)
        given = enumerate(zip(turns, attempts, completions, strict=True))
        return [_TextAnswer(*one, rankings, number) for number, one in given]

    def _attempt(self, board: chess.Board, reply: Completion) -> Attempt:
        marker = self.prompt.answer_after
        if reply.refused:
            return Attempt("", None, REFUSED)
        if not marker and not self.chats:
            return read_text(board, reply.text, finished=reply.finished)
        answer = answer_of(reply.text)
        # A reply that was cut off might have gone on to change its mind.
        if answer is None or (marker and not reply.finished):
            return Attempt(reply.text[-40:], None, CUT_SHORT)
        if marker:
            return read_final(board, answer, marker)
        return read_text(board, bare_move(answer), finished=reply.finished)

    def _words(self, question: Question, moves: list[chess.Move]) -> list[str]:
        text = question.request.prompt
        assert isinstance(text, str)
        is_compact = self.prompt.notation == "compact"
        joined = text[-1:] in ("", "\n") or (is_compact and text.endswith("."))
        gap = "" if joined else " "
        return [gap + word for word in _spelt(self.prompt, question.board, moves)]

    def for_games(self, count: int) -> "TextPlayer":
        player = copy.copy(self)
        player.model = self.model.for_slots(count)
        return player

    def close(self) -> None:
        self.model.close()


class _TextAnswer(Answer):
    """A language model's answer, which is ``number`` among the ``rankings`` if it has any."""

    def __init__(
        self,
        turn: Turn,
        attempt: Attempt,
        reply: Completion,
        rankings: Rankings | None,
        number: int,
    ) -> None:
        super().__init__(turn, attempt)
        self._rankings, self._number = rankings, number
        self.reply = Reply(text=reply.text, finished=reply.finished)
        if reply.reasoning:
            self.reply["reasoning"] = reply.reasoning
        if reply.cropped:
            self.reply["cropped"] = True

    def legal_logits(self) -> dict[chess.Move, float] | None:
        return self._rankings.log_probs(self._number) if self._rankings else None

    def intended(self, sampling: Sampling) -> chess.Move | None:
        if self.attempt.move or not self._rankings:
            return self.attempt.move
        try:
            return self._rankings.choice(self._number, sampling, self.turn.rng)
        except NotApplicable:  # a gateway may hide its server's tokenizer; the game goes on
            return None

    def top(self, count: int) -> list[str] | None:
        """The model's own answer first, so that top-3 always contains top-1."""
        if (ranked := super().top(count)) is None or not self.attempt.move:
            return ranked
        return list(dict.fromkeys([self.attempt.move.uci(), *ranked]))[:count]
