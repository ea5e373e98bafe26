"""Which models may use a `PromptCache`, and how large it is on each device."""

import math
from typing import Any, NamedTuple

import torch

from pytest_rukh._models.language.transformers.forward import TOKENS_A_BATCH, Runner
from pytest_rukh._models.language.transformers.prompt_cache import PromptCache, Sizes
from pytest_rukh._models.language.transformers.word_tree import WordTree

# Their attention is the plain causal one, and a test holds each to a plain forward pass. Others
# may differ only on long texts, which no trial would show.
ARCHITECTURES = (
    *("gemma", "gemma3_text", "gpt2", "gpt_neox", "granite", "llama", "mistral"),
    *("olmo2", "phi", "phi3", "qwen2", "qwen3", "smollm3"),
)
_ON_A_CPU = Sizes(rows=32, held_tokens=0, tokens_a_pass=1024, logits_a_pass=128, idle_rows=0)
_ON_A_GPU = Sizes(rows=256, held_tokens=0, tokens_a_pass=2048, logits_a_pass=512, idle_rows=256)
_LIBRARY_BYTES, _PADDED_PASS_BYTES, _GPU_BYTES = 400_000_000, 600_000_000, 1_000_000_000


class Sharing(NamedTuple):
    """A model's caches. ``reach`` is the longest text that it attends to as to a short one."""

    reach: float
    for_replies: Sizes
    for_games: Sizes


def sharing_for(model: Any, runner: Runner) -> Sharing | None:
    """Not in half precision, where another order of the same sums changes many replies."""
    is_plain = model.config.model_type in ARCHITECTURES and model.dtype == torch.float32
    if not is_plain or not runner.uses_a_cache:
        return None
    reach = min(getattr(model.config, "sliding_window", None) or math.inf, runner.switch)
    cache = PromptCache(model, _ON_A_CPU)
    if reach < len(runner.trial) or not _agrees(cache, runner):
        return None
    weights = sum(parameter.nbytes for parameter in model.parameters())
    return Sharing(reach, *sizes_for(model, weights, cache.bytes_a_token))


def padded_batch(model: Any, longest: int, room: int) -> tuple[int, float]:
    """Without a `PromptCache`: how many prompts, and how short one may be beside the longest."""
    if not (held := _cache_bytes_on_gpu(model)):
        return TOKENS_A_BATCH // longest, 0.8
    config = model.config.get_text_config()
    a_token = 2 * config.num_hidden_layers * config.hidden_size * model.dtype.itemsize  # at most
    return min(held // a_token // (longest + room), _ON_A_GPU.rows), 0


def _cache_bytes_on_gpu(model: Any) -> int:
    """A quarter of what the weights leave of the card, and at most an eighth of the card."""
    if model.device.type != "cuda":
        return 0
    card: int = torch.cuda.get_device_properties(model.device).total_memory
    return max(min(card // 8, (card - model.get_memory_footprint()) // 4), _GPU_BYTES)


def sizes_for(model: Any, weight_bytes: int, bytes_a_token: int) -> tuple[Sizes, Sizes]:
    """For replies, and for games. They never depend on the memory that happens to be free."""
    if held := _cache_bytes_on_gpu(model) // bytes_a_token:
        sizes = _ON_A_GPU._replace(held_tokens=held)
        return sizes, sizes
    # What `Runner` takes for the same work, and a quarter of the rest of the process.
    spare = (_PADDED_PASS_BYTES + (weight_bytes + _LIBRARY_BYTES) // 4) // bytes_a_token
    return (
        _ON_A_CPU._replace(held_tokens=TOKENS_A_BATCH + spare),
        _ON_A_CPU._replace(held_tokens=5 * TOKENS_A_BATCH + spare),
    )


def _agrees(cache: PromptCache, runner: Runner) -> bool:
    """With a stem, two rows and a branch: a subclass or a wrapper may get any of them wrong."""
    prompt, word = runner.trial[:-3], runner.trial[-3:]
    tree = WordTree(prompt, [runner.trial[4:6], word], None)
    other = WordTree(prompt[:2] + word, [word], None)
    try:
        cache.begin_with(prompt[:2])
        cache.serve([other, tree], tree.likely_steps)
    except Exception:  # each kind of model fails in a way of its own
        return False
    steps = runner.plain(runner.tensor([runner.trial[:-1]]), len(word))[0].log_softmax(-1)
    wanted = float(steps[range(len(word)), word].sum())
    return abs(tree.log_probs[1] - wanted) <= 1e-3 * float(steps.std()) + 1e-5
