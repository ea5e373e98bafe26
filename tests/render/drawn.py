"""What the tests of drawing share: a reader of the page, and reports made from plain numbers."""

from urllib.parse import urlencode

import chess
from playwright.sync_api import expect

from pytest_rukh._core.results.result import Item, from_items
from pytest_rukh._render.items.passages import placed_passages
from pytest_rukh._render.items.prompt_parts import PromptLayout
from pytest_rukh._render.outputs import drawings
from pytest_rukh._report.migrate import _about_in_0_1
from pytest_rukh._report.schema import Measurement, Report, record_lines

HOSTILE = "=<img src=x onerror=alert(1)>\\input{x}|&"
GENERATION = "</script><script>alert(2)</script>"
SECRET = "my-secret-customer"

expect.set_options(timeout=60_000)


class Reader:
    def __init__(self, page):
        self.page, self.view = page, page.locator("dialog")

    def settled(self):
        expect(self.view).to_have_attribute("aria-busy", "false")
        return self.view

    def table(self, title="Scores"):
        heading = self.page.get_by_role("heading", name=title, exact=True)
        return self.page.locator("section", has=heading).locator("table")

    def cell(self, model, heading, title="Scores"):
        table = self.table(title)
        headings = table.locator("thead button").all_text_contents()
        row = table.locator("tr", has=self.page.get_by_role("rowheader", name=model))
        return row.locator("th, td").nth(headings.index(heading))

    def open(self, *cell):
        self.cell(*cell).get_by_role("link").click()
        expect(self.view).to_be_visible()
        return self.settled()

    def visit(self, view="items", **address):
        """Much cheaper than another page."""
        script = (
            "hash => { document.querySelector('dialog').ariaBusy = true; location.hash = hash }"
        )
        self.page.evaluate(script, urlencode({"view": view, **address}))
        return self.settled()

    def choices(self, label):
        return self.view.get_by_label(label, exact=True).locator("option").all_text_contents()

    def choose(self, label, value):
        self.view.get_by_label(label, exact=True).select_option(value)
        self.settled()

    def listed(self):
        return self.settled().locator(".card h3").all_text_contents()

    def count(self):
        return int(self.settled().locator("#count").text_content().split()[0].replace(",", ""))

    def fits(self):
        """Whether nothing but a table has to be scrolled sideways."""
        return self.page.evaluate(
            """() => [document.documentElement, document.querySelector("dialog")]
                .every((box) => box.scrollWidth <= box.clientWidth)"""
        )


def pieces_on(board):
    script = "squares => squares.map(({dataset}) => [dataset.square, dataset.piece])"
    return dict(board.locator("[data-piece]").evaluate_all(script))


def pieces_of(board):
    return {chess.square_name(at): piece.symbol() for at, piece in board.piece_map().items()}


def arrows_on(board):
    script = "arrows => arrows.map((arrow) => [arrow.classList[0], arrow.dataset.move])"
    return dict(board.locator("polygon").evaluate_all(script))


def passages(evidence):
    return [(one.title, one.text) for one in placed_passages(evidence, PromptLayout())]


class Draft:
    """A report that is written row by row, with no run."""

    def __init__(self, folder):
        self.folder, self.rows = folder, []

    def add(self, metric, model, items=None, sampling="greedy", **fields):
        """``items`` may be plain values."""
        if items is not None:
            items = [
                one if isinstance(one, Item) else Item(str(n), one) for n, one in enumerate(items)
            ]
            result = from_items(items)
            records = f"{len(self.rows)}.jsonl"
            (self.folder / records).write_text(record_lines(result))
            measured = {"n": result.n, "scale": result.scale, "records": records, "unit": "items"}
            fields = result.estimate._asdict() | measured | fields
        fields = {"status": "measured", "higher_is_better": True} | fields
        fields["about"] = fields.get("about") or _about_in_0_1(fields | {"metric": metric})
        self.rows.append(Measurement(metric=metric, model=model, sampling=sampling, **fields))
        return self

    def report(self, **fields):
        usual = {"suite": "s", "kind": "official", "edition": "e", "complete": True}
        usual["samplings"] = {"greedy": {"temperature": 0}}
        usual["models"] = {
            row.model: {"file_sha256": None, "weights_sha256": None} for row in self.rows
        }
        return Report(**usual | fields, measurements=self.rows)

    def save(self, **fields):
        report = self.report(**fields)
        files = drawings(report, self.folder) | {"report.json": report.as_json()}
        for name, text in files.items():
            (self.folder / name).write_text(text, encoding="utf-8")
        return self.folder
