"""Reading and judging replies, with no model."""

import json
import typing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import shared
from text_support import CASE, read, read_cases

from pytest_rukh._core.errors import InputError
from pytest_rukh._suite.tasks import Syntax
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import json_repair, parse
from pytest_rukh._tasks.parsing.call_syntaxes import Call
from pytest_rukh._tasks.prompts.templates import opening_messages, request_for, shipped
from pytest_rukh._tasks.scorers.score import credit

F1, OBJECT = Call("f", {"x": 1}), '{"name": "f", "arguments": {"x": 1}}'


def cases_in(path, **task):
    return {case.id: case for case in read_cases({"path": str(path), **task})}


@pytest.fixture(scope="module")
def bfcl():
    return cases_in(shared("data/bfcl"), format="bfcl")


def recount(name):
    return [
        json.loads(line) for line in shared(f"data/bfcl/recount/{name}").read_text().splitlines()
    ]


def as_reading(calls):
    return parse.ParsedReply("call", [Call(*next(iter(call.items()))) for call in calls])


def test_bfcl_rules_agree_with_every_upstream_verdict(bfcl):
    rows = recount("checker_verdicts.jsonl")
    assert len(rows) == 1114
    verdicts = [credit(bfcl[row["id"]], [as_reading(row["calls"])], "bfcl")[0] for row in rows]
    assert [row for row, ours in zip(rows, verdicts, strict=True) if ours != row["valid"]] == []


def test_real_generations_are_judged_as_bfcl_judges_them(bfcl):
    for row in recount("generations.jsonl"):
        case = bfcl[row["id"]]
        reading = read(row["text"], "json", case, finished=row["finish_reason"] != "length")
        assert credit(case, [reading], "bfcl")[0] == row["valid"], row


def test_strict_rules_accept_the_reference_answers_and_close_the_weak_points(bfcl):
    for row in recount("checker_verdicts.jsonl"):
        if row["change"] == "first_accepted" and row["valid"]:
            for calls in row["calls"], row["calls"][::-1]:  # parallel_178 among them
                assert credit(bfcl[row["id"]], [as_reading(calls)], "strict") == (1, None)
    case = next(case for case in bfcl.values() if case.group == "abstention")
    unreadable = [read("<tool_call>{", case=case)]
    assert [credit(case, unreadable, rules)[0] for rules in ("bfcl", "strict")] == [1, 0]


@pytest.mark.parametrize(
    ("expected", "given", "fault"),
    [
        ({"s": "New  York"}, {"s": "new york"}, None),
        ({"s": "1.5"}, {"s": "15"}, "wrong value: s"),
        ({"x": 1}, {"x": True}, "wrong value: x"),
        ({"x": 5}, {"x": 5.0}, "wrong value: x"),
        ({"x": 5}, {"x": "5"}, "wrong value: x"),
        ({"x": {"any_of": [1, 2], "optional": True}}, {}, None),
        ({"x": {"any_of": [1, 2]}}, {}, "missing argument: x"),
        ({}, {"x": 1}, "unexpected argument: x"),
    ],
)
def test_strict_values(expected, given, fault):
    case = TextCase(
        **CASE.model_dump() | {"steps": [{"calls": [{"name": "f", "arguments": expected}]}]}
    )
    assert credit(case, [as_reading([{"f": given}])], "strict")[1] == fault


