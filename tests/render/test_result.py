"""The result in words, the tables under it, and ``pytest-rukh best``."""

import json
import re

import pytest
import wcwidth
from drawn import HOSTILE, Draft
from support import command

from pytest_rukh._core.results import about as tables
from pytest_rukh._core.results.about import About
from pytest_rukh._render.layout import Grid
from pytest_rukh._render.outputs import notebook_html, terminal_summary
from pytest_rukh._render.terminal import fitted
from pytest_rukh._report.schema import Gate, read_report


def said(draft, *, verbose=False, **fields):
    """In one line, however the terminal wraps it."""
    text = terminal_summary(draft.report(**fields), draft.folder, width=100, verbose=verbose)
    return " ".join(text.split())


def rights(count, of=100, start=0):
    return [float(start <= number < start + count) for number in range(of)]


def test_the_terminal_opens_with_the_result_and_one_table_in_100_columns(chess_run):
    report, folder = read_report(chess_run.folder)
    report.measurements = [row for row in report.measurements if row.model != HOSTILE]
    brief, whole = (terminal_summary(report, folder, width=100, verbose=v) for v in (False, True))
    value = chess_run.row("legality", "late")["value"]
    assert brief.splitlines()[2] == f"Failed    late: legality {100 * value:.1f} % is under 99 %"
    assert max(map(len, whole.splitlines())) <= 100
    scores = brief[brief.index("\nScores\n") : brief.index("\nSummary of the tasks\n")]
    assert len(re.findall(r"(?m)^-[- ]+$", scores)) == 1
    assert "xfail: its gate failed" in " ".join(brief.split())
    for detail in "1500-2000", "Sampling greedy", "legality_sampled is not shown":
        assert detail not in brief
        assert detail in whole
    assert "1500-2000" in (folder / "table.md").read_text()
    assert "is under 99 %" in chess_run.output


@pytest.mark.parametrize(
    ("rule", "fields", "words"),
    [
        (">= 99%", {"value": 0.753, "scale": "rate"}, "a: m 75.3 % is under 99 %"),
        (">= 99%", {"value": 0.98996, "scale": "rate"}, "m 98.996 % is under 99 %"),
        ("low > 0", {"value": 9, "low": -3, "high": 21}, "starts at -3, which is not over 0"),
        ("<= 2.5", {"value": 3.25}, "m 3.25 is over 2.5"),
        (">= 900", {"high": 807, "scale": "ladder"}, "m is < 807, which does not show >= 900"),
        (">= 1 and no flag", {"value": 2, "flag": "odd"}, "Failed a: m has a flag: odd"),
        (">= 1", {"status": "error", "reason": "it died"}, "m could not be measured: it died"),
        (">= 1", {"value": 0, "expected_to_fail": True}, "Expected a: m 0 is under 1, as the"),
    ],
)
def test_a_failed_gate_says_why(tmp_path, rule, fields, words):
    text = said(Draft(tmp_path).add("m", "a", gate=Gate(rule=rule, passed=False), **fields))
    assert words in text and "Gates 0 of 1 held" in text
    assert ("Passed" in text) == ("expected_to_fail" in fields)


def test_a_gate_that_should_have_failed_is_a_failure(tmp_path):
    gate = Gate(rule=">= 1", passed=True)
    draft = Draft(tmp_path).add("m", "a", value=2, gate=gate, expected_to_fail=True)
    assert "Failed m of a@greedy passes its gate, but the suite expects it to fail" in said(draft)


def test_notices_and_a_models_own_sampling_are_said(tmp_path):
    draft = Draft(tmp_path).add("m", "a", value=1)
    draft.add("m", "api", value=2, sampling="own-api")
    fields = {"notices": ["Its answers were not kept."]}
    fields["samplings"] = {"greedy": {}, "own-api": {"temperature": 0.7, "top_p": 0.8}}
    text = said(draft, **fields)
    assert "Notice Its answers were not kept." in text and "api (1)" in text and "@" not in text
    assert "(1) its own sampling, in place of the suite's: temperature 0.7, top_p 0.8" in text


