"""A round robin on paired openings, and all its players' ratings from one fit."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pytest_rukh._chess.chess_model import ChessModel, measured_by
from pytest_rukh._chess.data.pgn_results import TOURNAMENT_EVENT
from pytest_rukh._chess.evals.matches import repetition_notes, schedule
from pytest_rukh._chess.games import scoresheet
from pytest_rukh._chess.games.openings import openings_for
from pytest_rukh._chess.games.rule_notes import with_the_rule
from pytest_rukh._chess.games.scoresheet import WrittenGame
from pytest_rukh._core.errors import InputError, NotApplicable, suggest
from pytest_rukh._core.results.about import Chart
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.stats.rating.rating_list import MAX_PLAYERS, Meeting, Standing, rating_list
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._evals.declarations import Eval, Metric, Preparation, bundled_tests
from pytest_rukh._suite.eval_settings import Match
from pytest_rukh._suite.fields import DataFile, EvenGames, Names, Section
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.suite import Suite


class Tournament(Section):
    """The settings. Each two players play ``games``. A row is ``model`` or ``model@sampling``."""

    games: EvenGames = 100
    anchor: dict[str, float] = {}
    models: Names | None = None
    openings: DataFile | None = None

    def between(self, first: str, second: str) -> Match:
        return Match.model_construct(a=first, b=second, games=self.games, openings=self.openings)


class _Entrant(NamedTuple):
    label: str
    row: str  # always model@sampling
    model: str
    sampling: Sampling


@dataclass(frozen=True)
class _Played:
    """A finished tournament. ``games`` go by two labels, and are from the first one's side."""

    entrants: list[_Entrant]
    games: dict[tuple[str, str], list[WrittenGame]]
    standings: dict[str, Standing]


def _settings(suite: Suite) -> Tournament:
    return suite.evals.settings("tournament", Tournament)


def _named(suite: Suite, name: str) -> Iterator[_Entrant]:
    """The rows that a model, a series or ``model@sampling`` stands for."""
    wanted, _, sampling = name.partition("@")
    models = [model for model, spec in suite.models.items() if wanted in (model, spec.series)]
    if not models:
        raise InputError(f"evals.tournament: no model {wanted!r}; {suggest(wanted, suite.models)}")
    if sampling and sampling not in suite.sampling_names(models[0]):
        advice = suggest(sampling, suite.sampling_names(models[0]))
        raise InputError(f"evals.tournament: no sampling {sampling!r}; {advice}")
    for model in models:
        own = suite.samplings_of(model)
        for _, row in suite.sides(f"{model}@{sampling}"):
            in_full = f"{model}@{row}"
            yield _Entrant(model if len(own) == 1 else in_full, in_full, model, own[row])


def _entrants(suite: Suite) -> list[_Entrant]:
    """The players, sorted by label so that the order of the suite's models changes no game."""
    names = _settings(suite).models or suite.models
    found = {one.label: one for name in names for one in _named(suite, name)}
    return [found[label] for label in sorted(found)]


def _anchors(suite: Suite) -> dict[str, float]:
    anchors, playing = {}, _entrants(suite)
    for name, rating in _settings(suite).anchor.items():
        rows = [one.label for one in _named(suite, name) if one in playing]
        if len(rows) != 1:
            found = f"it stands for {', '.join(rows)}" if rows else "it is not among `models`"
            raise InputError(f"evals.tournament: the anchor {name!r} must be one player; {found}")
        anchors[rows[0]] = rating
    return anchors


def _play(model: ChessModel) -> _Played:
    suite = model.context.suite
    entrants = [one for one in _entrants(suite) if model.other(one.model).facts["traits"]]
    if len(entrants) < 2:
        raise NotApplicable("no other player of the tournament gives chess moves")
    jobs = {}
    for first, second in itertools.combinations(entrants, 2):
        sides = model.other(first.model), model.other(second.model)
        match = _settings(suite).between(first.label, second.label)
        planned = schedule(*sides, [first.sampling, second.sampling], match)
        jobs[first.label, second.label] = planned.jobs
    shards = iter(model.context.store.gather([job for own in jobs.values() for job in own]))
    games, meetings = {}, []
    for (one, other), own in jobs.items():
        played = [game for shard in itertools.islice(shards, len(own)) for game in shard]
        games[one, other], games[other, one] = played, [*map(scoresheet.turned, played)]
        for white, black in zip(played[::2], played[1::2], strict=True):
            meetings.append(Meeting(one, other, (white["score"], black["score"])))
    return _Played(entrants, games, rating_list(meetings, _anchors(suite), model.seed))


