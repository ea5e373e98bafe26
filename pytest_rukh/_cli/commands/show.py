"""``pytest-rukh show``: the items behind a number."""

import functools
import json
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import chess

from pytest_rukh._chess.games.scoresheet import pgn_text
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import refuse_to_replace, write_atomically
from pytest_rukh._core.results.result import Item
from pytest_rukh._render.items.browsing import failed
from pytest_rukh._render.items.caption import tell
from pytest_rukh._render.items.passages import placed_passages, short_fields
from pytest_rukh._render.items.prompt_parts import PromptLayout
from pytest_rukh._render.items.query import Query, QueryResult, select
from pytest_rukh._render.items.replays import replays
from pytest_rukh._render.layout import printable
from pytest_rukh._render.sources import Source, sources_of
from pytest_rukh._render.table.formats import csv_text
from pytest_rukh._report.folder import open_report

_HEAD_CHARACTERS, _TAIL_LINES, _TAIL_CHARACTERS = 150, 7, 450
_layout_of = functools.lru_cache(maxsize=2)(PromptLayout.of)


def as_text(selection: QueryResult) -> str:
    source, rival = selection.source, selection.rival
    heading = f"{source.measurement.metric} of {source.label}"
    heading += f": {len(selection.items)} of {selection.total} items"
    if rival:
        heading += f", on which {rival.label} has another {selection.query.by or 'answer or score'}"
    lines = [heading]
    if source.report.private:
        lines.append("A private bench: its cases, answers and generations are withheld.")
    in_full = selection.query.item is not None
    for item in selection.items:
        lines += ["", str(item.id)]
        lines += _item_lines(source, item, in_full=in_full)
        if rival:
            lines += _item_lines(rival, selection.rivals[item.id], in_full=in_full)
    return "".join(printable(line) + "\n" for line in lines)


def _item_lines(source: Source, item: Item, *, in_full: bool) -> Iterator[str]:
    telling = tell(source.measurement, item)
    yield f"  {source.label}: {telling.sentence}"
    if telling.fen:
        yield f"    {telling.fen}"
    passages = placed_passages(item.evidence, _layout_of(source))
    for title, text, place in passages:
        if in_full or place == "card":
            shown = text if in_full or title.endswith("Checks") else _shortened(text, item)
            first, *rest = shown.expandtabs(4).splitlines() or [""]
            yield f"    {title}: {first}"
            yield from (f"      {line}" for line in rest)
    if in_full or not (telling.fen or any(one.title.endswith("Asked") for one in passages)):
        for name, value in short_fields(item.evidence).items():
            if value is not None and value != telling.fen:
                yield f"    {name}: {value}"


def _shortened(text: str, item: Item) -> str:
    """A long text without its middle: a question and an answer both come at the end."""
    head = text.partition("\n")[0][:_HEAD_CHARACTERS]
    tail = "\n".join(text[-_TAIL_CHARACTERS:].split("\n")[-_TAIL_LINES:])
    if len(text) < len(head) + len(tail) + _HEAD_CHARACTERS:
        return text
    return f"{head}\n… all of it: --item {item.id}\n{tail}"


def _record(source: Source, item: Item) -> dict[str, Any]:
    telling = tell(source.measurement, item)
    record = {"id": item.id, "value": item.value, "group": item.group, "row": source.label}
    told = {name: value for name, value in telling._asdict().items() if value is not None}
    return {
        **record,
        "failed": failed(source.measurement, item),
        **told,
        "evidence": dict(item.evidence),
    }


def as_json_lines(selection: QueryResult) -> str:
    lines = []
    for item in selection.items:
        record = _record(selection.source, item)
        if selection.rival:
            record["versus"] = _record(selection.rival, selection.rivals[item.id])
        lines.append(json.dumps(record) + "\n")
    return "".join(lines)


def _columns(source: Source, item: Item) -> dict[str, Any]:
    """An item as a line of CSV. What its sentence tells wins over evidence of that name."""
    columns = _record(source, item)
    del columns["evidence"]
    for name, value in short_fields(item.evidence).items():
        columns.setdefault(name, " ".join(value) if isinstance(value, list) else value)
    texts: dict[str, list[str]] = {}
    for title, text, _ in placed_passages(item.evidence, _layout_of(source)):
        texts.setdefault(title.lower(), []).append(text)
    for title, own in texts.items():
        columns.setdefault(title, " ".join(own))
    return columns


def as_csv(selection: QueryResult) -> str:
    lines = []
    for item in selection.items:
        line = _columns(selection.source, item)
        if selection.rival:
            other = _columns(selection.rival, selection.rivals[item.id])
            line |= {f"versus {name}": value for name, value in other.items() if name != "id"}
        lines.append(line)
    return csv_text(lines, first=["id", "value"])


