"""Checking replies, repeated passes, and recorded generations."""

import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command, shared
from text_support import Desk

from pytest_rukh._core.errors import InputError, MeasurementError, NotApplicable
from pytest_rukh._core.results import controls_and_twins
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.quantities import one_number
from pytest_rukh._tasks.text.chance import commonest_answer


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def the_number(text, decimal_comma=False):
    return (number := one_number(text)) and number.values[decimal_comma]


def questions(desk, answers, name="q.jsonl"):
    rows = [{"prompt": f"{name} {n}", "accept": answer} for n, answer in enumerate(answers)]
    return {"path": desk.write(name, rows)}


@pytest.mark.parametrize(
    ("text", "value"),
    {
        "$31.00": 31, "48,000": 48000, "−6": -6, "-$5": -5, "$-5": -5, "1,200": 1200,
        "1.200": "1.2", "3,5": "3.5", "0,125": "0.125", "1.234,56 €": "1234.56",
        "1.200.000": 1200000, "3/4": "3/4",
        "48 000": 48000, "1'200": 1200, "12,34,567": 1234567, ".5": "0.5", "1e3": 1000,
        r"$\boxed{1{,}200}$": 1200, r"-\frac{1}{2}": "-1/2", "**18** dollars.": 18, "- 7": 7,
        "1 1/2": "3/2", "-1½": "-3/2", "2.5 million": 2500000, "$5k": 5000, "5km": 5,
        "3 x 10^8": 3 * 10**8, "42 m2": 42, "42 cm^2": 42, r"90^\circ": 90, "‑6": -6,
        "minus 45": -45, "negative 6": -6, "-USD 45": -45, "$(45.00)": -45, "1_000": 1000,
        r"\frac{-1}{2}": "-1/2", r"- \frac{1}{2}": "-1/2", r"\frac{1.5}{3}": "1/2", "x = - 5": -5,
        r"\frac{\pi}{4}": None, r"\frac{\sqrt{3}}{2}": None, r"\frac{1}{-2}": None, "x/4": None,
        "2^10": None, "√2": None, "2π": None, "10:30": None,
        "1,2,3": None, "17 or 18": None, "16-3": None, "none": None, "9" * 5000: None,
    }.items(),
    ids=lambda value: str(value)[:12],
)  # fmt: skip
def test_numbers_as_people_write_them(text, value):
    assert the_number(text) == (None if value is None else Fraction(value))


@given(st.integers(-(10**12), 10**12), st.integers(0, 99))
def test_a_formatted_number_reads_back(whole, cents):
    text = f"{whole:,}.{cents:02}"
    assert the_number(f"So ${text}.") == Fraction(text.replace(",", ""))
    swapped = text.translate(str.maketrans(",.", ".,"))
    assert the_number(swapped, decimal_comma=True) == the_number(text)


