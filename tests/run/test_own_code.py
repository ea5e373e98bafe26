"""The user's own code: which modules it gets, in which mode, and what notices an edit of it."""

import importlib
import json
import shutil
import sys

import pytest
from support import suite_keys, toy

from pytest_rukh import InputError, evaluate

LEGALITY = {"legality": {}}
FEW = {"positions": {"count": 10, "pool": 10}}
ARCH = """
class Net:
    def moves(self, positions, sampling, rngs):
        return [{} for p in positions]
"""
LEGAL, ILLEGAL = "next(iter(p.board.legal_moves)).uci()", "'a1a1'"
LOADERS = {
    "at the top": "import arch\ndef build():\n    return arch.Net()",
    "from a package": "from nets.arch import Net\ndef build():\n    return Net()",
    "when first asked": """
class Lazy:
    def moves(self, *asked):
        import arch
        return arch.Net().moves(*asked)
build = Lazy
""",
    "by its name": """
import importlib
class Lazy:
    def moves(self, *asked):
        return importlib.import_module("arch").Net().moves(*asked)
build = Lazy
""",
}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for name in "arch", "nets", "nets.arch", "rules":
        sys.modules.pop(name, None)


@pytest.mark.parametrize("loader", LOADERS.values(), ids=LOADERS)
@pytest.mark.slow
def test_two_loaders_each_get_the_module_beside_them(tmp_path, loader):
    models = {}
    for name, move in ("good", LEGAL), ("bad", ILLEGAL):
        (tmp_path / name / "nets").mkdir(parents=True)
        for file in "arch.py", "nets/arch.py":
            (tmp_path / name / file).write_text(ARCH.format(move))
        (tmp_path / name / "load.py").write_text(loader)
        models[name] = {"python": f"{name}/load.py:build"}
    together = evaluate(suite_keys(LEGALITY, **FEW), models)
    assert [together.get("legality", name).value for name in models] == [1, 0]
    alone = [evaluate(suite_keys(LEGALITY, **FEW), {"m": entry}) for entry in models.values()]
    assert [report.get("legality").value for report in alone] == [1, 0]


DROPPING = """
import torch
from toys import Grabber

class Net(torch.nn.Module):
    vocabulary, needs_history = Grabber.vocabulary, False

    def __init__(self):
        super().__init__()
        self.dropout = torch.nn.Dropout(0.9)

    def logits(self, positions):
        return self.dropout(torch.tensor(Grabber().logits(positions)))

NET = Net()
def build():
    return NET
"""


def test_a_loaded_network_is_asked_in_eval_mode_and_left_as_it_was(tmp_path, monkeypatch):
    (tmp_path / "arch.py").write_text(DROPPING)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "arch", importlib.import_module("arch"))
    report = evaluate(
        suite_keys(LEGALITY), {"m": {"python": "arch:build"}, "plain": toy("Grabber")}
    )
    assert report.get("legality", "m").value == 1 and sys.modules["arch"].NET.dropout.training


CONFTEST = """
from pytest_rukh import Eval, Metric
{imports}

def test_short(rukh_model, rukh_sampling, rukh_record):
    answers = rukh_model.answers(rukh_sampling)
    rukh_record("short", [a.judged(lambda _target: len(a.moves) < {limit}) for a in answers])

def pytest_rukh_register(registry):
    registry.add_eval(Eval("short", test_short, [Metric("short")], needs=["games"]))
"""
RULES = """
import functools

LIMITS = {"plies": 20}

@functools.cache
def limit():
    return 20

class Rule:
    def limit(self):
        return 20

RULE = Rule()
"""


@pytest.mark.parametrize(
    ("imports", "limit"),
    [
        ("import rules", "rules.limit()"),
        ("from rules import LIMITS", "LIMITS['plies']"),
        ("from rules import Rule", "Rule().limit()"),
        ("from rules import RULE", "RULE.limit()"),
    ],
)
@pytest.mark.slow
def test_an_edited_helper_is_run_and_not_compared(tmp_path, imports, limit):
    (tmp_path / "conftest.py").write_text(CONFTEST.format(imports=imports, limit=limit))
    (tmp_path / "rules.py").write_text(RULES)
    suite, models = suite_keys({"short": {}}, **FEW), {"m": toy("Mover")}
    before = evaluate(suite, models)
    baseline = before.save("before")
    (tmp_path / "rules.py").write_text(RULES + "UNUSED = 1")
    assert evaluate(suite, models, baseline=baseline).passed
    (tmp_path / "rules.py").write_text(RULES.replace("20", "2000"))
    after = evaluate(suite, models, baseline=baseline)
    assert before.get("short").value < after.get("short").value == 1
    assert not after.passed and "its test or its settings have changed" in after.problems[0]


def test_a_scorers_helper_is_part_of_its_method(tmp_path):
    (tmp_path / "cases.jsonl").write_text(json.dumps({"id": "a", "prompt": "?", "accept": "x"}))
    (tmp_path / "said.jsonl").write_text(json.dumps({"id": "a", "text": "x"}))
    (tmp_path / "grade.py").write_text("import rules\ndef grade(case, reply): return rules.MARK")
    (tmp_path / "rules.py").write_text("MARK = 0")
    suite = {
        "models": {"m": {"generations": "said.jsonl"}},
        "tasks": {"t": {"path": "cases.jsonl", "scorer": "grade.py:grade"}},
    }
    baseline = evaluate(suite).save("before")
    (tmp_path / "rules.py").write_text("MARK = 1")
    assert evaluate(suite).get("task.t").value == 1
    with pytest.raises(InputError, match="scorer"):
        evaluate(suite, baseline=baseline)


def test_a_baseline_with_another_runs_records_is_refused():
    suite = suite_keys(LEGALITY, gates={"legality": "no regression"})
    weak = {"m": toy("Grabber", illegal=0.5)}
    good = evaluate(suite, {"m": toy("Grabber")}).save("good")
    bad = evaluate(suite, weak).save("bad")
    shutil.copytree(bad / "records", good / "records", dirs_exist_ok=True)
    with pytest.raises(InputError, match=r"records do not give the report's 100\.0%"):
        evaluate(suite, weak, baseline=good)
