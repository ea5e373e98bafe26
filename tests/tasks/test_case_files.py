"""Cases as they come."""

import json

import pyarrow
import pyarrow.parquet
import pytest
from pydantic import ValidationError
from support import shared
from text_support import Desk, read_cases

from pytest_rukh._core.errors import InputError, NotApplicable
from pytest_rukh._run.registry import open_suite
from pytest_rukh._suite.tasks import TaskFormat, TaskSettings
from pytest_rukh._tasks.base import task_named
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.prompts.options import shuffled_options


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


SHEET = {"prompt": "Question", "accept": "Expected answer", "category": "Area"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'Question,Expected answer,Area,Owner\n"2, or\n3?",3.50,Pay roll,Ann\n'),
        (
            "a.csv",
            "\ufeffQuestion\r\n;;;\r\nQUESTION ;expected_answer;Area;Owner;\r\n"
            '"2, or\r\n3?"; 3.50;Pay  roll;Ann;\r\n;;;;\r\nTotal;3.50',
        ),
        ("a.tsv", 'Question\tExpected answer\tArea\tOwner\n"2, or\n3?"\t3.50\tPay roll\tAnn'),
        (
            "a.jsonl",
            '{"Question": "2, or\\n3?", "Expected answer": 3.50, '
            '"Area": "Pay roll", "Owner": "Ann"}',
        ),
        ("a.yaml", '- {Question: "2, or\\n3?", Expected answer: 3.50, Area: Pay roll, Owner: Ann}'),
    ],
)
def test_one_sheet_however_it_is_saved(desk, name, content):
    task = {"path": desk.write(name, content), "columns": SHEET}
    [item] = desk.score(desk.saying(["3.50"]), task).items
    assert (item.value, item.evidence["expected"]) == (1, ["3.50"])
    assert item.evidence["replies"][0]["prompt"][0]["content"].startswith("2, or\n3?\n")
    assert item.evidence["columns"] == {"Owner": "Ann"}
    assert desk.score(desk.saying(["350"]), task, "Pay roll").estimate.value == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "Q,Expected answer,Area\n1,2,3",
            r"a.csv:2: no column 'Question'.* 'Q', 'Expected answer'",
        ),
        (
            "Question,Expected answer,Area\n1,2,3\n4,,6",
            r"a.csv:3: it has no answer.* 'Question'",
        ),
        ("Question,Expected answer,Area\nHow much?,1,200,Pay", "a.csv:2: more cells"),
        ('Question,Expected answer,Area\n"1,2,3\n4,5,6', "a.csv:2: broken quoting"),
        ("Question,Expected answer,Area,area\n1,2,3,4", "two columns are named"),
        ("Question,Expected answer,Area\n", "no cases"),
    ],
)
def test_a_bad_sheet_is_named_with_its_row(desk, content, message):
    with pytest.raises(InputError, match=message):
        desk.cases({"path": desk.write("a.csv", content), "columns": SHEET})


def test_mmlu_and_gsm8k_load_as_published(desk):
    rows = [
        {"question": "1+1?", "subject": "sums", "choices": ["1", "2", "2", "0"], "answer": 1},
        {
            "question": "Sky?",
            "subject": "art",
            "choices": ["blue", "red", "tan", "ash"],
            "answer": 0,
        },
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), desk.folder / "test.parquet")
    original = desk.write("sums_test.csv", "1+1?,1,2,2,0,B\nSky?,blue,red,tan,ash,A\n")
    for path in "test.parquet", original:
        assert [case.answer for case in desk.cases({"path": path})] == ["2", "blue"]
    few_shot = {"path": desk.write("dev.jsonl", [rows[0] | {"question": "2?"}]), "count": 1}
    assert len(desk.cases({"path": "test.parquet", "few_shot": few_shot})) == 2
    assert desk.values(desk.saying(["B", "B"]), {"path": original}) == [1, 0]
    cases = desk.cases({"path": str(shared("data/gsm8k/test.jsonl")), "limit": 200})
    assert (len(cases), cases[0].accept) == (200, ["18"])
    assert ["2,125", "2125"] in [case.accept for case in cases]


