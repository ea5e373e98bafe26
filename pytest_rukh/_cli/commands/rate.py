"""``pytest-rukh rate``: a ladder's fit, a match's, or a rating list, from any PGN file's tags."""

import json
import math
import shutil
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._chess.data.pgn_results import (
    GameResult,
    is_anonymous,
    meetings_of,
    player_name,
    read_results,
    why_unusable,
)
from pytest_rukh._chess.evals.elo import ladder_reason
from pytest_rukh._chess.evals.matches import describe_counts
from pytest_rukh._chess.games.scoresheet import bound_reason
from pytest_rukh._core.errors import InputError, suggest
from pytest_rukh._core.stats.intervals import Estimate
from pytest_rukh._core.stats.rating import ladder, match
from pytest_rukh._core.stats.rating.even_point import even_point
from pytest_rukh._core.stats.rating.rating_list import Standing, Tally, rating_list
from pytest_rukh._render.layout import Block, Grid, Heading, printable
from pytest_rukh._render.terminal import blocks_text
from pytest_rukh._report.numbers import with_interval
from pytest_rukh._suite.fields import encoding_name

_MAX_ANCHOR, _MAX_CROSSTABLE = 10_000, 20
_TALLY = "+{wins} ={draws} -{losses}"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("games", type=Path, metavar="GAMES.pgn")
    parser.add_argument(
        "--anchor",
        action="append",
        default=[],
        metavar="NAME=ELO",
        help="fix this player's rating in the list of all players; may be repeated",
    )
    parser.add_argument("--player", metavar="NAME", help="rate one, by its opponents' Elo tags")
    parser.add_argument("--against", metavar="NAME", help="give the difference to this opponent")
    parser.add_argument(
        "--fit",
        choices=["rukh", "even-point"],
        help="of --player (default: even-point for a seeded ladder's games, otherwise rukh)",
    )
    parser.add_argument("--seed", type=int, default=42, help="of the bootstrap (default: 42)")
    parser.add_argument("--encoding", type=encoding_name, help="if not UTF-8 or Western European")
    parser.add_argument("--json", action="store_true")


def run(options: Namespace) -> None:
    if options.seed < 0:
        raise InputError("--seed cannot be negative")
    if options.fit and (options.against or options.player is None):
        raise InputError("--fit goes with --player, and not with --against")
    if options.player is None:
        if options.against:
            raise InputError("--against needs --player")
        _print_rating_list(options)
    elif options.anchor:
        raise InputError("--anchor belongs to the list of all players; leave out --player")
    else:
        _print_one_player(options)


def _print_rating_list(options: Namespace) -> None:
    anchors, skipped, games = _anchors(options.anchor), Counter[str](), []
    for game in read_results(options.games, None, options.encoding):
        why = "a player has no name" if is_anonymous(game) else why_unusable(game)
        if why:
            skipped[why] += 1
        else:
            games.append(game)
    try:
        standings = rating_list(meetings_of(games), anchors, options.seed)
    except InputError as error:
        raise InputError(f"{options.games}: {error}") from None
    if options.json:
        ratings = {name: _standing_fields(standing) for name, standing in standings.items()}
        print(json.dumps({"ratings": ratings, "games": len(games), "skipped": skipped}))
        return
    blocks = _blocks(standings) + [f"{count} left out: {why}" for why, count in skipped.items()]
    print(blocks_text(blocks, shutil.get_terminal_size().columns), end="")


def _anchors(given: Sequence[str]) -> dict[str, float]:
    anchors: dict[str, float] = {}
    for text in given:
        name, _, number = text.rpartition("=")
        try:
            elo = float(number)
        except ValueError:
            elo = math.nan
        if not name.strip() or not abs(elo) <= _MAX_ANCHOR:
            raise InputError(f"--anchor {text}: expected NAME=ELO, such as maia=1500")
        if anchors.setdefault(player_name(name), elo) != elo:
            raise InputError(f"--anchor gives {name!r} two ratings")
    return anchors


def _standing_fields(standing: Standing) -> dict[str, object]:
    return {
        "elo": standing.rating.value,
        "low": standing.rating.low,
        "high": standing.rating.high,
        "reason": standing.reason,
        "games": standing.games,
        "points": standing.points,
        "against": standing.against,
    }


