"""The figures that chess papers report, each against a value that is worked out apart."""

import math
from collections import Counter

import chess
import numpy as np
import pytest
import scipy.stats
from support import GAMES, PUZZLES, shared, suite_keys, toy
from toys import INDEX, Grabber

from pytest_rukh import UCI_MOVES, Position, evaluate
from pytest_rukh._chess.data.epd import read_positions
from pytest_rukh._chess.data.puzzle_files import read_puzzles
from pytest_rukh._chess.engines.stockfish import Engine
from pytest_rukh._core.errors import InputError

RANDOM = {"builtin": "random"}
PAWNS = {chess.PAWN: 1, chess.KNIGHT: 3, chess.BISHOP: 3, chess.ROOK: 5, chess.QUEEN: 9}


def table_of(report, folder):
    return " ".join((report.save(folder / "report") / "table.md").read_text().split())


def softmax_of(model, fen):
    """Of each legal move, over the whole vocabulary."""
    board = chess.Board(fen)
    row = scipy.special.softmax(model.logits([Position(board)])[0])
    return {move.uci(): row[INDEX[move.uci()]] for move in board.legal_moves}


class Unrated(Grabber):
    """Its logits depend on the board alone, and it counts what it is asked."""

    asked = 0

    def logits(self, positions):
        self.asked += len(positions)
        return super().logits([Position(position.board) for position in positions])


class Uniform:
    vocabulary, needs_history = UCI_MOVES, False

    def logits(self, positions):
        return np.zeros((len(positions), len(UCI_MOVES)))


class Sure(Unrated):
    def logits(self, positions):
        rows = super().logits(positions)
        return np.where(rows == rows.max(axis=1, keepdims=True), 0, -np.inf)


class Mute:
    needs_history = False

    def moves(self, positions, sampling, rngs):
        return ["?"] * len(positions)


def test_log_loss_and_calibration_are_those_of_the_models_own_softmax():
    model = Unrated(illegal=0.2)
    report = evaluate(suite_keys({"likelihood": {}}), {"m": model})
    losses, bins = [], {}
    for item in report.records("log_loss"):
        chances, target = softmax_of(model, item.evidence["fen"]), item.evidence["target"]
        losses.append(-math.log(chances[target]))
        top = max(chances.values())
        bins.setdefault(int(10 * top), []).append((chances[target] == top) - top)
    assert report.get("log_loss").value == pytest.approx(np.mean(losses), rel=1e-5)
    assert report.get("perplexity").value == pytest.approx(math.exp(np.mean(losses)), rel=1e-5)
    error = sum(abs(sum(misses)) for misses in bins.values()) / len(losses)
    assert report.get("calibration").value == pytest.approx(error, abs=1e-5)


def test_likelihood_says_which_rows_are_masked_and_what_was_floored(tmp_path):
    models = {"flat": Uniform(), "random": RANDOM, "sure": Sure(), "mute": Mute()}
    report = evaluate(suite_keys({"likelihood": {}, "accuracy": {}}), models)
    assert report.get("log_loss", "flat").value == pytest.approx(math.log(1968))
    boards = [chess.Board(item.evidence["fen"]) for item in report.records("log_loss", "random")]
    uniform = np.mean([math.log(board.legal_moves.count()) for board in boards])
    assert report.get("log_loss", "random").value == pytest.approx(uniform)
    sure, missed = report.get("log_loss", "sure"), 1 - report.get("top1", "sure").value
    assert sure.details["floored"] == round(60 * missed)
    assert sure.value == pytest.approx(-math.log(1e-9) * missed)
    assert report.get("log_loss", "mute").status == "n/a"
    assert report.get("log_loss", "flat").basis != report.get("log_loss", "random").basis
    table = table_of(report, tmp_path)
    assert "unmasked: what probability" in table and "masked: all its probability" in table


