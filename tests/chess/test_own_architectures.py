"""The faster ways of asking a user's decoder, and a `transformers` model with a token a move."""

import dataclasses
import math
import random

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from support import suite_keys
from tiny_transformers import GREEDY, HEADS, letters, tiny
from torch import nn
from torch.nn import functional as F  # noqa: N812

from pytest_rukh import UCI_MOVES, CausalModel, InputError, Sampling, evaluate
from pytest_rukh._chess.players.causal_check import random_game
from pytest_rukh._chess.players.language import TextPlayer
from pytest_rukh._chess.players.python_model import as_player
from pytest_rukh._chess.players.transformers_network import network_of
from pytest_rukh._chess.players.whole_words import with_shortcuts
from pytest_rukh._chess.players.wrapped import Wrapped
from pytest_rukh._core.errors import MeasurementError, UsersCodeError
from pytest_rukh._models.language.transformers.model import TransformersModel
from pytest_rukh._suite.model_spec import ChessPrompt

WORDS = ["<eos>", "<bos>", "<unk>", *UCI_MOVES]
IDS = {word: index for index, word in enumerate(WORDS)}
CONTEXT = 24
GAMES = [random_game(plies, seed) for seed, plies in enumerate([30, 14, 17, 9])]
TURNS = [turn for game in GAMES for turn in game]


class Net(nn.Module):
    """Two heads share their keys."""

    def __init__(self, *, is_causal=True):
        super().__init__()
        torch.set_num_threads(1)
        torch.manual_seed(0)
        self.words, self.places = nn.Embedding(len(WORDS), 16), nn.Embedding(CONTEXT, 16)
        self.layers = nn.ModuleList(nn.Linear(16, 32) for _ in range(2))
        self.head, self.is_causal, self.read = nn.Linear(16, len(WORDS)), is_causal, 0

    def forward(self, tokens, position_ids=None):
        self.read += tokens.numel()
        places = torch.arange(tokens.shape[1]) if position_ids is None else position_ids
        x = self.words(tokens) + self.places(places)
        for layer in self.layers:
            heads = layer(x).unflatten(2, (4, 8)).transpose(1, 2).split([2, 1, 1], dim=1)
            options = {"is_causal": self.is_causal, "scale": 0.5, "enable_gqa": True}
            x = x + F.scaled_dot_product_attention(*heads, **options).transpose(1, 2).flatten(2)
        return self.head(x)


class WithoutPlaces(Net):
    def forward(self, tokens):
        return super().forward(tokens)


class IgnoresPlaces(Net):
    def forward(self, tokens, position_ids):
        return super().forward(tokens)


class Plain:
    vocabulary, max_plies = WORDS, CONTEXT - 1

    def __init__(self, **options):
        self.net = Net(**options)

    def steps(self, moves):
        return self.net(torch.tensor([[1, *(IDS[move] for move in moves[1 - CONTEXT :])]]))[0]

    def logits(self, positions):
        return torch.stack([self.steps(position.moves)[-1] for position in positions])


class WholeGames(Plain):
    def game_logits(self, positions):
        return [self.steps(position.moves) for position in positions]


class Remembering(Plain):
    def next_logits(self, positions, states):
        for position, state in zip(positions, states, strict=True):
            moves = state.setdefault("moves", [])
            moves += position.moves[len(moves) :]
        return torch.stack([self.steps(state["moves"])[-1] for state in states])


def player_of(model):
    return as_player(model, "it")[0]


def in_lockstep(games):
    for ply in range(0, max(map(len, games)), 2):
        yield [game[ply]._replace(game=n) for n, game in enumerate(games) if ply < len(game)]


