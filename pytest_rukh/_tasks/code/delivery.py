"""Asking for files, and reading them out of a reply."""

import ast
import contextlib
import posixpath
import re
import textwrap
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from pytest_rukh._models.language.base import Limits, Messages, Reply, Request
from pytest_rukh._suite.tasks import CodeSettings, Template
from pytest_rukh._tasks.code.problems import TESTS, Files, Problem, is_outside
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.prompts.templates import chat_request, limits_for

_OPENING = re.compile(r"( *)(`{3,}|~{3,})([^`]*)")
_DEFINITION = re.compile(
    r"(?m)^(?:export |pub |default |async )*(?:def|class|function|func|fn|struct) +(\w+)"
)
_OPENING_WORDS = re.compile(r"\A[A-Z][a-z',!]* [^=\n]*[:.!]\n+(?=def |import |from )")
NO_DELIVERY, INVALID = "no delivery", "invalid"
_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef
_DOES_NOT_COMPILE = SyntaxError, ValueError, RecursionError, MemoryError
_FUNCTION_ENDS = ("\nclass ", "\ndef ", "\n#", "\nif ", "\nprint")
_PATH = re.compile(r"[\w.~:/-]*(?:/[\w.-]+|\.[A-Za-z]\w*)")
_LABEL = re.compile(r"[\s#*`>]*(?:\d+[.)] )?(?i:(?:file|filename|path)[*`]*:)?[\s*`]*(.+?)[\s*`:]*")


class CodeBlock(NamedTuple):
    before: str  # the end of the line before it
    words: str  # after its opening fence
    body: str


def code_blocks(text: str, *, forgiving: bool = False) -> list[CodeBlock]:
    """The code blocks that are closed.

    A lone function holds no fence of its own, so for one we can be ``forgiving``: a fence that
    names a language opens a block wherever it stands, and the last may run to the end.
    """
    if forgiving:
        text = re.sub(r"(?m)(?<=[^`\s]) *(```(?:python3?|py))\s*$", r"\n\1", text)
    blocks, before, body = [], "", ""
    opening: re.Match[str] | None = None
    for line in text.replace("\r\n", "\n").split("\n"):
        fence = _OPENING.fullmatch(line)
        if not opening:
            opening, body = fence, ""
            before = line if line.strip() and not fence else before
            continue
        indent, marks, words = opening.groups()
        is_same_fence = fence is not None and fence[2].startswith(marks)
        closes = is_same_fence and not line.strip().strip(marks[0])
        if closes or (is_same_fence and forgiving):
            blocks.append(CodeBlock(before[-300:], words, body))
            opening, before, body = None if closes else fence, "", ""
        else:
            body += line.removeprefix(indent) + "\n"
    if forgiving and opening and body.strip():
        body = body.rstrip().removesuffix(opening[2]) + "\n"  # the fence may end a line of code
        blocks.append(CodeBlock(before[-300:], opening[3], body))
    return blocks


def supersedes(later: str, earlier: str | None) -> bool:
    """Whether it replaces a draft. A fix defines again what that did; an example does not."""
    if earlier is None:
        return True
    defined, drafted = set(_DEFINITION.findall(later)), set(_DEFINITION.findall(earlier))
    return bool(drafted) and drafted <= defined


def final_function(text: str, stub: str) -> str:
    """The last code that defines the stub's function, or else the last that is a bare body."""
    blocks = [block.body for block in code_blocks(text, forgiving=True)]
    # HumanEval's own form has no fence, and a model may close one that it never opened.
    text = text if blocks else _OPENING_WORDS.sub("", text)
    unfenced = text.partition("```")[0].rstrip() + "\n"
    if "```" not in text and not blocks:
        return text + "\n"
    names = _DEFINITION.findall(stub)[-1:]
    for candidates in blocks, [unfenced]:
        if whole := [code for code in candidates if set(names) & {*_DEFINITION.findall(code)}]:
            return whole[-1]
    for candidates in blocks, [unfenced]:
        if bodies := [code for code in candidates if _is_a_body(code)]:
            return bodies[-1]
    return blocks[0] if blocks else ""


def indented_to_fit(code: str, stub: str) -> str:
    """A function's body with the indent that it lost in a stripped reply or a code block."""
    if set(_DEFINITION.findall(stub)[-1:]) & set(_DEFINITION.findall(code)):
        return code
    last_line = stub.rstrip().rpartition("\n")[2]
    indent = last_line.removesuffix(last_line.lstrip()) or "    "
    for body in code, indent + code.lstrip(), textwrap.indent(code, indent):
        with contextlib.suppress(*_DOES_NOT_COMPILE), warnings.catch_warnings(action="ignore"):
            # Parsed and never run. A `return` at the top level has lost its indent.
            statements = ast.parse(f"{stub.rstrip()}\n{body}").body
            outside = [one for one in statements if not isinstance(one, _DEFINITIONS)]
            if not any(isinstance(node, ast.Return) for one in outside for node in ast.walk(one)):
                return body
    return code