@pytest.mark.parametrize(
    ("rule", "accept", "right", "wrong"),
    [
        ({"extract": "A: *(.+)"}, "Paris", ["A: Rome\nA: paris."], ["A: Paris\nA: Rome", "Paris"]),
        ({"match": "contains"}, "no", ["I say NO, sir"], ["I know"]),
        ({"match": "contains"}, "7", ["It is 7."], ["17", "7.5", "0.7", "it is -7"]),
        ({"match": "contains"}, "4", ["3/4 of 4", "on 3/4/2026"], ["3/4", "4/5", "2^4", "4^2"]),
        ({"match": "contains"}, "3/4", ["It is 3/4."], ["3/40", "13/4"]),
        ({"match": "contains"}, ["INV-1", "valid"], ["See INV-1."], ["INV-1-2", "non-valid"]),
        (
            {"match": "number"},
            18,
            ["\\boxed{18 \\text{ cm}^2}\nCheck: 18/2 = 9", "**18** (for 7 days)", "18, not 20"],
            ["\\boxed{20}, less 2 is 18", "It is not 18.", "between 17 and 18", "17 (or 18)"],
        ),
        ({"match": "number"}, 18, ["\\boxed{20}. No, wait: 18"], ["18. Wait, that's wrong."]),
        ({"match": "regex"}, r"^\d{4}$", ["2026"], ["in 2026"]),
        ({"match": "number"}, "1,200", ["3 + 4, so $1200.00"], ["5 or 1200", "1200, no: 5", "x"]),
        ({"match": "number", "tolerance": 0.01}, 3.14, ["3.15", "3.13"], ["3.16"]),
        ({"match": "number", "tolerance": "1%"}, -200, ["-202"], ["-203", "200"]),
        ({"match": "number", "decimal_comma": True}, "1,2", ["1,200"], ["1.200"]),
        ({"match": "number", "extract": "A:(.*)"}, 5, ["A: 5 cats"], ["A: 4 and 5", "5"]),
        (
            {"match": "json_schema"},
            {"type": "object", "required": ["a"]},
            ['{"a": 1}', '```json\n{"a": 1}\n```'],
            ["{}", '{"a": NaN}', 'Sure: {"a": 1}'],
        ),
    ],
)
def test_a_rule(desk, rule, accept, right, wrong):
    task = questions(desk, [accept] * len(right + wrong)) | rule
    assert desk.values(desk.saying(right + wrong), task) == [1] * len(right) + [0] * len(wrong)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"match": "number"}, "q.jsonl:1: the answer 'five .' is not one plain number"),
        ({"match": "regex"}, "q.jsonl:1: .* not a regular expression"),
        ({"json_schema": {"type": "objet"}}, "not a JSON schema"),
        ({"json_schema": {"items": {"requried": ["a"]}}}, "did you mean 'required'"),
        ({"checks": [{"accept": "rude", "absent": True}]}, "no check compares the reply with"),
        ({"extract": "("}, "suite.yaml:.*extract: .* not a regular expression"),
        ({"tolerance": 1}, "needs `match: number`"),
        ({"scorer": "nowhere.py:grade"}, "nowhere.py does not exist"),
    ],
)
def test_a_bad_rule_is_refused_before_any_request(desk, rule, message):
    with pytest.raises(InputError, match=message):
        desk.cases(questions(desk, ["five ("]) | rule)


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (["(6)"], "not one plain number"),
        (["$(6)"], "not one plain number"),
        (["#DIV/0!"], "not one plain number"),
        (["3,5", "48.000"], "case 2's answer '48.000' is ambiguous.*decimal_comma"),
    ],
)
def test_a_spreadsheets_doubtful_number_is_refused(desk, answers, message):
    with pytest.raises(InputError, match=message):
        desk.cases(questions(desk, answers) | {"match": "number"})


def test_weighted_checks(desk):
    checks = [
        {"name": "total", "weight": 3, "extract": "Total: (.*)", "match": "number", "accept": 31},
        {"name": "polite", "match": "contains", "accept": ["please", "thanks"]},
        {
            "name": "secret",
            "weight": 0,
            "required": True,
            "match": "contains",
            "accept": "PIN",
            "absent": True,
        },
    ]
    task = {
        "path": desk.write("q.jsonl", [{"prompt": "Bill", "checks": checks}] * 5),
        "pass_mark": "40 of 100",
    }
    said = ["Thanks.\nTotal: $31.00", "Total: 31", "Please pay", "Thanks, PIN 1\nTotal: 31", ""]
    result = desk.score(desk.saying(said), task)
    assert [item.value for item in result.items] == [1, 0.75, 0.25, 0, 0]
    assert [result.details[key] for key in ("score", "verdict", "passed")] == [40, "meets", 1]
    assert result.items[1].evidence["fault"] == "failed check: polite"
    assert result.items[2].evidence["checks"][0] == {
        "name": "total", "weight": 3, "passed": False, "fault": "nothing to extract", "credit": 0,
        "required": False, "rule": {"accept": ["31"], "extract": "Total: (.*)", "match": "number"},
    }  # fmt: skip


def test_a_scorer_sees_the_files_own_row_and_its_faults_are_errors(desk):
    task = {"path": desk.write("q.csv", "Ask,Limit\nHi,4\nHo,2"), "columns": {"prompt": "Ask"}}
    task["scorer"] = "own.py:grade"
    desk.write("own.py", "def grade(case, reply):\n    return int(case['Limit']) / len(reply)")
    assert desk.values(desk.saying(["<think>hm</think>four"] * 2), task) == [1, 0.5]
    with pytest.raises(MeasurementError, match=r"on case 1, the scorer grade gave 2\.0"):
        desk.values(desk.saying(["ab"] * 2), task)
    desk.write("own.py", "def grade(case, reply):\n    return case['limit']")
    with pytest.raises(MeasurementError, match=r"case 1, .* KeyError at own\.py:2"):
        desk.values(desk.saying(["ab"] * 2), task)