@pytest.mark.parametrize(
    "build",
    [
        WholeGames,
        Remembering,
        lambda: CausalModel(Net(), WORDS, CONTEXT),
        lambda: CausalModel(WithoutPlaces(), IDS, CONTEXT, start="<bos>"),
    ],
    ids=["whole games", "state", "the base class", "without places"],
)
@pytest.mark.slow
def test_every_way_gives_the_logits_of_one_position_at_a_time(build):
    player, plain = player_of(build()), player_of(Plain())
    shuffled = random.Random(0).sample(TURNS * 2, 2 * len(TURNS))
    np.testing.assert_allclose(player.logits(shuffled), plain.logits(shuffled), atol=1e-5)
    in_games = player.for_games(len(GAMES))
    for turns in [*in_lockstep(GAMES), *in_lockstep(GAMES[::-1])]:  # new games in the same slots
        np.testing.assert_allclose(in_games.logits(turns), plain.logits(turns), atol=1e-5)


def test_each_move_is_read_once():
    net, own = Net(), WholeGames()
    base, game = player_of(CausalModel(net, WORDS, CONTEXT)), GAMES[2]
    for player, network in (base, net), (player_of(own), own.net):
        network.read = 0
        player.logits(game)
        assert network.read == len(game)
    in_games = base.for_games(1)
    in_games.logits(game[:1])
    net.read = 0
    for turn in game[2::2]:
        in_games.logits([turn])
    assert net.read == len(game) - 1


class OneEarly(WholeGames):
    def game_logits(self, positions):
        return [rows.roll(-1, 0) for rows in super().game_logits(positions)]


class OneLate(WholeGames):
    def game_logits(self, positions):
        return [rows.roll(1, 0) for rows in super().game_logits(positions)]


class OneShort(WholeGames):
    def game_logits(self, positions):
        return [rows[1:] for rows in super().game_logits(positions)]


class OneStateForAll(Remembering):
    def next_logits(self, positions, states):
        return super().next_logits(positions, [state.shared for state in states])


class KnowsOfCastling(Net):
    """From the whole game, and not only from the moves so far."""

    def forward(self, tokens):
        has_castled = (tokens == IDS["e1g1"]).any(1)
        return super().forward(tokens) * (1 + has_castled[:, None, None])


class SeesRepeats(Net):
    """Causal, but it looks back without attention, which a cache of keys and values cannot."""

    def forward(self, tokens, position_ids):
        is_a_repeat = tokens == F.pad(tokens, (4, 0), value=-1)[:, :-4]
        return super().forward(tokens, position_ids) * (1 + is_a_repeat[..., None])


class InWords(CausalModel):
    def tokens(self, position):
        return ["<bos>"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: WholeGames(is_causal=False), "reads ahead"),
        (lambda: CausalModel(Net(is_causal=False), WORDS, CONTEXT), "reads ahead"),
        (lambda: CausalModel(Net(is_causal=False).bfloat16(), WORDS, CONTEXT), "reads ahead"),
        (OneEarly, "reads ahead"),
        (OneLate, "one pass over a game gives other logits"),
        (OneShort, r"\(moves \+ 1, vocabulary\)"),
        (OneStateForAll, "the state kept in a game"),
        (lambda: CausalModel(IgnoresPlaces(), WORDS, CONTEXT), "the state kept in a game"),
        (lambda: CausalModel(KnowsOfCastling(), WORDS, CONTEXT), "one pass over a game"),
        (lambda: CausalModel(SeesRepeats(), WORDS, CONTEXT), "the state kept.*`position_ids`"),
        (lambda: InWords(Net(), WORDS, CONTEXT), "indices into the `vocabulary`"),
        (lambda: CausalModel(Net(), WORDS, CONTEXT, start=["<s>"]), "lacks '<s>'"),
        (lambda: CausalModel(Net(), WORDS[1:], CONTEXT), "must give logits of the shape"),
    ],
)
def test_a_faster_way_that_is_wrong_is_refused(build, message):
    with pytest.raises((MeasurementError, InputError, UsersCodeError), match=message):
        player_of(build())


class SwapsTheRatings(Plain):
    """In its faster ways only. The trial game has equal ratings, and cannot show it."""

    def logits(self, positions):
        return super().logits(positions) * torch.tensor([[p.white_elo / 900] for p in positions])

    def game_logits(self, positions):
        return [self.steps(position.moves) * position.black_elo / 900 for position in positions]

    def next_logits(self, positions, states):
        return torch.stack([steps[-1] for steps in self.game_logits(positions)])


