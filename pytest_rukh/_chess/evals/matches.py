"""Head-to-head matches: each opening once with each colour."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from pytest_rukh._chess.chess_model import ChessModel
from pytest_rukh._chess.data.books import Opening
from pytest_rukh._chess.games import scoresheet
from pytest_rukh._chess.games.loop import Pairing, Side, play
from pytest_rukh._chess.games.openings import openings_for
from pytest_rukh._chess.games.rule_notes import rule_notes, with_the_rule
from pytest_rukh._chess.games.scoresheet import WrittenGame
from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._core.results import about as tables
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.stats.rating import match as sprt
from pytest_rukh._core.stats.rating.match import games_needed, summarize, tally
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._core.store.jobs import Job, growing_shards
from pytest_rukh._evals.declarations import Eval, Metric, Part, Preparation, bundled_tests
from pytest_rukh._models.context import RunContext
from pytest_rukh._suite.eval_settings import Match, Sprt
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite


def describe_counts(counts: Sequence[int]) -> dict[str, Any]:
    summary = summarize(counts)
    edges = [10, 20, 50, 100]
    return {
        "score": summary.score,
        "los": summary.los,
        "normalized_elo": summary.normalized_elo._asdict(),
        "pentanomial" if len(counts) == 5 else "trinomial": list(counts),
        "games_needed": {str(edge): games_needed(edge) for edge in edges},
    }


def _pair_scores(games: Sequence[WrittenGame]) -> list[float]:
    return [(a["score"] + b["score"]) / 2 for a, b in zip(games[::2], games[1::2], strict=True)]


def _sequential(scores: Sequence[float], test: Sprt, start: int) -> dict[str, Any]:
    """The test after each whole pair from ``start`` on, up to the first that decides it."""
    lower, upper = sprt.bounds(test.alpha, test.beta)
    counts, llr, pairs = tally(scores[:start], pairs=True), 0.0, start
    while pairs < len(scores) and lower < llr < upper:
        counts[round(4 * scores[pairs])] += 1
        llr = sprt.log_likelihood_ratio(counts, test.elo0, test.elo1, test.model)
        pairs += 1
    accepted = "H1" if llr >= upper else "H0" if llr <= lower else None
    outcome = {"llr": llr, "bounds": [lower, upper], "accepted": accepted, "pairs": pairs}
    return test.model_dump() | outcome


class Schedule(NamedTuple):
    """The games of a match as jobs, in order, and the book's entries that were passed over."""

    jobs: list[Job[list[WrittenGame]]]
    sizes: list[int]
    openings: list[Opening]
    passed_over: list[str]