def _blocks(standings: Mapping[str, Standing]) -> list[Block]:
    rows = []
    for name, standing in standings.items():
        rating = with_interval(standing.rating, "ladder")
        if standing.anchor:
            rating += " (anchor)"
        rows.append([name, rating, f"{standing.points:g}", str(standing.games)])
    blocks: list[Block] = [Grid(["player", "Elo (95 %)", "points", "games"], rows)]
    blocks += [f"{name}: {s.reason}." for name, s in standings.items() if s.reason]
    if not any(standing.anchor for standing in standings.values()):
        blocks.append("The ratings average 0; --anchor NAME=ELO sets their level.")
    if len(standings) <= _MAX_CROSSTABLE:
        cells = [
            [name, *(_cell(standing.against.get(opponent)) for opponent in standings)]
            for name, standing in standings.items()
        ]
        blocks += [Heading("Wins, draws and losses of each row"), Grid(["", *standings], cells)]
    return blocks


def _cell(tally: Tally | None) -> str:
    return _TALLY.format(**tally) if tally else ""


def _print_one_player(options: Namespace) -> None:
    player, skipped = player_name(options.player), Counter[str]()
    games = _games_of(options, player, skipped)
    if options.against:
        result = _in_match(games, player, player_name(options.against), skipped)
    else:
        result = _on_ladder(games, player, options, skipped)
    result["skipped"] = {why: count for why, count in skipped.items() if count}
    if options.json:
        print(json.dumps(result))
        return
    estimate = Estimate(result["elo"], result["low"], result["high"])
    elo = with_interval(estimate, "match" if options.against else "ladder")
    tally = f"{result['games']} games, {_TALLY.format(**result)}"
    print(printable(f"{player}: {elo} Elo from {tally}"))
    if result["reason"]:
        print(result["reason"])
    for why, count in result["skipped"].items():
        print(f"{count} left out: {why}")


def _games_of(options: Namespace, player: str, skipped: Counter[str]) -> list[GameResult]:
    path, games, names = options.games, [], set()
    for game in read_results(path, player, options.encoding):
        names |= {game.white, game.black}
        if player not in (game.white, game.black):
            continue
        if why := why_unusable(game):
            skipped[why] += 1
        else:
            games.append(game)
    if player not in names:
        raise InputError(f"{path}: no game of {player!r}; {suggest(player, sorted(names)[:200])}")
    return games


def _on_ladder(
    games: Sequence[GameResult], player: str, options: Namespace, skipped: Counter[str]
) -> dict[str, Any]:
    opponents, scores = [], []
    for game in games:
        elo = game.opponents_elo(player)
        # Zero is how many programs say "unknown", but a seeded rung may really be rated so.
        if elo is not None and (elo or game.is_for_even_point(player)):
            opponents.append(elo)
            scores.append(game.score_of(player))
        else:
            skipped["opponent has no Elo tag"] += 1
    if not scores:
        raise InputError(
            "no finished game has the opponent's Elo tag; --against and --anchor need none"
        )
    seeded_run = all(game.is_for_even_point(player) for game in games)
    fit = options.fit or ("even-point" if seeded_run else "rukh")
    if fit == "rukh":
        estimate = ladder.rating_estimate(opponents, scores, seed=options.seed)
    else:
        estimate = even_point(opponents, scores)
    return _fields(estimate, scores) | {"fit": fit, "reason": ladder_reason(estimate, scores)}


def _in_match(
    games: Sequence[GameResult], player: str, opponent: str, skipped: Counter[str]
) -> dict[str, Any]:
    met = [game for game in games if game.opponent_of(player) == opponent]
    if not met:
        known = suggest(opponent, {game.opponent_of(player) for game in games})
        raise InputError(f"no finished game against {opponent!r}; {known}")
    groups = [
        meeting.scores if meeting.first == player else [1 - score for score in meeting.scores]
        for meeting in meetings_of(met)
    ]
    pairs = [group for group in groups if len(group) == 2]
    counted = pairs or groups
    skipped["without the other half of its pair"] += len(groups) - len(counted)
    counts = match.tally([sum(group) / len(group) for group in counted], pairs=bool(pairs))
    scores = [score for group in counted for score in group]
    return _fields(match.summarize(counts).elo, scores) | describe_counts(counts)


def _fields(estimate: Estimate, scores: Sequence[float]) -> dict[str, Any]:
    losses, draws, wins = match.tally(scores, pairs=False)
    return {
        "elo": estimate.value,
        "low": estimate.low,
        "high": estimate.high,
        "games": len(scores),
        "wins": wins,
        "draws": draws,
        "losses": losses,
        "reason": bound_reason(estimate),
    }
