"""Before any work: read the suite's games, puzzles and positions, and account for them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_rukh._chess.data.drawn_games import DrawnGame, clock_before, mover_rating
from pytest_rukh._chess.evals.accuracy import Accuracy
from pytest_rukh._chess.suite_data import SuiteData
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._evals.declarations import Preparation
from pytest_rukh._suite.suite import Positions, Suite

_NO_COINCIDENCE = 40  # plies


def prepare_data(preparation: Preparation) -> None:
    suite, data = preparation.context.suite, SuiteData.of(preparation.context)
    instrument = preparation.instrument
    if suite.positions.equal_bands:
        _check_equal_bands(suite)
    if suite.data.games:
        _prepare_games(preparation)
    if suite.data.puzzles:
        puzzles = data.puzzles()
        instrument["puzzles"] = fingerprint = digest(puzzles["puzzles"])[:16]
        _account_for(preparation, "puzzles", fingerprint, {**puzzles["provenance"]})
    if suite.data.positions:
        posed = data.positions()
        instrument["test_positions"] = fingerprint = digest(posed["positions"])[:16]
        _account_for(preparation, "positions", fingerprint, {**posed["provenance"]})


def _check_equal_bands(suite: Suite) -> None:
    bands, count = suite.evals.settings("accuracy", Accuracy).bands, suite.positions.count
    if not bands:
        raise InputError("positions.equal_bands needs evals.accuracy.bands")
    if count == "all" or count < len(bands):
        raise InputError(f"positions.equal_bands needs a `count` of {len(bands)} or more")


def _prepare_games(preparation: Preparation) -> None:
    suite = preparation.context.suite
    draw = SuiteData.of(preparation.context).draw(suite.seed)
    games = draw["games"]
    account: dict[str, Any] = {
        **draw["provenance"],
        "positions": sum(len(game["plies"]) for game in games),
        "unrated": sum(None in (game["white_elo"], game["black_elo"]) for game in games),
    }
    if suite.positions.min_clock_s is not None:
        clocks = [clock_before(game, ply) for game in games for ply in game["plies"]]
        account["without_clock"] = clocks.count(None)
    account["remarks"] = list(_remarks(suite.positions, account))
    preparation.instrument["games"] = fingerprint = draw["fingerprint"][:16]
    preparation.instrument["positions"] = _drawn_how(suite)
    _account_for(preparation, "games", fingerprint, account)
    preparation.notices += _too_few(suite, games)
    long_games = [tuple(game["moves"]) for game in games if len(game["moves"]) >= _NO_COINCIDENCE]
    if copies := len(long_games) - len(set(long_games)):
        notice = f"{copies:,} of the games drawn are copies of others, so intervals are too narrow."
        preparation.notices.append(notice)


def _drawn_how(suite: Suite) -> object:
    """The count with any filters, so that a run with one never compares with a run without."""
    positions = suite.positions
    if not (filters := positions.filters()):
        return positions.count
    if positions.equal_bands:
        filters["equal_bands"] = suite.evals.settings("accuracy", Accuracy).model_dump()
    return {"count": positions.count, **filters}


def _remarks(positions: Positions, account: dict[str, Any]) -> Iterator[str]:
    if positions.min_ply == 0:
        yield "every ply counts, the first included"
    elif positions.min_ply == 1:
        yield "White's first move does not count"
    else:
        yield f"the first {positions.min_ply} plies of each game do not count"
    if positions.min_clock_s is not None:
        yield f"moves made with {positions.min_clock_s:g} s or less do not count"
        if without := account["without_clock"]:
            yield f"no clock is recorded for {without} of the positions, which were kept"
    if positions.equal_bands:
        yield "drawn to fill each band of ratings equally"


def _too_few(suite: Suite, games: Sequence[DrawnGame]) -> list[str]:
    asked = suite.positions.count
    if asked == "all":
        return []
    if suite.positions.equal_bands:
        accuracy = suite.evals.settings("accuracy", Accuracy)
        share = asked // len(accuracy.bands)
        sizes = Counter(accuracy.band_of(mover_rating(game, game["plies"][0])) for game in games)
        short = [f"{band} has {sizes[band]:,}" for band in accuracy.bands if sizes[band] < share]
        start = f"The games cannot give every band {share:,} positions, one a game"
        return [f"{start}: {', '.join(short)}."] if short else []
    if len(games) == asked:
        return []
    return [
        f"The games give {len(games):,} of the {asked:,} positions asked for, one a game; "
        "`positions: all` takes every ply."
    ]


def _account_for(
    preparation: Preparation, kind: str, fingerprint: str, account: dict[str, Any]
) -> None:
    declared = preparation.context.suite.data
    account["file"] = SuiteData.of(preparation.context).path(kind).name
    account |= declared.model_dump(include={"synthetic", "origin", "licence"}, exclude_none=True)
    account["fingerprint"] = fingerprint
    preparation.data[kind] = account