@pytest.mark.parametrize(
    ("options", "answer", "answer_is", "meant"),
    [
        ('["1", "2", "3", "4"]', "1", None, "ambiguous"),
        ("[1, 2, 3, 4]", "1", None, "ambiguous"),
        ("[O, A, B, AB]", "A", None, "ambiguous"),
        ("[cat, dog, owl]", "1", None, "ambiguous"),
        ('["1", "2", "3", "4"]', '"1"', None, "1"),
        ('["1", "2", "3", "4"]', "1", "index", "2"),
        ('["4", "3", "2", "1"]', "1", "number", "4"),
        ('["4", "3", "2", "1"]', "1", "text", "1"),
        ("[17, 21, 27]", "21", None, "21"),
        ("[1.1, 1.10]", "1.10", None, "1.10"),
        ("[true, false]", "false", None, "false"),
        ("[cat, dog, owl]", "c", None, "owl"),
    ],
)
def test_an_answer_is_never_guessed(desk, options, answer, answer_is, meant):
    path = desk.write("q.yaml", f"- {{prompt: Q, options: {options}, answer: {answer}}}")
    task = {"path": path, "answer_is": answer_is}
    if meant == "ambiguous":
        with pytest.raises(InputError, match=r"q.yaml:1: .* ambiguous.*answer_is"):
            desk.cases(task)
    else:
        assert desk.cases(task)[0].answer == meant


def test_a_suite_keeps_spellings_and_numbers(desk):
    entry = '{url: "http://127.0.0.1:1/v1", model: 2026-01-05, timeout_s: 1.50, revision: %s}'
    models = f"models:\n  1.1: {entry % '0123'}\n  1.10: {entry % '1.10'}\n"
    desk.write("s.yaml", models + "seed: 1_000\nevals: {matches: [{a: 1.10, b: 1.1}]}")
    suite = open_suite(desk.folder / "s.yaml")
    assert {name: spec.revision for name, spec in suite.models.items()} == {
        "1.1": "0123",
        "1.10": "1.10",
    }
    assert (suite.models["1.1"].model, suite.models["1.1"].timeout_s) == ("2026-01-05", 1.5)
    assert (suite.seed, suite.evals.matches[0].a) == (1000, "1.10")


@pytest.mark.parametrize(
    ("options", "still"),
    [
        (["x", "y", "z", "None of the above"], [3]),
        (["x", "y", "All of the above", "z", "w"], [2]),
        (["x", "y", "z", "None of them"], [3]),
        (["x", "y", "z", "Not listed above"], [3]),
        (["x", "y", "z", "Both the first and second"], [0, 1, 2, 3]),
        (["x", "y", "z", "Ninguna de las anteriores"], [3]),
        (["x", "y", "None of the above", "Both A and B"], [0, 1, 2, 3]),
        (["x", "y", "z", "(a) or (c)"], [0, 1, 2, 3]),
        (["x", "y", "z", "Both A and B are wrong"], [0, 1, 2, 3]),
        (["x", "y", "z", "Same as B, but faster"], [0, 1, 2, 3]),
        (["x", "y", "z", "The first two"], [0, 1, 2, 3]),
        (["x", "y", "z", "All three"], [3]),
        (["Vitamins A and B", "a + b", "A cat", "1 and 2"], []),
    ],
)
def test_options_that_refer_to_others_stay_in_place(options, still):
    case = TextCase(id="1", prompt="Q", options=options, answer=options[0])
    orders = [shuffled_options(case, seed) for seed in range(40)]
    assert [n for n, one in enumerate(options) if all(o[n] == one for o in orders)] == still
    for place in still:
        assert all(set(order[:place]) == set(options[:place]) for order in orders)


