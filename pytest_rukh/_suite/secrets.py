"""What may be written out of a suite. Text that is not known to be safe stands as its hash."""

import contextlib
import io
import logging
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.store.hashing import digest

WITHHELD = "withheld, because the suite is private"
_HASHED = re.compile(r"sha256-[0-9a-f]{16}")
_SHORTEST_SECRET = 8  # a shorter text would be found inside ordinary words
# A flag, a small number or a placeholder of ours.
_SAFE_WORD = re.compile(
    r"--?[a-z]{1,15}(-[a-z0-9]{1,12}){0,5}|-?\d{1,7}(\.\d+)?|\{(port|context)\}"
)
_USUAL_IN_A_URL = re.compile(r"|v\d\w{0,6}|api|openai|inference|compatible-mode|beta")
# The keys of a suite whose text describes the measurement, and cannot open anything.
_SAFE_KEYS = {
    *("api", "answer_is", "base", "builtin", "choose_by", "count", "device", "dtype", "export_of"),
    *("family", "format", "kind", "ladder", "licence", "match", "model", "name", "notation"),
    *("on_illegal", "origin", "pass_mark", "positions", "reasoning", "revision", "rules", "style"),
    *("template", "extends", "parser", "tools", "then", "tolerance", "a", "b", "metric", "task"),
    *("gates", "expect_fail", "columns", "prompt", "system", "instruction", "extract", "stop"),
    *("key_env", "python", "scorer", "environment", "shortlist", "precision", "wording"),
    "function",
}
_FREE_FORM = {"options", "chat_options", "serve", "uci", "engine"}


def hashed(value: object) -> str:
    is_done = isinstance(value, str) and _HASHED.fullmatch(value)
    return str(value) if is_done else f"sha256-{digest(value)[:16]}"


def public(value: Any, *, safe: bool = False, free_form: bool = False) -> Any:
    """The value with its text hashed, unless under a safe key and in nothing ``free_form``."""
    if isinstance(value, Mapping):
        return {
            key: public_url(inner)
            if key == "url" and isinstance(inner, str) and not free_form
            else public(
                inner, safe=safe or key in _SAFE_KEYS, free_form=free_form or key in _FREE_FORM
            )
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [public(inner, safe=safe, free_form=free_form) for inner in value]
    return hashed(value) if isinstance(value, str) and (free_form or not safe) else value


def public_url(url: str) -> str:
    """The URL without its query, and with odd steps hashed, as a path may hold a key."""
    parts = urlsplit(url)
    steps = parts.path.split("/")
    path = "/".join(step if _USUAL_IN_A_URL.fullmatch(step) else hashed(step) for step in steps)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"


def public_words(command: Sequence[str]) -> list[str]:
    """A command with its words hashed, and its files named without this machine's folders."""
    words = [Path(command[0]).name if "=" not in command[0] else hashed(command[0])]
    for word in command[1:]:
        flag, equals, value = word.partition("=")
        if not (equals and _SAFE_WORD.fullmatch(flag)):
            flag, equals, value = "", "", word
        if not _SAFE_WORD.fullmatch(value):
            value = Path(value).name if os.path.isfile(value) else hashed(value)
        words.append(flag + equals + value)
    return words


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(inner)
    elif isinstance(value, str):
        yield value


def possible_secrets(free_form: object) -> set[str]:
    """Each text in it that is no file, whole and in its parts, as of ``Bearer KEY``."""
    texts = [text for text in texts_in(free_form) if not os.path.exists(text)]
    parts = {part for text in texts for part in (text, re.split(r"[= ]", text)[-1])}
    return {
        part
        for part in parts
        if len(part) >= _SHORTEST_SECRET
        and not _SAFE_WORD.fullmatch(part)
        and not os.path.exists(part)
    }


def hidden(message: str, secrets: Iterable[str]) -> str:
    """The message without the secrets, since servers and users' code quote what they were given."""
    for secret in sorted(secrets, key=len, reverse=True):
        message = message.replace(secret, "[hidden]")
    return message


def _public_error(error: Exception) -> InputError:
    """Keeps the place of a mistake in the input, but not the words that may quote a case."""
    place = re.match(
        r"(?:[^:\n]+:\d+|[^:\n]+: (?:row|case|item|record) \d+|[\w./-]+(?=: ))?", str(error)
    )
    assert place
    advice = "To read the message, run it without `private`"
    return InputError(f"{place[0] or 'the input'}: there is a mistake, {WITHHELD}. {advice}")


@contextlib.contextmanager
def muted(private: bool) -> Iterator[None]:
    """Keeps users' code, and messages about the input, from quoting a private suite's cases."""
    with contextlib.ExitStack() as stack:
        if private:
            stack.callback(logging.disable, logging.root.manager.disable)
            logging.disable()
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
            stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        try:
            yield
        except InputError as error:
            raise (_public_error(error) if private else error) from None