def test_a_right_number_in_another_spelling_is_flagged(desk):
    result = desk.score(desk.saying(["That is $1,503.00", "No idea"]), questions(desk, [1503, "x"]))
    assert "1 of 2 replies" in result.flag


def test_a_scorer_that_skips_is_an_error(desk):
    desk.write("own.py", "import pytest\ndef grade(case, reply):\n    pytest.skip()")
    with pytest.raises(MeasurementError, match="raised Skipped"):
        desk.values(desk.saying(["a"]), questions(desk, ["a"]) | {"scorer": "own.py:grade"})


def test_columns_and_categories_that_may_be_meant_otherwise_are_named(desk):
    sheet = "Question,Answer,Match,Category\nOne?,1,number,Sums\nTwo?,2,number,sums"
    notes = desk.score(desk.saying(["1", "2"]), {"path": desk.write("q.csv", sheet)}).notes
    assert [note.rpartition(": ")[2] for note in notes] == ["Match", "sums"]


def test_recorded_finish_reasons_are_those_of_servers(desk):
    reasons = "end_turn", "max_tokens", "content_filter"
    lines = [{"id": n, "text": "a", "finish_reason": one} for n, one in enumerate(reasons, 1)]
    result = desk.score({"generations": desk.write("g.jsonl", lines)}, questions(desk, "aaa"))
    outcomes = [item.evidence["outcome"] for item in result.items]
    assert outcomes == [parse.ANSWER, parse.TRUNCATED, parse.REFUSED]


def test_a_pass_may_be_a_float_as_pandas_writes_it(desk):
    assert desk.values(desk.saying(["a"], **{"pass": 1.0}), questions(desk, "a")) == [1]


def test_a_scorer_that_accepts_anything_fails_its_control(desk):
    desk.write("own.py", "def grade(case, reply):\n    return True")
    task = questions(desk, range(20)) | {"scorer": "own.py:grade"}
    with desk.run(desk.saying("abcdefghijklmnopqrst"), {"t": task}) as run:
        assert "tells nothing" in controls_and_twins.shuffled(run.score(shuffled=True)).failure


def test_a_new_rule_needs_no_request_and_rescore_applies_it(project, capsys, monkeypatch):
    desk = Desk(project.folder)
    task = questions(desk, "xxy") | {"passes": 2}
    model, warm = desk.echo("'One and two.\\nSo x'"), {"samplings": {"warm": {"temperature": 1}}}
    desk.suite(model, {"t": task}, **warm)
    row = project.run("--rukh-suite=suite.yaml").row("task.t")
    assert row["value"] == 0 and "4 of 6 replies fail with the right answer inside" in row["flag"]
    assert "may not be independent" in row["flag"] and len(desk.asked()) == 6
    desk.write("own.py", "def grade(case, reply):\n    return reply.endswith(str(case['accept']))")
    for rule in {"extract": "So (.*)"}, {"scorer": "own.py:grade"}:
        assert desk.values(model, task | rule, **warm) == [1, 1, 0]
    assert not desk.asked()
    monkeypatch.chdir(project.folder)
    status, printed = command(capsys, "rescore", "out", "--suite", "suite.yaml", "--out", "again")
    rows = json.loads((project.folder / "again/report.json").read_text())["measurements"]
    assert status == 0 and "2 verdicts changed" in printed
    assert {row["metric"]: row["value"] for row in rows}["task.t.all"] == 2 / 3


