"""Files as people and publishers have them, and which of their cases a task uses."""

import gzip
import json

import pytest
import zstandard
from support import shared
from text_support import Desk, workbook

from pytest_rukh._core.errors import InputError
from pytest_rukh._run.registry import open_suite
from pytest_rukh._suite.yaml_file import from_yaml_text, parse_value, yaml_text


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


CASES = [{"prompt": "¿Año, mes?", "accept": "5 €"}, {"prompt": "Total", "accept": "Suma"}]
CSV = "prompt;accept\r\n¿Año, mes?;5 €\r\nTotal;Suma\r\n"
CELLS = [["Examen"], [], ["Prompt", "Accept"], *(list(case.values()) for case in CASES)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", CSV.encode("cp1252")),
        ("q.txt", CSV.replace(";", "\t").encode("utf-16")),
        ("q.txt", CSV.replace(";", "\t")),
        ("q.txt", CASES),
        ("q.csv.gz", gzip.compress(CSV.encode("cp1252"))),
        ("q.jsonl.zst", zstandard.compress("\n".join(map(json.dumps, CASES)).encode())),
        ("q.json", json.dumps({"cases": CASES})),
        ("q.json", json.dumps({"name": "Quiz", "cases": CASES}, indent=1)),
        ("q.json", json.dumps({"version": 1, "preguntas": CASES})),
        ("q.json", json.dumps({"train": CASES[:1], "test": CASES}, indent=1)),
        ("q.xlsx", workbook([["Read me"]], Cases=CELLS)),
    ],
    ids=range(11),
)
def test_the_same_cases_in_any_file(desk, name, content):
    cases = desk.cases({"path": desk.write(name, content)})
    assert [{"prompt": c.prompt[0].content, "accept": c.accept[0]} for c in cases] == CASES


def test_another_encoding_is_named(desk):
    task = {"path": desk.write("q.csv", "prompt,accept\nСтолица?,Москва".encode("cp1251"))}
    assert "read as Western European" in desk.score(desk.saying("x"), task).notes[0]
    assert desk.cases(task | {"encoding": "cp1251"})[0].accept == ["Москва"]
    with pytest.raises(InputError, match="no encoding 'ansi'"):
        desk.cases(task | {"encoding": "ansi"})


def test_of_two_sheets_that_fit_one_is_named(desk):
    task = {"path": desk.write("q.xlsx", workbook(CELLS, Old=CELLS[:-1]))}
    with pytest.raises(InputError, match="Sheet and Old both fit"):
        desk.cases(task)
    assert len(desk.cases(task | {"sheet": "Old"})) == 1


