"""Credit goes to what a model finally answered, however it dressed it, and to nothing else."""

import itertools
import random
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import turn_after
from text_support import read

from pytest_rukh._chess.players.language import PROMPTS, TextPlayer
from pytest_rukh._models.language.base import Completion, Limits, Request
from pytest_rukh._models.language.custom import CustomModel
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Template
from pytest_rukh._tasks.code.delivery import final_function, supersedes
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import call_syntaxes, final_answer, letters, parse
from pytest_rukh._tasks.parsing.call_syntaxes import Call
from pytest_rukh._tasks.scorers.score import credit

PETS = TextCase(id="c", prompt="?", options=["dog", "cat", "eel"], answer="cat")
ECHO = "A. dog\nB. cat\nC. eel"


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("Answer: B\nNo.\nAnswer: C", "eel"),
        ("Answer: B. No, wait. The answer is C.", "eel"),
        ("B. cat\nNo.\nC. eel", "eel"),
        ("Answer: B\nNo.", None),
        ("Answer: B\nOr rather, the answer is A or C", None),
        ("Answer: B\nAnswer: F", None),
        (ECHO, None),
        ("A\nB\nC", None),
        ("A. dog\nIt barks.\nB. cat\nIt purrs.", None),
        (f"{ECHO}\nB", "cat"),
        (f"{ECHO}\n\nB. cat", "cat"),
        (f"{ECHO}\nAnswer:\n**B**", "cat"),
        (f"Answer: B\nThe options were:\n{ECHO}", "cat"),
        ("B\n\nA. dog is wrong, since it barks.", "cat"),
        ("B\nThe wrong answer is A.", "cat"),
        ("B\n\nQuestion: Which swims?\nAnswer: C", "cat"),
        ("It purrs, so the answer is B, I think.", "cat"),
        ("The answer is not B.", None),
        ("The answer is A cat.", None),
        ("B\n\nA. dog\nThat one barks.", "cat"),
        ("B. cat\nIs it a dog? No. Is it an eel? No.", "cat"),
        ("Answer: B\nIt purrs.\nActually, that's wrong.", None),
        ("B is correct.", "cat"),
        ("Answer: $B$", "cat"),
        ("**Final Answer**: (B)", "cat"),
        ("So we get $\\boxed{\\text{B}}$.", "cat"),
        ("<think>Answer: A</think>B", "cat"),
        ("<thinking>Answer: A</thinking>B", "cat"),
        ("Let me see. <think>Answer: B", None),
        ("A) dog B) cat C) eel", None),
        ("A. dog, B. cat, C. eel\nI'd go with B.", "cat"),
        ("Answer: B. cat, and not C. eel", "cat"),
        ("Answer: A\nCorrection: B", "cat"),
        ("Answer: A\nNo, it's B.", "cat"),
        ("A. No wait, B.", "cat"),
        ("Answer: A\nOn second thought, B.", "cat"),
        ("Answer: B\nIf it barked, the answer would be A.", "cat"),
        ("Answer: B\nAs for the one that barks, it is A.", "cat"),
        ("The answer to this question is clearly B as it purrs", "cat"),
        ("It purrs. Therefore, B.", "cat"),
        ("<answer>B</answer>", "cat"),
        ("La respuesta correcta es la B", "cat"),
        ("答案是Ｂ。", "cat"),
        ("Answer: (b)", "cat"),
        ("b) cat", "cat"),
        ("The answer is a dog", None),
        ("It needs vitamin B.", None),
        ("The answer is A. Actually, B.", "cat"),
        ("I first thought the answer is A, but it is actually B.", "cat"),
        ("Many think the answer is A, but B is correct.", "cat"),
        ("\\boxed{A} or \\boxed{B}", None),
        ("I can't tell whether the answer is B.", None),
        ("B. eel", None),
        ('The answer is "B".', "cat"),
        ("Final answer: B ✅", "cat"),
        ("Solution: B", "cat"),
        ("Answer: C++", None),
        ("**Cat**.", "cat"),
        ("A dog barks and an eel swims.\nAnswer: cat", "cat"),
        ("cat\n\nIt purrs.", "cat"),
        ("dog\ncat\neel", None),
        ("dog\nThat one barks, so it is the cat.", None),
        ("cat\nNo, wait.", None),
        ("cat or dog", None),
        ("Not cat", None),
        ("Answer: B. No, C.", "eel"),
        ("Answer: B\nThat is wrong.", None),
        ("Answer: B\nThat is wrong because cats do not bark.", "cat"),
        ("<|begin_of_box|>B<|end_of_box|>", "cat"),
        ('```json\n{"answer":"B","why":"it purrs"}\n```', "cat"),
    ],
)
def test_the_final_letter(text, chosen):
    assert read(text, case=PETS).content == (chosen and [chosen])