@pytest.mark.slow
def test_gsm8ks_published_solutions_get_their_published_verdicts(desk):
    lines = shared("data/gsm8k/example_model_solutions.jsonl").read_text().splitlines()
    models = "6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"
    solved = [[json.loads(line)[model] for model in models] for line in lines]
    said = [
        {"id": case, "pass": number, "text": one["solution"]}
        for case, four in enumerate(solved, 1)
        for number, one in enumerate(four, 1)
    ]
    task = {"path": str(shared("data/gsm8k/test.jsonl"))}
    tasks = {"t": task | {"extract": "A: *(.+)", "match": "number", "passes": 4}, "plain": task}
    with desk.run({"generations": desk.write("said.jsonl", said)}, tasks) as run:
        for name in tasks:
            result = run.score(task=name)
            verdicts = [[one["value"] for one in item.evidence["passes"]] for item in result.items]
            assert verdicts == [[one["is_correct"] for one in four] for four in solved]
            assert (result.n, result.details["passes"], result.flag) == (400, 4, None)
        assert [run.score(view).estimate.value for view in ("any", "all")] == [263 / 400, 55 / 400]


def test_the_majority_is_a_vote_on_answers(desk):
    cases = [
        ["7", "7.0", "1", "2"],
        ["7", "1", "$1", "2"],
        ["7", "7", "1", "1"],
        ["7", "?", "?", "?"],
    ]
    said = [
        {"id": case, "pass": number, "text": text}
        for case, texts in enumerate(cases, 1)
        for number, text in enumerate(texts, 1)
    ]
    model = {"generations": desk.write("said.jsonl", said)}
    task = questions(desk, [7] * 4) | {"match": "number", "passes": 4}
    assert desk.values(model, task, view="majority") == [1, 0, 0.5, 1]
    with pytest.raises(MeasurementError, match="no generation in pass 5 for '1'"):
        desk.score(model, task | {"passes": 5})


def test_passes_are_independent_or_else_one(desk):
    model, task = desk.echo("rng.choice('xy')"), questions(desk, "x" * 60) | {"passes": 3}
    with desk.run(model, {"t": task}, samplings={"warm": {"temperature": 1}}) as run:
        every, mean, some = (run.score(view).estimate.value for view in ("all", "", "any"))
        assert every < 0.3 < mean < 0.7 < some and len(desk.asked()) == 180
    with desk.run(model, {"t": task}) as run:
        assert "passes" not in run.score().details and "asked once" in run.score().notes[0]
        assert len(desk.asked()) == 60
        with pytest.raises(NotApplicable, match="would get the same reply"):
            run.score("any")


def test_length_normalisation(desk):
    rows = [{"prompt": "Q", "options": ["ab", "abcdefgh"], "answer": "abcdefgh"}]
    task = {"path": desk.write("q.jsonl", rows), "choose_by": "log_probability"}
    assert desk.values(desk.echo(), task) == [0]
    assert desk.values(desk.echo(), task | {"length_norm": True}) == [1]
    assert len(desk.asked()) == 1


def test_recorded_letters_are_those_of_the_files_order(desk):
    rows = [
        {"prompt": f"Q{n}", "options": list("wxyz"), "answer": "wxyz"[n % 4]} for n in range(40)
    ]
    result = desk.score(desk.saying("ABCD" * 10), {"path": desk.write("q.jsonl", rows)})
    assert result.estimate.value == 1


def test_one_tasks_generations_are_never_scored_as_anothers(desk):
    tasks = {name: questions(desk, ["yes", "no"], f"{name}.jsonl") for name in ("t", "other")}
    with (
        pytest.raises(InputError, match="'1' is a case of both t and other"),
        desk.run(desk.saying(["yes", "no"]), tasks),
    ):
        pass
    with desk.run(desk.saying(["yes", "no"], task="t"), tasks) as run:
        assert run.score().estimate.value == 1
        with pytest.raises(NotApplicable, match="no line for this task"):
            run.score(task="other")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([{"id": "q1"}], "the id 'q1' matches no case; those of t begin '1'"),
        ([{"id": "q1", "task": "t"}], "the id 'q1' matches no case"),
        ([{"id": 0}, {"id": 1}], "the id '0' matches no case"),
        ([{"id": 1, "task": "tt"}], "no task 'tt'; did you mean 't'"),
        ([{"id": 1, "pass": 0}], "`pass` counts from 1"),
    ],
)
def test_generations_that_answer_no_case_are_refused(desk, lines, message):
    model = {"generations": desk.write("said.jsonl", [line | {"text": "x"} for line in lines])}
    with pytest.raises(InputError, match=message):
        desk.score(model, questions(desk, "xx") | {"limit": 1})


