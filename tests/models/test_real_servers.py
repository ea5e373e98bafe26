"""The same SmolLM2 weights through ``transformers``, llama.cpp and Ollama."""

import contextlib
import json
import math
import os
import random
from itertools import chain, cycle

import pytest
import real_servers
import torch
from pytest import approx
from support import FIXTURES
from text_support import Desk
from tiny_transformers import letters
from transformers import AutoTokenizer

from pytest_rukh import evaluate
from pytest_rukh._core.errors import MeasurementError, NotApplicable
from pytest_rukh._core.hub import local_path
from pytest_rukh._models.language.base import LOST_CALL, Limits, Request
from pytest_rukh._models.language.chat import assistant_turn, with_calls
from pytest_rukh._models.language.predictions import Window
from pytest_rukh._models.language.reasoning import THINK
from pytest_rukh._models.language.servers.served_model import ServedModel
from pytest_rukh._models.language.transformers.model import TransformersModel
from pytest_rukh._models.language.transformers.prompter import Prompter
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served_spec import ServedSpec

pytestmark = pytest.mark.slow

GREEDY = Sampling()
HALF_A_LETTER = 130  # a token of one byte, from the middle of a character
REPEATS = "1, 2, 3, 4, 5, 6, 7,"  # a penalty would change the commas
# Ollama takes a model for one that reasons if its template has a place for that.
THINKING = (
    'TEMPLATE "{{ range .Messages }}{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}'
    '{{ .Content }}{{ end }}"'
)