@pytest.mark.parametrize(
    "phrase", [final_answer._LABEL, letters._STATED, call_syntaxes._MARK_OF_A_CALL]
)
def test_a_phrase_is_found_wherever_its_whole_pattern_would_be(phrase):
    """Its openings must keep up with its pattern, so the words are taken from the pattern."""
    spelt = re.sub(r"\\[a-zA-Z]", "|", phrase.pattern.pattern).replace("\\", "")
    words = [*re.findall(r"[^\W\d]+(?: \w+)*|<\|\w+\|>|<\w+>|#+", spelt), "I'd pick", '{"a"']
    found = 0
    for word, ending in itertools.product(words, [": B", " option: B", " es B", " go with B", ">"]):
        for text in f"İ so {word}{ending}", f"So. {word.upper()}{ending}, I {word}{ending}":
            spans = [match.span() for match in phrase.pattern.finditer(text)]
            assert [match.span() for match in phrase.finditer(text)] == spans, text
            found += len(spans)
    assert found > 20


@pytest.mark.parametrize("text", ["B. No", "Answer: B. No.", "B) No, never"])
def test_an_option_that_says_no_is_no_withdrawal(text):
    no = text.rstrip(".").partition("B")[2][2:]
    case = TextCase(id="c", prompt="?", options=["Yes", no], answer="Yes")
    assert read(text, case=case).content == [no]


class Says:
    def __init__(self, text, finished):
        self.reply = text, finished

    def generate(self, prompts, sampling, rngs, **limits):
        return [self.reply]


@pytest.mark.parametrize(
    ("text", "finished", "verdict"),
    [
        ("**Final Answer**: Nf6", True, "legal"),
        ("Final Answer: $\\boxed{Nf6}$", True, "legal"),
        ("The final answer is $\\boxed{\\text{Nf6}}$.", True, "legal"),
        ("final answer: 1...Nf6", True, "legal"),
        ("Final Answer:\n\n**...Nf6**\n\nThat is my final answer: it develops.", True, "legal"),
        ("Final Answer: Ke7\nNo.\nFinal Answer: Nf6", True, "legal"),
        ("<think>Final Answer: e5</think>Final Answer: Nf6", True, "legal"),
        ("<think>Final Answer: Nf6\nBut then", False, "cut short"),
        ("<think>Final Answer: Nf6\n", True, "cut short"),
        ("Final Answer: Nf6\nLet me check that", False, "cut short"),
        ("<think>Final Answer: Nf6</think>I cannot choose.", True, "not a move"),
        ("Final Answer: Nf6, I first thought.</think>I cannot choose.", True, "not a move"),
        ("Final Answer: Nf6\nWait, that's illegal.", True, "not a move"),
        ("Final Answer: Nf6\nActually, e5 is better.", True, "not a move"),
        ("Final Answer: Nf6 or e5", True, "not a move"),
        ("Final Answer: Nf6\nThat is illegal.", True, "not a move"),
        ("Final Answer:\n```text\nNf6\n```", True, "legal"),
        ("Final Answer - The best move is Nf6.", True, "legal"),
        ("Final Answer: Nf6\nFinal Answer: none", True, "not a move"),
        ("Let me see. <think>Final Answer: Nf6", True, "not a move"),
        ("Final Answer: e5\nfinal answer: Nf6", True, "legal"),
        ("### Final Answer\n1. ... ♞f6", True, "legal"),
        ("My final answer is “1…Nf6”.", True, "legal"),
        ("\\boxed{1\\ldots Nf6}", True, "legal"),
    ],
)
def test_the_final_move(text, finished, verdict):
    player = TextPlayer(CustomModel(Says(text, finished)), PROMPTS["chat"], 196)
    attempt = player.answer([turn_after(["e2e4"])], Sampling())[0].attempt
    assert attempt.verdict == verdict
    assert not attempt.move or attempt.move.uci() == "g8f6"


