"""Finding out which server a URL leads to, from what it says of itself."""

from typing import Any

from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.language.servers.connection import Connection
from pytest_rukh._models.language.servers.ollama import Ollama
from pytest_rukh._models.language.servers.openai_api import LlamaCpp, LmStudio, OpenAiApi, Vllm


def recognise(connection: Connection, url: str, model: str | None) -> OpenAiApi:
    root = url.removesuffix("/v1")
    properties = connection.look(f"{root}/props")
    if isinstance(properties.get("default_generation_settings"), dict):
        return LlamaCpp(connection, root, properties, model)
    if version := connection.look(f"{root}/api/version").get("version"):
        models = connection.look(f"{root}/api/tags").get("models")
        if isinstance(models, list):
            return Ollama(connection, root, str(model), str(version), models)
    listed = connection.look("/models").get("data")
    entries = listed if isinstance(listed, list) else []
    owners = {str(entry.get("owned_by")) for entry in entries if isinstance(entry, dict)}
    server = OpenAiApi(connection)
    if owners in ({"vllm"}, {"sglang"}):
        server = Vllm(connection, "vLLM" if "vllm" in owners else "SGLang")
    elif owners == {"organization_owner"}:
        server = LmStudio(connection)
    server.listed_as = _listed_as([one for one in entries if isinstance(one, dict)], model)
    return server


def _listed_as(entries: list[dict[str, Any]], model: str | None) -> str | None:
    """What lies behind the name: vLLM's ``root``, or the one model that answers to any name."""
    own = [entry for entry in entries if entry.get("id") == model]
    if len(own or entries) != 1:
        return None
    [entry] = own or entries
    behind = entry.get("root") or entry.get("id")
    return digest(behind)[:12] if behind != model else None
