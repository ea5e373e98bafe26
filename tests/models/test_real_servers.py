"""The same SmolLM2 weights through ``transformers``, llama.cpp and Ollama."""

import contextlib
import os
import random

import pytest
import real_servers

from pytest_rukh._core.hub import local_path
from pytest_rukh._models.language.base import Limits, Request
from pytest_rukh._models.language.servers.served import ServedModel
from pytest_rukh._models.language.transformers.model import TransformersModel
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served_spec import ServedSpec

pytestmark = pytest.mark.slow

GREEDY = Sampling()
REPEATS = "1, 2, 3, 4, 5, 6, 7,"  # a penalty would change the commas
# Ollama takes a model for one that reasons if its template has a place for that.
THINKING = (
    'TEMPLATE "{{ range .Messages }}{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}'
    '{{ .Content }}{{ end }}"'
)


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    """Each server has a repeat penalty of its own, as a GGUF or a Modelfile may set one."""
    if not real_servers.GGUF.exists() or not real_servers.OLLAMA.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test` installs the servers")
    home, penalty = tmp_path_factory.mktemp("ollama"), "PARAMETER repeat_penalty 3"
    with (
        real_servers.llama_cpp("--repeat-penalty", "3") as llama_cpp,
        real_servers.ollama(home, smollm2=penalty, thinker=THINKING) as ollama,
    ):
        yield {"llama.cpp": llama_cpp, "Ollama": ollama}


@pytest.fixture(params=["llama.cpp", "Ollama"])
def model(request, urls):
    with contextlib.closing(ServedModel(ServedSpec(url=urls[request.param], model="smollm2"))) as m:
        assert m.facts()["server"].startswith(request.param)
        yield m


def request(prompt, seed=0, **more):
    return Request(prompt, random.Random(seed), **more)


def chat(*turns):
    roles = ["system", "user", "assistant", "user"]
    return request([{"role": r, "content": text} for r, text in zip(roles, turns, strict=False)])


PROMPTS = [request(REPEATS), chat("Be brief.", "What is the capital of France?")]


@pytest.fixture(scope="module")
def local():
    return TransformersModel.load(local_path(real_servers.SMOLLM2))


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
    requests = [request("My favourite animal is the", seed) for seed in range(10)]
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