CALLING = f"{THINKING}\nPARSER qwen3-coder"


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    """Each server has a repeat penalty of its own, as a GGUF or a Modelfile may set one."""
    if not real_servers.GGUF.exists() or not real_servers.OLLAMA.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test` installs the servers")
    home, penalty = tmp_path_factory.mktemp("ollama"), "PARAMETER repeat_penalty 3"
    with (
        real_servers.llama_cpp("--repeat-penalty", "3") as llama_cpp,
        real_servers.ollama(home, smollm2=penalty, thinker=THINKING, caller=CALLING) as ollama,
    ):
        yield {"llama.cpp": llama_cpp, "Ollama": ollama}


@pytest.fixture(params=["llama.cpp", "Ollama"])
def model(request, urls):
    with served(urls[request.param]) as model:
        assert model.facts()["server"].startswith(request.param)
        yield model


@pytest.fixture
def llama_cpp(urls):
    with served(urls["llama.cpp"]) as model:
        yield model.weigher()


def served(url, model="smollm2", **more):
    return contextlib.closing(ServedModel(ServedSpec(url=url, model=model, retries=0, **more)))


def request(prompt, seed=0, **more):
    return Request(prompt, random.Random(seed), **more)


def chat(*turns):
    roles = ["system", "user", "assistant", "user"]
    return request([{"role": r, "content": text} for r, text in zip(roles, turns, strict=False)])


PROMPTS = [request(REPEATS), chat("Be brief.", "What is the capital of France?")]


@pytest.fixture(scope="module")
def local():
    """On one thread, as are the servers: a second only spins while other tests hold the cores."""
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pytest_rukh._models.language.transformers.model.own_cores", lambda: 1)
        yield TransformersModel.load(local_path(real_servers.SMOLLM2))


@pytest.fixture(scope="module")
def reference(local):
    return local.complete(PROMPTS, GREEDY, Limits(10))


def test_greedy_answers_and_their_tokens_are_those_of_transformers(model, reference):
    for _ in range(2):  # the second time, the server may have the prompt in its cache
        found = model.complete(PROMPTS, GREEDY, Limits(10))
        for ours, theirs in zip(found, reference, strict=True):
            assert (
                ours._replace(timing=None, tool_calls=(), served_as="", further_usages=()) == theirs
            )
    assert reference[0].text.startswith(" 8, 9, 10") and "Paris" in reference[1].text


def test_rounding_does_not_cost_a_real_model_its_cache(local):
    assert local._runner.uses_a_cache and local._sharing


def test_a_games_prompt_is_as_many_tokens_as_in_transformers(model, local):
    """transformers' own GPT2Tokenizer would cut the blank line in two."""
    game = '[BlackElo "1800"]\n\n1. e4'
    [found] = model.complete([request(game)], GREEDY, Limits(1))
    assert found.usage.input_tokens == local.count_tokens(game)


def first_words(model, **sampling):
    requests = [request("My", seed) for seed in range(10)]
    return {one.text for one in model.complete(requests, Sampling(**sampling), Limits(1))}


def test_each_cut_reaches_the_server(model):
    assert len(first_words(model, temperature=2)) > 7
    assert len(first_words(model, temperature=2, top_k=2)) == 2
    best = first_words(model)
    assert first_words(model, temperature=1, top_p=0.001) == best
    assert first_words(model, temperature=1, min_p=0.999) == best


def test_what_does_not_fit_is_never_answered_from_a_part(model):
    document = "The lamp is green. " * 320
    asked = [request(document), chat("Be brief.", document, "I have read it.", "What colour?")]
    assert [one.fits for one in model.complete(asked, GREEDY, Limits(2))] == [False, False]


def test_a_stop_string_ends_the_reply(model):
    [found] = model.complete([PROMPTS[1]], GREEDY, Limits(20, stop=(" Paris",)))
    assert found.finished and found.text == "The capital of France is"


def test_an_open_ended_reply_is_streamed_and_can_be_ended_early(model):
    asked, open_ended = PROMPTS[1:], Limits(99, open_ended=True)
    [whole], [streamed] = (model.complete(asked, GREEDY, one) for one in (Limits(99), open_ended))
    assert streamed[:6] == whole[:6]
    [cut] = model.complete(asked, GREEDY, open_ended._replace(enough=lambda text: "of" in text))
    assert (cut.text, cut.finished) == ("The capital of", True)
    assert cut.usage[:2] == (whole.usage.input_tokens, 3)


def test_ollamas_reasoning_is_kept_counted_and_not_stopped(urls):
    spec = ServedSpec(url=urls["Ollama"], model="thinker", reasoning="high")
    pattern = request([{"role": "user", "content": "<think>one\ntwo</think>yes\n" * 6}])
    with contextlib.closing(ServedModel(spec)) as model:
        [found] = model.complete([pattern], GREEDY, Limits(14, stop=("\n",)))
    assert (found.text, found.finished, found.reasoning) == ("yes", True, "one\ntwo")
    assert found.usage.reasoning_tokens == 3


def test_ollama_breaking_off_a_loop_or_losing_a_call_fails_one_case(urls):
    with served(urls["Ollama"], "caller") as model:
        asked = [request("0" * 60), chat("<tool_call>junk</tool_call>\n" * 6)]
        looped, lost = model.complete(asked, GREEDY, Limits(99))
    assert looped.text.endswith("0" * 30) and not looped.finished
    assert looped.usage[:2] == (60, len(looped.text))
    assert lost.tool_calls == [LOST_CALL]


def test_llama_cpps_router_serves_a_model_and_its_template_as_transformers_would(urls, tmp_path):
    (tmp_path / "smol.gguf").symlink_to(real_servers.GGUF)
    template = real_servers.chat_template("Qwen-Qwen3-0.6B")
    reply = {"text": "<think>\nHm.\n</think>\n\nWait.<tool_call>"}
    turn = with_calls(assistant_turn(reply, THINK), [("f", {"city": "Tromsø"})], 2)
    result = {"role": "tool", "tool_call_id": turn["tool_calls"][0]["id"], "content": "42"}
    tool = {"name": "f", "description": "", "parameters": {"type": "object", "properties": {}}}
    asked = request(
        [*chat("Be brief.", "Rain?").prompt, turn, result],
        tools=[{"type": "function", "function": tool}],
    )
    options = "--models-dir", tmp_path, "--chat-template-file", template
    with real_servers.llama_cpp(*options, gguf=None) as url:
        with served(url, "smol") as model:
            assert model.facts()["file"] == "smol.gguf" and model.count_tokens("a b") == 2
            written = model.weigher().written(asked)
        with served(url, "smol", options={"logit_bias": [[HALF_A_LETTER, 99]]}) as model:
            assert model.complete([chat("Hi")], GREEDY, Limits(2))[0].tool_calls == [LOST_CALL]
        with pytest.raises(MeasurementError, match="cannot load one named 'other'"):
            served(url, "other")
    local = Prompter(letters(template.read_text(encoding="utf-8")), None)
    assert written == local.written(asked, Limits(0)) and "Hm." in written


def deleting(path):
    call = {"name": "delete_file", "arguments": {"path": path}}
    gone = {"state": f"files.{path}", "count": 1, "absent": True}
    return {"prompt": f"Delete the file {path}.", "checks": [gone], "reference": {"calls": [call]}}


def test_two_turns_in_the_office_get_the_same_prompts_on_llama_cpp_and_transformers(
    local, tmp_path, monkeypatch
):
    case = deleting("todo.txt") | {"followups": [deleting("menu.txt")], "tools": ["delete_file"]}
    case["state"] = {"files": {"todo.txt": "a", "menu.txt": "b"}}
    task = {"format": "agent", "path": Desk(tmp_path).write("c.jsonl", [case]), "instruction": ""}
    task |= {"environment": f"{FIXTURES}/office/office.py:Office", "max_tokens": 40}
    shown = ["<tool_response>\ndeleted\n</tool_response>", "Done."]  # so small a model needs them
    for turn in map(deleting, ("old.txt", "a.txt")):
        call = json.dumps(turn["reference"]["calls"][0])
        shown += [turn["prompt"], f"<tool_call>\n{call}\n</tool_call>"]
    examples = [{"role": r, "content": t} for r, t in zip(cycle(["user", "assistant"]), shown)]
    prompts = {TransformersModel: [], ServedModel: []}
    for kind in prompts:

        def complete(model, requests, *more, kind=kind, real=kind.complete):
            prompts[kind] += map(model.weigher().written, requests)
            return real(model, requests, *more)

        monkeypatch.setattr(kind, "complete", complete)
    jinja = real_servers.chat_template("Qwen-Qwen2.5-7B-Instruct")  # SmolLM2's own has no tools
    tokenizer = AutoTokenizer.from_pretrained(local_path(real_servers.SMOLLM2))
    tokenizer.chat_template = jinja.read_text(encoding="utf-8")
    with real_servers.llama_cpp("--chat-template-file", jinja) as url:
        own = {"template": {"extends": "native", "examples": examples}}
        models = {
            "local": {"model": local.model, "tokenizer": tokenizer, **own},
            "served": {"url": url, "model": "m", "options": {"cache_prompt": True}, **own},
        }
        report = evaluate({"tasks": {"t": task}}, models)
    assert [report.get("task.t", name).value for name in models] == [1, 1]
    assert prompts[TransformersModel] == prompts[ServedModel] and len(prompts[ServedModel]) == 4
    assert prompts[ServedModel][-1].count("<tool_response>\ndeleted") == 3


# Q8_0 moves a log-probability by a few hundredths of itself.
def test_llama_cpp_weighs_continuations_as_transformers_does(llama_cpp, local):
    asked = [("The capital of France is ", ["Paris", "Oslo", "巴"]), ("", ["Hello there"])]
    ours, theirs = ([*chain(*model.likelihoods(asked))] for model in (llama_cpp, local))
    assert [one.log_prob for one in ours] == approx(
        [one.log_prob for one in theirs], rel=0.05, abs=0.3
    )
    assert [one.is_greedy for one in ours] == [one.is_greedy for one in theirs]
    assert [one.is_greedy for one in ours] == [True, False, False, False]
    for words, whole_word in (["Paris", "Oslo", ""], False), ([" 8", " 8,"], True):
        asked = PROMPTS[not whole_word], words
        theirs = local.log_probs(*asked, whole_word=whole_word)
        assert llama_cpp.log_probs(*asked, whole_word=whole_word) == approx(
            theirs, rel=0.05, abs=0.3
        )


def test_a_token_outside_llama_cpps_list_gets_its_very_chance(llama_cpp):
    prompt, rare = llama_cpp.encode("The"), [0, 2, HALF_A_LETTER, 49151]
    listed, every = llama_cpp._top(prompt, 2), llama_cpp._top(prompt, 1 << 20)
    found = llama_cpp._with(prompt, listed, rare)
    assert [found[token] for token in rare] == approx([every[token] for token in rare], abs=1e-3)


def test_llama_cpps_predictions_are_near_those_of_transformers_each_way(llama_cpp, local):
    window = Window(local.encode("It was a dark night in 東京, and the"), 2, sketched=True)
    assert llama_cpp.encode(llama_cpp.decode(window.tokens)) == window.tokens
    [theirs] = local.predictions([window])
    [ours] = llama_cpp.predictions([window._replace(source=[one.sketch for one in theirs])])
    [back] = local.predictions([window._replace(source=[one.sketch for one in ours])])
    assert [one.log_prob for one in ours] == approx(
        [one.log_prob for one in theirs],
        rel=0.05,
        abs=0.5,  # Q8_0 moves a byte of 京 by 0.34
    )
    there, here = (sum(one.drift["kl"] for one in each) / len(each) for each in (ours, back))
    assert 1e-4 < there < 0.02 and here == approx(there, rel=0.25)


def test_ollamas_short_list_settles_a_letter_and_nothing_else(urls, local):
    asked = chat("Be brief.", "A frog is\nA. green\nB. tall\nAnswer with the letter alone.")
    with served(urls["Ollama"]) as model:
        weigher = model.weigher()
        *listed, unlisted = weigher.log_probs(asked, ["A", "B", "X"], whole_word=False)
        with pytest.raises(NotApplicable, match="no option's letter"):
            weigher.log_probs(asked, ["X", "Z"], whole_word=False)
        with pytest.raises(NotApplicable, match="letter_probability"):
            weigher.log_probs(asked, ["green", "tall"], whole_word=False)
    assert listed == approx(local.log_probs(asked, ["A", "B"], whole_word=False), rel=0.05, abs=0.3)
    assert unlisted == -math.inf
