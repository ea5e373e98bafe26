"""Models as people name them: a file, folder, Hub id or URL, or a glob that is a series."""

import glob
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

from pytest_rukh._core.errors import InputError
from pytest_rukh._suite.served_spec import is_loopback

# What each pattern matched when the run began. Training may save another checkpoint meanwhile.
Globs = dict[str, list[str]]
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)(k(?![a-z]))?", re.IGNORECASE)
_AFTER_STEP = re.compile(
    r"(?:step|iter\w*?|checkpoint|ckpt)[-_= ]?"
    r"(?:(\d+(?:\.\d+)?)([km])(?![a-z])|(\d{1,3}(?:_\d{3})+(?!\d)|\d+))",
    re.IGNORECASE,
)
_PROGRESS = re.compile(
    r"(?i)(?<![a-z])(epoch|ep|loss|acc|accuracy|ppl|elo|score|tokens)[-_= ]?\d+(?:\.\d+)?"
)
# A lone number that is a size, a precision or a repeat: 7B, q4, fp16, seed-1.
_NO_STEP = re.compile(r"(?i)\d(?!k)[a-z]|(?<![a-z])(?:seed|run|fold|v|q|int|fp?|bf|lr)[-_= ]?\d")
_TIMES = {"k": 1000, "m": 1_000_000}
Entry = dict[str, Any]
_SUFFIXES = re.compile(r"(\.[A-Za-z]\w*)(\.gz)?$")


class Checkpoint(NamedTuple):
    """A file that a glob matched. ``label`` is the part of its path that the others lack."""

    path: Path
    label: str
    step: int | None


def is_pattern(path: object, folder: Path) -> bool:
    if not isinstance(path, str) or "://" in path or not re.search(r"[*?[]", path):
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
    """A file's step, by its label first. A "step" just before the wildcard is read with it."""
    for named in _AFTER_STEP.finditer(name):
        if named.start() < start < named.end() and not _AFTER_STEP.search(label):
            return step_in(named[0])
    step = step_in(label)
    return step_in(name) if step is None else step


def checkpoints(pattern: str, folder: Path, globs: Globs | None = None) -> list[Checkpoint]:
    """The files that match, in the order of their steps; those without one come last."""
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


def _series(name: str, entry: Entry, folder: Path, globs: Globs | None) -> dict[str, Entry]:
    found = checkpoints(entry["path"], folder, globs)
    steps = [one.step for one in found]
    # Two files at one step belong to two runs, and no one curve goes through them.
    is_one_run = all(step is None or steps.count(step) == 1 for step in steps)
    entries = {}
    for one in found:
        by_step = one.step is not None and steps.count(one.step) == 1
        label = str(one.step) if by_step else one.label.replace(os.sep, "-")
        step = one.step if is_one_run else None
        entries[f"{name}-{label}"] = entry | {"path": str(one.path), "series": name, "step": step}
    return entries


def expanded(models: dict[str, Any], folder: Path, globs: Globs | None = None) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for name, entry in models.items():
        own = {name: entry}
        if isinstance(entry, dict) and is_pattern(entry.get("path"), folder):
            own = _series(name, entry, folder, globs)
        if twice := own.keys() & entries.keys():
            raise InputError(f"two models would be named {min(twice)}")
        entries |= own
    return entries


def entry_for(source: str) -> Entry:
    if re.fullmatch(r".+\.py:\w+", source):
        return {"function": source}
    if not source.startswith(("http://", "https://")):
        return {"path": source}
    parts = urlsplit(source)
    address = parts._replace(path=parts.path.rstrip("/") or "/v1", fragment="")
    return {"url": address.geturl(), "model": parts.fragment or _only_model_at(address)}


def _only_model_at(address: SplitResult) -> str:
    import httpx2

    listing = address._replace(path=f"{address.path}/models").geturl()
    url = f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}"  # without a key
    try:
        reply = httpx2.get(listing, timeout=10, trust_env=not is_loopback(url))
        names = [str(model["id"]) for model in reply.raise_for_status().json()["data"]]
    except (httpx2.HTTPError, ValueError, LookupError, TypeError) as error:
        cause = f"its models cannot be listed ({type(error).__name__})"
        raise InputError(f"{url}: {cause}; if it is running, name one as {url}#MODEL") from None
    if len(names) != 1:
        raise InputError(f"{url} serves {', '.join(names) or 'nothing'}; name one as {url}#MODEL")
    return names[0]


