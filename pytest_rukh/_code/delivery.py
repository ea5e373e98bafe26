"""Asking for files, and reading them out of a reply."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_rukh._code.problems import TESTS, Files, Problem, is_outside
from pytest_rukh._language.base import LanguageModel, Messages, Request
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Task, Template
from pytest_rukh._text import judge
from pytest_rukh._text.judge import Reply
from pytest_rukh._text.templates import chat_request, limits_for

NO_DELIVERY, INVALID = "no delivery", "invalid"
_MAX_TOKENS = 2048
_FUNCTION_ENDS = ("\nclass ", "\ndef ", "\n#", "\nif ", "\nprint")
_OPENING = re.compile(r"( *)(`{3,}|~{3,})([^`]*)")
_PATH = re.compile(r"[\w.~:/-]*(?:/[\w.-]+|\.[A-Za-z]\w*)")
_LABEL = re.compile(r"[\s#*`>]*(?:\d+[.)] )?(?i:(?:file|filename|path)[*`]*:)?[\s*`]*(.+?)[\s*`:]*")


class Delivery(NamedTuple):
    """Files to judge, or else an outcome and its cause."""

    files: Files
    outcome: str | None = None
    cause: str | None = None


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.strip(chr(10))}\n{fence}"


def _request_text(problem: Problem, number: int) -> str:
    asked = problem.rounds[number]
    if problem.stub:
        return f"{asked.request}\n\n{_fenced(problem.stub)}"
    shown = [f"{path}\n{_fenced(text)}" for path, text in problem.start.items() if not number]
    parts = [asked.request.strip(), *["The files so far:"] * bool(shown), *shown]
    form = "Give each one whole: its path on a line of its own, and then one code block."
    return "\n\n".join([*parts, f"Deliver only {', '.join(asked.deliver)}. {form}"])


def ask(
    model: LanguageModel,
    problems: Sequence[Problem],
    task: Task,
    template: Template,
    sampling: Sampling,
    seed: int,
) -> list[list[Reply]]:
    """A second request follows any valid first delivery. The model never hears the verdict."""
    limits = limits_for(template, task.max_tokens or _MAX_TOKENS)
    stop = tuple(word for word in limits.stop if "```" not in word)  # those end a tool call
    limits = limits._replace(stop=_FUNCTION_ENDS if task.style == "completion" else stop)
    replies: dict[str, list[Reply]] = {problem.id: [] for problem in problems}

    def request(problem: Problem) -> Request:
        messages: Messages = [{"role": "user", "content": _request_text(problem, 0)}]
        for first in replies[problem.id]:
            said = judge.delivered(first, template.reasoning)
            messages.append({"role": "assistant", "content": said})
            messages.append({"role": "user", "content": _request_text(problem, 1)})
        name = problem.id + "#2" * len(replies[problem.id])
        asked = chat_request(messages, template, name, seed)
        if task.style == "completion":
            return asked._replace(prompt=problem.stub or "", prefill="")
        return asked

    for _ in range(2):
        requests = list(map(request, problems))
        completions = model.complete(requests, sampling, limits) if requests else []
        for problem, asked, completion in zip(problems, requests, completions, strict=True):
            replies[problem.id].append(judge.reply_of(asked, completion))
        problems = [
            p
            for p in problems
            if len(p.rounds) > 1 and not read_delivery(p, 0, replies[p.id][0], template).outcome
        ]
    return list(replies.values())


def _blocks(text: str) -> Iterator[tuple[str, str, str]]:
    """The line before each closed code block, the words after its opening fence, and its text."""
    before, lines = "", iter(text.replace("\r\n", "\n").split("\n"))
    for line in lines:
        if not (opening := _OPENING.fullmatch(line)):
            before = line if line.strip() else before
            continue
        body, (indent, fence, words) = "", opening.groups()
        for inner in lines:
            if inner.strip().startswith(fence) and not inner.strip().strip(fence[0]):
                yield before[-300:], words, body
                break
            body += inner.removeprefix(indent) + "\n"
        before = ""


def _named(before: str, words: str, wanted: Sequence[str]) -> str | None:
    label = _LABEL.fullmatch(before)
    given = re.split(r"""[\s=:"']+""", words)
    for candidate in [*given, label[1] if label else ""]:
        path = candidate.replace("\\", "/")
        if path in wanted or _PATH.fullmatch(path):
            return posixpath.normpath(path)
    return None


def read_delivery(problem: Problem, number: int, reply: Reply, template: Template) -> Delivery:
    if not reply.get("fits", True):
        return Delivery({}, judge.DOES_NOT_FIT)
    if (text := judge.delivered(reply, template.reasoning)) is None:
        return Delivery({}, NO_DELIVERY, "cut by the token limit, or spent on reasoning")
    wanted, files, unnamed = problem.rounds[number].deliver, dict[str, str](), []
    for before, words, body in _blocks(text):
        path = _named(before, words, wanted)
        if problem.stub and path and not _trespass(path):
            path = None  # no name was asked for, so any will do
        if not path:
            unnamed.append((before, body))
        elif path in wanted:
            files[path] = body
        else:
            return Delivery({}, INVALID, f"{_trespass(path) or 'a file not asked for'}: {path}")
    for before, body in unnamed:  # "Here is `a.py`:" names one; the first block stands
        named = [path for path in wanted if path in re.findall(r"[\w./-]*\w", before)]
        if len(named := named or wanted) == 1:
            files.setdefault(named[0], body)
    if problem.stub and not files and "```" not in text:
        files = {wanted[0]: text + "\n"}  # HumanEval's own form: the function's body, bare
    if missing := [path for path in wanted if not files.get(path, "").strip()]:
        return Delivery({}, NO_DELIVERY, f"a file is missing: {missing[0]}")
    return Delivery(files)


def _trespass(path: str) -> str | None:
    if is_outside(path):
        return "a path outside the task"
    is_test = re.search(rf"^{TESTS}/|(^|/)(test_[^/]*|conftest\.py)$|[._](test|spec)\.\w+$", path)
    return "a test file" if is_test else None