def test_a_python_model_may_count_its_tokens():
    model, asked = Says("<think>a b</think> c", True), [Request("one two", random.Random(0))]
    assert CustomModel(model).complete(asked, Sampling(), Limits(9))[0].usage == (None,) * 3
    model.count_tokens = lambda text: len(text.split())
    assert CustomModel(model).complete(asked, Sampling(), Limits(9))[0].usage == (2, 3, 2)


@pytest.mark.parametrize(
    ("accepted", "said", "value"),
    [
        ("Land's End", "Land’s End", 1),
        ("Land’s End", "“Land's End”", 1),
        ("Málaga", unicodedata.normalize("NFD", "MÁLAGA"), 1),
        ("Ｔｏｋｙｏ ２３", "Tokyo 23", 1),
        ("1914-1918", "1914–1918", 1),
        ("Paris", "**Paris**.", 1),
        ("Paris", "$\\boxed{\\text{Paris}}$", 1),
        ("Paris", "<thought>Lyon?</thought>Paris", 1),
        ("Paris", "Not \\boxed{Paris}", 0),
        ("Paris", "Paris\nWait, that's wrong. Lyon.", 0),
        ("Málaga", "Malaga", 0),
        ("x2", "x²", 0),
    ],
)
def test_typography_is_forgiven_and_spelling_is_not(accepted, said, value):
    case = TextCase(id="c", prompt="?", accept=accepted)
    assert credit(case, [read(said, case=case)], "strict")[0] == value


PARAMETERS = {
    "properties": {
        "n": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "s": {"type": ["string", "null"]},
        "o": {"$ref": "#/$defs/O"},
    },
    "$defs": {"O": {"type": "object"}},
}
TOOLED = TextCase(
    id="c", prompt="?", tools=[{"name": "f", "parameters": PARAMETERS}], steps=[{"calls": []}]
)
THOUGHT = "<|channel|>analysis<|message|>Use to=functions.g.<|end|><|start|>assistant"
WRITTEN = {
    "hermes": '<tool_call>{"name": "f", "arguments": {"s": "%s"}}</tool_call>',
    "json": '{"name": "f", "arguments": {"s": "%s"}}',
    "mistral": '[TOOL_CALLS][{"name": "f", "arguments": {"s": "%s"}}]',
    "functionary": '<function=f>{"s": "%s"}</function>',
    "python": '[f(s="%s")]',
    "qwen-coder": "<tool_call><function=f><parameter=s>%s</parameter></function></tool_call>",
    "glm": "<tool_call>f<arg_key>s</arg_key><arg_value>%s</arg_value></tool_call>",
    "gemma": '<|tool_call>call:f{s:<|"|>%s<|"|>}<tool_call|>',
    "lfm2": '<|tool_call_start|>[f(s="%s")]<|tool_call_end|>',
    "harmony": '<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"s": "%s"}',
}
TAGS = ["</tool_call>", "<tool_call>", "</think>", "<think>", "</function>", "[TOOL_CALLS]"]
TAGS += ["[ARGS]", "<tool_call|>", " ", "x=", "f(", "{a:", ", ", "'"]


@given(
    st.sampled_from(sorted(WRITTEN)),
    st.lists(st.sampled_from(TAGS), min_size=1, max_size=4).map("".join),
    st.sampled_from(["", '<think>Is it: "f"?</think>\n', "So.</think>"]),
)
def test_a_tag_inside_an_argument_is_only_text(parser, value, reasoning):
    reading = read(reasoning + WRITTEN[parser] % value, parser, TOOLED)
    assert reading == ("call", [Call("f", {"s": value})])


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("n", "5", 5),
        ("n", "null", None),
        ("s", "None", None),
        ("s", "90210", "90210"),
        ("s", "true", "true"),
        ("o", '{"a": 1}', {"a": 1}),
        ("o", "{'a': [True]}", {"a": [True]}),
        ("s", "['a']", "['a']"),
    ],
)
@pytest.mark.parametrize("parser", ["qwen-coder", "glm"])
def test_untyped_values_follow_any_form_of_schema(parser, key, text, value):
    written = WRITTEN[parser].replace("=s>", f"={key}>").replace(">s<", f">{key}<") % text
    assert read(written, parser, TOOLED).content == [Call("f", {key: value})]


