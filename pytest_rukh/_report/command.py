"""The command of a run, as it may go into a report and onto a model card."""

import json
import os
import re
from collections.abc import Sequence
from urllib.parse import urldefrag

from pytest_rukh._core.errors import InputError
from pytest_rukh._suite.secrets import hashed, public, public_url
from pytest_rukh._suite.yaml_file import parse_value


def public_command(words: Sequence[str]) -> list[str]:
    """Without this machine's folders, and with a hash for any text that might be a secret."""
    return [_setting(word) if word.startswith("--set=") else _source(word) for word in words]


def _source(word: str) -> str:
    if found := re.search(r"https?://.*", word):
        url, model = urldefrag(found[0])
        return word[: found.start()] + public_url(url) + (f"#{model}" if model else "")
    return re.sub(r"(^|=)/[^=]*/(?=[^/]+/?$)", r"\1", word)


def _setting(word: str) -> str:
    dotted, _, text = word.removeprefix("--set=").partition("=")
    if os.path.exists(text):
        return _source(word)
    try:
        value = parse_value(text, dotted)
    except InputError:
        value = text
    for key in reversed(dotted.split(".")):
        value = {key: value}
    is_safe = json.dumps(public(value)) == json.dumps(value)
    return word if is_safe else f"--set={dotted}={hashed(text)}"