def test_a_fault_that_only_real_games_show_is_an_error_and_no_number(tmp_path):
    games = tmp_path / "games.pgn"
    games.write_text('[WhiteElo "1200"]\n[BlackElo "2400"]\n\n1. e4 e5 2. Nf3 Nc6 3. Bb5 a6 1-0\n')
    suite = suite_keys({"likelihood": {}}, data={"games": str(games)}, positions="all")
    report = evaluate(suite, {"m": SwapsTheRatings()})
    assert report.get("log_loss").value is None
    assert "one pass over a game gives other logits" in report.problems[0]


def test_the_state_kept_in_games_is_checked_as_they_go_on():
    in_games = player_of(SwapsTheRatings()).for_games(1)
    turns = [t._replace(position=dataclasses.replace(t.position, black_elo=900)) for t in GAMES[2]]
    with pytest.raises(MeasurementError, match="the state kept in a game"):
        [in_games.answer([turn], GREEDY) for turn in turns]


def test_what_cannot_be_checked_is_shown_no_later_move():
    model, plain = CausalModel(Net(is_causal=False), WORDS, CONTEXT), Plain(is_causal=False)
    model.repeatable = False
    wanted = player_of(plain).logits(GAMES[3])
    np.testing.assert_allclose(player_of(model).logits(GAMES[3]), wanted, atol=1e-5)


def test_half_precision_is_not_taken_for_a_fault():
    assert player_of(CausalModel(Net().bfloat16(), WORDS, CONTEXT)).has("next_logits")


class UnderAutocast(Net):
    """Its keys come in float32, as they do after a rotation or a norm."""

    @torch.autocast("cpu", torch.bfloat16)
    def forward(self, tokens, position_ids):
        x = self.words(tokens) + self.places(position_ids)
        query, key, value = self.layers[0](x).unflatten(2, (4, 8)).transpose(1, 2).chunk(4, 1)[:3]
        mixed = F.scaled_dot_product_attention(query, key.float(), value, is_causal=True)
        return self.head(x + mixed[:, 0].repeat(1, 1, 2))


def test_a_network_under_autocast_keeps_its_keys_and_values(monkeypatch):
    def as_on_cuda(x, dim, dtype=torch.float32):
        return torch.softmax(x, dim, dtype)

    monkeypatch.setattr(torch.Tensor, "softmax", as_on_cuda)
    player, turns = player_of(CausalModel(UnderAutocast(), WORDS, CONTEXT)), GAMES[3][-1:]
    in_games = player.for_games(1)
    in_games.logits(GAMES[3][-3:-2])
    np.testing.assert_allclose(in_games.logits(turns), player.logits(turns), atol=0.05)


def test_a_list_of_tensors_is_taken_as_one_tensor_is():
    """numpy refuses one with gradients, as it does one on a GPU."""
    listing, plain = Plain(), player_of(Plain())
    listing.logits = lambda positions: [listing.steps(one.moves)[-1] for one in positions]
    listing.value = lambda positions: [row[0] for row in listing.logits(positions)]
    player, wanted = player_of(listing), plain.logits(GAMES[3])
    np.testing.assert_array_equal(player.logits(GAMES[3]), wanted)
    assert player.values([turn.position for turn in GAMES[3]]) == wanted[:, 0].tolist()


@pytest.mark.slow
def test_the_base_class_is_measured_as_the_plain_model_is():
    suite = suite_keys({"likelihood": {}, "twins": {"reseed": False}}) | {"positions": 20}
    fast = evaluate(suite, {"m": CausalModel(Net(), WORDS, CONTEXT)})
    assert not fast.problems
    assert fast.flat() == pytest.approx(evaluate(suite, {"m": Plain()}).flat(), rel=1e-5)