def test_the_elo_of_a_model_that_is_often_illegal_is_marked(tmp_path):
    for legal, is_marked in (98, True), (99, False):
        draft = Draft(tmp_path).add("legality", "a", rights(legal))
        draft.add("rating", "a", value=1500, scale="ladder")
        assert ("replaced illegal moves: legality is under 99 %" in said(draft)) == is_marked


def test_what_cannot_differ_is_shown_once(tmp_path):
    samplings = {"greedy": {"temperature": 0}, "warm": {"temperature": 1}}
    draft = Draft(tmp_path)
    for sampling in samplings:
        draft.add("top1", "a", rights(40), sampling)
    text = said(draft, samplings=samplings)
    assert text.count("40.0 %") == 1 and "a@warm is as a@greedy" in text

    draft = (
        Draft(tmp_path).add("legality", "a", rights(90)).add("legality_sampled", "a", rights(90))
    )
    assert "sampled" not in said(draft)
    draft.add("legality", "a", rights(90), "warm").add("legality_sampled", "a", rights(70), "warm")
    assert "legality_sampled" in said(draft, samplings=samplings)


def test_a_gate_is_never_hidden_with_a_repeated_column(tmp_path):
    draft = Draft(tmp_path).add("legality", "a", rights(90))
    draft.add("legality_sampled", "a", rights(90), gate=Gate(rule=">= 0.95", passed=False))
    assert "legality_sampled 90.0 % is under 95 %" in said(draft)


def test_the_summary_sets_models_against_tasks_and_adds_up_their_costs(tmp_path):
    draft = Draft(tmp_path)
    missed = {"passed": 0, "pass_mark": 0.8, "verdict": "does not meet"}
    for task, items, details in ("mail", [0] * 17, missed), ("sums", [1, 0.5], {"passes": 4}):
        about = About(task, table=tables.TASKS, line=task, column="score")
        details = {"passed": 1} | details
        draft.add(f"t.{task}", "a", items, about=about, details=details, scale="rate")
        costs = [("time", 100), ("tokens", 1000), ("tokens", 234), ("money", 0.0015), (None, 50)]
        for number, (total, value) in enumerate(costs):
            cost = About("c", role="cost", of=f"t.{task}", table="", total=total)
            draft.add(f"c.{task}.{number}", "a", value=value, about=cost)
    text = said(draft)
    for words in "0/17", "does not meet 80 %", "mean of 4 passes", "1/2 in every pass":
        assert words in text
    assert "3.33 min 2,468 0.003" in text


def test_a_notebook_gets_a_table_and_no_script(chess_run):
    html = notebook_html(*read_report(chess_run.folder))
    assert "<table>" in html and "is under 99 %" in html and "&lt;img" in html
    assert not re.search("<(script|img|style|a )", html)


def best(capsys, draft, *options):
    status, text = command(capsys, "best", draft.save(), "--metric=m", "--json", *options)
    assert status == 0, text
    return json.loads(text.splitlines()[0])


def test_the_best_and_those_that_a_paired_test_cannot_tell_from_it(tmp_path, capsys):
    """Exact McNemar: 10 losses and no gain give p = 0.002, and 40 against 30 give 0.28."""
    draft = Draft(tmp_path).add("m", "nested", rights(50)).add("m", "top", rights(60))
    draft.add("m", "elsewhere", rights(50, start=40)).add("m", "none", status="n/a", reason="no")
    assert best(capsys, draft) == {"best": "top", "ties": ["elsewhere"]}
    assert "top leads on m; a paired test cannot tell elsewhere from top; none is n/a." in said(
        draft
    )
    text = command(capsys, "best", tmp_path, "--metric=m")[1]
    assert re.search(r"nested .* -10.0 pts .* 0.0039 +behind", text) and "none is left out" in text


def test_many_rivals_need_more_evidence(tmp_path, capsys):
    """Six losses and no gain give p = 0.031, which Holm's correction doubles for two rivals."""
    draft = Draft(tmp_path).add("m", "top", rights(60)).add("m", "a", rights(54))
    assert best(capsys, draft)["ties"] == []
    assert best(capsys, draft.add("m", "b", rights(54, start=6)))["ties"] == ["a", "b"]