@pytest.mark.parametrize(
    ("parser", "text", "calls"),
    [
        ("json", '{"name": "f", "arguments": null}', [("f", {})]),
        ("python", '[get-price(code="EUR")]', [("get-price", {"code": "EUR"})]),
        ("json", '{"name": "f", "arguments": {"s": "</think>"\r\n}}', [("f", {"s": "</think>"})]),
        ("python", '[f(s="""a\n</think>""")]', [("f", {"s": "a\n</think>"})]),
        ("python", "[a.import(from='x', max-n=-1)]", [("a.import", {"from": "x", "max-n": -1})]),
        ("mistral", '[TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{"n": 1}', [("f", {"n": 1})]),
        ("mistral", '[TOOL_CALLS]f{"n": 1}[TOOL_CALLS]g{}', [("f", {"n": 1}), ("g", {})]),
        ("granite", '<|tool_call|>[{"name": "f", "arguments": {}}]', [("f", {})]),
        ("harmony", THOUGHT + WRITTEN["harmony"] % "a" + "<|call|>", [("f", {"s": "a"})]),
        ("harmony", " to=functions.f<|channel|>commentary json<|message|>{}", [("f", {})]),
        ("harmony", THOUGHT + "<|channel|>final<|message|>No tool fits.", []),
        (
            "gemma",
            '<|channel>thought\nHm<channel|><|tool_call>call:f{n:1,o:{a:[true,<|"|>"<|"|>]}}',
            [("f", {"n": 1, "o": {"a": [True, '"']}})],
        ),
        (
            "gemma",
            "<start_function_call>call:f{s:<escape>a<escape>}<end_function_call>",
            [("f", {"s": "a"})],
        ),
        (
            "lfm2",
            "<|tool_call_start|>[f(n=null), g(b=True)]<|tool_call_end|>Checking.",
            [("f", {"n": None}), ("g", {"b": True})],
        ),
    ],
)
def test_more_ways_to_call(parser, text, calls):
    assert read(text, parser, TOOLED).content == [Call(*call) for call in calls]


def test_native_takes_the_syntax_that_the_model_reports():
    reply = {"prefill": "", "text": WRITTEN["gemma"] % "a", "finished": True, "syntax": "gemma"}
    reading = parse.parse_reply(
        TOOLED, reply, Template(parser="hermes", tools="native"), repair=False
    )
    assert reading.content == [Call("f", {"s": "a"})]


def test_a_filtered_request_earns_no_abstention_point():
    reply = {"prefill": "", "text": "", "finished": False, "refused": True}
    reading = parse.parse_reply(TOOLED, reply, Template(), repair=False)
    for rules in "strict", "bfcl":
        assert credit(TOOLED, [reading], rules) == (0, parse.REFUSED)


@pytest.mark.parametrize(
    ("prefill", "text", "kept"),
    [
        ("", "a\nb", "a"),
        ("", "<think>a\nb", "<think>a\nb"),
        ("", "<think>a\nb</think>\n\nc\nd", "<think>a\nb</think>\n\nc"),
        ("<think>\n", "a\nb</think>c\nd", "a\nb</think>c"),
    ],
)
def test_a_stop_string_counts_only_in_the_answer(prefill, text, kept):
    found = Limits(9, stop=("\n",)).stopped(Completion(text, finished=False), prefill)
    assert (found.text, found.finished) == (kept, kept != text)


STUB = 'def double(n):\n    """Twice n."""\n'
DRAFT, FIX, BODY = (
    "def double(n):\n    return n\n",
    "def double(n):\n    return n + n\n",
    "    return 2\n",
)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (f"```python\n{DRAFT}```\nThat is wrong. Fixed:\n```python\n{FIX}```", FIX),
        (f"```python\n{FIX}```\nUse it so:\n```python\nprint(double(2))\n```", FIX),
        (f"Given\n```\n>>> double(2)\n```\nwe write\n```python\n{FIX}```", FIX),
        (f"```python\n{FIX}", FIX),
        (f"```python\n{FIX.rstrip()}```", FIX),
        (f"{FIX}```\nThat doubles it.", FIX),
        (f"{BODY}```", BODY),
        (f"Here it is: ```python\n{FIX}```", FIX),
        (f"Here is the code:\n\n{FIX}```", FIX),
        (f"```\nHere it is:\n```python\n{FIX}```", FIX),
        (f"```\n    return 1\n```\nNo:\n```\n{BODY}```", BODY),
    ],
)
def test_the_final_function(text, code):
    assert final_function(text, STUB) == code


def test_a_files_fix_replaces_its_draft_and_an_example_does_not():
    assert supersedes(FIX, DRAFT) and not supersedes("def main():\n    double(2)\n", DRAFT)
