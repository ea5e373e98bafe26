"""The likelihood of given text: locally, on a stand-in for vLLM and SGLang, and when kept."""

import contextlib
import math
from itertools import chain

import numpy as np
import pytest
from pytest import approx
from stand_in_api import api
from support import turn_after
from text_support import Desk
from tiny_transformers import GREEDY, letters, plain_log_probs, request, tiny

from pytest_rukh import evaluate
from pytest_rukh._chess.players.language import PROMPTS, TextPlayer
from pytest_rukh._core.errors import MeasurementError, NotApplicable, TooLongError
from pytest_rukh._models.language.base import Limits
from pytest_rukh._models.language.cached import CachedModel
from pytest_rukh._models.language.predictions import Window, predicted
from pytest_rukh._models.language.servers.served_model import ServedModel
from pytest_rukh._models.language.transformers.model import TransformersModel
from pytest_rukh._suite.served_spec import ServedSpec

pytestmark = pytest.mark.slow

TEMPLATE = "{% for m in messages %}[{{ m.role }}]{{ m.content }}<end>{% endfor %}"
TEMPLATE += "{% if add_generation_prompt %}[assistant]{% endif %}"


@pytest.fixture(scope="module")
def local():
    return TransformersModel(tiny(vocab_size=98, max_position_embeddings=64), letters(TEMPLATE))


def plainly(model, tokens, count):
    """Of the last ``count`` tokens."""
    steps = plain_log_probs(model.model, tokens[:-1])[-count:]
    return float(steps[range(count), tokens[-count:]].sum())


def test_texts_are_cut_as_the_harness_cuts_them(local):
    long = "abcdefg" * 10
    asked = [("ab \n", ["c", "de"]), ("", ["ab", "<end>ab"]), (long, ["x", "xyz"]), ("ab", ["c"])]
    texts = [("ab \nc", 3), ("ab \nde", 4), ("<end>ab", 2), ("<end>ab", 2)]
    texts += [((long + "x")[-65:], 1), ((long + "xyz")[-65:], 3), ("abc", 1)]
    local.take_usage()
    found = [*chain(*local.likelihoods(asked))]
    wanted = [plainly(local, local.encode(text), count) for text, count in texts]
    assert [one.log_prob for one in found] == approx(wanted, abs=1e-4)
    assert [one.was_cut for one in found] == [False] * 4 + [True, True, False]
    assert [usage.input_tokens for usage in local.take_usage()] == [9, 5, 130, 3]
    with pytest.raises(TooLongError):
        local.likelihoods([("a", [long])])


@pytest.mark.parametrize("architecture", ["llama", "mamba"])  # one shares its cache
def test_only_what_it_would_write_is_greedy(architecture):
    model = TransformersModel(tiny(architecture, vocab_size=98), letters())
    first, second = model.complete([request("abc")], GREEDY, Limits(2))[0].text
    asked = [("abc", [first, first + second, first + "~", "~" + second]), ("abc", [first])]
    assert [one.is_greedy for one in chain(*model.likelihoods(asked))] == [1, 1, 0, 0, 1]


@pytest.mark.parametrize("noise", [0.05, 0.6, 4])
def test_a_sketch_gives_the_whole_distributions_divergence(noise):
    """On a long tail, where the two models differ most, as they do after quantization."""
    rng, tokens = np.random.default_rng(0), np.arange(5000)
    window, found, wanted = Window(range(201), sketched=True), 0, 0
    for at in window.positions:
        logits = -1.2 * np.log(1 + rng.permutation(tokens))
        moved = logits + noise * rng.normal(size=len(tokens)) * logits / -6
        p, q = (one - np.logaddexp.reduce(one) for one in (logits, moved))
        sketch = predicted(window, at, tokens, p).sketch
        found += predicted(Window(range(at + 1), at, source=[sketch]), at, tokens, q).drift["kl"]
        wanted += np.exp(p) @ (p - q)
    assert found == approx(wanted, rel=0.04) and len(sketch) < 2000
    with pytest.raises(MeasurementError, match="vocabulary lacks"):
        predicted(Window([0, 1], source=[sketch]), 1, tokens[:99], q[:99])


@contextlib.contextmanager
def vllm(local, most_listed=20, owner="vllm", strips=False):
    """It serves the local model, in the forms that both servers' sources give."""

    def tokenize(body):
        text = body.get("prompt")
        if text is None:
            options = {"add_generation_prompt": body.get("add_generation_prompt", True)}
            text = local.written(request(body["messages"]), Limits(0, chat_options=options))
        return {"tokens": local.encode(text)}

    def complete(body):
        if "logprobs" not in body:
            return {"choices": [{"text": " Ke9 ", "finish_reason": "stop"}]}
        if body["logprobs"] > most_listed:
            return 400, {"error": {"message": f"is greater than max allowed: {most_listed}"}}

        def name(token):
            if body.get("return_tokens_as_token_ids") and owner == "vllm":
                return f"token_id:{token}"
            return local.decode([token]).lstrip(" " if strips else "")

        steps = plain_log_probs(local.model, body["prompt"])
        tokens, listed = [*body["prompt"], int(steps[-1].argmax())], {}
        listed["tokens"] = [*map(name, tokens)]
        listed["token_logprobs"] = [None, *steps[range(len(steps)), tokens[1:]].tolist()]
        listed["top_logprobs"] = [None] + [
            {name(int(token)): float(row[token]) for token in row.topk(body["logprobs"]).indices}
            for row in steps
        ]
        listed = {key: one if body.get("echo") else one[-1:] for key, one in listed.items()}
        choice = {"text": "", "finish_reason": "length", "logprobs": listed}
        return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 1}}

    def detokenize(body):
        return {"prompt" if owner == "vllm" else "text": local.decode(body["tokens"])}

    pages = {"/v1/models": {"data": [{"id": "m", "owned_by": owner, "max_model_len": 64}]}}
    with api(complete, pages | {"/tokenize": tokenize, "/detokenize": detokenize}) as serving:
        yield serving


