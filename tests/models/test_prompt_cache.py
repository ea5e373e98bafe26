"""What a ``transformers`` model shares between prompts, held to a plain forward pass."""

import math
import random
import types

import pytest
import torch
from pytest import approx
from support import turn_after
from tiny_transformers import GREEDY, HEADS, letters, plain_log_probs, request, tiny

from pytest_rukh._chess.players.base import Answer
from pytest_rukh._chess.players.language import PROMPTS, TextPlayer
from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models.language.base import Limits
from pytest_rukh._models.language.predictions import Window
from pytest_rukh._models.language.transformers import cache_limits, reply_writer
from pytest_rukh._models.language.transformers.attention import KeyValues
from pytest_rukh._models.language.transformers.model import TransformersModel
from pytest_rukh._models.language.transformers.prompt_cache import Sizes
from pytest_rukh._suite.sampling import Sampling

pytestmark = pytest.mark.slow

GROUPED = HEADS | {"num_attention_heads": 4, "head_dim": 8}  # two heads share each key
CRAMPED = Sizes(rows=3, held_tokens=200, tokens_a_pass=23, logits_a_pass=8, idle_rows=0)
AS_ON_A_GPU = cache_limits._ON_A_GPU._replace(held_tokens=10**6)
WORDS = [" Nc6", " Nf6", " N", " d6", " d5", "?"]
GAME = "e2e4 e7e5 g1f3 b8c6 f1b5 a7a6 b5c6 d7c6 e1g1 d8d4 f3d4 f8b4".split()
TOKENIZER = letters()


def model_of(network, sizes=None):
    model = TransformersModel(network, TOKENIZER)
    assert model._sharing
    if sizes:
        model._sharing = model._sharing._replace(for_replies=sizes, for_games=sizes)
    return model


def plain_reply(network, prompt, count):
    tokens = TOKENIZER(prompt)["input_ids"]
    while len(tokens) < len(prompt) + count and tokens[-1]:
        tokens.append(int(plain_log_probs(network, tokens)[-1].argmax()))
    return TOKENIZER.decode([token for token in tokens[len(prompt) :] if token])


def plain_word(network, prompt, word):
    """With the chance that a space, a new line or the end comes next."""
    tokens = TOKENIZER(prompt + word)["input_ids"]
    steps = plain_log_probs(network, tokens)
    spelt = sum(float(steps[n - 1, tokens[n]]) for n in range(len(prompt), len(tokens)))
    return spelt + float(steps[-1, [0, 2, 3]].logsumexp(-1))


def check(model, network, prompts, words=WORDS):
    replies = model.complete([*map(request, prompts)], GREEDY, Limits(4))
    assert [reply.text for reply in replies] == [plain_reply(network, one, 4) for one in prompts]
    weighed = model.likeliest([(request(one), words) for one in prompts], math.inf)
    for prompt, found in zip(prompts, weighed, strict=True):
        assert found == approx([plain_word(network, prompt, word) for word in words], abs=2e-4)


def tokens_read(network):
    """In each pass, without the zeros that pad it."""
    counts = []
    embedding = network.get_input_embeddings()
    embedding.register_forward_hook(
        lambda _, given, __: counts.append(int(given[0].count_nonzero()))
    )
    return counts


@pytest.mark.parametrize("architecture", cache_limits.ARCHITECTURES)
def test_each_architecture_that_shares_agrees_with_a_plain_forward_pass(architecture):
    sizes = HEADS if architecture in ("gpt2", "gpt_neox") else GROUPED
    network = tiny(architecture, **sizes, sliding_window=200)
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):  # they start at 0, where leaving one out would not show
            torch.nn.init.normal_(parameter, std=0.3)
    stem = "Q: 2+2?\nA: 4\n\n" * 4
    check(model_of(network, CRAMPED), network, [stem + "Q", stem + "Q: 13+5?\nA:"], WORDS[:3])


@pytest.mark.parametrize("sizes", [CRAMPED, AS_ON_A_GPU], ids=["cramped", "as on a GPU"])
def test_prompts_may_grow_shrink_repeat_and_outnumber_the_rows(sizes):
    network, rng = tiny(**GROUPED), random.Random(0)
    model, prompts = model_of(network, sizes).for_slots(5), ["1."] * 5
    for _ in range(6):
        check(model, network, rng.sample(prompts, rng.randint(3, 5)), WORDS[1:4])
        for number, prompt in enumerate(prompts):
            more = "".join(rng.choices("abN 123", k=rng.choice([0, 3, 30])))
            prompts[number] = prompt[: rng.choice([2, 999, 999, 999])] + more


@pytest.mark.parametrize("stem", ["", "Q: 2+2?\nA: 4\n\n" * 30], ids=["alone", "after a stem"])
def test_prompts_may_be_longer_than_one_call_of_attention_and_one_pass(stem):
    network, rng = tiny(**GROUPED), random.Random(0)
    prompts = [stem + "".join(rng.choices("abN 123", k=length)) for length in (257, 40, 1100, 3)]
    check(model_of(network), network, prompts, WORDS[:2])


