"""Finding out which server a URL leads to, from what it says of itself."""

from typing import Any

from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.language.servers.connection import Connection
from pytest_rukh._models.language.servers.llama_cpp import LlamaCpp
from pytest_rukh._models.language.servers.ollama import Ollama
from pytest_rukh._models.language.servers.openai_api import LmStudio, OpenAiApi
from pytest_rukh._models.language.servers.vllm import Vllm


def recognise(connection: Connection, model: str, *, is_ours: bool) -> OpenAiApi:
    """A server that ``is_ours`` was started by us, and its model may have no name."""
    root = connection.root
    properties = connection.look(f"{root}/props")
    if isinstance(properties.get("default_generation_settings"), dict):
        return LlamaCpp(connection, properties, model, is_ours=is_ours)
    if version := connection.look(f"{root}/api/version").get("version"):
        models = connection.look(f"{root}/api/tags").get("models")
        if isinstance(models, list):
            return Ollama(connection, model, str(version), models)
    listed = connection.look("/models").get("data")
    entries = [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []
    owners = {str(entry.get("owned_by")) for entry in entries}
    server = OpenAiApi(connection)
    if owners in ({"vllm"}, {"sglang"}):  # adapters are listed after their base
        name = "vLLM" if "vllm" in owners else "SGLang"
        server = Vllm(connection, name, entries[0].get("max_model_len"))
    elif owners == {"organization_owner"}:
        server = LmStudio(connection)
    server.listed_as = _listed_as(entries, None if is_ours else model)
    return server


def _listed_as(entries: list[dict[str, Any]], model: str | None) -> str | None:
    """What lies behind the name: vLLM's ``root``, or the one model that answers to any name."""
    own = [entry for entry in entries if entry.get("id") == model]
    if len(own or entries) != 1:
        return None
    [entry] = own or entries
    behind = entry.get("root") or entry.get("id")
    return digest(behind)[:12] if behind != model else None
