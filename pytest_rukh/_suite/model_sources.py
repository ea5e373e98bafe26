"""Models as people name them: a file, folder, Hub id or URL, or a glob that is a series."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urldefrag, urlsplit

from pytest_rukh._core.errors import InputError, first_line
from pytest_rukh._core.hub import HUB_SCHEME
from pytest_rukh._suite.served_spec import is_loopback

# What each pattern matched when the run began. Training may save another checkpoint meanwhile.
Globs = dict[str, list[str]]
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)(k(?![a-z]))?", re.IGNORECASE)
_AFTER_STEP = re.compile(
    r"(?:step|iter\w*?|checkpoint|ckpt)[-_= ]?"
    r"(?:(\d+(?:\.\d+)?)([km])(?![a-z])|(\d{1,3}(?:_\d{3})+(?!\d)|\d+))",
    re.IGNORECASE,
)
_TIMES = {"k": 1000, "m": 1_000_000}
Entry = dict[str, Any]
_SUFFIXES = re.compile(r"(\.[A-Za-z]\w*)(\.gz)?$")


class Checkpoint(NamedTuple):
    """``label`` is the part of its path that the others do not share."""

    path: Path
    label: str
    step: int | None


def is_pattern(path: object, folder: Path) -> bool:
    if not isinstance(path, str) or path.startswith(HUB_SCHEME) or not re.search(r"[*?[]", path):
        return False
    return not (folder / os.path.expanduser(path)).exists()


def step_in(text: str) -> int | None:
    """The number after "step", else the only whole number in the text."""
    if named := _AFTER_STEP.findall(text):
        short, suffix, whole = named[-1]
        return round(float(short) * _TIMES[suffix.lower()]) if suffix else int(whole)
    numbers = _NUMBER.findall(text)
    if len(numbers) != 1 or "." in numbers[0][0]:
        return None
    digits, thousands = numbers[0]
    return int(digits) * (1000 if thousands else 1)


def _step_of(name: str, start: int, label: str) -> int | None:
    """By its label first. A "step" just before the wildcard is read with it, as in step_2M."""
    for named in _AFTER_STEP.finditer(name):
        if named.start() < start < named.end() and not _AFTER_STEP.search(label):
            return step_in(named[0])
    step = step_in(label)
    return step_in(name) if step is None else step


def checkpoints(pattern: str, folder: Path, globs: Globs | None = None) -> list[Checkpoint]:
    """In the order of their steps; those without one come last."""
    pattern = os.path.expanduser(pattern)
    names = (globs if globs is not None else {}).setdefault(
        pattern, glob.glob(pattern, root_dir=folder)
    )
    if not names:
        raise InputError(f"no file matches {folder / pattern}")
    fixed = re.split(r"[*?]|\[.*?\]", pattern)
    # A digit before the wildcard, as in step-1*, is part of the number.
    start, end = len(fixed[0].rstrip("0123456789")), len(fixed[-1].lstrip("0123456789"))
    found = []
    for name in names:
        label = name[start : len(name) - end]
        found.append(Checkpoint(folder / name, label, _step_of(name, start, label)))
    return sorted(found, key=lambda one: (one.step is None, one.step, one.label))


def rows_of(
    name: str, entry: dict[str, Any], folder: Path, globs: Globs | None
) -> dict[str, dict[str, Any]]:
    found = checkpoints(entry["path"], folder, globs)
    steps = [one.step for one in found]
    rows = {}
    for one in found:
        by_step = one.step is not None and steps.count(one.step) == 1
        label = str(one.step) if by_step else one.label.replace(os.sep, "-")
        rows[f"{name}-{label}"] = entry | {"path": str(one.path), "series": name, "step": one.step}
    return rows


def expanded(models: dict[str, Any], folder: Path, globs: Globs | None = None) -> dict[str, Any]:
    rows: dict[str, Any] = {}
    for name, entry in models.items():
        own = {name: entry}
        if isinstance(entry, dict) and is_pattern(entry.get("path"), folder):
            own = rows_of(name, entry, folder, globs)
        if twice := own.keys() & rows.keys():
            raise InputError(f"two models would be named {min(twice)}")
        rows |= own
    return rows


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
        return bool(checkpoints(pattern, Path.cwd()))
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
        elif is_pattern(source, Path.cwd()):
            found = checkpoints(source, Path.cwd())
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
        step = step_in(name)
        if "path" in entry and step is not None and stems.count(stem) > 1:
            entry = entry | {"series": stem, "step": step}
        placed.append((stems.index(stem), entry.get("step", -1), name, entry))
    return [(name, entry) for *_, name, entry in sorted(placed, key=lambda row: row[:2])]