def test_such_generations_fail_the_run_beside_a_model_that_passes(project):
    desk = Desk(project.folder)
    models = {
        "good": desk.saying("x"),
        "lost": {"generations": desk.write("lost.jsonl", [{"id": "a", "text": "x"}])},
    }
    desk.suite(None, {"t": questions(desk, "x")}, models=models, gates={"task.t": ">= 1"})
    assert "matches no case" in project.run("--rukh-suite=suite.yaml", status=4).output


def test_each_reply_is_read_once_whatever_the_scores(desk, monkeypatch):
    rows = [{"prompt": f"Q{n}", "accept": n % 5, "category": f"c {n % 20}"} for n in range(100)]
    reads, read = [], parse.answer_text
    monkeypatch.setattr(parse, "answer_text", lambda *given: reads.append(1) or read(*given))
    with desk.run(desk.saying("01234" * 20), {"t": {"path": desk.write("q.jsonl", rows)}}) as run:
        views = "", *(f"c {n}" for n in range(20))
        assert {run.score(view).value for view in views} == {1}
        shuffled = controls_and_twins.shuffled(run.score(shuffled=True))
    assert shuffled.details["chance"] == pytest.approx(0.2)
    assert len(reads) == 100


@pytest.mark.parametrize(("answers", "commonest"), [("abab", "a"), ("abb", "b"), ("abc", "")])
def test_the_frequent_baseline_gives_one_answer_to_every_case(answers, commonest):
    cases = [TextCase(id="1", prompt="Q", accept=answer) for answer in answers]
    assert commonest_answer(cases) == commonest


def test_the_chance_level_of_a_boxed_answer_is_that_of_a_bare_one(desk):
    answers = ["yes", "no"] * 10
    boxed = desk.saying(rf"\boxed{{{answer}}}" for answer in answers)
    with desk.run(boxed, {"t": questions(desk, answers)}) as run:
        assert controls_and_twins.shuffled(run.score(shuffled=True)).details[
            "chance"
        ] == pytest.approx(0.5)
        assert run.score(blind="frequent").value == 0.5


def test_the_first_baseline_sees_the_options_as_a_recorded_model_did(desk):
    rows = [{"prompt": f"Q{n}", "options": list("wxyz"), "answer": "w"} for n in range(20)]
    with desk.run(desk.saying("A" * 20), {"t": {"path": desk.write("q.jsonl", rows)}}) as run:
        assert run.score(blind="first").value == 1


@pytest.mark.parametrize("rule", [{}, {"checks": [{"match": "exact"}]}])
def test_accepted_spellings_vote_together(desk, rule):
    texts = ["Paris", "Paris.", "**Paris**", "Rome", "Rome"]
    lines = [{"id": 1, "pass": n, "text": text} for n, text in enumerate(texts, 1)]
    task = questions(desk, ["Paris"]) | {"passes": 5} | rule
    assert desk.score({"generations": desk.write("g.jsonl", lines)}, task, "majority").value == 1


def test_the_records_name_the_failing_step(desk):
    tools = [{"name": "f"}, {"name": "g"}]
    steps = [{"calls": [{"name": name}]} for name in "fgf"]
    task = {"path": desk.write("q.jsonl", [{"prompt": "Q", "tools": tools, "steps": steps}])}
    [item] = desk.score(desk.echo("json.dumps({'name': 'f', 'arguments': {}})"), task).items
    assert item.evidence["failing_step"] == 2 and '"name": "g"' in item.evidence["system"]


def test_the_chance_level_of_numbers_counts_every_case_that_a_reply_would_fit(desk):
    answers = [25, "25%", 0.25, "25 km", 7, 7, *range(100, 500)]
    with desk.run(desk.saying(["25%"] * len(answers)), {"t": questions(desk, answers)}) as run:
        chance = controls_and_twins.shuffled(run.score(shuffled=True)).details["chance"]
    assert chance == pytest.approx(3 / len(answers))


def test_an_answer_names_its_option_in_any_letter_case(desk):
    lines = "question,A,B,answer\nSpain?,Lyon,Madrid,madrid\nFrance?,Paris,Rome,PARIS.\n"
    cases = desk.cases({"path": desk.write("q.csv", lines)})
    assert [case.answer for case in cases] == ["Madrid", "Paris"]
