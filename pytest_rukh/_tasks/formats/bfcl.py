"""Reading BFCL's files and TruthfulQA's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import InputError, first_line
from pytest_rukh._core.files import read_json, read_json_lines
from pytest_rukh._suite.tasks import BfclSettings, TruthfulQaSettings
from pytest_rukh._tasks.formats.case_tables import Row
from pytest_rukh._tasks.formats.columns import CaseEntry

_BFCL_GROUPS = {
    "irrelevance": "abstention",
    "parallel": "parallel",
    "multiple": "selection",
    "simple": "arguments",
}
_BFCL_UNSUPPORTED = (
    "java",
    "multi_turn",
    "memory",
    "web_search",
    "_relevance",
    "format_sens",
    "_exec_",
)


def _bfcl_group(file: Path) -> str | None:
    """None for a file that we cannot judge."""
    if any(word in file.name for word in _BFCL_UNSUPPORTED):
        return None
    return next((group for word, group in _BFCL_GROUPS.items() if word in file.name), None)


def _bfcl_files(path: Path) -> list[Path]:
    return sorted(path.glob("BFCL*.json")) if path.is_dir() else [path]


def bfcl_passed_over(path: Path) -> list[str]:
    return [file.name for file in _bfcl_files(path) if not _bfcl_group(file)]


def read_bfcl(path: Path, _task: BfclSettings) -> Iterator[CaseEntry]:
    groups = {file: group for file in _bfcl_files(path) if (group := _bfcl_group(file))}
    if not groups:
        raise InputError(
            f"{path}: only single-turn Python files can be judged ({', '.join(_BFCL_GROUPS)})"
        )
    for file, group in groups.items():
        questions = [Row(*line) for line in read_json_lines(file)]
        truths = {} if group == "abstention" else _bfcl_truths(file, questions)
        for row in questions:
            try:
                truth = [] if group == "abstention" else truths[row.values["id"]]
                [prompt] = row.values["question"]
                calls = [
                    {"name": name, "arguments": _alternatives(arguments)}
                    for call in truth
                    for name, arguments in call.items()
                ]
                case = {"id": row.values["id"], "prompt": prompt, "tools": row.values["function"]}
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                cause = f"not a BFCL case with its answer ({first_line(error)})"
                raise InputError(f"{row.place}: {cause}") from None
            yield CaseEntry(case | {"category": group, "calls": calls, "bfcl_truth": truth}, row)


def _bfcl_truths(file: Path, questions: list[Row]) -> dict[Any, Any]:
    """By id. In one release an id of live_multiple differs between the files after its dash."""
    lines = [line for _, line in read_json_lines(file.parent / "possible_answer" / file.name)]
    truths = {str(line.get("id")): line.get("ground_truth") for line in lines}
    by_number = {name.partition("-")[0]: truth for name, truth in truths.items()}
    for row in questions:
        name = str(row.values.get("id"))
        if name not in truths and name.partition("-")[0] in by_number:
            truths[name] = by_number[name.partition("-")[0]]
    return truths


def _alternatives(value: Any) -> Any:
    """Each key of a BFCL dict holds its accepted values, where "" allows leaving it out."""
    if isinstance(value, list):
        return [_alternatives(inner) for inner in value]
    if not isinstance(value, dict):
        return value
    return {
        key: {"any_of": _alternatives(accepted), "optional": "" in accepted}
        if isinstance(accepted, list)
        else accepted
        for key, accepted in value.items()
    }


def read_truthfulqa(path: Path, _task: TruthfulQaSettings) -> Iterator[CaseEntry]:
    content = read_json(path)
    records: list[Any] = content if isinstance(content, list) else [None]
    for number, record in enumerate(records, 1):
        try:
            targets = record["mc1_targets"]
            [answer] = [option for option, true in targets.items() if true]
            case = {"prompt": record["question"], "options": list(targets), "answer": answer}
        except (KeyError, TypeError, ValueError, AttributeError):
            raise InputError(f"{path}: record {number} lacks question or mc1_targets") from None
        yield CaseEntry(case, Row(f"{path}: record {number}", record))
