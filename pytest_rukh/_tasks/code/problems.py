"""Code problems: the folders in which users write them, and HumanEval's file."""

import json
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.files import read_json_lines, read_text
from pytest_rukh._core.hub import local_path
from pytest_rukh._core.store.hashing import digest, files_under
from pytest_rukh._suite.fields import Names, Section
from pytest_rukh._suite.tasks import CodeLimits, CodeSettings, HumanEvalSettings
from pytest_rukh._suite.yaml_file import YamlFile

Files = dict[str, str]
MAX_DEPTH = 100  # of the folders in a sandbox
TESTS = "tests"
_SPEC = "task.yaml"
SOLUTION = "solution.py"
_KEYS = ("task_id", "prompt", "entry_point", "canonical_solution", "test")
_REQUEST = "Complete this Python function. Reply with the whole function in one code block."
_RUNNER = Path(__file__).with_name("humaneval_check.py")


def is_outside(path: str) -> bool:
    return path.startswith(("/", "~")) or path[1:2] == ":" or ".." in path.split("/")


def _deliverable(paths: list[str]) -> list[str]:
    if any(path.count("/") >= MAX_DEPTH // 2 for path in paths):
        raise ValueError(f"a path may nest fewer than {MAX_DEPTH // 2} folders")
    for path in paths:
        if is_outside(path) or path.split("/")[0] == TESTS or posixpath.normpath(path) != path:
            raise ValueError(f"{path!r} must be a plain path inside the task, and outside {TESTS}/")
    return paths


class Stage(Section):
    """It passes when ``run`` ends with status 0 and has printed ``expect``."""

    name: str = Field(pattern=r"^[\w -]{1,40}$")
    run: str
    kind: Literal["build", "contract", "integration"] = "contract"
    expect: str = ""

    @model_validator(mode="after")
    def _proves_that_it_ran(self) -> Self:
        if self.kind != "build" and not self.expect.strip():
            proof = "text that is printed only once the tests have all run"
            raise ValueError(f"a stage needs `kind: build`, or `expect`: {proof}")
        return self


class Round(Section):
    request: str = Field(min_length=1)
    deliver: Annotated[Names, Field(min_length=1), AfterValidator(_deliverable)]
    stages: list[Stage] = Field(min_length=1)


class _Written(Round):
    followup: Round | None = None
    limits: CodeLimits | None = None

    @model_validator(mode="after")
    def _distinct_stages(self) -> Self:
        names = [s.name for s in (*self.stages, *(self.followup.stages if self.followup else ()))]
        if len(set(names)) < len(names):
            raise ValueError("two stages have the same name")
        return self


class Problem(Section):
    """``solutions`` has the reference for each round. ``stub`` is a function to be completed."""

    id: str
    rounds: list[Round]
    solutions: list[Files]
    tests: Files
    limits: CodeLimits
    start: Files = {}
    extended: list[Stage] = []
    stub: str | None = None

    def question(self) -> dict[str, Any]:
        """All that the model is shown."""
        asked = [[one.request, one.deliver] for one in self.rounds]
        return {"rounds": asked, "start": self.start, "stub": self.stub}


def read_folders(path: Path, task: CodeSettings) -> Iterator[dict[str, Any]]:
    """One task's folder, or a folder of them."""
    if not path.is_dir():
        raise InputError(f"{path}: `format: code` takes a folder")
    inner = sorted(f for f in path.iterdir() if f.is_dir() and not f.name.startswith((".", "__")))
    for folder in [path] if (path / _SPEC).exists() else inner or [path]:
        yield _read(folder, task.limits).model_dump()


def _files(folder: Path, prefix: str = "") -> Files:
    found = files_under(folder) if folder.is_dir() else []
    return {prefix + file.relative_to(folder).as_posix(): read_text(file) for file in found}


def _read(folder: Path, limits: CodeLimits) -> Problem:
    file = YamlFile.read(folder / _SPEC)
    try:
        written = _Written.model_validate(file.data)
    except ValidationError as error:
        raise file.explain(error) from None
    rounds = [Round(request=written.request, deliver=written.deliver, stages=written.stages)]
    rounds += [written.followup] if written.followup else []
    solutions = []
    for one, name in zip(rounds, ("solution", "followup"), strict=False):
        solutions.append(_files(folder / name))
        if solutions[-1].keys() != set(one.deliver):
            raise InputError(f"{folder / name}: must hold just {', '.join(one.deliver)}")
    return Problem(
        id=folder.name,
        rounds=rounds,
        solutions=solutions,
        tests=_files(folder / TESTS, f"{TESTS}/"),
        start=_files(folder / "start"),
        limits=written.limits or limits,
    )


def read_humaneval(path: Path, task: HumanEvalSettings) -> Iterator[dict[str, Any]]:
    """With HumanEval+'s added cases, from the file itself or from ``extra``."""
    extra = local_path(task.extra) if task.extra else None
    added = _by_id(extra) if extra else {}
    for name, (place, line) in _by_id(path).items():
        if missing := [key for key in _KEYS if not isinstance(line.get(key), str)]:
            raise InputError(f"{place}: not a HumanEval problem: it lacks {missing[0]}")
        if extra and name not in added:
            raise InputError(f"{extra}: has no cases for {name}")
        place, more = added.get(name, (place, line if "plus_input" in line else {}))
        if more and "plus_input" not in more and "test" not in more:
            raise InputError(f"{place}: expected `plus_input`, or a `test` that defines check")
        yield _problem(line, more, task.limits).model_dump()


def _by_id(path: Path) -> dict[str, tuple[str, dict[str, Any]]]:
    lines: dict[str, tuple[str, dict[str, Any]]] = {}
    for place, line in read_json_lines(path):
        if (name := str(line.get("task_id"))) in lines:
            raise InputError(f"{place}: the task_id {name!r} is used twice")
        lines[name] = place, line
    return lines


def _problem(line: dict[str, Any], more: dict[str, Any], limits: CodeLimits) -> Problem:
    proof = f"checked {digest(line)[:16]}"
    common = {"entry_point": line["entry_point"], "proof": proof}
    checks = {"base": common | {"test": line["test"]}}
    if "plus_input" in more:
        reference = line | more  # HumanEval+ mends some of the reference solutions
        checks["extended"] = common | {
            "reference": reference["prompt"] + reference["canonical_solution"],
            "inputs": more["plus_input"],
            "atol": more.get("atol") or 1e-6,
        }
    elif more:
        checks["extended"] = common | {"test": more["test"]}
    base, *extended = (
        Stage(name=name, run=f"python3 -I tests/check.py tests/{name}.json", expect=proof)
        for name in checks
    )
    build = Stage(name="build", run=f"python3 -I -m py_compile {SOLUTION}", kind="build")
    tests = {f"tests/{name}.json": json.dumps(check) for name, check in checks.items()}
    return Problem(
        id=line["task_id"],
        rounds=[Round(request=_REQUEST, deliver=[SOLUTION], stages=[build, base])],
        solutions=[{SOLUTION: line["canonical_solution"]}],
        tests=tests | {"tests/check.py": _RUNNER.read_text(encoding="utf-8")},
        extended=extended,
        stub=line["prompt"],
        limits=limits,
    )
