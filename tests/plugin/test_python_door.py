"""``evaluate`` and ``load_report``, from a training loop or a notebook."""

import itertools
import random
import runpy
import sys

import chess
import numpy as np
import pytest
import torch
import zstandard
from support import FIXTURES, GAMES, ROOT, suite_keys, toy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny_transformers import letters, tiny
from toys import Grabber, Mover

from pytest_rukh import UCI_MOVES, InputError, Position, evaluate, load_report
from pytest_rukh._chess import suite_data

LEGALITY = {"legality": {}}


class Noisy(torch.nn.Module):
    """Uses every global generator, and answers at random unless it is in eval mode."""

    vocabulary, needs_history = UCI_MOVES, False

    def __init__(self):
        super().__init__()
        self.dropout, self.frozen = torch.nn.Dropout(0.9), torch.nn.BatchNorm1d(1).eval()

    def logits(self, positions):
        assert not torch.is_grad_enabled() and torch.get_num_threads() == 1
        random.random(), np.random.random(), torch.rand(1)
        return self.dropout(torch.tensor(Grabber().logits(positions)))


def state_of_the_host(net):
    generators = (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        torch.get_rng_state().tolist(),
    )
    modes = [module.training for module in net.modules()]
    return generators, modes, torch.get_num_threads(), torch.is_grad_enabled(), list(sys.path)


def test_it_prints_nothing_writes_nothing_and_leaves_all_as_it_was(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    net, threads = Noisy(), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        before = state_of_the_host(net)
        models = {"net": net, "file": FIXTURES / "decoder-early", "entry": toy("Mover")}
        report = evaluate(suite_keys(LEGALITY), models)
        assert state_of_the_host(net) == before
    finally:
        torch.set_num_threads(threads)
    assert report.get("legality", "net").value == 1 and report.passed
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())


def test_a_live_model_is_asked_anew_and_its_data_is_parsed_once(tmp_path, monkeypatch):
    parsed, draw = [], suite_data.draw_positions
    monkeypatch.setattr(
        suite_data, "draw_positions", lambda *a, **k: parsed.append(a) or draw(*a, **k)
    )
    games = tmp_path / "g.pgn"
    games.write_text("1. e4 e5 2. Nf3 *\n" * 9)
    keys, net = suite_keys(LEGALITY, data={"games": games}), Grabber()
    assert evaluate(keys, {"net": net}).flat()["net/greedy/legality"] == 1
    net.illegal = 1.0
    assert evaluate(keys, {"net": net}).get("legality").value == 0 and len(parsed) == 1
    games.write_text("1. d4 d5 *\n")
    assert evaluate(keys, {"net": net}).get("legality").n == 1


def test_a_live_model_is_never_served_from_a_store(tmp_path):
    net = Mover()
    assert evaluate(suite_keys(LEGALITY), {"m": net}, store=tmp_path).get("legality").value == 1
    net.move = lambda *_: "?"
    assert evaluate(suite_keys(LEGALITY), {"m": net}, store=tmp_path).get("legality").value == 0


def test_a_report_is_asked_saved_and_opened_again(tmp_path):
    keys = suite_keys(LEGALITY, samplings={"cold": {}, "hot": {"temperature": 9}})
    keys["gates"] = {"legality": ">= 99%"}
    report = evaluate(keys, {"<b>": Grabber(illegal=0.5), "random": {"builtin": "random"}})
    row, items = report.get("legality", "<b>", "cold"), report.records("legality", "<b>", "cold")
    assert row.low < row.value == sum(item.value for item in items) / row.n < row.high
    assert report.get("legality", "random", "hot").status == "n/a" and not report.passed
    assert not any(name.startswith("random/") for name in report.flat())
    for asked, said in (["legalty"], "did you mean"), (["legality", "<b>"], "give sampling="):
        with pytest.raises(KeyError, match=said):
            report.get(*asked)
    again = load_report(report.save(tmp_path / "one"))
    assert (again.flat(), again.passed, again.problems) == (report.flat(), False, report.problems)
    assert load_report(again.save(tmp_path / "two")).records("legality", "<b>", "cold") == items
    assert "<table" in again._repr_html_() and "&lt;b&gt;" in again._repr_html_()
    assert load_report(ROOT / "tests/stored/1/report/report.json").get("top1", "a").n == 4


@pytest.mark.slow
def test_a_transformers_model_with_its_tokenizer_answers_as_its_files_do(tmp_path):
    live = model, _ = tiny(vocab_size=98, attention_dropout=0.5).train(), letters()
    for part in live:
        part.save_pretrained(tmp_path / "files")
    (tmp_path / "g.pgn").write_text("1. e4 e5 2. Nf3 *\n")
    keys = suite_keys(LEGALITY, data={"games": tmp_path / "g.pgn"}, positions="all")
    report = evaluate(keys, {"live": live, "files": tmp_path / "files"})
    assert report.records("legality", "live") == report.records("legality", "files")
    assert model.training
    with pytest.raises(InputError, match="with its tokenizer"):
        evaluate(keys, {"m": model})


