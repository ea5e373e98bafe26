"""A model behind an OpenAI-compatible URL."""

import contextlib
import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pytest_rukh._errors import InputError, MeasurementError, first_line, import_extra
from pytest_rukh._language.base import Completion, LanguageModel, Limits, Request
from pytest_rukh._suite.models import ModelSpec
from pytest_rukh._suite.sampling import Sampling


class ServedModel(LanguageModel):
    repeatable = False

    def __init__(self, spec: ModelSpec) -> None:
        self._openai, self._spec = import_extra("openai", "served"), spec
        self._key = os.environ.get(spec.key_env, "").strip() if spec.key_env else ""
        if spec.key_env and not self._key:
            raise InputError("the environment variable that `key_env` names is not set")
        self.prefers_chat = spec.api == "chat"
        # Always a key of ours, or the client would send OPENAI_API_KEY to whatever server this is.
        self._client = self._openai.OpenAI(
            base_url=spec.url,
            api_key=self._key or "none",
            timeout=spec.timeout_s,
            max_retries=spec.retries,
        )

    @cached_property
    def llama_cpp(self) -> dict[str, Any] | None:
        """What a llama.cpp server says of itself; None for any other."""
        address = str(self._spec.url).removesuffix("/v1") + "/props"
        with contextlib.suppress(self._openai.APIStatusError, ValueError):
            try:
                properties = self._client.get(address, cast_to=object)
            except self._openai.APIConnectionError as error:
                raise self._failure(error) from None
            if isinstance(properties, dict) and "default_generation_settings" in properties:
                return properties
        return None

    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]:
        return [self._complete(request, sampling, limits) for request in requests]

    def _complete(self, request: Request, sampling: Sampling, limits: Limits) -> Completion:
        body: dict[str, Any] = {
            "model": self._spec.model,
            "max_tokens": limits.max_tokens,
            "temperature": 0 if sampling.is_greedy else sampling.temperature,
            "seed": request.rng.getrandbits(31),
        }
        if self.llama_cpp:  # its defaults trim the distribution, and its cache moves the logits
            body |= {"top_k": 0, "top_p": 1, "min_p": 0, "cache_prompt": False}
        if sampling.top_k and not sampling.is_greedy:
            body["top_k"] = sampling.top_k
        raw = isinstance(request.prompt, str)
        body |= {"prompt" if raw else "messages": request.prompt, **self._spec.options}
        try:
            reply = self._client.post(
                "/completions" if raw else "/chat/completions",
                body={key: value for key, value in body.items() if value is not None},
                cast_to=object,
            )
            choice = reply["choices"][0]
            text = choice["text"] if raw else choice["message"]["content"] or ""
            reason = choice.get("finish_reason")
        except self._openai.APIError as error:
            raise self._failure(error) from None
        except (LookupError, TypeError, ValueError):
            text = reason = None
        if not isinstance(text, str) or reason in ("error", "content_filter", "abort"):
            raise MeasurementError(
                f"{self._spec.url} replied with something other than a completion"
            )
        return Completion(self._hidden(text), finished=reason != "length")

    def close(self) -> None:
        self._client.close()

    def _failure(self, error: Exception) -> MeasurementError:
        return MeasurementError(f"{self._spec.url}: {self._hidden(first_line(error))[:300]}")

    def _hidden(self, text: str) -> str:
        """Servers quote a wrong key back. A stand-in like "x" is no secret, and is in moves."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
