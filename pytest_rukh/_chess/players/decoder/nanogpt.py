"""Karvonen's character-level nanoGPT checkpoints."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._chess.players.batches import in_batches
from pytest_rukh._chess.players.decoder import tensors
from pytest_rukh._chess.players.decoder.batching import KeyValueCache, slots_for
from pytest_rukh._chess.players.decoder.network import Network, Shape, Weights
from pytest_rukh._chess.players.decoder.rukh import checked_shape
from pytest_rukh._core.errors import InputError, MeasurementError
from pytest_rukh._models.language.base import (
    NO_LIMITS,
    Completion,
    LanguageModel,
    Limits,
    Prompt,
    Request,
    Usage,
)
from pytest_rukh._models.language.token_choice import draw
from pytest_rukh._suite.sampling import Sampling

ALPHABET = " #+-.0123456789;=BKNOQRabcdefghx"
_GAME_START, _BATCH = ";", 8
_WORD_ENDS = [ALPHABET.index(" "), ALPHABET.index(_GAME_START)]
_RUKH_NAMES = {
    "_orig_mod.": "",
    "transformer.": "",
    "wte.": "tokens.",
    "wpe.": "positions.",
    "h.": "blocks.",
    "ln_1": "ln1",
    "ln_2": "ln2",
    "c_attn": "qkv",
    "c_proj": "proj",
    "c_fc": "fc",
}


def rukh_name(name: str) -> str:
    """Rukh's name for a tensor of GPT-2's, whose names nanoGPT keeps."""
    for theirs, ours in _RUKH_NAMES.items():
        name = name.replace(theirs, ours)
    return name


def checked_nanogpt(path: Path, checkpoint: dict[str, Any]) -> tuple[Shape, Weights]:
    arguments, weights = checkpoint["model_args"], {}
    if arguments.get("vocab_size") != len(ALPHABET):
        raise InputError(f"{path}: a nanoGPT, but not one over Karvonen's 32 characters")
    for name, tensor in checkpoint["model"].items():
        if not name.endswith(".attn.bias"):  # the causal mask, where flash attention was off
            weights[rukh_name(name)] = tensor
    sizes = {"d_model": arguments.get("n_embd"), "block": arguments.get("block_size")}
    shape, weights = checked_shape(path, arguments | sizes), tensors.without_tied_head(weights)
    tensors.check_sizes(path, weights, shape.tensors(bias=bool(arguments.get("bias"))))
    return shape, weights


class NanoGpt(LanguageModel):
    gives_probabilities = True

    def __init__(self, network: Network, cache: KeyValueCache | None = None) -> None:
        self._network, self._cache = network, cache
        self.parameters = sum(tensor.numel() for tensor in network.weights.values())
        self.slots = slots_for(network)

    def for_slots(self, count: int) -> "NanoGpt":
        session = NanoGpt(self._network, KeyValueCache(self._network, count))
        session._usages = self._usages
        return session

    def tokens(self, prompt: Prompt) -> list[tuple[int, str]]:
        return [(token, ALPHABET[token]) for token in self._encode(prompt)]

    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]:
        if not self._cache:
            done, session = [], self.for_slots(min(_BATCH, len(requests)))
            for batch in in_batches(requests, _BATCH):
                in_slots = [request._replace(slot=slot) for slot, request in enumerate(batch)]
                done += session.complete(in_slots, sampling, limits)
            return done
        results = {request.slot: Completion("", finished=False) for request in requests}
        for written in range(1, limits.max_tokens + 1):
            if not (live := [r for r in requests if not results[r.slot].finished]):
                break
            prompts = [self._encode(f"{r.prompt}{results[r.slot].text}") for r in live]
            logits = self._cache.next_logits([r.slot for r in live], prompts).cpu().numpy()
            for request, row in zip(live, logits, strict=True):
                letter = ALPHABET[draw(row, sampling, request.rng)]
                text = results[request.slot].text + letter.replace(_GAME_START, "")
                finished = letter == _GAME_START or limits.enough(text)
                block = self._network.shape.block
                usage = Usage(min(len(request.prompt), block), written, 0)
                cropped = len(request.prompt) + written - 1 > block
                results[request.slot] = Completion(text, finished, usage=usage, cropped=cropped)
        return self._counted(list(results.values()))

    def log_probs(
        self,
        request: Request,
        words: Sequence[str],
        *,
        whole_word: bool = True,
        limits: Limits = NO_LIMITS,  # noqa: ARG002
    ) -> list[float]:
        cache = self._cache or KeyValueCache(self._network, 1)
        slot = request.slot if self._cache else 0
        branches = [self._encode(word) for word in words]
        prompt = self._encode(request.prompt)[max(map(len, branches)) - self._network.shape.block :]
        found, totals = cache.branch_logits(slot, prompt, branches), []
        for branch, logits in zip(branches, found, strict=True):
            steps = logits.log_softmax(-1)
            spelt = steps[range(len(branch)), list(branch)].sum()
            totals.append(float(spelt + whole_word * steps[-1, _WORD_ENDS].logsumexp(-1)))
        return totals

    def continuation_lengths(
        self,
        request: Request,  # noqa: ARG002
        words: Sequence[str],
        limits: Limits = NO_LIMITS,  # noqa: ARG002
    ) -> list[int]:
        return [len(word) for word in words]

    def _encode(self, text: Prompt) -> tuple[int, ...]:
        assert isinstance(text, str)
        if unknown := set(text) - set(ALPHABET):
            raise MeasurementError(f"nanoGPT has no token for {min(unknown)!r} in its prompt")
        return tuple(map(ALPHABET.index, text[-self._network.shape.block :]))
