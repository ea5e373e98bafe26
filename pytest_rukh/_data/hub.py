"""Turning a suite's ``hf://[datasets/]owner/name[@revision][/file]`` into a local path."""

import contextlib
import fnmatch
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pytest_rukh._errors import InputError, first_line
from pytest_rukh._suite.fields import HUB_SCHEME

_ADDRESS = re.compile(rf"{HUB_SCHEME}(datasets/)?([^/]+/[^/@]+)(?:@([^/]+))?(?:/(.+))?")
_MODEL_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "tokenizer.model"]


class Address(NamedTuple):
    kind: str
    repo: str
    revision: str | None
    file: str | None

    @classmethod
    def of(cls, source: str) -> "Address":
        if not (found := _ADDRESS.fullmatch(source)):
            raise InputError(f"{source}: expected hf://[datasets/]owner/name[@revision][/file]")
        return cls("dataset" if found[1] else "model", found[2], found[3], found[4])

    def __str__(self) -> str:
        repo = "datasets/" * (self.kind == "dataset") + self.repo
        revision, file = (f"{sign}{x}" if x else "" for sign, x in zip("@/", self[2:], strict=True))
        return HUB_SCHEME + repo + revision + file


@contextlib.contextmanager
def hub_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise InputError(f"{doing} failed: {first_line(error)}") from error


@functools.cache
def pinned(source: str) -> str:
    """At a commit, and with a ``*`` in its file's name replaced by the first match."""
    kind, repo, revision, file = Address.of(source)
    if re.fullmatch("[0-9a-f]{40}", revision or "") and "*" not in (file or ""):
        return source
    from huggingface_hub import HfApi

    with hub_errors(f"looking up {source} (after `pytest-rukh pull`, no run needs to)"):
        revision = HfApi().repo_info(repo, repo_type=kind, revision=revision).sha
        if file and "*" in file:
            folder = file.partition("*")[0].rpartition("/")[0] or None
            tree = HfApi().list_repo_tree(repo, folder, revision=revision, repo_type=kind)
            if not (file := min(fnmatch.filter([e.path for e in tree], file), default=None)):
                raise InputError(f"{source}: no file matches")
    return str(Address(kind, repo, revision, file))


@functools.cache
def local_path(source: str) -> Path:
    if not source.startswith(HUB_SCHEME):
        return Path(source)
    import huggingface_hub as hub

    kind, repo, revision, file = Address.of(pinned(source) if "*" in source else source)
    with hub_errors(f"{source.removeprefix(HUB_SCHEME)} is not on disk, and fetching it"):
        if file:
            return Path(hub.hf_hub_download(repo, file, repo_type=kind, revision=revision))
        wanted = _MODEL_FILES
        return Path(
            hub.snapshot_download(repo, repo_type=kind, revision=revision, allow_patterns=wanted)
        )