def test_a_row_that_only_repeats_another_is_no_further_rival(tmp_path, capsys):
    draft = Draft(tmp_path).add("m", "top", rights(60))
    for sampling in "greedy", "warm":
        draft.add("m", "a", rights(54), sampling)
    assert best(capsys, draft)["ties"] == []
    assert "top@greedy leads on m; a paired test puts every other row behind." in said(draft)


def test_lower_can_be_better_and_unlike_methods_are_not_tested(tmp_path, capsys):
    draft = Draft(tmp_path)
    for model, count, method in ("a", 60, "x"), ("b", 20, "x"), ("c", 90, "y"):
        draft.add("m", model, rights(count), higher_is_better=False, method=method)
    assert best(capsys, draft) == {"best": "b", "ties": ["c"]}
    assert "no test can compare c with b" in said(draft)


def test_a_rating_that_is_only_a_bound_can_lead(tmp_path, capsys):
    draft = Draft(tmp_path).add("m", "a", value=1500, low=1400, high=1600, scale="ladder")
    draft.add("m", "b", low=2400, scale="ladder").add("m", "c", high=800, scale="ladder")
    assert best(capsys, draft) == {"best": "b", "ties": []}


def test_a_row_that_won_every_game_leads_whatever_its_bound(tmp_path, capsys):
    draft = Draft(tmp_path).add("m", "beaten", value=1500, low=1500, high=1500, scale="ladder")
    draft.add("m", "unbeaten", low=1428, scale="ladder")
    assert best(capsys, draft) == {"best": "unbeaten", "ties": ["beaten"]}


def test_a_row_that_lost_every_game_never_leads(tmp_path, capsys):
    draft = Draft(tmp_path).add("m", "lost", high=800, scale="ladder")
    draft.add("m", "weak", value=500, low=300, high=700, scale="ladder")
    assert best(capsys, draft) == {"best": "weak", "ties": ["lost"]}


def test_a_lead_over_another_kind_of_ranking_says_so(tmp_path):
    draft = Draft(tmp_path).add("m", "a", rights(60), basis="ranks legal moves")
    draft.add("m", "b", rights(10), basis="ranks all moves")
    assert (
        "Not like for like, so neither leads the other: a ranks legal moves, but b ranks all moves."
        in said(draft)
    )


def test_merged_reports_say_where_a_new_version_lies_between_them(tmp_path, capsys):
    folders = []
    for model, count, version in ("old", 10, 1), ("new", 60, 2):
        (tmp_path / model).mkdir()
        draft = Draft(tmp_path / model).add("m", model, rights(count), version=version)
        folders.append(draft.save())
    text = command(capsys, "table", *folders)[1]
    assert "On m, these reports' rows do not compare: the way that it is measured" in text
    assert "no test can compare old with new" in text


def test_the_best_of_a_series(series_run, capsys):
    text = command(capsys, "best", series_run.folder, "--metric=legality", "--json")[1]
    assert json.loads(text) == {"best": "run-10000", "ties": ["run-2000"]}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--metric=top_1"], "did you mean 'top1'"),
        (["--metric=first_move_entropy"], "has no best"),
        (["--metric=top1", "--sampling=warm"], "no sampling 'warm'"),
    ],
)
def test_best_refuses(chess_run, capsys, options, words):
    status, text = command(capsys, "best", chess_run.folder, *options)
    assert status == 4 and words in text


def test_wide_letters_keep_the_columns_aligned(tmp_path, capsys):
    folder = Draft(tmp_path).add("m", "模型甲", value=1).add("m", "abcdef", value=1).save()
    lines = command(capsys, "table", folder)[1].splitlines()
    assert len({wcwidth.width(line) for line in lines if line.startswith("|")}) == 1
    wide, plain = fitted(Grid(["model", "m"], [["模型甲", "1"], ["abcdef", "1"]]), 80)[-2:]
    assert (wide, plain) == ("模型甲  1", "abcdef  1")