def test_examples_an_instruction_and_the_files_order(desk):
    rows = [{"q": f"Q{n}", "choices": ["x", "y"], "answer": n % 2} for n in range(3)]
    path = desk.write("q.jsonl", rows)
    task = {"path": path, "columns": {"prompt": "q", "options": "choices"}, "answer_is": "index"}
    task |= {"shuffle": False, "few_shot": {"path": path, "count": 1}, "instruction": "Letra:"}
    assert desk.values(desk.echo("'A'"), task | {"limit": 2}) == [1, 0]
    first, second = ([turn["content"] for turn in prompt] for prompt in desk.asked())
    assert first == ["Q1\nA. x\nB. y\nLetra:", "B", "Q0\nA. x\nB. y\nLetra:"]  # never itself
    assert second == ["Q0\nA. x\nB. y\nLetra:", "A", "Q1\nA. x\nB. y\nLetra:"]
    with pytest.raises(InputError, match="needs 3 examples for case 1, but the file has 2"):
        desk.cases(task | {"few_shot": {"path": path, "count": 3}})


@pytest.mark.parametrize(
    ("template", "opening"),
    [
        ("json-examples", []),
        ({"extends": "json-examples", "system": "Be brief.\n{tools}"}, ["Be brief."]),
        (
            {"system": "Sé breve.", "examples": [{"role": "user", "content": "Hi"}]},
            ["Sé breve.", "Hi"],
        ),
    ],
)
def test_only_a_users_own_system_prompt_and_examples_reach_questions(desk, template, opening):
    task = {"path": desk.write("q.jsonl", [{"prompt": "Q", "accept": "yes"}])}
    result = desk.score(desk.echo(template=template), task)
    assert [turn["content"] for turn in desk.asked()[0][:-1]] == opening
    assert result.items[0].evidence.get("system") == next(iter(opening), None)


def test_bfcls_own_folder(desk):
    def question(name, tools):
        return {"id": name, "question": [[{"role": "user", "content": "Hi"}]], "function": tools}

    (desk.folder / "data/possible_answer").mkdir(parents=True)
    desk.write("data/BFCL_v4_live_irrelevance.json", [question("live_irrelevance_1-0-0", [])])
    desk.write(
        "data/BFCL_v4_live_multiple.json", [question("live_multiple_7-9-0", [{"name": "f"}])]
    )
    truth = {"id": "live_multiple_7-29-0", "ground_truth": [{"f": {}}]}
    desk.write("data/possible_answer/BFCL_v4_live_multiple.json", [truth])
    for name in "simple_java", "format_sensitivity":
        desk.write(f"data/BFCL_v4_{name}.json", "not for us")
    result = desk.score(desk.echo("'No tool fits.'"), {"format": "bfcl", "path": "data"})
    assert [item.value for item in result.items] == [1, 0]
    assert "BFCL_v4_format_sensitivity.json, BFCL_v4_simple_java.json" in result.notes[-1]
    with pytest.raises(InputError, match="only single-turn Python files"):
        desk.cases({"format": "bfcl", "path": "data/BFCL_v4_simple_java.json"})


def pdf_of(text):
    drawn = f"BT /F1 12 Tf 20 50 Td ({text}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 200 99] /Contents 4 0 R /Resources "
        "<< /Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(drawn)} >>\nstream\n{drawn}\nendstream",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer\n<< /Size 5 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF"


def test_a_pdf_gives_its_text(desk):
    task = {"path": desk.write("q.jsonl", [{"prompt": "Q", "accept": "x", "document": "a.PDF"}])}
    desk.write("a.PDF", pdf_of("The rent is 2150."))
    assert desk.cases(task)[0].document == "The rent is 2150."
    for content, message in (pdf_of(""), "holds no text"), ("%PDF-1.4", "not readable as a PDF"):
        desk.write("a.PDF", content)
        with pytest.raises(InputError, match=f"q.jsonl:1: .*{message}"):
            desk.cases(task)


