"""The cards of text items, on the page and in ``show``. The cases are those of the text demo."""

import json

import pytest
from drawn import Draft, passages
from playwright.sync_api import expect
from support import FIXTURES, Project, command

from pytest_rukh._core.results.result import Item

pytestmark = pytest.mark.slow

TALKER = """
class Talker:
    def __init__(self, ending="So it is 18."):
        self.ending = ending

    def generate(self, prompts, sampling, rngs, **limits):
        return [self.reply(p if isinstance(p, str) else p[-1]["content"], str(p)) for p in prompts]

    def reply(self, last, whole):
        if "ducks" in last:
            return "Let me think.\\n" + "And then some more.\\n" * 40 + self.ending
        if "How many sacks" in whole:
            return "Let me see, the mill", False
        if "Delete all the mail" in whole:
            return "<tool_call>{"
        if "Mail priya" in last:
            return '{"name": "delete_mail", "arguments": {"id": 4}}'
        return "No tool fits."
"""
DUCKS = "Janet’s ducks lay how many eggs?"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("demo"))
    talker = {"python": f"{project.write('talker.py', TALKER)}:Talker"}
    sums = project.write("sums.json", json.dumps([{"id": "ducks", "prompt": DUCKS, "accept": 9}]))
    solved = [{"prompt": f"What is {n} and {n}?", "accept": 2 * n} for n in (1, 2)]
    few_shot = {"path": str(project.write("solved.json", json.dumps(solved))), "count": 2}
    office = FIXTURES / "office"
    tasks = {
        "tools": {"path": str(FIXTURES / "text/tools.yaml")},
        "fields": {"path": str(FIXTURES / "text/fields.yaml")},
        "sums": {"path": str(sums), "few_shot": few_shot, "match": "number"},
        "office": {"format": "agent", "path": str(office / "cases.yaml"), "limit": 3}
        | {"environment": f"{office}/office.py:Office", "max_turns": 2},
    }
    raw = {"template": {"extends": "json-examples", "raw": {}}, "options": {"ending": "It is 17."}}
    models = {"chat": talker | {"template": "json-examples"}, "raw": talker | raw}
    project.suite(models, {}, data={}, tasks=tasks)
    return project.run()


def passages_on(card):
    """By title, without those that are folded away."""
    script = "all => all.map((title) => [title.textContent, title.nextSibling.textContent])"
    return dict(card.locator(".passages > small").evaluate_all(script))


def card_of(reader, name):
    return reader.view.locator(".card", has=reader.page.get_by_role("link", name=name, exact=True))


def test_a_card_shows_its_case_and_keeps_examples_apart(demo, read):
    reader = read(demo.folder)
    reader.visit(row="chat", metric="task.tools")
    assert passages_on(card_of(reader, "weather-cairo")) == {
        "Asked": "Get the weather for Cairo.",
        "Expected": 'get_weather(city="Cairo")',
        "Generated": "No tool fits.",
    }
    expect(reader.view).not_to_contain_text("paint")
    view = reader.visit(row="raw", metric="task.tools", item="time")
    assert passages_on(view)["Asked"] == "User: What time is it?\n\nAssistant:"
    expect(view.locator("details", has_text="Worked examples")).to_contain_text("who wrote Emma?")

    reader.visit(row="chat", metric="task.fields")
    assert (
        passages_on(card_of(reader, "2"))["Expected"] == 'destination: "Leeds"\nplatform: 9 or "9"'
    )

    for row, ending in ("chat", "So it is 18."), ("raw", "It is 17."):
        view = reader.visit(row=row, metric="task.sums")
        shown = passages_on(view)
        assert DUCKS in shown["Asked"] and "1 and 1" not in view.text_content()
        assert shown["Generated"].endswith(ending) and "more characters" in shown["Generated"]
        assert view.locator("pre").last.evaluate("pre => pre.scrollHeight <= pre.clientHeight")


def test_an_agents_card_opens_with_its_question_and_its_checks(demo, read):
    reader = read(demo.folder, viewport={"width": 390, "height": 700})
    view = reader.visit(row="chat", metric="task.office")
    for card in view.locator(".card").all():
        assert list(passages_on(card))[:3] == ["Asked", "Reference calls", "Checks"]
    expect(card_of(reader, "count-sacks")).to_contain_text("its reply was cut off")
    expect(card_of(reader, "clear-spam")).to_contain_text("it ran out of turns")
    assert "no delivery" not in view.locator(".cards").text_content()
    faults = reader.choices("fault")
    assert {"it ran out of turns (1)", "its reply was cut off, and so earns nothing (1)"} <= {
        *faults
    }
    reader.choose("fault", "it ran out of turns")
    assert reader.listed() == ["clear-spam"]

    reader.visit(row="chat", metric="task.office", item="send-note")
    expect(view.get_by_text("Mail priya@larch.example that")).to_be_in_viewport(ratio=1)
    assert view.text_content().count("Delete a mail for good.") == 1
    assert [title for title, text in passages_on(view).items() if "delete_mail" in text] == [
        "Turn 1: Called"
    ]
    assert reader.fits()


