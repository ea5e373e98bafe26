"""Fields that are compared by their type, and labels."""

import datetime
import json

import pytest
from support import command
from text_support import Desk, workbook

from pytest_rukh._core.errors import InputError


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.mark.parametrize(
    ("expected", "task", "right", "wrong"),
    [
        (
            1234.56,
            {},
            [1234.56, "1234.56", "1.234,56", "1,234.56 €", "EUR 1 234,56", "$1,234.56"],
            [1234.5, "123456", "-1234.56", "(1,234.56)", "not 1234.56", "1234.56 or 12", None],
        ),
        ("1.234,56 €", {}, [1234.56, "1234,56 euros", 1234.562], ["$1,234.56", 1234.57, [1234.56]]),
        (1.459, {"decimal_comma": True}, [1.459, "1,459"], [1459, "1.459"]),
        (
            "2026-01-03",
            {},
            [
                *("03/01/2026", "3-1-26", "3 de enero de 2026", "January 3rd, 2026", "3. Jan 2026"),
                *("2026/1/3", "2026-01-03T00:00:00Z", "2026年1月3日", "sábado, 3 de enero de 2026"),
            ],
            ["01/03/2026", "2026-03-01", "03/01/2025", "3 de marzo de 2026", "enero 2026", 2026],
        ),
        ("2026-01-03", {"day_first": False}, ["01/03/2026", "3 January 2026"], ["03/01/2026"]),
        ("25/12/2026", {}, ["2026-12-25", "12/25/2026"], ["2026-12-26"]),
        (46025, {}, ["2026-01-03", 46025], ["2026-01-04"]),
        ("2.000E+03", {}, [2000], [2000000]),
        ("21%", {}, ["21 %", 21, 0.21, "0,21"], ["0.21%", 2.1, "21 €"]),
        (0.21, {}, ["21%"], [21]),
        (21, {}, ["21%", 21.0], [0.21, True]),
        (21, {"field_types": {"x": "percent"}}, [0.21], [2.1]),
        ("001/2026", {}, ["001/2026"], ["1/2026"]),
        (" -   € ", {}, [0], [1]),
        ("40,10-", {}, [-40.1], [40.1]),
        ("08001", {}, ["08001"], [8001, "8001"]),
        ("1.10", {"field_types": {"x": "text"}}, ["1.10"], ["1.1"]),
        ("Gómez, S.L.", {}, ["GÓMEZ, S.L", " Gómez,  S.L. "], ["Gomez, S.L.", "Gómez", ""]),
        ("F-2026-001", {}, ["f-2026-001"], ["F-2026-1", "2026-001"]),
        (True, {}, [True, "sí", "true"], [False, 1]),
        (None, {}, [None, "", "N/A"], [0, "x"]),
        ([{"n": 2}], {}, [[{"n": "2", "m": 1}]], [[], [{"n": 3}], {"n": 2}]),
    ],
    ids=lambda one: str(one)[:14],
)
def test_a_field_is_compared_by_its_type(desk, expected, task, right, wrong):
    given = [*right, *wrong]
    path = desk.write("q.jsonl", [{"prompt": "?", "fields": {"x": expected}}] * len(given))
    said = desk.saying(json.dumps({"X": value, "note": "extra"}) for value in given)
    verdicts = [1] * len(right) + [0] * len(wrong)
    values = desk.values(said, {"path": path, **task})
    assert [one for one, a, b in zip(given, values, verdicts, strict=True) if a != b] == []


def test_a_sheets_own_dates_say_whether_the_month_comes_first(desk):
    path = desk.write("q.csv", "Text,date\na,12/25/2026\nb,01/03/2026")
    said = desk.saying(['{"date": "2026-12-25"}', '{"date": "2026-01-03"}'])
    assert desk.values(said, {"path": path, "columns": {"fields": "date"}}) == [1, 1]


def test_a_workbook_of_invoices_gives_a_table_by_field(desk, capsys, monkeypatch):
    lines = [["Text", "total", "date", "vat"]]
    lines += [[f"Factura {n}", 1234.5599, datetime.date(2026, 1, 3), 0.21] for n in range(4)]
    lines += [["Total", 4938.24]]
    desk.write("bills.xlsx", workbook(lines, {"B": "#,##0.00 €", "D": "0%"}))
    right = {"total": "1.234,56", "date": "03/01/2026", "vat": 21}
    said = [right, right | {"total": 1, "date": None}, right | {"date": "2026-03-01"}]
    desk.saying([*map(json.dumps, said), f"```json\n{json.dumps(right)}\n```"])
    monkeypatch.chdir(desk.folder)
    settings = "tasks.bills.columns={prompt: Text, fields: [total, date, vat]}"
    words = "run --cases bills.xlsx --set models.m.generations=said.jsonl --set".split()
    status, printed = command(capsys, *words, settings)
    report = json.loads((desk.folder / "reports/run/report.json").read_text())
    values = {
        row["metric"].removeprefix("task.bills"): row["value"] for row in report["measurements"]
    }
    views = "", ".repaired", ".field.total", ".field.date", ".field.vat"
    assert status == 0 and [values[view] for view in views] == [0.25, 0.5, 0.75, 0.5, 1]
    assert all(f"task.bills{view}" in printed for view in views)
    assert (
        "wrong fields: total, date"
        in command(capsys, "show", "reports/run", "--metric=task.bills")[1]
    )


def test_labels(desk):
    pairs = [
        ("invoice", "Invoice."),
        ("invoice", "Category: **invoice**"),
        ("invoice", "This one is spam."),
        ("invoice", "It is not an invoice."),
        ("spam", "spam - it is no bill"),
        ("spam", "invoice or spam"),
        ("not_spam", "Not spam"),
    ]
    path = desk.write("q.jsonl", [{"text": "Mail", "label": label} for label, _ in pairs])
    task = {"path": path, "labels": ["invoice", "spam", "not_spam", "other"]}
    with desk.run(desk.saying(text for _, text in pairs), {"t": task}) as run:
        views = "", "precision.invoice", "recall.invoice", "precision.spam", "recall.spam"
        assert [run.score(view).value for view in views] == [4 / 7, 1, 0.5, 0.5, 0.5]
        found = run.score("macro_f1")
        assert run.score(blind="frequent").value == 4 / 7
    assert (
        found.value == pytest.approx((2 / 3 + 1 / 2 + 1) / 3) and found.low < 0.5 < 0.9 < found.high
    )
    taken_for = {
        label: count for label, count in found.details["confusion"]["invoice"].items() if count
    }
    assert taken_for == {"invoice": 2, "spam": 1, "no label": 1}
    with pytest.raises(InputError, match=r"q.jsonl:7: its answer 'not_spam' is none of the"):
        desk.cases(task | {"labels": ["invoice", "spam"]})