@pytest.mark.parametrize(("card_gb", "prompts"), [(80, 195), (8, 19)])
def test_a_padded_batch_fills_an_eighth_of_the_card(monkeypatch, card_gb, prompts):
    network, card = tiny(), types.SimpleNamespace(total_memory=card_gb * 10**9)
    assert cache_limits.padded_batch(network, 100, 99_900) == (20, 0.8)
    monkeypatch.setattr(type(network), "device", torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _device: card)
    assert cache_limits.padded_batch(network, 100, 99_900) == (prompts, 0)  # 512 bytes a token


class OnACard(torch.Tensor):
    is_cpu = False


def test_greedy_replies_take_only_their_token_off_a_card(monkeypatch):
    network, logits = tiny(**GROUPED), KeyValues.logits
    monkeypatch.setattr(KeyValues, "logits", lambda *given: logits(*given).as_subclass(OnACard))
    model = model_of(network, AS_ON_A_GPU)
    monkeypatch.setattr(reply_writer, "draw", None)
    check(model, network, ["1. e4", "1. e4", "1. d4 d5 2. c4 e6 3. Nc3 Nf6"], WORDS[:2])
    network.lm_head.weight.data[5] = math.nan
    with pytest.raises(MeasurementError, match="NaN"):
        model.complete([request("1. e4")], GREEDY, Limits(2))


def test_a_text_beyond_the_sliding_window_is_not_shared():
    network = tiny("gemma3_text", sliding_window=16)
    check(model_of(network), network, ["1. e4", "1. e4 e5 2. Nf3 Nc6 3. Bb5 a6"])


def test_half_precision_and_a_changed_attention_share_nothing():
    assert not TransformersModel(tiny().bfloat16(), TOKENIZER)._sharing
    both_ways = tiny("gemma3_text", sliding_window=200, use_bidirectional_attention=True)
    assert not TransformersModel(both_ways, TOKENIZER)._sharing


def test_worked_examples_are_read_once_and_a_game_only_where_it_is_new():
    network = tiny()
    model, stem = model_of(network), "Q: 2+2?\nA: 4\n\n" * 10
    counts = tokens_read(network)
    model.complete([request(stem + letter) for letter in "abcd"], GREEDY, Limits(1))
    assert sum(counts) == len(stem) + 4
    playing = model.for_slots(2)
    playing.complete([request("a" + stem), request("b" + stem)], GREEDY, Limits(1))
    counts.clear()
    playing.complete([request(f"b{stem}xy"), request(f"a{stem}z")], GREEDY, Limits(1))
    assert sum(counts) == 3


@pytest.mark.parametrize("sampling", [GREEDY, Sampling(temperature=0.3, top_k=5)])
def test_an_illegal_answer_is_replaced_as_if_every_move_had_been_weighed(sampling):
    network = tiny()
    player, counts = TextPlayer(model_of(network), PROMPTS["uci"], 196), tokens_read(network)

    def answers():
        turns = [turn_after(GAME[:ply]) for ply in range(len(GAME))]
        given = player.for_games(len(turns)).answer(turns, sampling)
        counts.clear()
        return given

    in_full = [Answer.intended(answer, sampling) for answer in answers()]
    read_in_full, given = sum(counts), answers()
    assert not any(answer.attempt.move for answer in given)
    for answer, move in zip(given, in_full, strict=True):
        assert answer.intended(sampling) == move
        answer.turn.position.board.push(move)  # as in a game, while the others still wait
    assert sum(counts) < read_in_full


def test_nan_is_not_given_up_as_unlikely():
    network = tiny()
    player = TextPlayer(model_of(network), PROMPTS["uci"], 196)
    [answer] = player.answer([turn_after([])], GREEDY)
    network.lm_head.weight.data[7] = math.nan
    with pytest.raises(MeasurementError, match="NaN probabilities"):
        answer.intended(GREEDY)


def test_each_subjects_examples_are_read_once_and_threads_only_round():
    model = TransformersModel(tiny(hidden_size=384, intermediate_size=384), letters())
    read = tokens_read(model.model)
    prompts = [letter * 100 + question for question in ("ab", "cd", "ef" * 10) for letter in "xy"]
    asked = [(request(prompt), ["g", "h"]) for prompt in [*prompts, "alone"]]
    found = model.choices(asked, Limits(0))
    assert sum(read) == 2 * (100 + 2 + 2 + 20) + 5
    for (one, words), scores in zip(asked, found, strict=True):
        plain = plain_log_probs(model.model, model.encode(one.prompt))[-1]
        assert scores == approx(plain[model.encode("".join(words))].tolist(), abs=1e-3)
    model._threads = 2
    assert model.choices(asked, Limits(0)) == [approx(scores, abs=1e-4) for scores in found]
    assert torch.get_num_threads() == 1


@pytest.mark.parametrize("first", [1, 300])
def test_a_long_window_is_read_in_strides(first):
    model = TransformersModel(tiny(), TOKENIZER)
    tokens = random.Random(0).choices(range(100), k=600)
    [found] = model.predictions([Window(tokens, first)])
    plain = plain_log_probs(model.model, tokens[:-1])[first - 1 :]
    wanted = plain[range(len(plain)), tokens[first:]].tolist()
    assert [one.log_prob for one in found] == approx(wanted, abs=1e-3)
    assert [one.best for one in found] == plain.argmax(-1).tolist()
