import json
from itertools import combinations

import numpy as np
import pytest
from pytest import approx
from scipy import optimize
from support import command

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.stats.rating.rating_list import Meeting, rating_list


def games(first, second, wins=0, draws=0, losses=0):
    scores = [1] * wins + [0.5] * draws + [0] * losses
    return [Meeting(first, second, (score,)) for score in scores]


def expected(advantage):
    return 1 / (1 + 10 ** (-advantage / 400))


ODDS_OF_THREE = games("A", "B", 30, 0, 10) + games("B", "C", 20, 20, 0) + games("A", "C", 36, 0, 4)


def test_consistent_odds_give_their_gaps():
    found = rating_list(ODDS_OF_THREE, {"C": 1000}, 0)
    assert [s.rating.value for s in found.values()] == approx([1381.70, 1190.85, 1000], abs=0.01)
    assert found["C"].rating == (1000, 1000, 1000)
    assert found["C"].against["B"] == {"wins": 0, "draws": 20, "losses": 20}
    assert (found["A"].points, found["A"].games) == (66, 80)
    centred = rating_list(ODDS_OF_THREE, {}, 0)
    assert [s.rating.value for s in centred.values()] == approx([190.85, 0, -190.85], abs=0.01)
    assert rating_list(ODDS_OF_THREE[::-1], {}, 0) == centred


def test_inconsistent_results_are_fitted_as_a_general_optimiser_fits_them():
    played = games("A", "B", 7, 2, 1) + games("B", "C", 5, 1, 9) + games("C", "D", 40, 3, 1)
    played += games("A", "D", 3, 0, 2) + games("A", "C", 0, 1, 4)

    def surprise(free):
        elo = {"A": 1500, "B": free[0], "C": free[1], "D": 1200}
        chances = np.array([expected(elo[game.first] - elo[game.second]) for game in played])
        scores = np.array([game.scores[0] for game in played])
        return -(scores * np.log(chances) + (1 - scores) * np.log(1 - chances)).sum()

    best = optimize.minimize(surprise, [1500, 1500], method="Nelder-Mead").x
    found = rating_list(played, {"A": 1500, "D": 1200}, 0)
    assert [found[name].rating.value for name in "BC"] == approx(best, abs=0.01)


def test_players_without_a_rating_get_a_bound_or_a_reason():
    played = games("A", "B", 5, 0, 5) + games("champion", "A", 40) + games("A", "weak", 40)
    played += games("weak", "weak too", 3, 0, 3) + games("far", "away", 2, 1, 2)
    found = rating_list(played, {"A": 1500}, 0)
    # Forty wins have chance 2.5 % where each has 0.912, which is 406 Elo.
    assert found["champion"].rating == (None, approx(1906, abs=0.5), None)
    assert found["weak"].rating == (None, None, approx(1094, abs=0.5))
    assert found["weak too"].rating.high > found["weak"].rating.high
    assert found["B"].rating.value == approx(1500) and found["B"].reason is None
    assert found["far"].rating == (None, None, None)
    reasons = [found[name].reason for name in ("champion", "weak", "far")]
    assert "won every game" in reasons[0] and "its group lost" in reasons[1]
    assert "no chain of results" in reasons[2]
    assert next(iter(found)) == "champion"


def test_a_chain_of_sweeps_has_only_bounds_also_without_an_anchor():
    played = games("A", "B", 500) + games("B", "C", 500) + games("C", "D", 500)
    found = rating_list(played, {"D": 0}, 0)
    lows = [found[name].rating.low for name in "CBA"]
    assert 800 < lows[0] < lows[1] < lows[2]
    assert all(standing.rating.value is None for standing in rating_list(played, {}, 0).values())


def test_equal_results_still_have_an_interval():
    low, high = rating_list([Meeting("A", "B", (1, 0))] * 10, {"A": 0}, 0)["B"].rating[1:]
    assert low < -40 and high > 40


@pytest.mark.slow
def test_intervals_cover_the_truth_when_openings_favour_a_colour():
    rng, covered, biases = np.random.default_rng(1), [], np.linspace(-250, 250, 11)

    def scores(advantage):
        due, luck = expected(advantage), rng.random(len(advantage))
        drawn = 0.6 * due * (1 - due)
        return (luck < due - drawn / 2) / 2 + (luck < due + drawn / 2) / 2

    for run in range(400):
        strengths = dict(zip("ABCD", rng.uniform(0, 300, 4), strict=True))
        played, due = [], []
        for a, b in combinations(strengths, 2):
            edge, openings = strengths[a] - strengths[b], rng.choice(biases, 25)
            pairs = zip(scores(edge + openings), scores(edge - openings), strict=True)
            played += [Meeting(a, b, pair) for pair in pairs]
            due.append((a, b, expected(edge + biases).mean()))
        truth = ratings_that_expect(due)
        found = rating_list(played, {"A": 0}, run)
        covered += [found[n].rating.low <= truth[n] <= found[n].rating.high for n in "BCD"]
    print(f"rating list: {np.mean(covered):.2%}")
    assert 0.93 <= np.mean(covered) <= 0.97


def ratings_that_expect(due):
    def surplus(free):
        elo, total = dict(zip("ABCD", [0, *free], strict=True)), dict.fromkeys("ABCD", 0)
        for a, b, score in due:
            total[a] += score - expected(elo[a] - elo[b])
            total[b] -= score - expected(elo[a] - elo[b])
        return [total[name] for name in "BCD"]

    return dict(zip("BCD", optimize.fsolve(surplus, [0, 0, 0]), strict=True))


def test_too_many_players_are_refused():
    with pytest.raises(InputError, match="at most 200 players"):
        rating_list([Meeting("A", str(number), (1,)) for number in range(200)], {}, 0)


@pytest.fixture
def pgn(tmp_path):
    results = {1: "1-0", 0.5: "1/2-1/2", 0: "0-1", None: "*"}
    played = [*ODDS_OF_THREE, *games("x=y", "A", 3), Meeting("A", "B", (None,))]
    text = "".join(
        f'[White "{white}"]\n[Black "{black}"]\n[Result "{results[score]}"]\n\n{results[score]}\n\n'
        for white, black, [score] in [*played, Meeting("?", "A", (1,))]
    )
    (tmp_path / "list.pgn").write_text(text)
    return tmp_path / "list.pgn"


@pytest.mark.slow
def test_rate_lists_everyone_in_a_file_without_elo_tags(pgn, capsys):
    status, printed = command(capsys, "rate", pgn, "--anchor", "B=1500", "--json")
    found = json.loads(printed)
    elos = {name: rating["elo"] for name, rating in found["ratings"].items()}
    assert elos == approx({"x=y": None, "A": 1690.85, "B": 1500, "C": 1309.15}, abs=0.01)
    assert status == 0 and found["skipped"] == {"unfinished": 1, "a player has no name": 1}
    printed = command(capsys, "rate", pgn, "--anchor", "x=y=2000")[1]
    assert "2000 (anchor)" in printed and "+30 =0 -10" in printed and "upper bound" in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--anchor", "B"], "expected NAME=ELO"),
        (["--anchor", "B=nan"], "expected NAME=ELO"),
        (["--anchor", "b=1500"], "'b' finished no game"),
        (["--anchor", "B=1", "--anchor", "B=2"], "two ratings"),
        (["--anchor", "B=1500", "--player", "A"], "leave out --player"),
        (["--against", "B"], "needs --player"),
    ],
)
def test_rate_names_a_wrong_option(pgn, capsys, words, message):
    status, printed = command(capsys, "rate", pgn, *words)
    assert status == 4 and message in printed
