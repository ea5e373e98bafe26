"""OpenAI's API, and what must be added to it for the servers that we can recognise."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._models.language.base import Completion
from pytest_rukh._models.language.servers.connection import Connection, ServerError
from pytest_rukh._models.language.servers.replies import read_reply

Body = dict[str, Any]
_UNSUPPORTED = re.compile(r"Unsupported (?:parameter|value): '(\w+)'")
_LEAST_WITH_REASONING = 16  # below this, OpenAI's reasoning models fail instead of stopping


class OpenAiApi:
    """A server of which we know nothing more. It may refuse any field outside the standard."""

    neutral: Mapping[str, Any] = {}  # what switches its own defaults off
    notes: Sequence[str] = (
        "Its server was not recognised, and may apply its own top-p or repeat penalty.",
    )
    chat_template: str | None = None
    is_recognised = False
    continues_a_prefill = False
    takes_template_options = False
    refuses_long_prompts = False
    sees_images = False
    listed_as: str | None = None

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unsupported: set[str] = set()

    def facts(self) -> dict[str, Any]:
        return {}

    def count_tokens(self, text: str) -> int | None:  # noqa: ARG002
        return None

    def send(self, body: Body) -> Completion:
        path = "/completions" if "prompt" in body else "/chat/completions"
        while True:
            sent = self._supported(body)
            limit = sent.get("max_tokens", sent.get("max_completion_tokens"))
            try:
                return read_reply(self._connection.post_once(path, sent), limit)
            except ServerError as error:
                self._learn_from(error, sent)

    def _supported(self, body: Body) -> Body:
        sent = {key: value for key, value in body.items() if key not in self._unsupported}
        if "max_tokens" in body and "max_tokens" not in sent:
            sent["max_completion_tokens"] = body["max_tokens"]
        if sent.get("max_completion_tokens") == 1:  # one of our probes
            sent["max_completion_tokens"] = _LEAST_WITH_REASONING
        return sent

    def _learn_from(self, error: ServerError, sent: Body) -> None:
        """OpenAI's reasoning models name the field that they refuse. Two can be done without."""
        found = _UNSUPPORTED.search(str(error))
        field = found[1] if found else None
        if "max_tokens" in sent and "max_completion_tokens" in error.said:
            self._unsupported.add("max_tokens")
        elif field == "stop" and "stop" in sent:  # we cut the text ourselves as well
            self._unsupported.add("stop")
        elif field == "temperature":
            raise ServerError(f"give it `sampling: {{temperature: 1}}`: {error}") from None
        else:
            raise error


class LmStudio(OpenAiApi):
    neutral = {"top_p": 1, "repeat_penalty": 1}
    notes = ("LM Studio's own top-k and min-p apply wherever the sampling sets none.",)

    def facts(self) -> dict[str, Any]:
        return {"server": "LM Studio"}


class Vllm(OpenAiApi):
    """vLLM and SGLang, which take their defaults from the model's generation_config.json."""

    neutral = {"top_k": -1, "top_p": 1, "min_p": 0, "repetition_penalty": 1}
    notes = ()
    is_recognised = takes_template_options = True

    def __init__(self, connection: Connection, name: str) -> None:
        super().__init__(connection)
        self._name = name

    def facts(self) -> dict[str, Any]:
        return {"server": self._name}


_PRINTS_THE_DATE = "Its chat template prints today's date, so its prompts change from day to day."
_LLAMA_CPP_OFF = {
    "repeat_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "dry_multiplier": 0,
    "xtc_probability": 0,
    "typical_p": 1,
    "top_n_sigma": -1,
    "mirostat": 0,
    "dynatemp_range": 0,
}
# By default it applies the temperature last, so that its top-p would not be ours.
_LLAMA_CPP_ORDER = "penalties dry temperature top_n_sigma top_k typ_p top_p min_p xtc"


class LlamaCpp(OpenAiApi):
    """It takes its defaults from its command and from the GGUF, and its cache moves the logits."""

    neutral = _LLAMA_CPP_OFF | {"top_k": 0, "top_p": 1, "min_p": 0, "cache_prompt": False}
    neutral |= {"samplers": _LLAMA_CPP_ORDER.split()}
    is_recognised = continues_a_prefill = takes_template_options = refuses_long_prompts = True

    def __init__(
        self, connection: Connection, root: str, properties: dict[str, Any], model: str | None
    ) -> None:
        super().__init__(connection)
        self._root, self._properties, self._model = root, properties, model
        self.chat_template = properties.get("chat_template")
        self.notes = [_PRINTS_THE_DATE] if "strftime_now" in str(self.chat_template) else []
        self.sees_images = bool(properties.get("modalities", {}).get("vision"))

    def facts(self) -> dict[str, Any]:
        file = Path(str(self._properties.get("model_path"))).name
        facts = {"server": f"llama.cpp {self._properties.get('build_info')}", "file": file}
        # With one model loaded, it answers whatever name it is asked for.
        own_names = f"{self._properties.get('model_alias')} {self._properties.get('model_path')}"
        if self._model and file.endswith(".gguf") and self._model.lower() not in own_names.lower():
            facts["name_not_served"] = self._model
        return facts

    def count_tokens(self, text: str) -> int:
        return len(self._connection.post(f"{self._root}/tokenize", {"content": text})["tokens"])
