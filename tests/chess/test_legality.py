"""Legality is scored only on what a model could see."""

from support import EXPORTS, suite_keys

from pytest_rukh import evaluate


def test_games_beyond_a_short_window_of_moves_are_left_out_and_counted():
    path = str(EXPORTS / "model.onnx")
    models = {"whole": {"path": path}, "short": {"path": path, "context": 33}}
    report = evaluate(suite_keys({"legality": {}}), models)
    every, seen = ([one.id for one in report.records("legality", name)] for name in models)
    assert seen == [name for name in every if int(name.partition(":")[2]) <= 30] != every
    assert f"{60 - len(seen)} of 60 prompts do not fit" in str(report)