WELL_FORMED = [
    ("hermes", f"Sure.\n<tool_call>\n{OBJECT}\n</tool_call>"),
    ("hermes", '<think>{"name": "g"}</think><tool_call>{"arguments": {"x": 1}, "name": "f"}'),
    ("json", f"[{OBJECT}]"),
    ("json", '<|python_tag|>{"name": "f", "parameters": {"x": 1}}'),
    ("json", f'{{"tool_calls": [{OBJECT}]}}'),
    ("json", '{"name": "f", "arguments": "{\\"x\\": 1}"}'),
    ("fenced", f" ```json\n{OBJECT}"),
    ("mistral", f"[TOOL_CALLS][{OBJECT}]"),
    ("mistral", '[TOOL_CALLS]f[ARGS]{"x": 1}'),
    ("python", "[f(x=1)]"),
    ("python", "f(x=1);"),
    ("granite", f"<function_call> {OBJECT}"),
    ("functionary", '<function=f>{"x": 1}</function>'),
    (
        "qwen-coder",
        "<tool_call>\n<function=f>\n<parameter=x>\n1\n</parameter>\n</function>\n</tool_call>",
    ),
    ("glm", "<tool_call>f\n<arg_key>x</arg_key>\n<arg_value>1</arg_value>\n</tool_call>"),
]


@pytest.mark.parametrize(("parser", "text"), WELL_FORMED)
def test_syntaxes(parser, text):
    assert read(text, parser) == read(text, parser, mend=True) == ("call", [F1])
    assert read(text, parser, mend=True, finished=False).outcome == "truncated"


@pytest.mark.parametrize(
    ("text", "parser", "outcome"),
    [
        ("I have no tool for that.", "hermes", "abstention"),
        ("[]", "json", "abstention"),
        ("", "hermes", "unreadable"),
        ("???", "hermes", "unreadable"),
        (OBJECT, "hermes", "unreadable"),
        ("I will run f(2, 6) now", "hermes", "unreadable"),
        ("<tool_call>{...}</tool_call>", "hermes", "unreadable"),
        ("print(default_api.f(x=1))", "hermes", "unreadable"),
        ("I will use it: default_api.f(x=1)", "hermes", "unreadable"),
        ("Thought: I need it\nAction: f\nAction Input: 1", "hermes", "unreadable"),
        ("<f><x>1</x></f> will do", "hermes", "unreadable"),
        ("[This page](https://example.org) has it.", "hermes", "abstention"),
        ('{"name": "f", "arguments": {"x": 1}', "json", "unreadable"),
        ('{"name": "f", "arguments": {"x": 1 km}}', "json", "unreadable"),
        ('{"name": "f", "arguments": {"x": 1, "x": 2}}', "json", "unreadable"),
        ('{"name": "f", "arguments": {"x": NaN}}', "json", "unreadable"),
        ("[" * 50_000, "json", "unreadable"),
        ("[f(x=1+1)]", "python", "unreadable"),
        ("[f(x=open('x'))]", "python", "unreadable"),
        ("<think>Which tool", "hermes", "truncated"),
        ("<think>None fits.</think>\n", "hermes", "truncated"),
    ],
    ids=lambda text: text[:24],
)
def test_outcomes_that_repair_may_not_change(text, parser, outcome):
    assert read(text, parser).outcome == read(text, parser, mend=True).outcome == outcome


def test_a_template_with_a_set_refusal_takes_no_other_prose_for_one():
    outcomes = [
        read(t, refusal="No tool fits").outcome for t in ("no tool fits.", "The area is 25.")
    ]
    assert outcomes == ["abstention", "unreadable"]


@pytest.mark.parametrize(
    "text",
    [
        'Here:\n```json\n{"name": "f", "arguments": {"s": "a,] b\'s"}}\n```\nDone.',
        '"{"name": "f", "arguments": {"s": "a,] b\'s",},}"',
        "{'name': 'f', 'arguments': {'s': 'a,] b\\'s'}}",
        '{name: “f”,\x00 arguments: {s: "a,] b\'s"}}}',
    ],
)
def test_repair_mends_the_wrapping(text):
    assert read(text, "json").outcome == "unreadable"
    assert read(text, "json", mend=True) == ("call", [Call("f", {"s": "a,] b's"})])


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.slow
@given(st.dictionaries(st.text(), VALUES, max_size=3), st.floats(0, 1, exclude_max=True))
def test_repair_changes_no_value_and_completes_nothing(value, share):
    text = json.dumps(value, ensure_ascii=False)
    assert (
        json_repair.repaired_json(f"```json\n{text}\n```")[0]
        == json_repair.repaired_json(repr(value))[0]
        == value
    )
    with pytest.raises(json_repair.UnreadableError):
        json_repair.repaired_json(text[: int(share * len(text))])