def test_a_masked_model_that_knows_no_legal_move_gives_it_no_probability():
    class Ignorant:
        vocabulary, needs_history, masked = ("a1a1",), False, True

        def logits(self, positions):
            return np.zeros((len(positions), 1))

    report = evaluate(suite_keys({"likelihood": {}}, positions=5), {"m": Ignorant()})
    assert report.get("log_loss").details["floored"] == 5 and report.get("calibration").value < 1


def test_likelihood_costs_no_second_pass():
    alone, with_likelihood = Unrated(), Unrated()
    evaluate(suite_keys({"accuracy": {}}), {"m": alone})
    evaluate(suite_keys({"accuracy": {}, "likelihood": {}}), {"m": with_likelihood})
    assert with_likelihood.asked == alone.asked


SHUFFLE = "Nf3 Nf6 Ng1 Ng8 Nc3 Nc6 Nb1 Nb8"


def rated_game(white, black, clocks=None):
    moves = SHUFFLE.split()
    if clocks:
        moves = [f"{m} {{[%clk 0:00:{s:02}]}}" for m, s in zip(moves, clocks, strict=True)]
    return f'[Event "?"]\n[WhiteElo "{white}"]\n[BlackElo "{black}"]\n\n1. {" ".join(moves)} *\n\n'


def on_games(folder, games, positions, accuracy=None):
    (file := folder / "games.pgn").write_text("".join(games))
    keys = {"data": {"games": str(file)}, "positions": positions, "evals": {"accuracy": accuracy}}
    return evaluate(keys, {"m": Unrated()})


def test_plies_and_clocks_filter_the_positions_and_a_missing_clock_is_counted(tmp_path):
    # Before ply 4 White has 31 s, and before ply 6 it has 30.
    games = [rated_game(1100, 1100, [50, 50, 31, 10, 30, 45, 5, 5]), rated_game(1100, 1100)]
    report = on_games(tmp_path, games, {"count": "all", "min_ply": 4, "min_clock_s": 30})
    ids = [item.id for item in report.records("top1")]
    assert ids == ["1:4", "1:7", "2:4", "2:5", "2:6", "2:7"]
    table = table_of(report, tmp_path)
    assert "the first 4 plies of each game do not count" in table
    assert "30 s or less do not count; no clock is recorded for 4 of the positions" in table
    assert "White's first move does not count" in table_of(on_games(tmp_path, games, 2), tmp_path)
    with pytest.raises(InputError, match="no usable game with a move that `positions` lets"):
        on_games(tmp_path, games, {"min_ply": 8})


def test_a_filtered_run_never_compares_with_a_plain_one(tmp_path):
    evaluate(suite_keys({"accuracy": {}}), {"m": RANDOM}).save(tmp_path / "plain")
    keys = suite_keys({"accuracy": {}}, positions={"count": 60, "pool": 100, "min_ply": 10})
    with pytest.raises(InputError, match="min_ply"):
        evaluate(keys, {"m": RANDOM}, baseline=tmp_path / "plain")


def test_bands_go_by_the_movers_rating_and_can_be_filled_equally(tmp_path):
    games = [rated_game(1199, 1200)] * 30 + [rated_game(1500, "?")] * 5
    bands = {"bands": [1500, 1100, 1900]}
    report = on_games(tmp_path, games, "all", bands)
    assert [report.get(f"top1.{band}").n for band in (1100, 1500, 1900)] == [90, 15, None]
    whole = {item.id: item.value for item in report.records("top1")}
    assert all(whole[item.id] == item.value for item in report.records("top1.1100"))
    report = on_games(tmp_path, games, {"count": 8, "equal_bands": True}, {"bands": [1100, 1500]})
    assert [report.get(name).n for name in ("top1", "top1.1100", "top1.1500")] == [8, 4, 4]
    report = on_games(tmp_path, games, {"count": 18, "equal_bands": True}, bands)
    assert "every band 6 positions, one a game: 1500 has 5, 1900 has 0" in " ".join(
        repr(report).split()
    )