def _is_a_body(code: str) -> bool:
    return code.lstrip("\n").startswith((" ", "\t")) and "return" in code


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
    parts = [asked.request.strip()]
    if shown:
        parts += ["The files so far:", *shown]
    form = "Give each one whole: its path on a line of its own, and then one code block."
    return "\n\n".join([*parts, f"Deliver only {', '.join(asked.deliver)}. {form}"])


def code_limits(task: CodeSettings, template: Template) -> Limits:
    limits = limits_for(template.model_copy(update={"max_tokens": None}), task.max_tokens)
    stop = tuple(word for word in limits.stop if "```" not in word)  # those end a tool call
    return limits._replace(stop=_FUNCTION_ENDS if task.style == "completion" else stop)


class CodeConversation:
    """One pass at a problem. A second request follows any valid delivery, without its verdict."""

    def __init__(self, problem: Problem, task: CodeSettings, template: Template, seed: int) -> None:
        self._problem, self._task, self._template, self._seed = problem, task, template, seed
        self.replies: list[Reply] = []

    def request(self) -> Request:
        problem = self._problem
        messages: Messages = [{"role": "user", "content": _request_text(problem, 0)}]
        for first in self.replies:
            said = parse.delivered(first, self._template.reasoning)
            messages.append({"role": "assistant", "content": said})
            messages.append({"role": "user", "content": _request_text(problem, 1)})
        name = f"{problem.id}#2" if self.replies else problem.id
        request = chat_request(messages, self._template, name, self._seed)
        if self._task.style == "completion":
            return request._replace(prompt=problem.stub or "", prefill="")
        return request

    def hear(self, reply: Reply) -> bool:
        self.replies.append(reply)
        has_more = len(self.replies) < len(self._problem.rounds)
        return has_more and not read_delivery(self._problem, 0, reply, self._template).outcome


def _named(before: str, words: str, wanted: Sequence[str]) -> str | None:
    label = _LABEL.fullmatch(before)
    given = re.split(r"""[\s=:"']+""", words)
    for candidate in [*given, label[1] if label else ""]:
        path = candidate.replace("\\", "/")
        if path in wanted or _PATH.fullmatch(path):
            return posixpath.normpath(path)
    return None


def read_delivery(problem: Problem, number: int, reply: Reply, template: Template) -> Delivery:
    if (outcome := parse.unanswered(reply)) == parse.REFUSED:
        return Delivery({}, NO_DELIVERY, outcome)
    if outcome:
        return Delivery({}, outcome)
    if (text := parse.delivered(reply, template.reasoning)) is None:
        return Delivery({}, NO_DELIVERY, "cut by the token limit, or spent on reasoning")
    wanted = problem.rounds[number].deliver
    delivery = _function(text, problem.stub, wanted[0]) if problem.stub else _files(text, wanted)
    missing = [path for path in wanted if not delivery.files.get(path, "").strip()]
    if missing and not delivery.outcome:
        return Delivery({}, NO_DELIVERY, f"a file is missing: {missing[0]}")
    return delivery


def _function(text: str, stub: str, wanted: str) -> Delivery:
    """The delivery of a lone function, under any name that stays inside the task."""
    for block in code_blocks(text):
        path = _named(block.before, block.words, [wanted])
        if path and (trespass := _trespass(path)):
            return Delivery({}, INVALID, f"{trespass}: {path}")
    return Delivery({wanted: indented_to_fit(final_function(text, stub), stub)})


def _files(text: str, wanted: Sequence[str]) -> Delivery:
    files: Files = {}
    for block in code_blocks(text):
        path = _named(block.before, block.words, wanted)
        if path and path not in wanted:
            return Delivery({}, INVALID, f"{_trespass(path) or 'a file not asked for'}: {path}")
        if path:
            files[path] = block.body
            continue
        # "Here is `a.py`:" names one too, but as often comes before an example of its use.
        mentioned = [path for path in wanted if path in re.findall(r"[\w./-]*\w", block.before)]
        candidates = mentioned or wanted
        if len(candidates) > 1 or _is_a_command(block, candidates[0]):
            continue
        if supersedes(block.body, files.get(candidates[0])):
            files[candidates[0]] = block.body
    return Delivery(files)


def _is_a_command(block: CodeBlock, wanted: str) -> bool:
    """Whether a block tells how to install or run a file that is no shell script itself."""
    is_shell = block.words.strip().lower() in ("bash", "sh", "shell", "zsh", "console")
    return is_shell and posixpath.splitext(wanted)[1] not in ("", ".sh", ".bash", ".zsh")


def _trespass(path: str) -> str | None:
    if is_outside(path):
        return "a path outside the task"
    is_test = re.search(rf"^{TESTS}/|(^|/)(test_[^/]*|conftest\.py)$|[._](test|spec)\.\w+$", path)
    return "a test file" if is_test else None
