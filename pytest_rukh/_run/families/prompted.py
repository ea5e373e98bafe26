"""A language model as a chess player too, and the family that is served from a URL."""

from pytest_rukh._chess.players.base import Player
from pytest_rukh._chess.players.text import TextPlayer, checked_prompt
from pytest_rukh._models.facts import FamilyFacts
from pytest_rukh._models.language.base import LanguageModel
from pytest_rukh._models.language.served import ServedModel
from pytest_rukh._models.loading import LoadedModel, ModelLoader
from pytest_rukh._suite.model import ModelFamily, PromptedSpec
from pytest_rukh._suite.served import ServedSpec


def check_prompt(spec: PromptedSpec) -> None:
    if spec.prompt:
        checked_prompt(spec.prompt)


def text_player(
    model: LanguageModel, spec: PromptedSpec, default_prompt: str
) -> tuple[Player, FamilyFacts]:
    prompt = checked_prompt(spec.prompt or default_prompt)
    return TextPlayer(model, prompt, spec.max_plies), {"prompt": prompt.model_dump()}


def served(model: ServedModel, spec: ServedSpec) -> LoadedModel:
    player, facts = text_player(model, spec, "chat" if model.prefers_chat else "pgn")
    facts |= model.facts()
    return LoadedModel(player, "served", lambda: facts, volatile=not spec.revision, language=model)


def _load(spec: ServedSpec, _loader: ModelLoader) -> LoadedModel:
    return served(ServedModel(spec), spec)


SERVED = ModelFamily("url", _load, ServedSpec, check=check_prompt)