def as_pgn(selection: QueryResult) -> str:
    """Games as they were played. A position has the move that counted, and the one to find."""
    source = selection.source
    if games := replays(source):
        chosen = {item.id for item in selection.items}
        return "".join(written.text for replay, written in games if replay.item in chosen)
    return "".join(_position(selection, item) for item in selection.items)


def _position(selection: QueryResult, item: Item) -> str:
    source = selection.source
    telling = tell(source.measurement, item)
    try:
        board = chess.Board(telling.fen or "")
    except ValueError:
        why = "they are withheld" if source.report.private else "write CSV or JSON"
        raise InputError(
            f"the items of {source.measurement.metric} hold no positions; {why}"
        ) from None
    tags = {"Event": f"{source.measurement.metric} of {source.label}", "Round": item.id}
    tags |= {"SetUp": "1", "FEN": board.fen()}
    sentences = [telling.sentence]
    if selection.rival:
        other = tell(selection.rival.measurement, selection.rivals[item.id])
        sentences.append(f"{selection.rival.label}: {other.sentence}")
    # A model's text may not close the comment, or look like a command in it.
    words = ["{" + re.sub(r"[{}\[\]]", "?", printable(" ".join(sentences))) + "}"]

    legal = {name: move for move in board.legal_moves for name in (move.uci(), board.san(move))}
    names = telling.rescue or telling.said, telling.expected
    moves = dict.fromkeys(legal[name] for name in names if name in legal)
    lines = [board.variation_san([move]) for move in moves]
    words += [*lines[:1], *(f"({line})" for line in lines[1:])]
    return pgn_text(tags, " ".join(words))


_FORMATS = {"text": as_text, "json": as_json_lines, "csv": as_csv, "pgn": as_pgn}
_HOW_OURS_BEGIN = {  # a slip of --out must not cost the user a file of cases or games
    "json": rb'\{"id": .*"sentence": ',
    "csv": rb"id,value(,group,|\n)",
    "pgn": rb'\[Event "([a-z0-9_.-]+ of .+|\w+ ladder|match|tournament|counterexample)"',
}
_BY_SUFFIX = {".json": "json", ".jsonl": "json", ".csv": "csv", ".pgn": "pgn", ".txt": "text"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("report", type=Path, metavar="REPORT")
    parser.add_argument("--row", metavar="MODEL[@SAMPLING]", help="needed if there are several")
    parser.add_argument("--metric", required=True)
    parser.add_argument("--failed", action="store_true", help="only the items that failed")
    parser.add_argument(
        "--where", action="append", default=[], metavar="KEY=VALUE", help="such as phase=endgame"
    )
    parser.add_argument("--search", default="", metavar="TEXT", help="only items with this text")
    parser.add_argument("--item", metavar="ID", help="this one item, with all of its evidence")
    parser.add_argument("--versus", metavar="ROW", help="only items on which this row differs")
    parser.add_argument(
        "--by", choices=["answer", "score"], help="what must differ under --versus; default: either"
    )
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--format", choices=list(_FORMATS))
    formats.add_argument(
        "--json", dest="format", action="store_const", const="json", help="one item a line"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="its suffix chooses the format")


def run(options: Namespace) -> None:
    if options.by and not options.versus:
        raise InputError("--by says how another row differs, so it needs --versus ROW")
    format_ = options.format or _format_of(options.out)
    report, folder = open_report(options.report)
    if options.out and _is_part_of(options.out, folder):
        raise InputError(f"--out {options.out} would overwrite a part of the report")
    if options.out and format_ in _HOW_OURS_BEGIN:
        refuse_to_replace(options.out, rb"\A(\Z|%b)" % _HOW_OURS_BEGIN[format_])
    query = Query(
        row=options.row,
        metric=options.metric,
        versus=options.versus,
        by=options.by,
        only_failed=options.failed,
        where=[_condition(words) for words in options.where],
        search=options.search,
        item=options.item,
    )
    selection = select(sources_of([(report, folder)]), query)
    text = _FORMATS[format_](selection)
    if options.out:
        write_atomically(options.out, text.encode(errors="replace"))
        print(f"Wrote {len(selection.items)} of {selection.total} items to {options.out}")
    else:
        sys.stdout.write(text)


def _format_of(out: Path | None) -> str:
    if out and out.suffix.lower() not in _BY_SUFFIX:
        raise InputError(f"--out {out}: end it in {', '.join(_BY_SUFFIX)}, or give --format")
    return _BY_SUFFIX[out.suffix.lower()] if out else "text"


def _is_part_of(path: Path, folder: Path) -> bool:
    parts = (folder / name for name in ("report.json", "records", "games"))
    return any(path.resolve().is_relative_to(part.resolve()) for part in parts)


def _condition(words: str) -> tuple[str, str]:
    key, equals, value = words.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--where {words!r}: write KEY=VALUE, such as phase=endgame")
    return key.strip(), value.strip()
