"""Turning a suite's ``hf://[datasets/]owner/name[@revision][/file]`` into a local path."""

import functools
import re
from pathlib import Path

from pytest_rukh._errors import InputError, first_line
from pytest_rukh._suite.fields import HUB_SCHEME

_ADDRESS = re.compile(r"(datasets/)?([^/]+/[^/@]+)(?:@([^/]+))?(?:/(.+))?")
_MODEL_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "tokenizer.model"]


@functools.cache
def local_path(source: str) -> Path:
    if not source.startswith(HUB_SCHEME):
        return Path(source)
    if not (found := _ADDRESS.fullmatch(address := source.removeprefix(HUB_SCHEME))):
        raise InputError(f"{source}: expected hf://[datasets/]owner/name[@revision][/file]")
    import huggingface_hub as hub

    kind, repo, revision, file = "dataset" if found[1] else "model", *found.groups()[1:]
    try:
        if file:
            return Path(hub.hf_hub_download(repo, file, repo_type=kind, revision=revision))
        return Path(
            hub.snapshot_download(
                repo, repo_type=kind, revision=revision, allow_patterns=_MODEL_FILES
            )
        )
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise InputError(
            f"{address} is not on disk, nor on the Hub: {first_line(error)}"
        ) from error
