"""Shortcuts for a model in which every token is a word, as in one with a token for each move.

Its replies and probabilities are those that `TransformersModel` gives.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

from pytest_rukh._chess.players.batches import prefix_groups
from pytest_rukh._chess.players.decoder.batching import KeyValueCache, slots_for
from pytest_rukh._chess.players.decoder.network import Network
from pytest_rukh._chess.players.transformers_network import network_of
from pytest_rukh._models.devices import capacity_of
from pytest_rukh._models.language.base import NO_LIMITS, Completion, Limits, Request
from pytest_rukh._models.language.transformers.from_folder import quietly
from pytest_rukh._models.language.transformers.model import TransformersModel
from pytest_rukh._models.language.transformers.prompter import Prompter
from pytest_rukh._models.language.transformers.reply_writer import Draft, ReplySettings
from pytest_rukh._suite.sampling import Sampling

_KEPT_LOGITS = 1 << 25  # of one call; a prompt that finds no room is read again to be weighed
_LONGEST_GAME = 512  # tokens that a game's cache has room for
_WORTH_PACKING = 4  # prompts
_SAMPLE = '[WhiteElo "1800"]\n\n1. e4 e5 2. Nf3 Nc6 Moves: e2e4 e7e5 g1f3'
_Kept = dict[tuple[int, ...], NDArray[np.float32]]  # the log-probabilities after each prompt


class _WordPrompter(Prompter):
    """A prompter that asks the tokenizer about each word once, and not about each text."""

    def __init__(self, plain: Prompter) -> None:
        vars(self).update(vars(plain))
        words = list(plain.tokenizer.get_vocab())
        cut = plain.tokenizer(words, add_special_tokens=False)["input_ids"]
        known = dict(zip(words, cut, strict=True))
        self._tokens_of = functools.lru_cache(1 << 16)(lambda w: known.get(w) or plain.bare(w))
        self.token_of = functools.cache(self._lone_token)
        self._word_of = functools.cache(lambda token: plain.decode(self.bare("a"), [token]))

    def bare(self, text: str) -> list[int]:
        return list(itertools.chain.from_iterable(map(self._tokens_of, text.split(" "))))

    def decode(self, prompt: list[int], written: list[int]) -> str:  # noqa: ARG002
        return "".join(map(self._word_of, written))

    def _lone_token(self, word: str) -> int | None:
        tokens = self.bare(word)
        return tokens[0] if word.startswith(" ") and len(tokens) == 1 else None


def _give(draft: Draft, logits: Tensor, kept: _Kept) -> None:
    if not draft.written and len(kept) * len(logits) < _KEPT_LOGITS:
        kept[tuple(draft.tokens)] = logits.log_softmax(-1).numpy()
    draft.receive(len(draft.written), logits)


class _Game:
    """The replies to prompts of which each begins the one before, as a tree of tokens.

    The longest prompt is its trunk, and each reply branches off where its own prompt ends.
    """

    def __init__(self, drafts: Sequence[Draft]) -> None:
        self.unread = list(enumerate(drafts[0].tokens, -1))  # each with its parent's number
        self._numbers = {node: number for number, node in enumerate(self.unread)}
        self.wanted = range(len(drafts[-1].tokens) - 1, len(self.unread))  # of the unread
        self._waiting = defaultdict(list)
        for draft in drafts:
            self._waiting[len(draft.tokens) - 1].append(draft)
        self.visible = torch.ones(len(self.unread), len(self.unread), dtype=torch.bool).tril()
        self._stored: dict[int, tuple[Tensor, Tensor]] = {}

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
        if before := self._stored.get(layer):
            key, value = torch.cat((before[0], key), 2), torch.cat((before[1], value), 2)
        self._stored[layer] = key, value
        return F.scaled_dot_product_attention(query, key, value, mask)

    def receive(self, found: Tensor, kept: _Kept) -> None:
        """Takes the ``wanted`` logits, and leaves the replies' next tokens ``unread``."""
        read, self.unread = len(self._numbers), []
        for number, logits in enumerate(found.unbind(), read - len(found)):
            for draft in self._waiting.pop(number, ()):
                _give(draft, logits, kept)
                if not draft.is_done:
                    if (node := (number, draft.written[-1])) not in self._numbers:
                        self._numbers[node] = len(self._numbers)
                        self.unread.append(node)
                    self._waiting[self._numbers[node]].append(draft)
        self.wanted = range(len(self.unread))
        parents = self.visible[[parent - read for parent, _ in self.unread]]
        self.visible = torch.cat((parents, torch.eye(len(parents), dtype=torch.bool)), 1)