PIECES = [
    *"{}[](),:;='\"\\\n\x00`",
    "```",
    "f",
    "x",
    "1",
    '"name"',
    '"arguments"',
    "<tool_call>",
    OBJECT,
]


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(typing.get_args(Syntax)))
def test_any_reply_has_an_outcome_and_repair_touches_only_the_unreadable(pieces, parser):
    plain, mended = (read("".join(pieces), parser, mend=mend) for mend in (False, True))
    assert plain.outcome == "unreadable" or plain == mended


ODD_VALUES = [
    "null",
    "[]",
    "{}",
    "1e999",
    "NaN",
    "9" * 5000,
    "-",
    "**",
    "\\ud800",
    "...",
    "{[]: 1}",
]
ODD_VALUES += ["{1, 2}", "b'x'", "1j", "[" * 300, "<function=", "<parameter=", "[ARGS]", "</think>"]
EDITS = st.tuples(st.integers(0, 90), st.integers(0, 9), st.sampled_from(PIECES + ODD_VALUES))


@given(st.sampled_from(WELL_FORMED), st.lists(EDITS, min_size=1, max_size=3))
def test_a_damaged_call_is_judged_and_can_be_stored(well_formed, edits):
    parser, text = well_formed
    for at, length, piece in edits:
        text = text[:at] + piece + text[at + length :]
    case = TextCase(id="c", prompt="?", tools=CASE.tools, steps=[{"calls": [json.loads(OBJECT)]}])
    for mend in False, True:
        reading = read(text, parser, mend=mend)
        right, _ = credit(case, [reading], "strict")
        assert not right or reading == ("call", [F1])
        json.dumps(reading, allow_nan=False)


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        *[(text, ["cat"]) for text in ("B", "(B)", "B. cat", "B cat", "The answer is: **B**")],
        *[(text, None) for text in ("A cat is the answer", "A or B", "A. or B.", "D", "cats", "")],
    ],
)
def test_letters(text, chosen):
    case = TextCase(id="c", prompt="?", options=["dog", "cat", "eel"], answer="cat")
    assert read(text, case=case).content == chosen


def test_rwkvs_prompt():
    template = shipped()["rwkv"]
    prompt = request_for(
        CASE, opening_messages(CASE, template, []), template, "c", 0
    ).with_prefill()
    assert prompt.startswith("System: Tools:\nf(x?: integer, s?: string)")
    assert prompt.endswith("\n\nUser: Do\nit\n\nAssistant: ```json\n")


def test_yaml_cases_keep_what_was_typed(tmp_path):
    (path := tmp_path / "c.yaml").write_text(
        "- {prompt: Q, accept: [no, 12:30, 007, 2026-01-05, 42]}"
    )
    assert cases_in(path)["1"].accept == ["no", "12:30", "007", "2026-01-05", "42"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"id": "a", "prompt": "Q", "accept": "x"}, "used twice"),
        ({"prompt": "Q", "acept": "x"}, "did you mean 'accept'"),
        ({"prompt": "Q", "options": ["x", "y"], "answer": "z"}, "exactly one"),
        ({"prompt": "Q", "fields": {"x": 1}}, "a task of its own"),
        ({"prompt": "Q", "tools": [{"name": "f"}], "calls": [{"name": "g"}]}, "not offered"),
    ],
)
def test_a_bad_case_is_named_with_its_line(tmp_path, second, message):
    lines = [json.dumps({"id": "a", "prompt": "Q", "accept": "x"}), "", json.dumps(second)]
    (path := tmp_path / "c.jsonl").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    with pytest.raises(InputError, match=f"c.jsonl:3: .*{message}"):
        cases_in(path)