def schedule(
    model: ChessModel, rival: ChessModel, samplings: Sequence[Sampling], settings: Match
) -> Schedule:
    context, samplings = model.context, [sampling.canonical() for sampling in samplings]
    # Generated openings need no model, so one worker draws them while the others load it.
    needs_history = not settings.openings or any(one.traits.needs_history for one in (model, rival))
    openings, passed_over = openings_for(context, settings, model.seed, needs_history=needs_history)
    max_plies = min(model.traits.max_plies, rival.traits.max_plies)
    if (longest := max(len(opening["moves"]) for opening in openings)) > max_plies / 2:
        raise MeasurementError(f"an opening has {longest} plies, and games stop at {max_plies}")
    pairings = [
        Pairing(f"{model.seed}/match/{number}/{white}", white, tuple(o["moves"]), o["fen"])
        for number, o in enumerate(openings)
        for white in (True, False)
    ]

    def play_shard(shard: list[Pairing]) -> list[WrittenGame]:
        sides = Side(model.player, samplings[0]), Side(rival.player, samplings[1])
        return scoresheet.written(play(shard, *sides, model.stockfish.engine))

    key = {"samplings": [s.model_dump() for s in samplings], "engine": model.stockfish.job_key}
    size = min(model.traits.games_at_once, rival.traits.games_at_once)
    shards = [pairings[2 * p.start : 2 * p.stop] for p in growing_shards(len(openings), size // 2)]
    jobs = [
        model.job(functools.partial(play_shard, s), versus=rival, match=s, **key) for s in shards
    ]
    return Schedule(jobs, [*map(len, shards)], openings, passed_over)


def match(model: ChessModel, sampling: Sampling, settings: Match) -> Result:
    context, store = model.context, model.context.store
    rival = model.other(settings.b.partition("@")[0])
    samplings = [sampling, context.suite.rival_sampling(model.name, sampling, settings.b)]
    jobs, sizes, openings, passed_over = schedule(model, rival, samplings, settings)
    games: list[WrittenGame] = []
    details: dict[str, Any] = {"openings_passed_over": passed_over}
    for shard in store.one_by_one(jobs) if settings.sprt else store.largest_first(jobs, sizes):
        tested = len(games) // 2
        games += shard
        if settings.sprt:
            details["sprt"] = _sequential(_pair_scores(games), settings.sprt, tested)
            if details["sprt"]["accepted"]:
                del games[2 * details["sprt"]["pairs"] :]
                break
    played_under = {
        "samplings": [one.canonical().model_dump() for one in samplings],
        "engine": model.stockfish.identity,
    }
    method = digest([openings, played_under, settings.sprt and settings.sprt.model_dump()])[:12]
    result = _result(games, settings, details, method, repeatable=rival.traits.repeatable)
    result = with_the_rule(result, model, result.details["a"])
    rivals_notes = rule_notes(rival, result.details["b"])
    return dataclasses.replace(result, notes=[*result.notes, *rivals_notes])


def repetition_notes(games: Sequence[WrittenGame]) -> list[str]:
    repeated = sum(game["ending"] == "repetition" for game in games)
    if repeated <= len(games) / 2:
        return []
    return [f"{repeated} games were drawn by repetition, which hides any difference"]


def _result(
    games: list[WrittenGame],
    settings: Match,
    details: dict[str, Any],
    method: str,
    *,
    repeatable: bool,
) -> Result:
    scores = _pair_scores(games)
    counts = tally(scores, pairs=True)
    estimate = summarize(counts).elo
    names = (settings.a, settings.b if settings.b != settings.a else f"{settings.b} (b)")
    chosen = {"a": scoresheet.proposals(games), "b": scoresheet.proposals(games, measured=False)}
    notes = scoresheet.rescue_notes(dict(zip(names, chosen.values(), strict=True)))
    notes += repetition_notes(games)
    if test := details.get("sprt"):
        outcome = f"accepted {test['accepted']}" if test["accepted"] else "undecided"
        notes.append(f"SPRT {outcome}; after a sequential test this is no fixed-length interval")
    sheets = [scoresheet.evidence(game) for game in games]
    return Result(
        estimate,
        len(games),
        "games",
        "match",
        items=[
            Item(str(n + 1), s, None, {"games": sheets[2 * n : 2 * n + 2]})
            for n, s in enumerate(scores)
        ],
        details=describe_counts(counts) | scoresheet.counts(games) | chosen | details,
        reason=scoresheet.bound_reason(estimate),
        notes=notes,
        repeatable=repeatable,
        method=method,
        pgn="".join(scoresheet.pgn(g, "match", n // 2 + 1, names) for n, g in enumerate(games)),
    )


def _matches_in(suite: Suite) -> list[Match]:
    """The matches that are listed, and one for each export against its source."""
    matches = list(suite.evals.matches)
    parity = suite.data.games and suite.evals.settings_of("parity")
    listed = {(match.a, match.b) for match in matches}
    for name, spec in suite.models.items():
        if parity and parity.games and spec.export_of and (name, spec.export_of) not in listed:
            matches.append(Match(a=name, b=spec.export_of, games=parity.games))
    return sorted(matches, key=lambda match: (match.a, match.b))


def _matches_of(context: RunContext, model: str, sampling: str) -> list[Part]:
    suite = context.suite
    own = [one for one in _matches_in(suite) if (model, sampling) in suite.sides(one.a)]
    return [Part(one.b, one, whole=True) for one in own]


def _check_they_can_meet(suite: Suite, match: Match) -> None:
    """A side that names no sampling plays under the other side's."""
    (a, _, named), b = match.a.partition("@"), match.b.partition("@")[0]
    if a != b and suite.models[a].starts_a_server and suite.models[b].starts_a_server:
        raise InputError(f"{a} and {b} cannot meet: servers are started one at a time")
    for sampling in [named] if named else suite.sampling_names(a):
        if b == match.b and sampling not in suite.sampling_names(b):
            advice = f"write {b}@{suite.sampling_names(b)[0]}"
            raise InputError(f"{b} has no {sampling} row to play {a}; {advice}")


def _prepare(preparation: Preparation) -> None:
    context, suite = preparation.context, preparation.context.suite
    rows = [(row, one.b) for one in _matches_in(suite) for row in suite.sides(one.a)]
    if len(set(rows)) < len(rows):
        raise InputError("evals.matches lists the same two sides twice")
    for one in _matches_in(suite):
        _check_they_can_meet(suite, one)
        if one.openings:
            openings_for(context, one, suite.seed, needs_history=False)


EVAL = Eval(
    "matches",
    bundled_tests("test_strength.py"),
    [
        Metric(
            "match.*",
            "By how many Elo does it lead this opponent?",
            title="Match against {}",
            order=1100,
            table=tables.MATCHES,
            line="{}",
            column="Elo",
        )
    ],
    needs=["engine"],
    controls=False,
    version=1,
    in_suite=lambda suite: bool(_matches_in(suite)),
    parts={"rukh_match": _matches_of},
    prepare=_prepare,
    settings_in_edition=False,
)