@pytest.mark.parametrize(
    ("positions", "accuracy", "message"),
    [
        ({"equal_bands": True}, {}, "needs evals.accuracy.bands"),
        ({"equal_bands": True, "count": "all"}, {"bands": 1100}, "needs a `count`"),
        (10, {"bands": [1100, 1150]}, "1100 and 1150 overlap"),
    ],
)
def test_bands_that_cannot_be_drawn_are_refused(tmp_path, positions, accuracy, message):
    with pytest.raises(InputError, match=message):
        on_games(tmp_path, [rated_game(1100, 1100)], positions, accuracy)


@pytest.mark.slow
def test_move_quality_follows_its_definitions_and_is_analysed_once(engine, monkeypatch):
    analysed, analyse = Counter(), Engine.analyse

    def counting(self, board, depth):
        analysed[board.fen()] += 1
        return analyse(self, board, depth)

    model = Unrated(illegal=0.3)
    keys = suite_keys({"move_quality": {"depth": 2}}, positions={"count": 25, "pool": 40})
    with monkeypatch.context() as patch:
        patch.setattr(Engine, "analyse", counting)
        report = evaluate(keys, {"m": model, "random": RANDOM, "mute": Mute()})
    assert list(analysed.values()) == [1] * 25
    losses, worst, blunders, best, taus = [], [], [], [], []
    for fen in analysed:
        scores, chances = engine.analyse(chess.Board(fen), 2), softmax_of(model, fen)
        own, top = scores[max(chances, key=chances.get)], max(scores.values())
        held = np.clip([top, own, min(scores.values())], -1000, 1000)
        percent = 100 / (1 + np.exp(-0.00368208 * held))
        losses.append(held[0] - held[1])
        worst.append(held[0] - held[2])
        blunders.append(percent[0] - percent[1] >= 15)
        best.append(own == top)
        if len(scores) > 1:
            taus.append(scipy.stats.kendalltau([*chances.values()], [*map(scores.get, chances)])[0])
    wanted = {"centipawn_loss": losses, "blunder_rate": blunders, "best_move": best}
    for metric, values in (wanted | {"kendall_tau": taus}).items():
        assert report.get(metric, "m").value == pytest.approx(np.nanmean(values))
    assert report.get("centipawn_loss", "mute").value == pytest.approx(np.mean(worst))
    assert report.get("best_move", "mute").value == 0
    assert report.get("kendall_tau", "random").status == "n/a"


class Material:
    needs_history = False

    def value(self, positions):
        return [self.worth(position.board, position.board.turn) for position in positions]

    def worth(self, board, side):
        counts = {k: len(board.pieces(k, side)) - len(board.pieces(k, not side)) for k in PAWNS}
        return sum(PAWNS[kind] * count for kind, count in counts.items())


class ForWhite(Material):
    def __init__(self, says_so):
        self.value_for = "white" if says_so else "mover"

    def worth(self, board, side):
        return super().worth(board, chess.WHITE)


class WithAValueHead(Unrated, Material):
    pass


@pytest.mark.slow
def test_a_value_model_is_compared_with_the_engine(engine):
    models = {"m": Material(), "white": ForWhite(True), "unsaid": ForWhite(False)}
    models |= {"both": WithAValueHead(), "random": RANDOM}
    keys = suite_keys({"value": {"depth": 2}, "accuracy": {}}, positions={"count": 40, "pool": 40})
    report = evaluate(keys, models)
    own, engines, shares = [], [], []
    for item in report.records("top1", "m"):
        board = chess.Board(item.evidence["fen"])
        scores = {m: np.clip(cp, -1000, 1000) for m, cp in engine.analyse(board, 2).items()}
        own.append(Material().worth(board, board.turn))
        engines.append(max(scores.values()))
        moves = []
        for move, score in scores.items():
            board.push_uci(move)
            if any(board.legal_moves):
                moves.append((score, Material().worth(board, not board.turn)))
            board.pop()
        clear = [(a > b) + (a == b) / 2 for x, a in moves for y, b in moves if x - y >= 100]
        shares += [np.mean(clear)] if clear else []
    for name in "m", "white", "both":
        found = report.get("value.correlation", name)
        assert found.value == pytest.approx(scipy.stats.spearmanr(own, engines)[0])
        assert not found.flag
        parts = [item.value for item in report.records("value.correlation", name)]
        assert np.mean(parts) == pytest.approx(found.value)
        assert report.get("value.pairs", name).value == pytest.approx(np.mean(shares))
    assert "value_for" in report.get("value.correlation", "unsaid").flag
    assert report.get("value.pairs", "random").status == "n/a"


