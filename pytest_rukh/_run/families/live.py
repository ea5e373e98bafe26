"""Objects that a caller hands to ``evaluate``. Nothing that they answer is kept."""

from typing import Any

from pytest_rukh._chess.players.custom import as_player
from pytest_rukh._core.errors import InputError
from pytest_rukh._models.facts import FamilyFacts
from pytest_rukh._models.language.custom import CustomModel
from pytest_rukh._models.loading import LoadedModel, ModelLoader
from pytest_rukh._models.torch_modes import torch_modules
from pytest_rukh._run.families.prompted import check_prompt, text_player
from pytest_rukh._suite.model import ModelFamily
from pytest_rukh._suite.models import LiveSpec


def _with_tokenizer(live: Any) -> tuple[Any, Any] | None:
    """A ``transformers`` model and its tokenizer: as a pair, or in a pipeline."""
    if isinstance(live, tuple | list) and len(live) == 2:
        return live[0], live[1]
    if type(live).__module__.startswith("transformers.pipelines"):
        return live.model, live.tokenizer
    return None


def _check(spec: LiveSpec) -> None:
    check_prompt(spec)
    if _with_tokenizer(spec.live):
        return
    if hasattr(spec.live, "generation_config"):
        raise InputError("give a `transformers` model with its tokenizer: (model, tokenizer)")
    if not any(hasattr(spec.live, method) for method in ("logits", "moves", "generate", "value")):
        kind = type(spec.live).__name__
        raise InputError(f"a {kind} has no `vocabulary` and `logits`, `moves` or `generate`")


def _weights_facts(live: object) -> FamilyFacts:
    networks = list(dict.fromkeys(torch_modules(live)))
    if len(networks) != 1:
        return {}
    from pytest_rukh._chess.players import tensors

    state = networks[0].state_dict().items()
    weights = {name: tensor for name, tensor in state if hasattr(tensor, "detach")}
    return {"weights_sha256": tensors.weights_sha256(weights)}


def _load(spec: LiveSpec, _loader: ModelLoader) -> LoadedModel:
    if pair := _with_tokenizer(spec.live):
        from pytest_rukh._models.language.hugging_face import TransformersModel

        model = TransformersModel(*pair)
        player, prompt = text_player(model, spec, "pgn")
        facts = prompt | _weights_facts(pair[0])
        return LoadedModel(player, "transformers", lambda: facts, volatile=True, language=model)
    chooser, probe = as_player(spec.live, type(spec.live).__name__)
    language = CustomModel(spec.live) if hasattr(spec.live, "generate") else None
    facts = {"probe_sha256": probe} | _weights_facts(spec.live)
    return LoadedModel(chooser, "python", lambda: facts, volatile=True, language=language)


LIVE = ModelFamily("live", _load, LiveSpec, check=_check)