def opened(url):
    return contextlib.closing(ServedModel(ServedSpec(url=url, model="m", retries=0)))


@pytest.mark.parametrize("owner", ["vllm", "sglang"])
def test_a_server_that_echoes_its_prompt_gives_the_local_numbers(local, owner):
    said = local.complete([request("abc")], GREEDY, Limits(2))[0].text
    asked, window = [("abc", [said, "de"])], Window(local.encode("abcd"), sketched=True)
    options = request([{"role": "user", "content": "?"}], prefill="A"), ["yes", "no", ""]
    with vllm(local, owner=owner) as (url, _), opened(url) as model:
        weigher = model.weigher()
        [ours], [theirs] = weigher.likelihoods(asked), local.likelihoods(asked)
        assert [one.is_greedy for one in ours] == [True, False]
        assert ours[1].log_prob == approx(theirs[1].log_prob, abs=1e-4)
        wanted = local.log_probs(*options, whole_word=False)
        assert weigher.log_probs(*options, whole_word=False) == approx(wanted, abs=1e-4)
        [ours], [theirs] = weigher.predictions([window]), local.predictions([window])
    assert [one.log_prob for one in ours] == approx([one.log_prob for one in theirs], abs=1e-4)
    assert ours[0][1:] == (theirs[0].best if owner == "vllm" else None, None, None)


@pytest.mark.parametrize(("most_listed", "strips"), [(98, False), (20, False), (98, True)])
def test_a_move_is_weighed_only_where_the_listed_tokens_settle_it(local, most_listed, strips):
    turn = turn_after("e2e4 e7e6 d2d4 f8b4".split())  # six legal moves
    prompt = PROMPTS["uci"]
    with vllm(local, most_listed, strips=strips) as (url, _), opened(url) as model:
        [ours], [theirs] = (
            TextPlayer(m, prompt, 196).answer([turn], GREEDY) for m in (model, local)
        )
        assert ours.intended(GREEDY) in turn.position.board.legal_moves
        if most_listed == 98 and not strips:
            assert ours.legal_logits() == approx(theirs.legal_logits(), abs=1e-3)
            assert ours.intended(GREEDY) == theirs.intended(GREEDY)
        else:
            with pytest.raises(NotApplicable, match="do not settle"):
                ours.legal_logits()


def test_a_served_models_moves_are_weighed_only_for_a_metric_that_needs_it(local, tmp_path):
    games = tmp_path / "games.pgn"
    games.write_text("1. e4 e6 2. d4 Bb4+ 3. c3 *")
    suite = {"data": {"games": str(games)}, "positions": {"min_ply": 4, "count": "all"}}
    with vllm(local, 98) as (url, bodies):
        served = {"m": {"url": url, "model": "m", "prompt": "uci"}}
        evaluate(suite | {"evals": {"legality": {}}}, served)
        assert len(bodies) == 1
        report = evaluate(suite | {"evals": {"accuracy": {}, "likelihood": {}}}, served)
    turn = turn_after("e2e4 e7e6 d2d4 f8b4".split())
    [theirs] = TextPlayer(local, PROMPTS["uci"], 196).answer([turn], GREEDY)
    assert report.get("top3").value == ("c2c3" in theirs.top(3))
    chances = {move.uci(): chance for move, chance in theirs.legal_logits().items()}
    assert report.get("log_loss").value == approx(min(-chances["c2c3"], -math.log(1e-9)), abs=1e-3)


def test_a_servers_numbers_are_kept_counted_and_held_to_the_budget(local, tmp_path):
    desk, asked = Desk(tmp_path), [("abc", ["d", "ef"]), ("ab", ["d"]), ("a", ["d"])]
    tasks = {"t": {"path": desk.write("q.jsonl", [{"prompt": "Q", "accept": "x"}])}}
    with vllm(local) as (url, bodies):
        paid = {"url": url, "model": "m", "revision": "1", "price": {"input": 1e5, "output": 0}}
        stops = pytest.raises(MeasurementError, match="stopped at its budget")
        with desk.run(paid | {"budget": 3}, tasks) as run, stops:
            CachedModel(run.subject()).likelihoods(asked)
        for sent in 3, 5:
            assert len(bodies) == sent
            with desk.run(paid | {"budget": 3, "concurrency": 2}, tasks) as run:
                cached = CachedModel(run.subject())
                found = cached.likelihoods(asked)
                [[last]] = cached.predictions([Window(cached.encode("ad"))])
        assert len(bodies) == 5
    assert [one.usages[0].input_tokens for one in cached.expenses] == [20, 10, 10, 10]
    assert last.log_prob == found[2][0].log_prob == approx(plainly(local, local.encode("ad"), 1))


def test_a_python_model_gives_what_its_log_probs_can(tmp_path):
    desk = Desk(tmp_path)
    tasks = {"t": {"path": desk.write("q.jsonl", [{"prompt": "Q", "accept": "x"}])}}
    with desk.run(desk.echo(), tasks) as run:
        cached = CachedModel(run.subject())
        assert cached.likelihoods([("ab ", ["cde"])]) == [[(-math.sqrt(4), None, False)]]
        with pytest.raises(NotApplicable, match="does not give its tokens"):
            cached.predictions([Window([1, 2])])