def test_what_a_cell_can_hold(desk):
    chat = json.dumps([{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Q"}])
    lines = [
        ["    def f():\n        pass", '["Santiago", "Santiago de Chile"]'],
        [chat, "[1, 2]"],
        ["x" * 150_000, "['a']"],
    ]
    text = "".join(
        ",".join('"' + c.replace('"', '""') + '"' for c in line) + "\n" for line in lines
    )
    task = {"path": desk.write("q.csv", f"prompt,accept\n{text}")}
    assert desk.values(desk.saying(["Santiago de Chile", "1", "a"]), task) == [1, 0, 1]
    desk.score(desk.echo(template={"raw": {"user": "{text}"}}), task)
    code, chatted, long = desk.asked()
    assert code.startswith("    def f():\n") and chatted.startswith("System: Be brief\n\nQ\n")
    assert long.count("x") > 149_999


@pytest.mark.parametrize(
    ("last", "count"),
    [
        *((one, 2) for one in ("Total,7", "Total,", "Suma total,7", "TOTAL 1T,7", ",7")),
        *((one, 3) for one in ("Total,8", "Total,Gesamt", "Total of both?,7", "c,7")),
    ],
)
def test_only_a_line_of_sums_is_a_total(desk, last, count):
    path = desk.write("q.csv", f"prompt,accept\na,3\nb,4\n{last}")
    assert len(desk.cases({"path": path})) == count


def test_a_workbooks_amounts_are_those_that_excel_shows(desk):
    lines = [["prompt", "accept"], ["a", 2.675], ["b", 10.125], ["Total", "=SUM(B2:B3)"]]
    path = desk.write("q.xlsx", workbook(lines, {"B": '#,##0.00 "€"'}))
    assert [case.accept for case in desk.cases({"path": path})] == [["2.68"], ["10.13"]]
    task = {"path": desk.write("f.xlsx", workbook([["prompt", "vat"], ["a", "=1*2"]]))}
    with pytest.raises(InputError, match="a formula has no saved value"):
        desk.cases(task | {"columns": {"fields": ["vat"]}})


@pytest.mark.parametrize("path", ["mmlu", "mmlu/test", "mmlu/test/*.csv"])
def test_a_folder_of_subjects(desk, path):
    for split in "test", "dev":
        (desk.folder / "mmlu" / split).mkdir(parents=True)
        for subject in "art", "law":
            desk.write(f"mmlu/{split}/{subject}_{split}.csv", f'"{split}\n{subject}?",w,x,y,z,B\n')
    few_shot = {"path": "mmlu/dev", "count": 1, "by_category": True}
    cases = desk.cases({"path": path, "few_shot": few_shot})
    found = [(case.id, case.category, case.prompt[0].content, case.answer) for case in cases]
    assert found == [("1", "art", "test\nart?", "x"), ("2", "law", "test\nlaw?", "x")]


@pytest.mark.parametrize(
    ("layout", "columns"),
    [
        ("hub", {}),
        ("hub", {"options": "choices.text", "answer": "answerKey"}),
        ("original", {}),
        ("original", {"prompt": "question.stem", "options": "question.choices"}),
        ("original", {"prompt": "question.stem", "options": "question.choices.text"}),
    ],
)
def test_arc_in_either_layout(desk, layout, columns):
    def case(labels, key, texts=("3", "B", "1")):
        if layout == "hub":
            choices = {"text": texts, "label": list(labels)}
            return {"question": "Q", "choices": choices, "answerKey": key}
        choices = [{"text": t, "label": label} for t, label in zip(texts, labels, strict=True)]
        return {"question": {"stem": "Q", "choices": choices}, "answerKey": key}

    path = desk.write("arc.jsonl", [case("ABC", "A"), case("123", "3"), case("BCA", "B")])
    assert [one.answer for one in desk.cases({"path": path, "columns": columns})] == ["3", "1", "3"]


def test_options_lose_their_own_labels_and_keep_their_fingerprint(desk):
    path = shared("data/math/aqua.jsonl")
    cases = desk.cases({"path": str(path)})
    written = [json.loads(line) for line in path.read_text().splitlines()]
    assert len(cases) == 100 and cases[0].options[-1] == "None of these"
    for case, one in zip(cases, written, strict=True):
        assert one["options"]["ABCDE".index(one["correct"])].endswith(case.answer)
        assert case.content()["options"] == one["options"]
    decimals = [{"prompt": "Q", "options": ["1.5", "2.5"], "answer": "2.5"}]
    assert desk.cases({"path": desk.write("q.jsonl", decimals)})[0].options == ["1.5", "2.5"]


@pytest.mark.parametrize(
    ("spoilt", "cause"), [({"prompt": " "}, "its prompt is empty"), ({"answer": 9}, "is not the")]
)
def test_a_few_unusable_cases_are_counted_and_named(desk, spoilt, cause):
    cases = [{"prompt": f"Q{n}", "options": ["x", "y"], "answer": n % 2} for n in range(20)]
    cases[4] |= spoilt
    task = {"path": desk.write("q.jsonl", cases)}
    with desk.run(desk.saying("AB" * 10), {"t": task}) as run:
        result, account = run.score(), run.data["cases of t"]
    assert (result.value, result.n, account["read"], account["unusable"]) == (1, 19, 20, 1)
    assert "the first is case 5" in result.flag and cause in account["unusable_named"][0]
    with pytest.raises(InputError, match=f"q.jsonl:5: .*{cause}"):
        desk.cases({"path": desk.write("q.jsonl", cases[:6])})


def test_a_limit_says_what_it_leaves_out_and_a_sample_is_even(desk):
    cases = [
        {"prompt": f"Q{n}", "accept": "ab"[n // 50], "category": "ab"[n // 50]} for n in range(100)
    ]
    task, model = {"path": desk.write("q.jsonl", cases)}, desk.saying("a" * 100)
    limited = desk.score(model, task | {"limit": 10})
    assert limited.value == 1 and "leaves out 1 of 2 categories (b)" in limited.flag

    def drawn(size, seed):
        result = desk.score(model, task | {"sample": size}, seed=seed)
        assert (result.value, result.n, result.flag) == (0.5, size, None)
        return {item.id for item in result.items}

    assert drawn(10, 1) == drawn(10, 1) != drawn(10, 2) and drawn(10, 1) < drawn(20, 1)


@pytest.mark.slow
def test_humaneval_as_it_is_published(desk):
    packed = gzip.compress(shared("data/humaneval/HumanEval.jsonl").read_bytes())
    task = {"format": "humaneval", "path": desk.write("HumanEval.jsonl.gz", packed), "sample": 3}
    assert len(desk.cases(task)) == 3


def test_an_exponent_is_a_number(desk):
    model = "{url: 'http://127.0.0.1:1/v1', model: m, revision: 1e5, options: {eps: 1e-6}}"
    desk.write("s.yaml", f"models: {{m: {model}}}\nevals: {{}}")
    spec = open_suite(desk.folder / "s.yaml").models["m"]
    assert (spec.options, spec.revision) == ({"eps": 1e-6}, "1e5")
    values = [parse_value("1e-6", ""), "1e-6"]
    assert from_yaml_text(yaml_text(values)) == [1e-6, "1e-6"]