def _advance(network: Network, games: Sequence[_Game], kept: _Kept) -> None:
    """One pass over the games' unread tokens, laid end to end."""
    sizes = [len(game.unread) for game in games]
    starts = zip(games, itertools.accumulate(sizes, initial=0), strict=False)
    wanted = [start + at for game, start in starts for at in game.wanted]
    tokens = network.pad([[token for game in games for _, token in game.unread]])
    masks = [game.visible.to(network.device) for game in games]
    places = torch.cat([mask.sum(1) - 1 for mask in masks])

    def attend(layer: int, *heads: Tensor) -> Tensor:
        parts = zip(games, *(one.split_with_sizes(sizes, 2) for one in heads), masks, strict=True)
        return torch.cat([game.attend(layer, *own) for game, *own in parts], 2)

    states = network.hidden(tokens, places[None], attend, only=([0] * len(wanted), wanted))
    found = network.head(states).cpu().split_with_sizes([len(game.wanted) for game in games])
    for game, logits in zip(games, found, strict=True):
        game.receive(logits, kept)


class _WordModel(TransformersModel):
    """A `TransformersModel` that answers a whole game in one pass, and keeps its first logits."""

    _prompter: _WordPrompter

    def __init__(self, plain: TransformersModel, prompter: _WordPrompter) -> None:
        vars(self).update(vars(plain), _prompter=prompter, _word_ends=lambda: None, _threads=1)
        self._kept: _Kept = {}
        self._in_games: KeyValueCache | None = None
        self._reach = int(min(self._sharing.reach, _LONGEST_GAME)) if self._sharing else 0
        self._reach = min(self._reach, self.context)
        if network := self._network():
            self.slots = slots_for(network)

    def for_slots(self, count: int) -> TransformersModel:
        model = super().for_slots(count)
        if network := self._network():
            vars(model)["_in_games"] = KeyValueCache(network, count)
        return model

    def complete(
        self, requests: Sequence[Request], sampling: Sampling, limits: Limits
    ) -> list[Completion]:
        with self._borrowed():
            settings, self._kept = ReplySettings(self._prompter, self._ends, sampling, limits), {}
            drafts = [self._begun(settings, request) for request in requests]
            begun = [one.begin_stretch(limits.max_tokens, math.inf) for one in drafts]
            longest = max((len(one.tokens) + one.room for one in drafts), default=math.inf)
            fits = all(begun) and longest <= self._reach
            if fits and self._in_games:
                self._play(self._in_games, [request.slot for request in requests], drafts)
            elif fits and len(drafts) >= _WORTH_PACKING and (network := self._network()):
                self._read_whole_games(network, drafts)
            else:
                return super().complete(requests, sampling, limits)
            return self._counted([draft.completion() for draft in drafts])

    def _play(self, cache: KeyValueCache, slots: list[int], drafts: list[Draft]) -> None:
        while live := [n for n, draft in enumerate(drafts) if not draft.is_done]:
            texts = [(*drafts[n].tokens, *drafts[n].written) for n in live]
            found = cache.next_logits([slots[n] for n in live], texts).cpu()
            for n, logits in zip(live, found.unbind(), strict=True):
                _give(drafts[n], logits, self._kept)

    def _read_whole_games(self, network: Network, drafts: list[Draft]) -> None:
        waiting = list(prefix_groups([tuple(draft.tokens) for draft in drafts]).values())
        most, batch = capacity_of(network.device).tokens_a_pass, []
        for group in waiting:
            batch.append(_Game([drafts[index] for index in group]))
            if group is waiting[-1] or sum(len(game.unread) for game in batch) >= most:
                while batch := [game for game in batch if game.unread]:
                    _advance(network, batch, self._kept)

    def _network(self) -> Network | None:
        with self._borrowed():
            return network_of(self.model, self._reach) if self._sharing else None

    def likeliest(
        self, asked: Sequence[tuple[Request, Sequence[str]]], margin: float
    ) -> list[list[float]]:
        known = [self._known(*one) for one in asked]
        unknown = [one for one, found in zip(asked, known, strict=True) if found is None]
        weighed = iter(super().likeliest(unknown, margin) if unknown else ())
        return [next(weighed) if found is None else found for found in known]

    def _known(self, request: Request, words: Sequence[str]) -> list[float] | None:
        """The words' log-probabilities from its reply's first logits, if each is one token."""
        log_probs = self._kept.get(tuple(self._prompter.encode(request, NO_LIMITS).tokens))
        tokens: list[Any] = [*map(self._prompter.token_of, words)]
        return None if log_probs is None or None in tokens else [*map(log_probs.item, tokens)]


def with_shortcuts(model: TransformersModel) -> TransformersModel:
    """The model as a chess player, with the shortcuts if its tokenizer allows them."""
    plain = model._prompter
    with quietly():
        if [*itertools.chain(*map(plain.bare, _SAMPLE.split(" ")))] != plain.bare(_SAMPLE):
            return model
        spans_words = any(" " in token for token in plain.tokenizer.get_vocab())
        outputs = model.model.get_output_embeddings().out_features
        if spans_words or len(model._word_ends()) < outputs:
            return model
        return _WordModel(model, _WordPrompter(plain))
