"""Turning a suite's ``hf://[datasets/]owner/name[@revision][/file]`` into a local path."""

import contextlib
import fnmatch
import functools
import glob
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from pytest_rukh._core.errors import InputError, first_line

HUB_SCHEME = "hf://"

# As in the Hub's own addresses, any other revision spells its slashes as %2F.
_REF = r"refs/(?:pr|convert|heads|tags)/[^/]+"
_ADDRESS = re.compile(rf"{HUB_SCHEME}(datasets/)?([^/]+/[^/@]+)(?:@({_REF}|[^/]+))?(?:/(.+))?")
_SETTINGS = ["*.json", "*.txt", "*.jinja", "tokenizer.model", "spiece.model"]
_PICKLED_WEIGHTS = ["pytorch_model*.bin", "adapter_model.bin"]
# A pattern's * matches slashes too. Only named chat templates are read from a folder below.
_OTHER_COPIES = ["consolidated*.safetensors*", "*/*.safetensors", "*/*.json", "*/*.txt"]
STANDS_FOR_ITS_FOLDER = ("model.safetensors", "adapter.safetensors", "pytorch_model.bin")
_SHARD = re.compile(r"-\d{5}-of-(\d{5}\.gguf)$")


class Address(NamedTuple):
    kind: str
    repo: str
    revision: str | None
    file: str | None

    @classmethod
    def of(cls, source: str) -> "Address":
        if not (found := _ADDRESS.fullmatch(source)):
            raise InputError(f"{source}: expected hf://[datasets/]owner/name[@revision][/file]")
        revision = found[3] and unquote(found[3])
        return cls("dataset" if found[1] else "model", found[2], revision, found[4])

    def __str__(self) -> str:
        repo = f"datasets/{self.repo}" if self.kind == "dataset" else self.repo
        revision = f"@{quote(self.revision, safe='')}" if self.revision else ""
        file = f"/{self.file}" if self.file else ""
        return HUB_SCHEME + repo + revision + file


_fetched: dict[Path, Address] = {}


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
    """The address at a commit, and with a ``*`` in its file's name replaced by the first match."""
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
    """Where a source is on disk. A file is fetched with the neighbours that it needs."""
    if not source.startswith(HUB_SCHEME):
        return Path(source)
    address = Address.of(pinned(source) if "*" in source else source)
    with hub_errors(f"{source.removeprefix(HUB_SCHEME)} is not on disk, and fetching it"):
        if address.file and (path := _file(address)):
            _fetched[path] = address
            if path.suffix.lower() == ".onnx":
                return _with_external_data(address, path)
            _fetch_neighbours(address, path)
            return path
        return _folder(address)


def forget_lookups() -> None:
    """Forgets what the Hub said, since a branch may have moved meanwhile."""
    pinned.cache_clear()
    local_path.cache_clear()


def beside(file: Path, name: str) -> Path:
    """A file that another one names. Where that one came from the Hub, it is fetched as well."""
    if (address := _fetched.get(file)) and address.file:
        wanted = posixpath.normpath(posixpath.join(posixpath.dirname(address.file), name))
        if not wanted.startswith(("/", "..")):
            with hub_errors(f"fetching {name} beside {address}"):
                _file(address._replace(file=wanted))
    return file.parent / name


def _file(address: Address) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    kind, repo, revision, file = address
    try:
        path = Path(hf_hub_download(repo, str(file), repo_type=kind, revision=revision))
    except errors.EntryNotFoundError:
        return None
    return path if path.is_file() else None


def _folder(address: Address) -> Path:
    whole = address.file and address.kind == "dataset"
    folder = _matching(address, ["*"] if whole else [*_SETTINGS, "*.safetensors"])
    if address.kind == "model" and not any(folder.glob("*.safetensors")):
        folder = _matching(address, _PICKLED_WEIGHTS)
    if not folder.is_dir():
        raise InputError(f"{address}: no such file or folder, on the Hub or in its cache")
    return folder


def _matching(folder: Address, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    kind, repo, revision, inside = folder
    prefix = glob.escape(inside or "")
    unwanted = _OTHER_COPIES if kind == "model" else []
    root = snapshot_download(
        repo,
        repo_type=kind,
        revision=revision,
        allow_patterns=[posixpath.join(prefix, pattern) for pattern in patterns],
        ignore_patterns=[posixpath.join(prefix, pattern) for pattern in unwanted],
    )
    return Path(root, inside or "")


def _fetch_neighbours(address: Address, path: Path) -> None:
    folder = address._replace(file=posixpath.dirname(address.file or ""))
    if path.name in STANDS_FOR_ITS_FOLDER:
        _matching(folder, _SETTINGS)
    elif _SHARD.search(path.name):
        _matching(folder, [_SHARD.sub(r"-*-of-\1", glob.escape(path.name))])
    elif path.name.startswith("BFCL"):
        beside(path, f"possible_answer/{path.name}")


def _with_external_data(address: Address, graph: Path) -> Path:
    """A graph beside its data in real files, as ONNX refuses the links in the Hub's cache."""
    import onnx
    from huggingface_hub import cached_assets_path, hf_hub_download

    tensors = onnx.load(graph, load_external_data=False).graph.initializer
    entries = (entry for tensor in tensors for entry in tensor.external_data)
    names = {entry.value for entry in entries if entry.key == "location"}
    if not names:
        return graph
    kind, repo, file = address.kind, address.repo, str(address.file)
    commit = graph.parents[file.count("/")].name
    home = cached_assets_path("pytest-rukh", repo, commit)
    for name in [graph.name, *sorted(names)]:
        if posixpath.isabs(name) or ".." in name:
            raise InputError(f"{address}: its data lies outside its folder, at {name}")
        wanted = posixpath.join(posixpath.dirname(file), name)
        hf_hub_download(repo, wanted, repo_type=kind, revision=commit, local_dir=home)
    return home / file
