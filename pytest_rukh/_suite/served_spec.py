"""Entries for a model behind a URL, and for one whose server we start."""

import ipaddress
import re
import shlex
from typing import Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, JsonValue, ValidationError, field_validator, model_validator

from pytest_rukh._suite.fields import Command, Section
from pytest_rukh._suite.model_spec import PromptedSpec
from pytest_rukh._suite.sampling import ReasoningLevel, Sampling
from pytest_rukh._suite.secrets import possible_secrets, public

_IN_A_SAMPLING = ("temperature", "top_k", "top_p", "min_p")
_LIMITS = ("max_tokens", "max_completion_tokens", "num_predict", "stop")
# Whatever else in a request changes which token is drawn, on the servers that we know.
_BESIDE_A_SAMPLING = re.compile(
    r".*_penalty|typical_p|top_a|top_n_sigma|(mirostat|dry_|xtc_|dynatemp_).*|samplers|logit_bias"
)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


class Memory(Section):
    """What a server must leave of the memory that was free, and a lower cap if one is wanted."""

    margin_mb: float = Field(default=100, ge=0)
    cap_mb: float | None = Field(default=None, gt=0)


class Price(Section):
    """The price of a million tokens. Reasoning is billed as output."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class ServedSpec(PromptedSpec):
    plumbing = {"serve", "key_env", "timeout_s", "retries", "concurrency", "price", "budget"}

    url: str | None = None
    model: str | None = None
    revision: str | None = None
    options: dict[str, JsonValue] = {}
    vision: bool | None = None
    api: Literal["completion", "chat"] | None = None
    key_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    timeout_s: float | None = Field(default=None, gt=0)  # by default, it grows with `max_tokens`
    retries: int = Field(default=4, ge=0, le=10)
    reasoning: ReasoningLevel | None = None
    concurrency: int = Field(default=1, ge=1, le=256)
    price: Price | None = None
    budget: float | None = Field(default=None, ge=0)

    def sampled(self, sampling: Sampling) -> Sampling:
        """What is left of a row's sampling once ``options`` have had the last word."""
        if not self._sampling_options():
            return sampling
        values = sampling.canonical().model_dump()
        for key, value in self._sampling_options().items():
            if key == "temperature":
                values[key] = 1.0 if value is None else value  # the default of OpenAI's API
            elif key in _IN_A_SAMPLING:
                is_off = value is None or (isinstance(value, int | float) and value <= 0)
                values[key] = None if is_off else value
        return Sampling(**values)

    def secrets(self) -> set[str]:
        url = urlsplit(self.url or "")
        query = [*url.query.split("&"), *(value for _, value in parse_qsl(url.query))]
        texts = [self.options, url.path.split("/"), query, getattr(self, "serve", [])[1:]]
        return possible_secrets(texts) | {url.query} - {""}

    def sampling_notes(self) -> list[str]:
        options, notes = self._sampling_options(), []
        if options:
            settings = ", ".join(
                f"the server's own {key}" if value is None else f"{key} {public(value)}"
                for key, value in options.items()
            )
            notes.append(f"Its `options` override the sampling: it was asked with {settings}.")
        if options.get("temperature", 0) is None:
            notes.append("No temperature was sent, so OpenAI's default of 1 is assumed.")
        for key in _LIMITS:
            if self.options.get(key) is not None:
                notes.append(f"Its `options` set {key} to {self.options[key]!r} for every task.")
        return notes

    def _sampling_options(self) -> dict[str, JsonValue]:
        nested = self.options.get("options")  # as Ollama's own API has them
        given = self.options | (nested if isinstance(nested, dict) else {})
        return {
            key: value
            for key, value in given.items()
            if key in _IN_A_SAMPLING or _BESIDE_A_SAMPLING.fullmatch(key)
        }

    @field_validator("url")
    @classmethod
    def _without_secrets(cls, text: str) -> str:
        parts = urlsplit(text)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("expected a URL such as http://127.0.0.1:8089/v1")
        if parts.username or parts.password:
            raise ValueError("the URL is shown in reports, so give secrets through `key_env`")
        address, _, query = text.partition("?")
        return address.rstrip("/") + (f"?{query.partition('#')[0]}" if query else "")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.starts_a_server and not self.model:
            raise ValueError("`url` needs `model`, the name that the server knows it by")
        if self.budget is not None and not self.price:
            raise ValueError("`budget` needs `price`, to count what is spent")
        if self.reasoning and (other := self.options.keys() & {"reasoning_effort", "think"}):
            raise ValueError(f"give `reasoning` or `options.{min(other)}`, and not both")
        try:
            self.sampled(Sampling())
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"options.{first['loc'][0]}: {first['msg']}") from None
        return self


class LocalSpec(ServedSpec):
    serve: Command
    context: int | None = Field(default=None, ge=1)

    @property
    def starts_a_server(self) -> bool:
        return True

    @field_validator("serve", mode="before")
    @classmethod
    def _words(cls, value: object) -> object:
        return shlex.split(value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_its_placeholders(self) -> Self:
        command = " ".join(self.serve)
        if not self.url and "{port}" not in command:
            raise ValueError("`serve` needs {port} in its command, or the `url` that it serves")
        if bool(self.context) != ("{context}" in command):
            raise ValueError("give both `context` and {context} in `serve`, or neither")
        return self
