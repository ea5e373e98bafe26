"""Finished games as PGN and as items, and what is worth counting in them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import chess

from pytest_rukh._chess.games.loop import Game, Rescue
from pytest_rukh._chess.players.batches import in_batches
from pytest_rukh._core.stats.intervals import Estimate, wilson

RESCUE_LIMIT = 0.01
_WORDS_A_LINE = 12


class WrittenGame(Game):
    """A game with its moves in SAN. That is slow to make, so it is made once, in the job."""

    movetext: str


def _comment(text: str) -> str:
    """A PGN comment, which a model's text can neither close nor put a command in."""
    return "{" + re.sub(r"[^\w <>:#+=/.,-]", "?", text) + "}"


def movetext(moves: Sequence[str], fen: str | None = None, notes: Mapping[int, str] = {}) -> str:
    board, words = chess.Board(fen or chess.STARTING_FEN), []
    for ply, uci in enumerate(moves):
        if board.turn or not ply or ply - 1 in notes:
            words.append(f"{board.fullmove_number}{'.' if board.turn else '...'}")
        words.append(board.san_and_push(chess.Move.from_uci(uci)))
        if ply in notes:
            words.append(_comment(notes[ply]))
    if len(moves) in notes:
        words.append(_comment(notes[len(moves)]))
    return "\n".join(map(" ".join, in_batches(words, _WORDS_A_LINE)))


def pgn_text(tags: Mapping[str, object], moves: str) -> str:
    """One game. The seven tags that every game must have come first, unknown unless given."""
    roster = dict.fromkeys(("Event", "Site", "Date", "Round", "White", "Black"), "?")
    all_tags = {**roster, "Date": "????.??.??", "Result": "*", **tags}
    header = "".join(f'[{tag} "{_escaped(value)}"]\n' for tag, value in all_tags.items())
    return f"{header}\n{moves} {all_tags['Result']}\n\n"


def _escaped(value: object) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    return re.sub(r'(["\\])', r"\\\1", text)


def written(games: Sequence[Game]) -> list[WrittenGame]:
    return [{**g, "movetext": movetext(g["moves"], g["fen"], _notes(g))} for g in games]


def _notes(game: Game) -> dict[int, str]:
    """Comments on illegal tries, by ply. A forfeit's is at the move that was never made."""
    notes = {}
    for refused in game.get("refused", ()):
        outcome = "forfeit" if refused["ply"] == len(game["moves"]) else "asked again"
        notes[refused["ply"]] = f"{outcome}, {refused['verdict']}: {refused['text']}"
    return notes | {r["ply"]: f"rescued, {r['verdict']}: {r['text']}" for r in game["rescues"]}


def turned(game: WrittenGame) -> WrittenGame:
    """The same game from the other side."""
    return {**game, "white": not game["white"], "score": 1 - game["score"]}


def pgn(
    game: WrittenGame, event: str, round_: int, names: Sequence[str], **opponent: object
) -> str:
    """One game as PGN. ``names`` has the measured side first; ``opponent`` gives tags like Elo."""
    white, black = names if game["white"] else reversed(names)
    white_score = game["score"] if game["white"] else 1 - game["score"]
    result = {0: "0-1", 0.5: "1/2-1/2", 1: "1-0"}[white_score]
    tags: dict[str, object] = {"Event": event, "Round": round_}
    tags |= {"White": white, "Black": black, "Result": result}
    tags |= {("Black" if game["white"] else "White") + tag: v for tag, v in opponent.items()}
    tags |= {"SetUp": 1, "FEN": game["fen"]} if game["fen"] else {}
    tags["Termination"] = termination(game["ending"])
    return pgn_text(tags, game["movetext"])


def termination(ending: str) -> str:
    """An ending in the words of PGN's Termination tag."""
    return {"adjudicated": "adjudication", "forfeit": "rules infraction"}.get(ending, "normal")


def evidence(game: Game) -> dict[str, Any]:
    sheet = {
        "moves": " ".join(game["moves"]),
        "start": game["fen"],
        "colour": "white" if game["white"] else "black",
        "score": game["score"],
        "ending": game["ending"],
        "rescued_plies": [rescue["ply"] for rescue in game["rescues"]],
    }
    return sheet | {key: value for key, value in game.items() if key in ("refused", "replies")}


def _parity(game: Game, *, measured: bool) -> int:
    """0 if that side moves at the even plies, counted from 0, and else 1."""
    black_starts = bool(game["fen"] and " b " in game["fen"])
    return int((game["white"] != measured) != black_starts)


def _illegal_tries(game: Game, *, measured: bool) -> list[Rescue]:
    tries = [*game["rescues"], *game.get("refused", ())]
    return [one for one in tries if one["ply"] % 2 == _parity(game, measured=measured)]


def proposals(games: Sequence[Game], *, measured: bool = True) -> dict[str, Any]:
    """How many moves one side chose, and what became of its illegal tries."""
    moves, forfeits, verdicts = 0, 0, Counter[str]()
    for game in games:
        parity = _parity(game, measured=measured)
        forfeits += game["ending"] == "forfeit" and len(game["moves"]) % 2 == parity
        moves += sum(ply % 2 == parity for ply in range(game["opening_plies"], len(game["moves"])))
        verdicts.update(r["verdict"] for r in game["rescues"] if r["ply"] % 2 == parity)
    illegal = [len(_illegal_tries(game, measured=measured)) for game in games]
    legal_games = wilson(illegal.count(0) / len(games), len(games)) if games else Estimate(None)
    return {
        "moves": moves,
        "rescued": verdicts.total(),
        "rescued_by_cause": dict(verdicts),
        "illegal": sum(illegal),
        "forfeits": forfeits,
        "games_without_illegal": legal_games._asdict() | {"n": len(games)},
    }


def counts(games: Sequence[Game]) -> dict[str, int]:
    scores = Counter(game["score"] for game in games)
    return {
        "wins": scores[1],
        "draws": scores[0.5],
        "losses": scores[0],
        "adjudicated": sum(game["ending"] == "adjudicated" for game in games),
        "distinct_games": len({(game["fen"], *game["moves"]) for game in games}),
    }


def rescue_notes(chosen_by: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """A warning if many moves were rescued, from the `proposals` of each named player."""
    shares = [
        f"{chosen['rescued'] / chosen['moves']:.1%} of {name}'s moves"
        for name, chosen in chosen_by.items()
        if chosen["rescued"] > RESCUE_LIMIT * chosen["moves"]
    ]
    if not shares:
        return []
    return [f"the Elo partly reflects replaced illegal moves: {' and '.join(shares)} were rescued"]


def bound_reason(estimate: Estimate) -> str | None:
    if estimate.value is None:
        outcome = "won" if estimate.high is None else "lost"
        return f"every game was {outcome}, which gives only a bound"
    return "so few games went the other way that one end is open" if None in estimate else None