def _label_of(model: ChessModel, sampling: Sampling) -> str:
    if not model.facts["traits"]:
        raise NotApplicable("it gives no chess moves")
    for entrant in _entrants(model.context.suite):
        if (entrant.model, entrant.sampling) == (model.name, sampling):
            return entrant.label
    raise NotApplicable("it is not among the tournament's `models`")


def rating(model: ChessModel, sampling: Sampling) -> Result:
    label, anchors = _label_of(model, sampling), _anchors(model.context.suite)
    key = "tournament", model.seed, model.replica
    played = model.context.remember(key, lambda: _play(model))
    rivals = [one for one in played.entrants if one.label != label]
    games, items, sheets = list[WrittenGame](), [], []
    for rival in rivals:
        for number, game in enumerate(played.games[label, rival.label]):
            pair, evidence = number // 2 + 1, scoresheet.evidence(game) | {"against": rival.label}
            item_id, group = f"{rival.label}/{number + 1}", f"{rival.label}/{pair}"
            games.append(game)
            items.append(Item(item_id, game["score"], group, evidence))
            sheets.append(scoresheet.pgn(game, TOURNAMENT_EVENT, pair, (label, rival.label)))
    standing, chosen = played.standings[label], scoresheet.proposals(games)
    others = [model.other(rival.model) for rival in rivals]
    rows = {rival.label: rival.row for rival in rivals}
    details = {
        "against": standing.against,
        "gap_errors": {rows[name]: error for name, error in standing.gap_errors.items()},
    }
    result = Result(
        standing.rating,
        len(games),
        "games",
        "ladder",
        items=items,
        details={**details, **scoresheet.counts(games), **chosen},
        reason=standing.reason,
        notes=[
            _scale(anchors),
            *scoresheet.rescue_notes({label: chosen}),
            *repetition_notes(games),
        ],
        repeatable=all(other.traits.repeatable for other in others),
        # Without an anchor the scale is the players' mean, so it moves when they change.
        method=None if anchors else digest([one.label for one in played.entrants])[:12],
        pgn="".join(sheets),
    )
    return with_the_rule(result, model, chosen)


def _scale(anchors: dict[str, float]) -> str:
    if not anchors:
        return "with no anchor, the rated players average 0"
    return "anchored: " + ", ".join(f"{name} is set to {elo:g}" for name, elo in anchors.items())


def _prepare(preparation: Preparation) -> None:
    context = preparation.context
    suite, entrants = context.suite, _entrants(context.suite)
    if not 2 <= len(entrants) <= MAX_PLAYERS:
        raise InputError(f"evals.tournament takes 2 to {MAX_PLAYERS} rows, not {len(entrants)}")
    servers = sorted({one.model for one in entrants if suite.models[one.model].starts_a_server})
    if len(servers) > 1:
        pair = " and ".join(servers[:2])
        raise InputError(f"evals.tournament: {pair} cannot meet: servers are started one at a time")
    _anchors(suite)
    if _settings(suite).openings:
        openings_for(context, _settings(suite).between("", ""), suite.seed, needs_history=False)


def _applies(suite: Suite, _metric: str, model: str) -> bool:
    return any(entrant.model == model for entrant in _entrants(suite))


EVAL = Eval(
    "tournament",
    bundled_tests("test_tournament.py"),
    [
        Metric(
            "rating",
            "Which rating fits its games against all the other rows?",
            title="Rating",
            chart=Chart("crosstable", "against", "Crosstable"),
            order=32,
            table="Tournament",
            measure=measured_by(rating),
        )
    ],
    settings=Tournament,
    needs=["engine"],
    controls=False,
    version=1,
    applies=_applies,
    prepare=_prepare,
)