@pytest.mark.parametrize(
    ("keys", "models", "said"),
    [
        (suite_keys({"legalty": {}}), {"m": Mover()}, "did you mean 'legality'"),
        (suite_keys(LEGALITY), {"m": object()}, "has no `vocabulary`"),
        (suite_keys(LEGALITY), [Mover()], "maps each name"),
        ("quik", None, "did you mean 'quick'"),
    ],
)
def test_a_mistake_is_named(keys, models, said):
    with pytest.raises(InputError, match=said):
        evaluate(keys, models)


@pytest.mark.slow
def test_evaluating_does_not_change_what_a_training_loop_learns(tmp_path):
    torch.set_num_threads(1)  # more only spin while other tests hold the cores
    with zstandard.open(GAMES, "rt") as games:
        (tmp_path / "train.pgn").write_text("".join(itertools.islice(games, 400)))
    train = runpy.run_path(str(ROOT / "examples/training_loop.py"))["train"]
    watched, alone = (
        train(tmp_path / "train.pgn", GAMES, tmp_path / str(every), 30, every) for every in (10, 99)
    )
    assert all(map(torch.equal, watched.parameters(), alone.parameters()))
    logged = EventAccumulator(str(tmp_path / "10")).Reload().Scalars("net/greedy/legality")
    assert [event.step for event in logged] == [10, 20, 30]
    last = evaluate(suite_keys(LEGALITY, positions=300), {"net": alone}).get("legality")
    assert logged[-1].value == pytest.approx(last.value)


OWN_TEST = """
import chess
from pytest_rukh import Item, Position

def test_sees(rukh_model, rukh_sampling, rukh_record):
    answers = rukh_model.answers(rukh_sampling)
    again = rukh_model.policy([Position(a.board, a.moves, 1500, 1600) for a in answers])
    fields = ("probabilities", "moves", "tags", "clock_s", "fen")
    seen = [{name: getattr(answer, name) for name in fields} for answer in answers]
    seen = [one | {"policy": policy} for one, policy in zip(seen, again)]
    rukh_record("sees", [Item(str(n), 1, evidence=one) for n, one in enumerate(seen)])

def test_asserts(rukh_model, rukh_sampling):
    result = rukh_model.legality(rukh_sampling.greedy())
    assert result.low < result.value == result.high == 1 and result.n == 4
"""
CLOCKED = """[White "A"]
[WhiteElo "1500"]
[BlackElo "1600"]
[TimeControl "180+2"]

1. e4 { [%clk 0:03:00] } e5 {[%eval 0.2] [%clk
0:02:58.5]} 2. Nf3 (2. f4 {[%clk 0:00:01]})
Nc6 3. Bb5 *
"""


def test_what_a_test_can_see(project):
    project.write("evals/test_mine.py", OWN_TEST)
    models = {"scorer": toy("Grabber", illegal=1.0), "chooser": toy("Mover")}
    data = {"games": str(project.write("g.pgn", CLOCKED))}
    project.suite(models, {}, data=data, positions="all", samplings={"hot": {"temperature": 3}})
    report = evaluate(project.folder / "evals/suites/s.yaml")
    seen = [item.evidence for item in report.records("sees", "scorer")]
    assert [one["clock_s"] for one in seen] == [180, 180, 178.5, None]
    assert seen[2]["moves"] == ["e2e4", "e7e5", "g1f3"] and seen[0]["tags"]["White"] == "A"
    for one in seen:
        position = Position(chess.Board(one["fen"]), None, 1500, 1600)
        softmax = torch.tensor(Grabber(illegal=1.0).logits([position])[0]).softmax(0)
        legal = {
            m.uci(): float(softmax[UCI_MOVES.index(m.uci())]) for m in position.board.legal_moves
        }
        assert one["probabilities"] == pytest.approx(legal, rel=1e-5) == one["policy"]
        assert sum(legal.values()) < 0.1
    chooser = report.records("sees", "chooser")[0].evidence
    assert chooser["probabilities"] is None is chooser["policy"]
    [problem] = report.problems
    assert problem.startswith("test_asserts[scorer-hot] failed") and not report.passed


def test_two_live_objects_never_share_their_answers():
    class Extreme:
        def __init__(self, pick):
            self.pick = pick

        def moves(self, positions, sampling, rngs):
            return [self.pick(move.uci() for move in one.board.legal_moves) for one in positions]

    report = evaluate(suite_keys(LEGALITY), {"first": Extreme(min), "last": Extreme(max)})
    for name, pick in ("first", min), ("last", max):
        for item in report.records("legality", name):
            legal = chess.Board(item.evidence["fen"]).legal_moves
            assert item.evidence["said"] == pick(move.uci() for move in legal)


TEXT_ONLY = """
import sys
from pytest_rukh import evaluate

assert evaluate({"tasks": {"q": {"path": "q.csv"}}}, {"m": {"generations": "r.jsonl"}}).passed
assert not {"torch", "onnxruntime", "pyarrow"} & sys.modules.keys()
"""


@pytest.mark.slow
def test_a_text_task_imports_no_runtime_of_networks(project):
    project.write("q.csv", "prompt,answer\nWho?,me")
    project.write("r.jsonl", '{"id": 1, "text": "me"}')
    project.call([sys.executable, "-c", TEXT_ONLY], 0)