@pytest.mark.parametrize(
    ("each", "message"), [(math.nan, "NaN"), ([0, 1, 0], "one number a position"), ("x", "numbers")]
)
@pytest.mark.slow
def test_values_that_are_not_one_number_each_are_an_error(each, message):
    model = Material()
    model.value = lambda positions: [each] * len(positions)
    row = evaluate(suite_keys({"accuracy": {}}, positions=2), {"m": model}).get("top1")
    assert row.status == "error" and message in row.reason


HANGING_QUEEN = "4k3/8/8/3q4/4P3/8/8/4K3 w - -"
MATE_OR_KNIGHT = "6k1/5ppp/8/8/8/8/8/R3Kn2 w - -"


def on_positions(folder, text, models, **evals):
    (file := folder / "test.epd").write_text(text)
    keys = {"data": {"positions": str(file)}, "evals": {"test_positions": {}} | evals}
    return evaluate(keys, models)


def test_test_positions_go_by_bm_and_am_or_else_by_the_engine(tmp_path):
    lines = [
        f'{HANGING_QUEEN} bm Kf1 exd5; id "takes";',
        f'{HANGING_QUEEN} am exd5; id "avoids";',
        f'{MATE_OR_KNIGHT} bm Ra8#; id "mates";',
        f"{MATE_OR_KNIGHT} 0 1",
    ]
    models = {"grabber": Unrated(), "value": Material(), "mute": Mute()}
    models["reader"] = toy("Grabber", needs_history=True)
    report = on_positions(tmp_path, "\n".join(lines), models)

    def solved(model):
        return [item.id for item in report.records("test_positions", model) if item.value]

    assert solved("grabber") == ["takes"]
    assert solved("value") == ["takes", "mates", "#4"]
    assert solved("mute") == []
    assert report.get("test_positions", "reader").status == "n/a"
    assert "no bm or am is given for 1 of" in report.get("test_positions", "value").notes[0]


@pytest.mark.parametrize(
    "line",
    [
        f'{HANGING_QUEEN} bm exd5; id "a; b";',
        f'\ufeffA title\r\n# {MATE_OR_KNIGHT}\r\n\r\n{HANGING_QUEEN} 0 1 id "a; b"; BM e4d5\r\n',
        f"1. {HANGING_QUEEN.replace('-', '–')};\tbm exd5!; id “a; b”;",
    ],
)
def test_an_epd_is_read_as_people_write_it(tmp_path, line):
    (file := tmp_path / "test.epd").write_text(line)
    wanted = {"id": "a; b", "fen": f"{HANGING_QUEEN} 0 1", "best": ["e4d5"], "avoid": []}
    assert read_positions(file, 10)["positions"] == [wanted]


