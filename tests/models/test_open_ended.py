"""Replies that nobody has set a limit on."""

import contextlib
import json

import pytest
from stand_in_api import Dribble, api, chat_reply
from text_support import Desk
from tiny_transformers import GREEDY, letters, request, tiny

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models.language.base import OPEN_LIMIT, Limits
from pytest_rukh._models.language.servers.served_model import ServedModel
from pytest_rukh._models.language.transformers.model import TransformersModel
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served_spec import ServedSpec

OPEN, CHAT = Limits(OPEN_LIMIT, open_ended=True), request([{"role": "user", "content": "Hi"}])
VLLM = {"/v1/models": {"data": [{"id": "m", "owned_by": "vllm"}]}}
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"


def ask(url, asked=CHAT, limits=OPEN, model="m"):
    with contextlib.closing(ServedModel(ServedSpec(url=url, model=model, retries=0))) as served:
        return served.complete([asked], GREEDY, limits)[0]


@pytest.mark.parametrize(
    ("tokens", "loops"),
    [
        ([*range(64), *[1, 2, 3, 4] * 128], True),
        ([*range(320)] * 4, True),
        ([*range(320)] * 3, False),
        ([*range(128), *[1] * 448], False),
    ],
)
def test_a_loop_is_long_and_exact(tokens, loops):
    assert OPEN.has_looped(tokens) == loops and not Limits(OPEN_LIMIT).has_looped(tokens)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["llama", "gemma3_text"])  # one shares its cache
def test_a_local_reply_runs_to_the_context_as_if_in_one_stretch(monkeypatch, architecture):
    monkeypatch.setattr("pytest_rukh._models.language.transformers.model._FIRST_STRETCH", 32)
    network = tiny(architecture, max_position_embeddings=80, eos_token_id=None)
    model = TransformersModel(network, letters())
    model._ends = set()

    def replies(limits):
        return model.complete([request("abc"), request("abd")], Sampling(temperature=1), limits)

    assert replies(OPEN) == replies(Limits(77))


@pytest.mark.slow
def test_a_local_reply_ends_when_it_loops():
    repeats_itself = {"initializer_range": 0.001, "tie_word_embeddings": True}
    network = tiny(max_position_embeddings=9000, num_hidden_layers=1, **repeats_itself)
    [reply] = TransformersModel(network, letters()).complete([request("a")], GREEDY, OPEN)
    assert (reply.finished, reply.usage.output_tokens) == (False, 512)


@pytest.mark.parametrize(
    ("words", "finished", "count"), [("ab" * 999, False, 512), ("ab.cd", True, 3)], ids=range(2)
)
def test_a_stream_is_ended_when_it_loops_or_has_said_enough(words, finished, count):
    events = [{"choices": [{"index": 0, "delta": {"content": word}}]} for word in words]
    endless = Dribble(STREAM + "".join(f"data: {json.dumps(e)}\n\n" for e in events).encode())
    with api(lambda body: endless if body.get("stream") else chat_reply("a"), VLLM) as (url, _):
        reply = ask(url, limits=OPEN._replace(enough=lambda text: text.endswith(".")))
    assert (reply.text, reply.finished, reply.usage[:2]) == (words[:count], finished, (10, count))


@pytest.mark.parametrize(
    "refusal", ["This model's maximum context length is 4096", "max_tokens is too large: 8192"]
)
@pytest.mark.parametrize(("asked", "limit"), [(CHAT, None), (request("Hi"), 2048)])
def test_a_server_with_less_room_is_asked_for_less(refusal, asked, limit):
    def respond(body):
        return (400, {"error": refusal}) if body.get("max_tokens", 0) > 4000 else chat_reply("yes")

    with api(respond) as (url, bodies):
        assert (ask(url, asked).text, bodies[-1].get("max_tokens")) == ("yes", limit)


@pytest.mark.slow
def test_a_slow_case_fails_alone_and_is_asked_again_by_the_next_run(tmp_path):
    desk, slow = Desk(tmp_path), ["b"]
    task = {"path": desk.write("q.jsonl", [{"prompt": one, "accept": "yes"} for one in "abcd"])}

    def respond(body):
        return Dribble(STREAM) if body["messages"][0]["content"][0] in slow else chat_reply("yes")

    with api(respond) as (url, bodies):
        model = {"url": url, "model": "m", "revision": "1", "timeout_s": 0.5}
        result = desk.score(model, task | {"max_tokens": 9})
        assert (result.value, len(bodies)) == (0.75, 5)
        assert result.flag == "requests that timed out count as failed (1): 2"
        slow.clear()
        assert (desk.score(model, task | {"max_tokens": 9}).value, len(bodies)) == (1, 6)
        slow += "abcd"
        with pytest.raises(MeasurementError, match="timed out on 3 cases in a row"):
            desk.score(model | {"retries": 0, "timeout_s": 0.1}, task)