def _name_of(entry: Entry) -> str:
    """A model's name: its file without the suffix, its folder, or what its server calls it."""
    if "function" in entry:
        return str(entry["function"]).rpartition(":")[2]
    source = str(entry.get("path") or entry["model"])
    source = source if os.path.exists(source) else source.partition("@refs/")[0]
    name = Path(os.path.abspath(source)).name if os.path.exists(source) else Path(source).name
    if os.path.isfile(source) or name.lower().endswith(".gguf"):
        name = _SUFFIXES.sub("", name)
    return name.partition("@")[0][-80:]


def _split_name(word: str) -> tuple[str, str]:
    """``NAME=SOURCE``, unless the ``=`` belongs to the source, as in epoch=3.ckpt."""
    name, equals, source = word.partition("=")
    pattern = os.path.expanduser(word)
    is_whole = os.path.exists(word) or (is_pattern(word, Path.cwd()) and glob.glob(pattern))
    return (name, source) if equals and not is_whole and not re.search("[/:]", name) else ("", word)


def named_models(words: Sequence[str]) -> dict[str, Entry]:
    """The entry for each ``[NAME=]SOURCE``. Without a name, it is named after its source."""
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
    named += _in_series(unnamed)
    names = [name for name, _ in named]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two models have the same name, {twice[0]}; write NAME=PATH")
    return dict(named)


def _in_series(entries: list[Entry]) -> list[tuple[str, Entry]]:
    """Names models, and makes a series of a folder's files that differ only in their progress.

    It makes no difference whether we or the shell expanded the glob.
    """
    places = _places_of(entries)
    namesakes: dict[str, list[Path]] = {}
    for entry, (folder, name) in zip(entries, places, strict=True):
        if "path" in entry:
            namesakes.setdefault(_run_in(name), []).append(folder)
    prefixes = {run: _prefixes(folders) for run, folders in namesakes.items()}
    runs: dict[str, list[tuple[str, Entry]]] = {}
    for entry, (folder, name) in zip(entries, places, strict=True):
        run = _run_in(name)
        prefix = prefixes[run][folder] if "path" in entry else ""
        if "path" in entry and run != name and namesakes[run].count(folder) > 1:
            entry = entry | {"series": prefix + run, "step": step_in(name)}
        runs.setdefault(prefix + run, []).append((prefix + name, entry))
    in_order = (sorted(run, key=lambda pair: pair[1].get("step", -1)) for run in runs.values())
    return list(itertools.chain(*in_order))


def _places_of(entries: list[Entry]) -> list[tuple[Path, str]]:
    """Each one's folder and name. Files of one name, as in runs/*/best.pt, go by their folders."""
    names = [_name_of(entry) for entry in entries]
    folders = [Path(os.path.abspath(entry.get("path", ""))).parent for entry in entries]
    places = list(zip(folders, names, strict=True))
    shared = [names.count(name) > 1 and _run_in(name) == name for name in names]
    above = [folder.name for folder, is_shared in zip(folders, shared, strict=True) if is_shared]
    for at, folder in enumerate(folders):
        tells_it_apart = above.count(folder.name) == 1 or _run_in(folder.name) != folder.name
        if shared[at] and "path" in entries[at] and tells_it_apart:
            places[at] = folder.parent, folder.name
    return places


def _prefixes(folders: list[Path]) -> dict[Path, str]:
    """For each folder, the parts of its path that the others do not share."""
    levels = itertools.zip_longest(*(folder.parts for folder in folders))
    differing = [depth for depth, level in enumerate(levels) if len(set(level)) > 1]
    return {
        folder: "".join(f"{part}-" for depth, part in enumerate(folder.parts) if depth in differing)
        for folder in folders
    }


def _run_in(name: str) -> str:
    """The name without its step, epoch and scores. Any other number, as in lr3e-4, stays."""
    if step_in(name) is None or (_NO_STEP.search(name) and not _AFTER_STEP.search(name)):
        return name
    if not _AFTER_STEP.search(name):
        return re.sub(r"(?i)[-_= ]?\d+k?", "", name) or "run"
    *_, step = _AFTER_STEP.finditer(name)
    word = re.split(r"[-_= ]?\d", step[0])[0]
    return _PROGRESS.sub(r"\1", name[: step.start()] + word + name[step.end() :])