@pytest.mark.parametrize(
    ("text", "name", "best"),
    [
        (f'Id;Rating;FEN;Best move\nfirst;1500;{HANGING_QUEEN};"exd5; Kf1"', "first", 2),
        (f"fen,rating,bm\n{HANGING_QUEEN} 0 1,1500,e4d5", "#1", 1),
        (f"{HANGING_QUEEN}\n", "#1", 0),
    ],
)
def test_test_positions_in_a_table(tmp_path, text, name, best):
    (file := tmp_path / "test.csv").write_text(text)
    [found] = read_positions(file, 10)["positions"]
    assert (found["id"], found["best"]) == (name, ["e4d5", "e1f1"][:best])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{HANGING_QUEEN} bm Qd1;", "bad move"),
        (f"{HANGING_QUEEN} bm;", "bad move"),
        (f"{HANGING_QUEEN},exd5", "a bare move"),
        (f'{HANGING_QUEEN} id "a" bm exd5', "a missing semicolon"),
        ("4P3/8/4K3 w - - bm e5;", "bad FEN"),
        ("8/8/8/8/8/8/8/8 w - - bm e4;", "bad FEN"),
    ],
)
def test_an_epd_line_that_could_be_misread_is_named(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"line 1: {cause}"):
        on_positions(tmp_path, line, {"m": RANDOM})


def test_bratko_kopec_is_read_as_python_chess_reads_it():
    file = shared("data/pgn-in-the-wild/bratko-kopec.epd")
    wanted = [chess.Board.from_epd(line)[1] for line in file.read_text().splitlines() if line]
    found = read_positions(file, 100)["positions"]
    assert [(one["id"], one["best"]) for one in found] == [
        (one["id"], [move.uci() for move in one["bm"]]) for one in wanted
    ]


@pytest.mark.slow
def test_puzzles_by_theme_and_their_rating(tmp_path):
    chosen = read_puzzles(PUZZLES, 60)["puzzles"]
    rows = ["PuzzleId,FEN,Moves,Rating,Themes"]
    for n, one in enumerate(chosen):
        themes = "pin" if n % 3 else "short fork"
        rows.append(f"{n},{one['fen']},{' '.join(one['line'])},{1000 + 20 * n},{themes}")
    (file := tmp_path / "puzzles.csv").write_text("\n".join(rows))

    def run(**settings):
        keys = {"data": {"puzzles": str(file)}, "evals": {"puzzles": settings}}
        return evaluate(keys, {"m": Unrated(), "mute": Mute()})

    report = run(themes=["fork", "pin"], rating=True)
    items = report.records("puzzles", "m")
    assert report.records("puzzles.fork", "m") == items[::3]
    rating = report.get("puzzle_elo", "m")
    expected = [1 / (1 + 10 ** ((i.evidence["rating"] - rating.value) / 400)) for i in items]
    assert sum(expected) == pytest.approx(sum(item.value for item in items), abs=1e-3)
    assert rating.low < rating.value < rating.high
    assert "solved no puzzle" in report.get("puzzle_elo", "mute").reason
    plain = run()
    assert plain.records("puzzles", "m") == items and "m/greedy/puzzle_elo" not in plain.flat()
    with pytest.raises(InputError, match=r"no puzzle has the theme 'frok'.*fork"):
        run(themes="frok")


@pytest.mark.slow
def test_the_new_metrics_have_controls_and_twins(tmp_path):
    (file := tmp_path / "test.epd").write_text(
        f"{HANGING_QUEEN} bm exd5;\n{MATE_OR_KNIGHT} bm Ra8;"
    )
    evals = {"likelihood": {}, "move_quality": {"depth": 1}, "value": {"depth": 1}}
    evals |= {"test_positions": {}, "controls": {"baselines": ["random"]}}
    evals["twins"] = {"reseed": False}
    keys = suite_keys(evals, data={"games": str(GAMES), "positions": str(file)})
    report = evaluate(keys, {"m": WithAValueHead()})
    assert report.passed, report.problems
    quality = "centipawn_loss", "blunder_rate", "best_move", "kendall_tau"
    for metric in "log_loss", *quality, "value.pairs", "value.correlation":
        assert report.get(f"control.shuffled.{metric}").status == "measured"
        assert report.get(f"twin.{metric}").details["identical"]
    assert report.get("control.shuffled.test_positions").status == "measured"
    assert not report.get("control.random.log_loss").flag
    assert "the baseline has masked" in report.get("control.margin.log_loss").notes[0]
    assert (report.save(tmp_path / "report") / "index.html").exists()
