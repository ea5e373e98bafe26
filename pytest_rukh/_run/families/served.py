"""Language models as chess players too, and those that are served: at a URL, or started by us."""

import dataclasses
import functools
import re
import shutil
from itertools import pairwise

from pytest_rukh._chess.players.base import Player
from pytest_rukh._chess.players.language import TextPlayer, checked_prompt
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.machine.memory import MemoryGuard
from pytest_rukh._core.machine.programs import files_named_by
from pytest_rukh._core.store.hashing import path_sha256, stamp
from pytest_rukh._models.facts import FamilyFacts
from pytest_rukh._models.language.base import LanguageModel
from pytest_rukh._models.language.servers.served_model import ServedModel
from pytest_rukh._models.language.servers.started import LocalModel, largest_context, load_probe
from pytest_rukh._models.loader import LoadedModel, ModelLoader
from pytest_rukh._suite.model_spec import ModelFamily, PromptedSpec
from pytest_rukh._suite.secrets import public_words
from pytest_rukh._suite.served_spec import LocalSpec, ServedSpec


def check_prompt(spec: PromptedSpec) -> None:
    if spec.prompt:
        checked_prompt(spec.prompt)


def text_player(
    model: LanguageModel, spec: PromptedSpec, default_prompt: str
) -> tuple[Player, FamilyFacts]:
    prompt = checked_prompt(spec.prompt or default_prompt)
    return TextPlayer(model, prompt, spec.max_plies), {"prompt": prompt.model_dump()}


def _served(model: ServedModel, spec: ServedSpec) -> LoadedModel:
    player, facts = text_player(model, spec, "chat" if model.prefers_chat else "pgn")
    facts |= model.facts()
    return LoadedModel(player, "served", lambda: facts, volatile=not spec.revision, language=model)


def _connect(spec: ServedSpec, _loader: ModelLoader) -> LoadedModel:
    return _served(ServedModel(spec), spec)


SERVED = ModelFamily("url", _connect, ServedSpec, check=check_prompt)


def _check_local(spec: LocalSpec) -> None:
    if not shutil.which(spec.serve[0]):
        program = spec.serve[0].partition("=")[0]  # HF_TOKEN=... needs `env` before it
        raise InputError(f"serve: {program} is not a program that can be run")
    check_prompt(spec)


def _start(spec: LocalSpec, loader: ModelLoader) -> LoadedModel:
    _check_local(spec)
    facts: FamilyFacts = {"command": public_words(spec.serve)}
    if spec.context:
        probe = functools.partial(load_probe, spec, loader.memory)
        search = functools.partial(largest_context, spec.context, probe)
        fit = loader.keep(search, fit=[spec.serve, spec.context], this_run_only=True)
        facts |= {"context": fit["context"], "full_context": spec.context}
        facts["observed"] = {"load_probes": fit["probes"]}
    files = [path for path in files_named_by(spec.serve[1:]) if path.is_file()]
    hashes = {f: loader.keep(functools.partial(path_sha256, f), sha256=stamp(f)) for f in files}
    facts["files"] = [[file.name, sha256] for file, sha256 in hashes.items()]
    weights = [file for file in files if file.suffix.lower() == ".gguf"]
    # The share of a draft that is accepted means nothing without the least probability drafted.
    pairs = pairwise([*facts["command"], ""])
    facts["drafting"] = {a: b for a, b in pairs if re.match("--(spec|draft)", a)} or None
    model = LocalModel(spec, facts.get("context"), MemoryGuard(loader.memory))
    try:
        opened = _served(model, spec)
    except BaseException:
        model.close()
        raise
    facts |= opened.facts()
    facts["file_sha256"] = next((hashes[f] for f in weights if f.name == facts.get("file")), None)
    # Only a file that the server says it loaded, whole, vouches for the model between runs.
    known = facts["file_sha256"] and "-00001-of-" not in facts["file"]
    return dataclasses.replace(opened, facts=lambda: facts, volatile=opened.volatile and not known)


LOCAL = ModelFamily("serve", _start, LocalSpec, check=_check_local)