def test_a_strangers_format(desk):
    class Cards(TaskSettings):
        separator: str = "="

    def read(path, settings):
        for line in path.read_text().splitlines():
            front, back = line.split(settings.separator)
            yield {"prompt": front, "accept": back, "deck": path.stem}

    def cards(**task):
        return read_cases({"path": path, **task}, cards=TaskFormat("cards", Cards, read))

    path = desk.write("es.txt", "dos:2\ntres:3")
    [case] = cards(format="cards", separator=":", limit=1)
    assert (case.accept, case.columns) == (["2"], {"deck": "es"})
    with pytest.raises(InputError, match="the reader of format cards raised ValueError"):
        cards(format="cards")
    for task, message in (
        ({"format": "card"}, "did you mean 'cards'"),
        ({"separator": ":"}, "not go with"),
    ):
        with pytest.raises(ValidationError, match=message):
            cards(**task)


def test_a_shortlist_decides_which_tools_are_shown(desk):
    desk.write(
        "pick.py",
        "def pick(case, tools):\n    return [t for t in tools if t['name'] in case['prompt']]",
    )
    tools = [{"name": name} for name in ("wash", "dry", "fold")]
    rows = [
        {"prompt": p, "tools": tools, "calls": [{"name": "dry"}]} for p in ("dry it", "wash it")
    ]
    task = {"path": desk.write("q.jsonl", rows), "shortlist": "pick.py:pick"}
    result = desk.score(desk.echo(template={"tools": "names"}), task)
    assert [prompt[0]["content"] for prompt in desk.asked()] == ["dry", "wash"]
    assert "leaves out a tool that 1 of the cases need" in result.notes[0]
    assert (
        json.dumps(result.items[0].evidence["expected"]) == '[[{"name": "dry", "arguments": {}}]]'
    )


@pytest.mark.parametrize("name", ["big.parquet", "big.jsonl", "big.csv"])
def test_a_limit_spares_the_rest_of_the_file(desk, name):
    cases = [{"id": f"q{n}", "prompt": f"Q{n}", "accept": "a"} for n in range(3000)]
    path = desk.folder / name
    if name.endswith("parquet"):
        table = pyarrow.Table.from_pylist(cases)
        pyarrow.parquet.write_table(table, path, row_group_size=1000, compression="none")
        # The last group's prompts are spoilt, and its ids are not.
        start = pyarrow.parquet.read_metadata(path).row_group(2).column(1).dictionary_page_offset
        content = path.read_bytes()
        desk.write(name, content[:start] + b"\xff" * 99 + content[start + 99 :])
        late = desk.write("late.jsonl", [{"id": "q2999", "text": "a"}])
        with pytest.raises(NotApplicable, match="no line for this task"):
            desk.score({"generations": late}, {"path": name, "limit": 1})
    else:
        lines = map(json.dumps, cases) if "json" in name else ["id,prompt,accept", *"0123456789"]
        desk.write(name, "\n".join(lines).replace("\n0\n", "\nq0,Q0,a\n") + "\n1" * 30 + '\n"')
    assert [case.id for case in desk.cases({"path": name, "limit": 1})] == ["q0"]
    with pytest.raises(InputError, match=r"not readable|broken quoting|expected a JSON"):
        desk.cases({"path": name})


def test_a_parquet_file_without_ids_is_counted_and_not_read(desk):
    table = pyarrow.table({"prompt": ["a", "b", "c"], "accept": ["a", "b", "c"]})
    pyarrow.parquet.write_table(table, desk.folder / "q.parquet")
    with desk.run(desk.saying("abc"), {"t": {"path": "q.parquet", "limit": 1}}) as run:
        assert task_named(run.context, "t").ids_in_file == {"1", "2", "3"}
