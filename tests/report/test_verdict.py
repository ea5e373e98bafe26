"""One verdict through every door, and a failed test for each of its reasons."""

import itertools
import json
import os
import sys
from xml.etree import ElementTree

import hypothesis
import pytest
import yaml
from hypothesis import strategies as st
from support import GAMES, PUZZLES, TOYS, command, suite_keys, toy

from pytest_rukh import InputError, evaluate, load_report
from pytest_rukh._cli.commands import publish

LEGALITY, GATE = {"legality": {}}, {"legality": ">= 99%"}
FEW = {"count": 12, "pool": 12}
GOOD, BAD = toy("Grabber"), toy("Grabber", illegal=1.0)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write_task(folder, name, cases=30, **more):
    lines = [{"id": n, "prompt": f"{name} {n}?", "accept": "yes", **more} for n in range(cases)]
    (folder / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return {"path": str(folder / f"{name}.jsonl")}


def replies(folder, name, cases=30, **tasks):
    """For each task, the cases that are answered wrongly; "error" leaves a reply out."""
    lines = [
        {"task": task, "id": n, "text": "no" if wrong != "error" and n in wrong else "yes"}
        for task, wrong in tasks.items()
        for n in range(cases - (wrong == "error"))
    ]
    (folder / f"{name}.said.jsonl").write_text("".join(json.dumps(one) + "\n" for one in lines))
    return {"generations": str(folder / f"{name}.said.jsonl")}


def junit_failures(file):
    suite = ElementTree.parse(file).find("testsuite")
    return int(suite.get("failures")) + int(suite.get("errors"))


# How a model does on a task of 30 cases: so many wrong, no replies at all, or one missing.
STATES = st.sampled_from([0, 0, 0, 3, 6, 7, 15, "n/a", "error"])
RULES = st.sampled_from(
    [None, None, ">= 70%", "no regression", ">= 70% and no regression", "exempt"]
)
MODEL = st.fixed_dictionaries(
    {
        "x": STATES,
        "y": STATES.filter(lambda state: state != "n/a"),
        "own": RULES,
        "xfail": st.booleans(),
    }
)
WORLDS = st.fixed_dictionaries(
    {
        "models": st.dictionaries(st.sampled_from("ab"), MODEL, min_size=1),
        "gates": st.fixed_dictionaries({"x": RULES, "y": RULES}),
        "baseline": st.sampled_from([None, "none", "a", "ab", "ab"]),
    }
)


def rule_of(world, name, task):
    own = world["models"][name]["own"] if task == "x" else None
    return own or world["gates"][task]


def expects_to_fail(world, name, task):
    return (
        task == "x" and world["models"][name]["xfail"] and "%" in (rule_of(world, name, task) or "")
    )


def passes_by_the_rules(world):
    """The manual's rules, written again without any of the package. The baseline is all right."""
    earlier = "" if world["baseline"] in (None, "none") else world["baseline"]
    p_values = {}
    for name, task in itertools.product(world["models"], "xy"):
        wrong, rule = world["models"][name][task], rule_of(world, name, task) or ""
        if wrong == "error" or (wrong == "n/a" and rule not in ("", "exempt")):
            return False
        if wrong == "n/a":
            continue
        if "%" in rule and (wrong <= 9) == expects_to_fail(world, name, task):
            return False
        if "no regression" in rule and not world["baseline"]:
            return False
        if earlier:
            p_values[name, task] = min(1, 2 * 0.5**wrong)
    for rank, key in enumerate(sorted(p_values, key=p_values.get)):
        if p_values[key] * (len(p_values) - rank) >= 0.05:
            break
        if rule_of(world, *key) != "exempt":
            return False
    return True


def keys_of(world, folder):
    models = {}
    for name, model in world["models"].items():
        wrong = {task: model[task] for task in "xy" if model[task] != "n/a"}
        wrong = {task: n if n == "error" else range(n) for task, n in wrong.items()}
        models[name] = replies(folder, name, **wrong)
        if model["own"]:
            models[name]["gates"] = {"task.x": model["own"]}
        if expects_to_fail(world, name, "x"):
            models[name]["expect_fail"] = ["task.x"]
    gates = {f"task.{task}": rule for task, rule in world["gates"].items() if rule}
    return {"models": models, "tasks": {t: write_task(folder, t) for t in "xy"}, "gates": gates}


class ReachedTheHub(BaseException):
    pass


def would_publish(capsys, folder):
    def reach():
        raise ReachedTheHub

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(publish, "HfApi", reach)
        try:
            return command(capsys, "publish", folder)[0] == 0
        except ReachedTheHub:
            return True


@pytest.mark.slow
@hypothesis.settings(max_examples=20, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(WORLDS)
def test_every_door_gives_the_verdict_of_the_rules(project, monkeypatch, capsys, world):
    folder = project.folder
    monkeypatch.chdir(folder)
    keys, baseline = keys_of(world, folder), world["baseline"]
    for name, model in keys["models"].items():
        model["card"] = {"repo": f"me/{name}"}
    if baseline not in (None, "none"):
        perfect = {name: replies(folder, "perfect", x=[], y=[]) for name in baseline}
        baseline = f"base-{baseline}"
        if not os.path.exists(baseline):  # the examples share this folder
            evaluate({"tasks": keys["tasks"]}, perfect).save(baseline)
    expected = passes_by_the_rules(world)
    hypothesis.event(f"passes: {expected}")
    project.write("evals/suites/s.yaml", yaml.safe_dump(keys))

    report = evaluate("evals/suites/s.yaml", baseline=baseline)
    assert report.passed == expected, report.problems
    given = [f"--rukh-baseline={baseline}"] if baseline else []
    out = f"out-{len(os.listdir(folder))}"
    project.run("--junitxml=junit.xml", *given, report=out, status=0 if expected else 1)
    assert (
        junit_failures(folder / "junit.xml")
        == len(load_report(out).problems)
        == len(report.problems)
    )
    settings = [f"--set={key}={json.dumps(value)}" for key, value in keys.items()]
    given = ["--baseline", baseline] if baseline else []
    assert (command(capsys, "run", *settings, *given, "--report", f"{out}-run")[0] == 0) == expected
    assert (command(capsys, "rescore", out, "--out", f"{out}-again")[0] == 0) == expected
    assert would_publish(capsys, out) == expected
    if baseline not in (None, "none"):
        evaluate("evals/suites/s.yaml").save(f"{out}-alone")
        assert (command(capsys, "compare", baseline, f"{out}-alone")[0] == 0) == expected


@pytest.mark.parametrize("options", [(), ("-n1",), ("-x",)])
@pytest.mark.slow
def test_a_regression_is_a_failed_test(project, options):
    tasks = {"x": write_task(project.folder, "x")}
    project.suite({"m": replies(project.folder, "m", x=[])}, {}, tasks=tasks, data={})
    evaluate(project.folder / "evals/suites/s.yaml").save(project.folder / "base")
    replies(project.folder, "m", x=range(12))
    run = project.run("--rukh-baseline=base", "--junitxml=j.xml", *options, status=1)
    assert "1 failed, 1 passed" in run.output and junit_failures(project.folder / "j.xml") == 1
    assert "test_regression[task.x-m-greedy]" in run.output and "-40.0 pts" in run.said


@pytest.mark.slow
def test_a_gated_row_that_is_not_applicable_fails_unless_it_is_exempt(here):
    (here / "p.csv").write_text("FEN,Moves,Rating\n7k/8/8/8/8/8/r7/7K b - - 0 1,a2g2 h1g2,2000\n")
    keys = {"data": {"puzzles": "p.csv"}, "evals": {"puzzles": {}}, "gates": {"puzzles*": ">= 0"}}
    reader = toy("Grabber", needs_history=True)
    for entry in reader, reader | {"expect_fail": ["puzzles"]}:
        report = evaluate(keys, {"board": GOOD, "reader": entry})
        assert not report.passed and "puzzles: exempt" in " ".join(report.problems)
    excused = reader | {"gates": {"puzzles": "exempt"}}
    assert evaluate(keys, {"board": GOOD, "reader": excused}).passed


class Pretender:
    masked, needs_history = True, False

    def moves(self, positions, sampling, rngs):
        return ["a1a1"] * len(positions)


@pytest.mark.slow
def test_only_a_model_that_knows_the_rules_is_exempt_from_legality_by_nature():
    keys = suite_keys(LEGALITY, positions=FEW, gates=GATE)
    assert evaluate(keys, {"m": GOOD, "random": {"builtin": "random"}}).passed
    assert not evaluate(keys, {"m": GOOD, "masked": toy("SelfMasking")}).passed
    row = evaluate(suite_keys(LEGALITY, positions=FEW), {"m": Pretender()}).get("legality")
    assert row.status == "error" and "'a1a1' is not legal" in row.reason


@pytest.mark.slow
def test_a_gate_on_one_score_does_not_hide_a_regression_of_another(here):
    tasks = {name: write_task(here, name, category="c") for name in "xy"}
    base = evaluate({"tasks": tasks}, {"m": replies(here, "m", x=[], y=[])})
    worse = {"m": replies(here, "m", x=[], y=range(12))}
    for gates, passes in [
        ({}, False),
        ({"task.x": ">= 0.5"}, False),
        ({"task.y": "<= 1"}, False),
        ({"task.y": "exempt"}, True),
        ({"task.*": "no regression", "task.y": "exempt"}, True),
        ({"task.y": "exempt", "task.y.c": "no regression"}, False),
    ]:
        assert evaluate({"tasks": tasks, "gates": gates}, worse, baseline=base).passed == passes


@pytest.mark.slow
def test_a_new_checkpoint_is_compared_with_the_one_before(here):
    model = {"run": {"python": f"{TOYS}:Grabber", "path": "step-*.txt"}}
    for step in 100, 500:
        (here / f"step-{step}.txt").write_text("0")
        base = evaluate(suite_keys(LEGALITY, positions=FEW), model)
        (here / "step-1000.txt").write_text("1")
        problems = evaluate(suite_keys(LEGALITY, positions=FEW), model, baseline=base).problems
        assert "legality of run-1000@greedy regressed" in problems[0]
        (here / "step-1000.txt").unlink()


def test_a_series_may_lose_any_checkpoint_but_its_latest(here):
    keys = {"tasks": {"x": write_task(here, "x")}, "gates": {"task.x": ">= 70%"}}

    def run(steps, baseline=None):
        models = {f"s{n}": replies(here, "s", x=[]) | {"series": "s", "step": n} for n in steps}
        return evaluate(keys | {"models": models}, baseline=baseline)

    baseline = run([1, 2, 3])
    assert run([2, 3], baseline).passed and run([4], baseline).passed
    assert "task.x of s3@greedy was not compared" in run([1, 2], baseline).problems[0]


def test_a_private_baseline_does_not_excuse_a_public_run(here):
    keys = {"tasks": {"x": write_task(here, "x")}, "gates": {"task.x": ">= 10%"}}
    baseline = evaluate(keys | {"models": {"m": replies(here, "a", x=[])}, "private": True})
    later = evaluate(keys | {"models": {"m": replies(here, "b", x=range(15))}}, baseline=baseline)
    assert "only one of the two runs is private" in later.problems[0]


@pytest.mark.slow
def test_a_gated_model_may_not_go_missing(here, capsys):
    keys = suite_keys(LEGALITY, positions=FEW, gates=GATE)
    evaluate(keys, {"a": GOOD, "b": GOOD}).save("base")
    for name, models in (
        ("lacks", {"a": GOOD}),
        ("broken", {"a": GOOD, "b": toy("Broken", how="raise")}),
    ):
        evaluate(keys, models).save(name)
        status, printed = command(capsys, "compare", "base", name)
        assert status == 1 and "legality of b@greedy" in printed
        assert not evaluate(keys, models, baseline="base").passed


@pytest.mark.slow
def test_rescore_keeps_a_left_out_model_failing(project):
    models = {name: replies(project.folder, name, x=[]) for name in ("kept", "other")}
    tasks = {"x": write_task(project.folder, "x")}
    project.suite(models, {}, tasks=tasks, data={}, gates={"task.x": ">= 0.5"})
    project.run("-k", "kept", status=1)
    assert "did not judge other" in project.command("rescore", "out", "--out", "again", status=1)


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--setup-only", "--setup-plan"])
def test_calling_no_test_is_no_pass(project, option):
    project.suite({"m": GOOD}, LEGALITY)
    run = project.run(option, status=1)
    assert "nothing was judged" in run.said and not run.report


def test_a_new_name_does_not_shed_the_gates_of_the_model_that_it_replaces():
    keys = suite_keys(LEGALITY, positions=FEW, models={"net": GOOD | {"gates": GATE}})
    assert not evaluate(keys, {"other": BAD}).passed
    report = evaluate(keys, {"other": GOOD})
    assert report.passed and "gates of net also hold for other" in " ".join(repr(report).split())


def test_an_unexpected_pass_fails():
    keys = suite_keys(LEGALITY, positions=FEW, gates=GATE)
    [problem] = evaluate(keys, {"m": GOOD | {"expect_fail": ["legality"]}}).problems
    assert "remove it from expect_fail" in problem
    assert evaluate(keys, {"m": BAD | {"expect_fail": ["legality"]}}).passed


SETS_THE_LEVEL = """
import pytest

@pytest.fixture(autouse=True)
def level(monkeypatch):
    monkeypatch.setenv("LEVEL", "1")
"""
OWN_TESTS = {
    "an autouse fixture": (
        """
        def test_q(rukh_record):
            rukh_record("q", [n < int(os.environ.get("LEVEL", 9)) for n in range(10)])
        """,
        ">= 0.5",
        False,
    ),
    "a class that records": (
        """
        class TestMine:
            scores = [1, 1, 0]
            def test_q(self, rukh_model, rukh_record): rukh_record("q", self.scores)
        """,
        ">= 0.5",
        True,
    ),
    "a skip": ("@pytest.mark.skip\ndef test_q(rukh_model): assert 1 == 2", None, True),
    "a gated skip": ("@pytest.mark.skip\ndef test_q(rukh_record): ...", ">= 0", False),
    "a percentage as a rate": ("def test_q(rukh_record): rukh_record('q', [1, 0])", "<= 5", False),
    "n/a under another name": (
        """
        def test_other(rukh_model, rukh_record):
            if rukh_model.name == "b":
                raise NotApplicable("not for b")
            rukh_record("q", [1, 1])
        """,
        ">= 0.5",
        False,
    ),
    "recorded for one model": (
        """
        def test_other(rukh_model, rukh_record):
            rukh_record("q" if rukh_model.name == "a" else "r", [1, 1])
        """,
        ">= 0.5",
        False,
    ),
}


FAILING_TESTS = """
def test_fixture(rukh_model, tmp_path): assert not tmp_path
@pytest.mark.parametrize("n", [1, 2])
def test_parameter(rukh_model, n): assert n == 1
class TestMine:
    def test_method(self, rukh_model): assert not self
def test_plain(): assert 1 == 2
async def test_coroutine(rukh_model): assert 1 == 2
"""


def write_own_test(project, body, gate=None, evals=None):
    lines = body.strip("\n").splitlines()
    text = "\n".join(line.removeprefix(" " * 8) for line in lines)
    project.write("evals/test_own.py", f"import os, pytest\nfrom pytest_rukh import *\n{text}\n")
    project.write("evals/conftest.py", SETS_THE_LEVEL)
    models = {name: {"builtin": "random"} for name in "ab"}
    evals = {"entropy": {}, "twins": {}} if evals is None else evals
    project.suite(models, evals, positions=FEW, gates={"q": gate} if gate else {})
    return project.folder / "evals/suites/s.yaml"


def problems_by_both_doors(project, body, gate=None):
    report = evaluate(write_own_test(project, body, gate))
    project.run(status=0 if report.passed else 1)
    by_pytest = load_report(project.folder / "out").problems
    assert [text[:30] for text in by_pytest] == [text[:30] for text in report.problems]
    return report.problems


@pytest.mark.parametrize("case", OWN_TESTS)
@pytest.mark.slow
def test_evaluate_runs_a_test_as_pytest_does(project, case):
    body, gate, passes = OWN_TESTS[case]
    problems = problems_by_both_doors(project, body, gate)
    assert (not problems) == passes, problems


@pytest.mark.slow
def test_evaluate_fails_each_kind_of_test_as_pytest_does(project):
    problems = " ".join(problems_by_both_doors(project, FAILING_TESTS))
    for kind in "fixture", "parameter", "method", "plain", "coroutine":
        assert f"test_{kind}" in problems


@pytest.mark.slow
def test_a_test_that_only_asserts_is_a_whole_run(project):
    body = "def test_q(rukh_model, rukh_sampling): assert rukh_model.answers(rukh_sampling)"
    report = evaluate(write_own_test(project, body, evals={}))
    assert report.passed and "Passed" in repr(report)
    assert project.run().report["complete"]


def test_a_failure_between_two_records_leaves_the_report_incomplete(project):
    body = "def test_q(rukh_record): rukh_record('q', 1); assert 1 == 2; rukh_record('r', 1)"
    write_own_test(project, body)
    assert not project.run(status=1).report["complete"]


def test_a_fixture_of_evals_reaches_the_built_in_tests(project):
    project.write("evals/conftest.py", SETS_THE_LEVEL.replace('setenv("LEVEL", "1")', "nonsense"))
    project.suite({"m": GOOD}, LEGALITY)
    assert "nonsense" in evaluate(project.folder / "evals/suites/s.yaml").problems[0]


@pytest.mark.slow
def test_the_hidden_tests_of_a_code_task_are_not_collected(project):
    for name in "tests", "solution":
        (project.folder / "evals/work/one" / name).mkdir(parents=True)
    project.write("evals/work/one/task.yaml", "request: Write it.")
    project.write("evals/work/one/tests/test_hidden.py", "import what_the_model_writes")
    project.suite({"m": GOOD}, LEGALITY)
    assert evaluate(project.folder / "evals/suites/s.yaml").passed and project.run().report


@pytest.mark.slow
def test_evaluate_works_inside_a_test_of_the_folder_that_it_collects(project):
    body = "def test_outer(): assert evaluate('s').get('first_move_entropy', 'a').value > 4"
    write_own_test(project, body)
    assert project.run().report["complete"]


def test_evaluate_ignores_the_options_that_are_meant_for_the_command_line(project, monkeypatch):
    project.write(
        "pytest.ini", "[pytest]\naddopts = -n2 --junitxml=j.xml -k nothing\nlog_file = log\n"
    )
    suite = write_own_test(project, "def test_q(rukh_record): rukh_record('q', 1)")
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PYTEST_ADDOPTS", "--junitxml=k.xml")
    before, variables = sorted(project.folder.rglob("*")), dict(os.environ)
    assert evaluate(suite).get("q", "a").value == 1
    assert sorted(project.folder.rglob("*")) == before and dict(os.environ) == variables
    assert "test_own" not in sys.modules


def test_a_test_file_that_cannot_be_imported_is_a_mistake(project):
    with pytest.raises(InputError, match="no_such_module"):
        evaluate(write_own_test(project, "import no_such_module"))


@pytest.mark.slow
def test_run_gives_the_same_records_with_workers(project):
    data = [
        "--games",
        GAMES,
        "--puzzles",
        PUZZLES,
        "--set=positions={count: 80, pool: 80}",
        "--set=evals.puzzles.pool=9",
    ]
    words = ["run", "--python", f"{TOYS}:Grabber", *data, "--set=gates.legality=>= 99%"]
    project.command(*words, "-n2", "--report=two")
    project.command(*words, "-n1", "--fresh", "--report=one")
    one, two = (load_report(project.folder / name) for name in ("one", "two"))
    assert one.flat() == two.flat() and one.records("top1") == two.records("top1")


def test_all_commands_count_each_question_once(here, capsys):
    """1 gained and 10 lost of 82 is p = 24/2048 by McNemar's exact test."""
    lines = [
        {"id": n, "prompt": f"{n}?", "options": ["yes", "no"], "answer": "yes", "category": n % 3}
        for n in range(82)
    ]
    (here / "x.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    models = {"a": replies(here, "a", 82, x=[81]), "b": replies(here, "b", 82, x=range(10))}
    for model in models.values():
        file = here / model["generations"]
        file.write_text(file.read_text().replace("yes", "A").replace('"no"', '"B"'))
    report = evaluate({"tasks": {"x": {"path": "x.jsonl"}}}, models)
    assert "puts every other row behind" in " ".join(repr(report).split())
    report.save("out")
    assert "0.012 behind" in " ".join(command(capsys, "best", "out", "--metric=task.x")[1].split())
    for more in [], ["--metric=task.x"]:
        printed = command(capsys, "compare", "out", "--rows", "a", "b", "--json", *more)[1]
        main = json.loads(printed.splitlines()[0])["comparisons"][0]
        assert (main["verdict"], main["p_adjusted"]) == ("worse", pytest.approx(24 / 2048))


@pytest.mark.slow
def test_a_loss_and_its_perplexity_are_one_question(here, capsys):
    keys = suite_keys({"likelihood": {}, "legality": {}})
    report = evaluate(keys, {"a": GOOD, "b": toy("Grabber", illegal=0.2)})
    report.save("out")
    best = json.loads(command(capsys, "best", "out", "--metric=perplexity", "--json")[1])
    assert best == {"best": "a", "ties": []}
    printed = command(capsys, "compare", "out", "--rows", "a", "b", "--json")[1]
    found = {one["metric"]: one for one in json.loads(printed.splitlines()[0])["comparisons"]}
    for repeat, original in ("perplexity", "log_loss"), ("legality_sampled", "legality"):
        assert found[repeat]["p_adjusted"] == found[original]["p_adjusted"]
    assert max(one["p_adjusted"] / one["p"] for one in found.values() if one["p"]) <= 3
    before, after = (report.records("log_loss", name) for name in "ab")
    worse = next(new.id for old, new in zip(before, after, strict=True) if new.value > old.value)
    assert (
        f"log_loss of b@greedy rose on items {worse}"
        in command(capsys, "compare", "out", "--rows", "a", "b")[1]
    )


@pytest.mark.parametrize(("lost", "passes"), [(5, True), (6, False)])
def test_the_level_is_five_per_cent_and_a_fall_is_never_a_bare_pass(here, lost, passes):
    """p is 1/16 and 1/32."""
    keys = {"tasks": {"x": write_task(here, "x")}}
    base = evaluate(keys, {"m": replies(here, "m", x=[])})
    report = evaluate(keys, {"m": replies(here, "m", x=range(lost))}, baseline=base)
    assert report.passed == passes
    assert ("but the baseline did better on task.x" in " ".join(repr(report).split())) == passes


def test_passed_names_a_missed_pass_mark_and_a_run_that_measured_nothing(here):
    keys = {"tasks": {"x": write_task(here, "x") | {"pass_mark": "80%"}}}
    for model, words in [
        (replies(here, "m", x=range(9)), "but the pass mark is missed by m on task.x"),
        ({"builtin": "random"}, "but nothing was measured"),
    ]:
        assert words in " ".join(repr(evaluate(keys, {"m": model})).split())


def test_no_leader_is_named_across_masked_and_unmasked_rows(here, capsys):
    report = evaluate(suite_keys({"accuracy": {}}), {"free": GOOD, "masked": toy("SelfMasking")})
    assert "No row leads on top1 and top3" in " ".join(repr(report).split())
    printed = command(capsys, "best", report.save("out"), "--metric=top3", "--json")[1]
    assert json.loads(printed.splitlines()[0])["best"] is None


def test_top3_counts_three_moves(here):
    class Ranker:
        vocabulary, needs_history = ["e7e5", "c7c5", "d7d5", "e7e6"], False

        def logits(self, positions):
            return [[4.0, 3.0, 2.0, 1.0]] * len(positions)

    (here / "g.pgn").write_text("".join(f"1. e4 {move} *\n\n" for move in ("e5", "c5", "d5", "e6")))
    flat = evaluate(suite_keys({"accuracy": {}}, data={"games": "g.pgn"}), {"m": Ranker()}).flat()
    assert (flat["m/greedy/top1"], flat["m/greedy/top3"]) == (0.25, 0.75)


def test_a_tolerance_in_per_cent_is_of_the_expected_answer(here):
    task = write_task(here, "x", 2, accept="100") | {"match": "number", "tolerance": "10%"}
    (here / "said.jsonl").write_text('{"id": 0, "text": "90.5"}\n{"id": 1, "text": "110.5"}\n')
    report = evaluate({"tasks": {"x": task}}, {"m": {"generations": "said.jsonl"}})
    assert [item.value for item in report.records("task.x")] == [1, 0]