def by_word(words=WORDS):
    inner = tokenizers.Tokenizer(
        tokenizers.models.WordLevel(dict(map(reversed, enumerate(words))), "<unk>")
    )
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()  # which cuts "O-O" and "1."
    special = {"eos_token": "<eos>", "bos_token": "<bos>", "unk_token": "<unk>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **special)


def recorded(model, prompt, sampling):
    player, records, chances = TextPlayer(model, prompt, 196), [], []
    long, short = GAMES[0][-4:], GAMES[3][:3]
    in_games, rounds = player.for_games(2), in_lockstep([long, short])
    for asked, turns in (player, long[::3] + short), *((in_games, one) for one in rounds):
        turns = [turn._replace(rng=random.Random(n)) for n, turn in enumerate(turns)]
        for answer in asked.answer(turns, sampling):
            records.append((answer.reply, answer.playable(sampling), answer.turn.rng.random()))
            chances += answer.legal_logits().values() if asked is player else []
    return (records, model.take_usage()), chances


SAN = [
    *WORDS[:3],
    ".",
    "1",
    "2",
    "-",
    "+",
    "O",
    *(f"{p}{f}{r}" for p in ("", "N", "B") for f in "abcdefgh" for r in "3456"),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "notation", "context", "sampling"),
    [
        ("gpt2", "uci", 128, GREEDY),
        ("llama", "pgn", 74, Sampling(temperature=1)),  # its longest prompts are cropped
        ("qwen3", "uci", 128, GREEDY),
        ("openai-gpt", "uci", 128, GREEDY),
    ],
)
def test_the_shortcuts_of_whole_words_change_no_record(architecture, notation, context, sampling):
    words = WORDS if notation == "uci" else SAN
    sizes = HEADS | {"num_key_value_heads": 1} if "gpt" not in architecture else {"n_head": 2}
    network = tiny(architecture, vocab_size=len(words), max_position_embeddings=context, **sizes)
    model = TransformersModel(network, by_word(words))
    prompt, fast = ChessPrompt(text="<bos> {moves}", notation=notation), with_shortcuts(model)
    assert fast is not model
    (wanted, wanted_chances), (found, chances) = (
        recorded(m, prompt, sampling) for m in (model, fast)
    )
    assert found == wanted
    assert chances == pytest.approx(wanted_chances, abs=1e-4)


@pytest.mark.parametrize(
    ("architecture", "settings", "is_built_in"),
    [
        ("gpt2", {}, True),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, False),
        ("llama", {"num_key_value_heads": 1}, True),
        ("llama", {"rope_parameters": {"rope_type": "default", "rope_theta": 2e4}}, False),
        ("mistral", {"head_dim": 8}, False),
    ],
)
@torch.no_grad()
def test_only_the_same_architecture_runs_as_the_built_in(architecture, settings, is_built_in):
    sizes = {"hidden_size": 128, "initializer_range": 0.1}  # wide enough to be packed
    model = tiny(architecture, **HEADS | sizes | settings)
    network, tokens = network_of(model, 64), torch.arange(64)[None]
    assert isinstance(network, Wrapped) != is_built_in
    found = network.head(network.hidden(tokens))
    torch.testing.assert_close(found, model(tokens).logits, rtol=0, atol=1e-4)


def test_whole_words_read_a_game_and_one_token_of_each_reply():
    network, counts = tiny("qwen3", **HEADS, vocab_size=len(WORDS)), []
    model = with_shortcuts(TransformersModel(network, by_word()))
    player = TextPlayer(model, ChessPrompt(text="<bos> {moves}", notation="uci"), 196)
    embedding = network.get_input_embeddings()
    embedding.register_forward_hook(lambda _, given, __: counts.append(given[0].numel()))
    assert all(answer.top(3) for answer in player.answer(GAMES[0], GREEDY))
    assert counts[1:] == [len(GAMES[0])] * 2  # after a look at its layers
    network.lm_head.weight.data[7] = math.nan
    with pytest.raises(MeasurementError, match="NaN"):
        player.answer(GAMES[0], GREEDY)


def test_a_token_that_could_lengthen_a_word_rules_the_shortcuts_out():
    padded = TransformersModel(tiny(vocab_size=len(WORDS) + 1), by_word())
    for model in padded, TransformersModel(tiny(), letters()):
        assert with_shortcuts(model) is model
