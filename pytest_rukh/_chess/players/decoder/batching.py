"""Two ways to run the network on many prompts without repeating work."""

import math
import mmap
import os
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

from pytest_rukh._chess.players.batches import prefix_groups
from pytest_rukh._chess.players.decoder.network import Attend, Network
from pytest_rukh._models.devices import capacity_of, distinct_writes

_PAGE = 32  # places
_FEW_TOKENS = 8
_Mix = Callable[[int, Tensor], Tensor]  # a layer and its queries, to the mixed values
Prompt = tuple[int, ...]


def _zeros(size: tuple[int, ...], like: Network) -> Tensor:
    """Zeros, in memory that costs nothing until it is written, since few games fill the context."""
    if like.device.type != "cpu":
        return torch.zeros(size, dtype=like.dtype, device=like.device)
    memory = mmap.mmap(-1, math.prod(size) * like.dtype.itemsize, access=mmap.ACCESS_COPY)
    return torch.frombuffer(memory, dtype=like.dtype).view(size)


def _pages(places: int) -> int:
    return math.ceil(places / _PAGE)


class _KeyValues:
    """Stored keys and values. Each sequence has a slot, cut into pages; keys are transposed."""

    def __init__(self, network: Network, slots: int) -> None:
        self._network, self._slots, shape = network, slots, network.shape
        size = (shape.n_layer, _pages(shape.block), slots, shape.n_head)
        self._keys = _zeros((*size, network.head_width, _PAGE), network)
        self._values = _zeros((*size, _PAGE, network.head_width), network)

    def attention(self, slots: Tensor, places: Tensor, length: int) -> Attend:
        """Stores new tokens at (rows, time) ``places``, all under ``length``, and attends."""
        visible = (self._count(length) <= places[:, :, None])[:, None]  # (rows, 1, time, length)
        pages, rows, within = places // _PAGE, slots[:, None], places % _PAGE
        is_short = places.shape[1] <= _FEW_TOKENS
        mix = self._mix_in_place(slots, visible) if is_short else self._mix_copies(slots, visible)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            self._keys[layer][pages, rows, :, :, within] = key.transpose(1, 2)
            self._values[layer][pages, rows, :, within] = value.transpose(1, 2)
            return mix(layer, query)

        return attend

    def copies(self, layer: int, slots: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """The keys and the values, each as (rows, head, length, width)."""
        keys = self._keys[layer, : _pages(length)][:, slots].permute(1, 2, 0, 4, 3)
        values = self._values[layer, : _pages(length)][:, slots].permute(1, 2, 0, 3, 4)
        return keys.flatten(2, 3)[:, :, :length], values.flatten(2, 3)[:, :, :length]

    def _mix_copies(self, slots: Tensor, visible: Tensor) -> _Mix:
        def mix(layer: int, query: Tensor) -> Tensor:
            keys, values = self.copies(layer, slots, visible.shape[-1])
            return F.scaled_dot_product_attention(query, keys, values, visible)

        return mix

    def _mix_in_place(self, slots: Tensor, visible: Tensor) -> _Mix:
        """Attention as two weighted sums of stored rows, which ``embedding_bag`` makes.

        For a token or two that is twice as fast as torch's attention, which runs one tiny matrix
        product for each head, and it reads any slots without gathering them first.
        """
        heads, width = self._network.shape.n_head, self._network.head_width
        rows, _, time, length = visible.shape
        pages = _pages(length)
        own_heads = slots.int()[:, None] * heads + self._count(heads)
        blocks = own_heads[:, :, None, None] + self._count(pages) * (self._slots * heads)
        blocks = blocks.expand(rows, heads, time, pages)[..., None]
        key_rows = (blocks * width + self._count(width)).flatten()
        value_rows = (blocks * _PAGE + self._count(_PAGE)).flatten(3)[..., :length].flatten()
        key_bags = self._count(rows * heads * time * pages) * width
        value_bags = self._count(rows * heads * time) * length
        mask = torch.where(visible, 0.0, -math.inf).to(self._network.dtype)

        def mix(layer: int, query: Tensor) -> Tensor:
            keys, values = self._keys[layer].view(-1, _PAGE), self._values[layer].view(-1, width)
            for_each_page = query[:, :, :, None].expand(rows, heads, time, pages, width)
            scores = _weighted_sums(keys, key_rows, key_bags, for_each_page)
            scores = scores.view(rows, heads, time, -1)[..., :length]
            # Left to itself, CUDA's autocast would make the softmax float32.
            shares = mask.add(scores, alpha=width**-0.5).softmax(-1, dtype=values.dtype)
            return _weighted_sums(values, value_rows, value_bags, shares).view(query.shape)

        return mix

    def _count(self, stop: int) -> Tensor:
        return torch.arange(stop, dtype=torch.int32, device=self._network.device)


def _weighted_sums(table: Tensor, rows: Tensor, bag_starts: Tensor, weights: Tensor) -> Tensor:
    return F.embedding_bag(
        rows, table, bag_starts, mode="sum", per_sample_weights=weights.flatten()
    )


@torch.inference_mode()
def next_logits(network: Network, prompts: Sequence[Prompt]) -> Tensor:
    """The logits after each prompt. One that begins another is read off that one's pass."""
    groups, size = prefix_groups(prompts), (len(prompts), network.shape.d_model)
    states = torch.empty(size, dtype=network.dtype, device=network.device)
    waiting, capacity = sorted(groups, key=len, reverse=True), capacity_of(network.device)
    while waiting:
        longest = len(waiting[0])
        room = waiting[: max(1, capacity.tokens_a_pass // longest)]
        batch = [prompt for prompt in room if len(prompt) >= capacity.least_fill * longest - 2]
        waiting = waiting[len(batch) :]
        rows = [row for row, prompt in enumerate(batch) for _ in groups[prompt]]
        indices = [index for prompt in batch for index in groups[prompt]]
        ends = [len(prompts[index]) - 1 for index in indices]
        states[indices] = network.hidden(network.pad(batch), only=(rows, ends))
    return network.head(states).float()


def slots_for(network: Network) -> int:
    """As many pairs of games as the device's budget for a cache holds."""
    shape, capacity = network.shape, capacity_of(network.device)
    a_game = 2 * shape.n_layer * shape.block * shape.d_model * network.dtype.itemsize
    return min(max(capacity.cache_bytes // a_game // 2 * 2, 2), capacity.games)


class KeyValueCache:
    """Runs sequences that grow in step. Each has a slot, and only new tokens are computed."""

    @torch.inference_mode()
    def __init__(self, network: Network, slots: int) -> None:
        self._network, self._stored = network, _KeyValues(network, slots)
        self._seen: list[Prompt] = [()] * slots

    @torch.inference_mode()
    def next_logits(self, slots: Sequence[int], prompts: Sequence[Prompt]) -> Tensor:
        network, given = self._network, list(zip(slots, prompts, strict=True))
        time = max(max(len(prompt) - self._known(slot, prompt), 1) for slot, prompt in given)
        # Every row takes the same number of tokens; a row with fewer new ones repeats old ones.
        starts = [max(len(prompt) - time, 0) for prompt in prompts]
        new = [prompt[at:] for prompt, at in zip(prompts, starts, strict=True)]
        rows, first_places = torch.tensor([slots, starts], device=network.device)
        places = first_places[:, None] + torch.arange(time, device=network.device)
        attend = self._stored.attention(rows, places, max(starts) + time)
        for slot, prompt in given:
            self._seen[slot] = prompt
        last = list(range(len(new))), [len(tokens) - 1 for tokens in new]
        with distinct_writes():
            return network.head(network.hidden(network.pad(new), places, attend, only=last)).float()

    @torch.inference_mode()
    def branch_logits(self, slot: int, prompt: Prompt, branches: Sequence[Prompt]) -> list[Tensor]:
        """For each way of going on from the prompt, the logits before and after each token."""
        network, first = self._network, self.next_logits([slot], [prompt])
        tokens = network.pad([[token for branch in branches for token in branch]])
        labels = [(number, at) for number, one in enumerate(branches) for at in range(len(one))]
        owner, depth = torch.tensor(labels, device=network.device).T
        own_past = (owner == owner[:, None]) & (depth <= depth[:, None])
        visible = F.pad(own_past, (len(prompt), 0), value=True)
        row = torch.tensor([slot], device=network.device)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            keys, values = self._stored.copies(layer, row, len(prompt))
            keys, values = torch.cat((keys, key), dim=2), torch.cat((values, value), dim=2)
            return F.scaled_dot_product_attention(query, keys, values, visible)

        states = network.hidden(tokens, (len(prompt) + depth)[None], attend)
        logits = network.head(states)[0].float()
        return [torch.cat((first, logits[owner == number])) for number in range(len(branches))]

    def _known(self, slot: int, prompt: Prompt) -> int:
        seen = self._seen[slot]
        return len(seen if prompt[: len(seen)] == seen else os.path.commonprefix([seen, prompt]))
