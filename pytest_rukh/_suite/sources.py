"""Models as a command line or a caller names them: a file, folder, glob, Hub id or URL."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urlsplit

from pytest_rukh._core.errors import InputError, first_line
from pytest_rukh._suite import series
from pytest_rukh._suite.served import is_loopback

Entry = dict[str, Any]
_SUFFIXES = re.compile(r"(\.[A-Za-z]\w*)(\.gz)?$")


def entry_for(source: str) -> Entry:
    if not source.startswith(("http://", "https://")):
        return {"path": source}
    url, model = urldefrag(source)
    url = url.rstrip("/") + ("" if urlsplit(url).path.strip("/") else "/v1")
    return {"url": url, "model": model or _only_model_at(url)}


def _only_model_at(url: str) -> str:
    import httpx2

    try:
        reply = httpx2.get(f"{url}/models", timeout=10, trust_env=not is_loopback(url))
        names = [str(model["id"]) for model in reply.raise_for_status().json()["data"]]
    except (httpx2.HTTPError, ValueError, LookupError, TypeError) as error:
        cause = f"its models cannot be listed ({first_line(error)})"
        raise InputError(f"{url}: {cause}; if it is running, name one as {url}#MODEL") from None
    if len(names) != 1:
        raise InputError(f"{url} serves {', '.join(names) or 'nothing'}; name one as {url}#MODEL")
    return names[0]


def _name_of(entry: Entry) -> str:
    """Its file without the suffix, its folder, or what its server calls it."""
    source = str(entry.get("path") or entry["model"])
    name = Path(os.path.abspath(source)).name if os.path.exists(source) else Path(source).name
    if os.path.isfile(source) or name.lower().endswith(".gguf"):
        name = _SUFFIXES.sub("", name)
    return name.partition("@")[0][-80:]


def _split_name(word: str) -> tuple[str, str]:
    """``NAME=SOURCE``, unless the ``=`` belongs to the source, as in epoch=3.ckpt."""
    name, equals, source = word.partition("=")
    is_whole = os.path.exists(word) or (re.search(r"[*?[]", word) and _matches_files(word))
    return (name, source) if equals and not is_whole and not re.search("[/:]", name) else ("", word)


def _matches_files(pattern: str) -> bool:
    try:
        return bool(series.checkpoints(pattern, Path.cwd()))
    except InputError:
        return False


def named_models(words: Sequence[str]) -> dict[str, Entry]:
    """Each ``[NAME=]SOURCE``. Without a name, a row is named after its source."""
    named: list[tuple[str, Entry]] = []
    unnamed: list[Entry] = []
    for name, source in map(_split_name, words):
        if not source:
            raise InputError(f"{name}=: expected NAME=PATH")
        if name:
            named.append((name, entry_for(source)))
        elif series.is_pattern(source, Path.cwd()):
            found = series.checkpoints(source, Path.cwd())
            unnamed += [{"path": os.path.relpath(one.path)} for one in found]
        else:
            unnamed.append(entry_for(source))
    rows = named + _in_series(_with_names(unnamed))
    names = [name for name, _ in rows]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two models have the same name, {twice[0]}; write NAME=PATH")
    return dict(rows)


def _with_names(entries: list[Entry]) -> list[tuple[str, Entry]]:
    """Files of one name, as in runs/*/best.pt, are told apart by their folders."""
    names = [_name_of(entry) for entry in entries]
    rows = []
    for name, entry in zip(names, entries, strict=True):
        if names.count(name) > 1 and "path" in entry:
            name = Path(entry["path"]).absolute().parent.name
        rows.append((name, entry))
    return rows


def _in_series(rows: list[tuple[str, Entry]]) -> list[tuple[str, Entry]]:
    """Files whose names differ in a number alone, whether we or the shell expanded the glob."""
    stems = [re.sub(r"[-_= ]?\d+k?", "", name) or "run" for name, _ in rows]
    placed = []
    for stem, (name, entry) in zip(stems, rows, strict=True):
        step = series.step_in(name)
        if "path" in entry and step is not None and stems.count(stem) > 1:
            entry = entry | {"series": stem, "step": step}
        placed.append((stems.index(stem), entry.get("step", -1), name, entry))
    return [(name, entry) for *_, name, entry in sorted(placed, key=lambda row: row[:2])]