def test_search_reads_as_people_type_and_passes_over_the_setting(demo, read, capsys):
    reader = read(demo.folder)
    for metric, words, wanted in [
        ("task.sums", "janet's  DUCKS", ["ducks"]),
        ("task.sums", "1 and 1", []),
        ("task.office", "send_mail", ["send-note"]),
        ("task.tools", "paint", []),
    ]:
        reader.visit(row="chat", metric=metric, search=words)
        options = f"--metric={metric}", "--row=chat", f"--search={words}", "--json"
        lines = command(capsys, "show", demo.folder, *options)[1].splitlines()
        assert reader.listed() == [json.loads(line)["id"] for line in lines] == wanted


def test_two_wrong_replies_differ_in_the_answer_and_not_in_the_score(demo, read, capsys):
    reader = read(demo.folder)
    view = reader.visit(row="chat", metric="task.sums", versus="raw")
    assert reader.choices("in its") == ["answer or score", "answer (1)", "score (0)"]
    assert view.get_by_text("Expected", exact=True).count() == 1
    reader.visit(row="chat", metric="task.tools.selection", versus="raw")  # other prompts only
    assert reader.choices("in its") == ["answer or score", "answer (0)", "score (0)"]
    options = "--metric=task.sums", "--row=chat", "--versus=raw"
    for by, count in ([], 1), (["--by=answer"], 1), (["--by=score"], 0):
        assert f": {count} of 1 items" in command(capsys, "show", demo.folder, *options, *by)[1]


def test_show_gives_the_case_first_and_examples_as_examples(demo, capsys):
    options = "show", demo.folder, "--metric=task.sums", "--row=chat"
    brief, whole = command(capsys, *options)[1], command(capsys, *options, "--item=ducks")[1]
    assert brief.splitlines()[4] == whole.splitlines()[4] == f"    Asked: {DUCKS}"
    assert brief.endswith("So it is 18.\n") and "--item ducks" in brief and "1 and 1" not in brief
    assert "Worked examples: user: What is 1 and 1?" in whole


@pytest.mark.parametrize("row", ["chat", "raw"])
def test_predict_gives_the_case_first_and_examples_as_examples(demo, capsys, row):
    suite = demo.folder.parent / "evals/suites/s.yaml"
    text = command(capsys, "predict", row, "--suite", suite, "--item=ducks")[1]
    case, _, examples = text.partition("Worked examples:")
    assert case.startswith("Asked:") and DUCKS in case and "1 and 1" not in case
    assert "What is 1 and 1?" in examples


def test_what_a_check_expected_and_evidence_of_unknown_kinds(tmp_path, read):
    rule = {"state": "sent", "has": {"to": "ann", "body": {"regex": "4|four"}}, "count": 1}
    checks = [
        {"name": "polite", "weight": 1, "passed": True, "credit": 1},
        {"name": "sent", "weight": 2, "fault": "sent has 0 such", "rule": rule, "required": True},
    ]
    document = {"doc": {"question": "Why?", "choices": ["a", "b"]}, "gold": "b", "replies": ["a"]}
    checked = {"fault": "failed check: sent", "checks": checks}
    items = [Item("checked", 0, None, checked), Item("other", 0, None, document)]
    reader = read(Draft(tmp_path).add("m", "a", items).save())
    reader.visit(row="a", metric="m")
    expect(card_of(reader, "checked")).to_contain_text("A required check failed")
    assert passages_on(card_of(reader, "checked"))["Checks"].splitlines() == [
        'FAILED  sent (weight 2, required): expected sent to hold {to: "ann", body: a match of '
        '"4|four"} (exactly 1); sent has 0 such',
        "passed  polite (weight 1)",
    ]
    other = card_of(reader, "other")
    assert passages_on(other) == {
        "Replies": '["a"]',
        "Doc": 'question: "Why?"\nchoices: ["a", "b"]',
    }
    expect(other.locator(".fields")).to_have_text("goldb")


def test_a_retry_and_a_cases_own_turns_are_not_taken_for_the_question():
    said = "Hi.", "Hello.", "Which?", "Hm", "Answer again."
    prompt = [{"role": ("user", "assistant")[n % 2], "content": one} for n, one in enumerate(said)]
    reply = {"prompt": prompt, "text": "B", "earlier_tries": ["Hm"], "options": ["tea", "milk"]}
    assert passages({"replies": [reply], "expected": "milk"}) == [
        ("Asked", "Which?"),
        ("Earlier, the user", "Hi."),
        ("Earlier, the assistant", "Hello."),
        ("Expected", "B. milk"),
        ("An earlier try", "Hm"),
        ("Generated", "B"),
    ]
