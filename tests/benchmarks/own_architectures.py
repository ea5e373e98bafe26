"""The demo's decoder in three forms, for the row ``architectures``. All have the same weights.

``FORM WORK [GAMES]`` prints the time of that work alone, without loading, and the moves made.
"""

import itertools
import json
import random
import sys
import tempfile
import time
from types import SimpleNamespace

import chess
import tokenizers
import torch
import transformers
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F  # noqa: N812
from trees import ROOT, shared

import pytest_rukh
from pytest_rukh._chess.answers import _stored
from pytest_rukh._chess.data.drawn_games import read_games
from pytest_rukh._chess.games import loop
from pytest_rukh._chess.players.base import MAX_PLIES, Position, Turn
from pytest_rukh._chess.players.python_model import as_player
from pytest_rukh._chess.players.vocabulary import TOKEN_IDS, TOKENS, encode_prompt
from pytest_rukh._run.families.checkpoints import FILES
from pytest_rukh._suite.model_entries import FileSpec
from pytest_rukh._suite.sampling import Sampling

DECODER = ROOT / "fixtures/decoder"
LAYERS, HEADS, WIDTH, CONTEXT = 8, 6, 192, 200
GPT2_NAMES = {"tokens": "wte", "positions": "wpe", "blocks": "h", "ln1": "ln_1", "ln2": "ln_2"}
GPT2_NAMES |= {"qkv": "c_attn", "proj": "c_proj", "fc": "c_fc"}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.ln1, self.ln2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(WIDTH, 3 * WIDTH)})
        self.mlp = nn.ModuleDict({"fc": nn.Linear(WIDTH, 4 * WIDTH)})
        self.attn.proj, self.mlp.proj = nn.Linear(WIDTH, WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        heads = self.attn.qkv(self.ln1(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.attn.proj(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp.proj(F.gelu(self.mlp.fc(self.ln2(x))))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(len(TOKENS), WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.ln_f = nn.LayerNorm(WIDTH)
        self.load_state_dict(load_file(DECODER / "model.safetensors"))

    def forward(self, tokens, position_ids):
        x = self.blocks(self.tokens(tokens) + self.positions(position_ids))
        return F.linear(self.ln_f(x), self.tokens.weight)


def own():
    class Mine(pytest_rukh.CausalModel):
        def tokens(self, position):
            return encode_prompt(position.moves, position.white_elo, position.black_elo, CONTEXT)

    return Mine(Net(), TOKENS, CONTEXT)


def as_gpt2(folder):
    """Its context has room for a reply after the longest game, so that no prompt is cropped."""
    weights = {}
    for name, tensor in load_file(DECODER / "model.safetensors").items():
        renamed = ".".join(GPT2_NAMES.get(part, part) for part in name.split("."))
        weights[renamed] = tensor.T if tensor.ndim == 2 and "blocks" in name else tensor
    weights["wpe.weight"] = F.pad(weights["wpe.weight"], (0, 0, 0, 56))
    sizes = {"n_layer": LAYERS, "n_head": HEADS, "n_embd": WIDTH, "n_positions": CONTEXT + 56}
    config = transformers.GPT2Config(
        vocab_size=len(TOKENS), activation_function="gelu", bos_token_id=1, eos_token_id=2, **sizes
    )
    model = transformers.GPT2LMHeadModel(config)
    model.transformer.load_state_dict(weights)
    model.save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(TOKEN_IDS, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {"unk_token": "<unk>", "bos_token": "<bos>", "eos_token": "<eos>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained(folder)
    prompt = {"text": "<bos> <w1800> <b1800> {moves}", "notation": "uci"}
    return {"path": folder, "prompt": prompt}


class WholeGames:
    """Without the base class."""

    vocabulary = TOKENS

    def __init__(self):
        self.model = own()
        self.logits = self.model.logits

    def game_logits(self, positions):
        games = [torch.tensor([self.model.tokens(position)]) for position in positions]
        return [self.model.network(one, torch.arange(one.shape[1]))[0, 2:] for one in games]


def player_of(form, folder):
    if form in ("base-class", "game-logits"):
        return as_player(own() if form == "base-class" else WholeGames(), form)[0]
    spec = {"path": str(DECODER)} if form == "built-in" else as_gpt2(folder)
    return FILES.load(FileSpec(**spec), SimpleNamespace(device="cpu")).player


def positions(player, count=60):
    """As the evals ask: 64 games at a time, with every legal move's probability."""
    games = []
    for game in itertools.islice(read_games(shared("data/games-valid.pgn.zst")), count):
        board, moves = chess.Board(), tuple(game.moves())[:MAX_PLIES]
        games.append([])
        for ply, uci in enumerate(moves):
            games[-1].append(Turn(Position(board.copy(stack=False), moves[:ply]), random.Random(0)))
            board.push_uci(uci)
    shards = ([*itertools.chain(*games[at : at + 64])] for at in range(0, count, 64))
    answers = (answer for turns in shards for answer in player.answer(turns, Sampling()))
    return (_stored(answer, player.traits, ranked=True).said for answer in answers)


def games(player, count=64):
    """Greedy against warm."""
    sides = loop.Side(player, Sampling()), loop.Side(player, Sampling(temperature=1))
    pairings = [loop.Pairing(str(number), number % 2 == 0) for number in range(count)]
    size, judge = player.traits.games_at_once, SimpleNamespace(evaluate=lambda _board: 0, map=map)
    for at in range(0, count, size):
        for game in loop.play(pairings[at : at + size], *sides, judge):
            yield from game["moves"]


if __name__ == "__main__":
    form, work, *count = sys.argv[1:]
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        moves = {"positions": positions, "games": games}[work](
            player_of(form, scratch), *map(int, count)
        )
        wall, cpu = time.perf_counter(), time.process_time()
        moves = list(moves)
        times = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    print(json.dumps({"moves": moves, **times}))
