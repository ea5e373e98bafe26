"""What servers are sent and how their replies are read, on a stand-in that speaks as each does."""

import contextlib
import json
import random
import re
import threading

import pytest
from pydantic import ValidationError
from stand_in_api import Dribble, api, chat_reply
from support import suite_keys
from text_support import Desk

from pytest_rukh import evaluate
from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.store.disk import read_entry
from pytest_rukh._models.language.base import Limits, Request, Usage
from pytest_rukh._models.language.chat import assistant_turn
from pytest_rukh._models.language.reasoning import THINK
from pytest_rukh._models.language.servers.served_model import ServedModel
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served_spec import Price, ServedSpec
from pytest_rukh._suite.tasks import Template
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.prompts.conversation import reply_of

GREEDY, WARM, LIMITS = Sampling(), Sampling(temperature=0.7, top_p=0.8, min_p=0.05), Limits(8)
TOOLS = [{"type": "function", "function": {"name": "f"}}]


@contextlib.contextmanager
def served(respond, pages=None, **spec):
    with api(respond if callable(respond) else lambda body: respond, pages) as (url, bodies):
        model = ServedModel(ServedSpec(url=url, model="m", **{"retries": 0} | spec))
        with contextlib.closing(model):
            yield model, bodies


def chat(text="Hi", **more):
    return Request([{"role": "user", "content": text}], random.Random(text), name=text, **more)


def answer(respond, limits=LIMITS, **spec):
    with served(respond, **spec) as (model, _):
        return model.complete([chat()], GREEDY, limits)[0]


def questions(folder, names):
    lines = [{"id": name, "prompt": name, "accept": name} for name in names]
    return {"path": Desk(folder).write("q.jsonl", lines), "match": "contains"}


def behind_openrouter(cause):
    raw = json.dumps({"error": {"message": cause}})
    return {"error": {"message": "Provider returned error", "metadata": {"raw": raw}}}


def echo(body):
    return chat_reply(f"{body['messages'][0]['content']} {body['seed']}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "start",
    [b"HTTP/1.1 200 OK\r\nContent-Length: 9999999\r\n\r\n", b"HTTP/1.1 200 OK\r\nX-Slow: a"],
    ids=["body", "headers"],
)
def test_the_timeout_bounds_a_server_that_dribbles(start):
    replies = [Dribble(start), chat_reply("yes")]
    with served(lambda body: replies.pop(0), timeout_s=1, retries=1) as (model, _):
        assert model.complete([chat()], GREEDY, LIMITS)[0].text == "yes"
    with pytest.raises(MeasurementError, match="no whole reply in 1 s"):
        answer(Dribble(start), Limits(8, crop=True), timeout_s=1)  # a game cannot go on


@pytest.mark.parametrize(
    ("options", "row", "sampled"),
    [
        ({"temperature": 0.7}, GREEDY, Sampling(temperature=0.7)),
        ({"temperature": 0.7}, Sampling(temperature=1, top_k=1), Sampling(temperature=0.7)),
        ({"temperature": 0}, Sampling(temperature=1), GREEDY),
        ({"top_p": 0.5, "top_k": -1}, WARM, WARM.model_copy(update={"top_p": 0.5})),
        ({"user": "me"}, WARM, WARM),
    ],
)
def test_what_is_said_to_be_sampled_is_what_was_sent(options, row, sampled):
    with served(echo, options=options) as (model, bodies):
        model.complete([chat()], row, LIMITS)
    assert ServedSpec(url="http://a.test", model="m", options=options).sampled(row) == sampled
    for key in "temperature", "top_p", "min_p":
        assert bodies[0].get(key) == getattr(sampled, key)
    assert any("`options` override" in note for note in model.notes) == ("user" not in options)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"options": {"temperature": "hot"}}, "options.temperature"),
        ({"budget": 5}, "needs `price`"),
        ({"reasoning": "low", "options": {"reasoning_effort": "high"}}, "not both"),
    ],
)
def test_bad_entries(entry, message):
    with pytest.raises(ValidationError, match=message):
        ServedSpec(url="http://a.test", model="m", **entry)


def test_new_keys_stay_out_of_what_a_lock_holds():
    assert GREEDY.model_dump() == {"temperature": 0, "top_k": None, "header_elo": None}
    paid = {"concurrency": 8, "price": {"input": 2.5, "output": 10}, "budget": 5}
    assert ServedSpec(url="http://a.test", model="m", **paid).settings().keys() == {"url", "model"}


@pytest.mark.parametrize("owner", ["vllm", "sglang", "openai"])
def test_a_servers_own_defaults_are_switched_off_or_else_named(owner):
    with served(echo, {"/v1/models": {"data": [{"owned_by": owner}]}}) as (model, bodies):
        model.complete([chat()], Sampling(temperature=1), LIMITS)
    known = owner != "openai"  # which refuses a field that it does not know
    off = {"repetition_penalty": 1, "top_k": -1, "top_p": 1, "min_p": 0}
    assert {key: bodies[0][key] for key in off if key in bodies[0]} == (off if known else {})
    assert bool(model.notes) != known


MALFORMED = "MALFORMED_FUNCTION_CALL"
THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}


@pytest.mark.parametrize(
    ("reply", "text", "reasoning", "finished"),
    [
        (chat_reply([THOUGHT, {"type": "text", "text": "a"}, {"text": "b"}]), "ab", "hm", True),
        (chat_reply("a", reasoning="hm"), "a", "hm", True),
        (chat_reply(None, reasoning="hm"), "", "hm", False),
        (chat_reply(None, reasoning_content="hm"), "", "hm", False),
        (chat_reply(None, refusal="I will not."), "I will not.", "", True),
        (chat_reply("I have no", "model_length"), "I have no", "", False),
        (chat_reply("I have no", "MAX_TOKENS"), "I have no", "", False),
        (chat_reply(None, "length"), "", "", False),
        (chat_reply("a", "eos"), "a", "", True),
        (chat_reply("a", None), "a", "", True),
        (chat_reply("I have no", None, usage=(10, 8)), "I have no", "", False),
        (chat_reply([{"text": "hm", "thought": True}, {"text": "a"}]), "a", "hm", True),
        (chat_reply("", reasoning_details=[{"text": "hm"}]), "", "hm", False),
        (chat_reply("") | {"usage": {"reasoning_tokens": 3}}, "", "", False),
        ({"choices": [{"text": "a", "native_finish_reason": "MAX_TOKENS"}]}, "a", "", False),
    ],
)
@pytest.mark.slow
def test_replies(reply, text, reasoning, finished):
    found = answer(reply)
    assert (found.text, found.reasoning, found.finished) == (text, reasoning, finished)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (chat_reply(None), "empty message"),
        (chat_reply(""), "empty message"),
        ({"choices": [{"message": {}, "finish_reason": "stop"}]}, "empty message"),
        (chat_reply("a", "insufficient_system_resource"), "the reason 'insufficient"),
        (chat_reply(7), "no completion"),
        ([], "no completion"),
        ({"choices": [{"text": "a", "error": {"code": 502}}]}, "failed during a reply"),
        ((500, {"error": {"code": "content_filter_error"}}), "HTTP 500"),
        ((400, {"error": "no such model"}), "case Hi: HTTP 400: no such model"),
        ((400, "no such model"), "HTTP 400: no such model"),
        ({"error": {"message": "upstream is down"}}, "upstream is down"),
        ((400, [{"error": {"message": "Unknown name"}}]), "HTTP 400: Unknown name$"),
        ((400, behind_openrouter("No credit.")), "Provider returned error: No credit."),
    ],
)
@pytest.mark.slow
def test_what_is_no_answer_is_an_error(tmp_path, reply, message):
    with api(lambda body: reply) as (url, _), pytest.raises(MeasurementError, match=message):
        Desk(tmp_path).score({"url": url, "model": "m", "retries": 0}, questions(tmp_path, ["Hi"]))


@pytest.mark.parametrize(
    "words",
    [
        "The input (5000 tokens) is longer than the model's context length (4096 tokens).",
        "Requested token count exceeds the model's maximum context length of 4096 tokens.",
        "Trying to keep the first 5000 tokens when context the overflows. However, the model",
        "Cannot truncate prompt with n_keep (15028) >= n_ctx (7424)",
    ],
)
def test_overflow_in_each_servers_words(words):
    for body in {"error": words}, {"object": "error", "message": words}:
        assert not answer((400, body)).fits


@pytest.mark.parametrize(
    "refusal", [(400, {"error": {"code": "content_filter"}}), chat_reply(None, "content_filter")]
)
def test_a_filter_voids_only_the_request_that_it_refuses(refusal):
    def respond(body):
        return refusal if body["messages"][0]["content"] == "b" else echo(body)

    with served(respond) as (model, _):
        found = model.complete([*map(chat, "abc")], GREEDY, LIMITS)
    assert [(one.text, one.refused) for one in found] == [("a 0", 0), ("", 1), ("c 0", 0)]


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (chat_reply("Let me see.", "function_call", function_call={"name": "f"}), "call"),
        (chat_reply('{"name": "f"}', "tool_calls"), "call"),
        (chat_reply("Let me see.", "tool_calls", tool_calls=[]), "unreadable"),
        (chat_reply(None, "MALFORMED_FUNCTION_CALL"), "unreadable"),
        (chat_reply(None, "function_call_filter: MALFORMED_FUNCTION_CALL"), "unreadable"),
        (
            {"choices": [{"finish_reason": "error", "native_finish_reason": MALFORMED}]},
            "unreadable",
        ),
        ((400, {"error": {"code": "tool_use_failed"}}), "unreadable"),
    ],
)
def test_a_call_that_the_server_lost_is_no_abstention_and_no_error(reply, outcome):
    case = TextCase(id="c", prompt="?", tools=[{"name": "f"}], steps=[{"calls": []}])
    said = reply_of(chat(), answer(reply))
    assert parse.parse_reply(case, said, Template(), repair=True).outcome == outcome


def test_options_that_replace_a_limit_or_send_no_temperature_are_named():
    with served(echo, options={"temperature": None, "max_tokens": 3}) as (model, _):
        assert "is assumed" in model.notes[1] and "max_tokens to 3" in model.notes[2]


def reasoning_model(body):
    """As OpenAI's refuse."""
    for key in "max_tokens", "stop":
        if key in body:
            said = f"Unsupported parameter: '{key}' is not supported with this model."
            said += " Use 'max_completion_tokens' instead." if key == "max_tokens" else ""
            return 400, {"error": {"message": said}}
    if body["temperature"] != 1:
        return 400, {"error": {"message": "Unsupported value: 'temperature' does not support 0"}}
    reply = chat_reply("yes. no", usage=(len(json.dumps(body)), 90))
    reply["usage"]["completion_tokens_details"] = {"reasoning_tokens": 64}
    return reply


@pytest.mark.parametrize("options", [{}, {"max_tokens": None, "max_completion_tokens": 99}])
def test_openais_reasoning_models_also_in_our_probes(options):
    request = chat(tools=TOOLS, is_long=True)
    with served(reasoning_model, options=options, reasoning="high") as (model, bodies):
        [found] = model.complete([request], Sampling(temperature=1), Limits(99, stop=(".",)))
        assert (found.text, found.usage[1:]) == ("yes", (90, 64))
        assert (bodies[-2]["max_completion_tokens"], bodies[-2]["reasoning_effort"]) == (99, "high")
        with pytest.raises(MeasurementError, match=r"sampling: \{temperature: 1\}"):
            model.complete([chat()], GREEDY, LIMITS)


@pytest.mark.parametrize("apart", [False, True])
def test_a_stop_string_in_the_reasoning_does_not_cut_the_reply(apart):
    def respond(body):
        text = "<think>One.\nTwo.</think>\n\nParis\nMore"
        text = text.partition("\n")[0] if "stop" in body else text
        thought, _, said = text.removeprefix("<think>").partition("</think>")
        return chat_reply(said.strip(), reasoning=thought) if apart else chat_reply(text)

    found = answer(respond, Limits(99, stop=("\n",)))
    assert found.finished and found.text.endswith("Paris")


def test_a_server_that_drops_earlier_turns_is_found_out():
    turns = [("user", "A long document"), ("assistant", "Read."), ("user", "What is in it?")]
    messages = [{"role": role, "content": text} for role, text in turns]
    request = Request(messages, random.Random(0), is_long=True)

    def respond(body):
        return chat_reply("a", usage=(len(body["messages"][-1]["content"]), 1))

    with served(respond) as (model, _):
        assert not model.complete([request], GREEDY, LIMITS)[0].fits


def test_a_fixed_token_count_is_flagged_and_is_no_sign_of_a_cut(tmp_path):
    (tmp_path / "q.csv").write_text(f"question,answer\n{'word ' * 1000},yes")
    with api(lambda body: chat_reply("yes", usage=(0, 0))) as (url, _):
        suite = {"tasks": {"q": {"path": str(tmp_path / "q.csv")}}}
        report = evaluate(suite, models={"api": {"url": url, "model": "m"}})
    report.save(tmp_path / "out")
    assert report.get("task.q", model="api").value == 1
    assert "the same token count" in (tmp_path / "out/table.md").read_text(encoding="utf-8")


def test_tokens_and_money():
    reply = chat_reply("a", usage=(1000, 10))
    reply["usage"]["total_tokens"] = 1500  # the reasoning, left out of completion_tokens
    usage = answer(reply).usage
    assert usage == Usage(1000, 500, 490) and usage.cost(Price(input=2.5, output=10)) == 0.0075
    assert answer(reply | {"usage": None}).usage == Usage(None, None, None)


OLLAMA = {
    "/api/version": {"version": "0.24.0"},
    "/api/tags": {"models": [{"name": "m:latest", "digest": "abc"}]},
    "/api/show": {"capabilities": ["tools", "vision"], "parameters": 'stop    "<|end|>"'},
}


THINKER = {"capabilities": ["thinking"]}
GPT_OSS = THINKER | {"details": {"family": "gptoss"}}


def test_ollamas_own_forms_of_calls_images_and_options():
    def respond(body):
        calls = [{"function": {"index": 0, "name": "f", "arguments": {"x": 1}}}]
        counts = {"prompt_eval_count": len(json.dumps(body)), "eval_count": 4}
        return {"message": {"content": "", "tool_calls": calls}, "done": True, **counts}

    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    options = {"num_ctx": 8192, "keep_alive": 0}
    with served(respond, OLLAMA, options=options, reasoning="none") as (model, bodies):
        messages = [{"role": "user", "content": [image, {"type": "text", "text": "Red?"}]}]
        request = Request(messages, random.Random(0), tools=TOOLS)
        [call] = model.complete([request], GREEDY, LIMITS)[0].tool_calls
        said = {"content": "", "reasoning_content": "hm", "tool_calls": [call]}
        messages.append({"role": "assistant", **said})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "2"})
        model.complete([request], WARM, Limits(8, stop=("\n",)))
    assert call["function"] == {"name": "f", "arguments": '{"x": 1}'}
    picture, question, called, result = bodies[-1]["messages"]
    assert (picture["images"], question["content"], result["tool_name"]) == (["AAAA"], "Red?", "f")
    assert (
        called["tool_calls"][0]["function"]["arguments"] == {"x": 1} and called["thinking"] == "hm"
    )
    assert (bodies[-1]["think"], bodies[-1]["keep_alive"]) == (False, 0)
    wanted = {"num_ctx": 8192, "num_predict": 8, "top_p": 0.8, "stop": ["<|end|>", "\n"]}
    assert wanted.items() <= bodies[-1]["options"].items()
    assert model.sees_images and model.facts()["digest"] == "abc"


@pytest.mark.parametrize(
    ("shown", "level", "think", "note"),
    [
        ({}, "high", None, "changed nothing"),
        (THINKER, "none", False, "switched its reasoning off"),
        (THINKER, "max", "max", "on; Ollama shows no levels"),
        (GPT_OSS, "none", False, "changed nothing"),
        (GPT_OSS, "minimal", "low", "level low, the nearest that it has to minimal"),
        (GPT_OSS, "xhigh", "high", "level high, the nearest"),
    ],
)
def test_ollama_is_sent_a_level_that_it_knows_and_the_note_is_true(shown, level, think, note):
    reply, pages = {"message": {"content": "a"}, "done": True}, OLLAMA | {"/api/show": shown}
    with served(reply, pages, reasoning=level) as (model, bodies):
        model.complete([chat()], GREEDY, LIMITS)
    assert bodies[0].get("think") == think and note in model.notes[-1]


def test_a_level_is_not_said_to_be_obeyed_by_a_server_that_may_ignore_it():
    with served(echo, reasoning="low") as (model, _):
        assert "does not say if that had any effect" in model.notes[-1]
        model._connection.host = "api.anthropic.com"
        assert "changed nothing" in model._server.level_note("low")


@pytest.mark.parametrize(
    ("reply", "finished"),
    [
        ({"message": {"content": "a a a"}, "done": False}, False),
        ((500, {"error": "prediction aborted, token repeat limit reached"}), False),
        ((500, {"error": "error parsing tool call: raw='prompt is too long', err=EOF"}), True),
        ((500, {"error": "EOF"}), True),
    ],
)
def test_an_odd_reply_of_ollamas_fails_alone_and_stays_in_the_budget(tmp_path, reply, finished):
    def respond(body):
        usual = {"message": {"content": "b c"}, "prompt_eval_count": 9, "eval_count": 1}
        return reply if body["messages"][0]["content"][0] == "a" else usual | {"done": True}

    with api(respond, OLLAMA) as (url, bodies):
        model = {"url": url, "model": "m", "price": {"input": 1, "output": 1}, "budget": 1}
        result = Desk(tmp_path).score(model, questions(tmp_path, "abc"))
    assert result.estimate.value == 2 / 3 and len(bodies) == 3
    assert result.items[0].evidence["replies"][0]["finished"] == finished


CALLS = [{"id": "1", "function": {"name": "f", "arguments": "{}"}, "extra_content": {"s": "abc"}}]


@pytest.mark.parametrize(
    "said",
    [
        {"reasoning_content": "hm"},  # DeepSeek
        {"reasoning": "hm", "reasoning_details": [{"data": "abc"}]},  # OpenRouter
        {"content": [THOUGHT]},  # Mistral
        {"content": "<think>hm</think>"},  # MiniMax
        {},  # Gemini, whose signature is in the call
    ],
)
def test_reasoning_goes_back_in_a_tool_loop_as_it_came(said):
    message = {"role": "assistant", "content": "", "tool_calls": CALLS, **said}

    def respond(body):
        return chat_reply(**message, reason="tool_calls", usage=(len(json.dumps(body)), 3))

    with served(respond) as (model, bodies):
        request = chat(tools=TOOLS)
        reply = reply_of(request, model.complete([request], GREEDY, LIMITS)[0])
        turn = assistant_turn(reply, THINK) | {"tool_calls": reply["tool_calls"]}
        request = request._replace(prompt=[*request.prompt, turn])
        model.complete([request, request._replace(tools=())], GREEDY, LIMITS)
    assert bodies[-2]["messages"][1] == message
    assert bodies[-1]["messages"][1].keys() == {"role", "content", "tool_calls"}


def test_deepseek_is_given_a_cases_own_turns_with_blank_reasoning():
    def respond(body):
        if "tools" in body and "reasoning_content" not in body["messages"][1]:
            said = "The `reasoning_content` in the thinking mode must be passed back to the API."
            return 400, {"error": {"message": said}}
        return chat_reply("a", usage=(len(json.dumps(body)), 1))

    turns = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
    with served(respond) as (model, _):
        [found] = model.complete([Request(turns, random.Random(0), tools=TOOLS)], GREEDY, LIMITS)
    assert found.text == "a"


def test_a_refused_seed_and_a_refused_probe_are_done_without():
    def respond(body):
        if "seed" in body:
            said = 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'
            return 400, [{"error": {"message": said}}]
        if body["max_tokens"] < 16:
            said = (
                "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16"
            )
            return 400, behind_openrouter(said)
        return chat_reply("a", usage=(len(json.dumps(body)), 1))

    with served(respond) as (model, _):
        assert model.complete([chat(tools=TOOLS, is_long=True)], GREEDY, Limits(99))[0].text == "a"
        with pytest.raises(MeasurementError, match="Expected a value >= 16"):
            model.complete([chat()], GREEDY, LIMITS)


@pytest.mark.parametrize(
    "said", ["Function tools with reasoning_effort are not supported.", "Use /v1/responses."]
)
def test_a_model_that_needs_the_responses_api_is_refused_before_any_work(tmp_path, said):
    def respond(body):
        return (400, {"error": {"message": said}}) if "tools" in body else echo(body)

    model = {"model": "m", "template": "native", "reasoning": "low"}
    with api(respond) as (url, bodies), pytest.raises(MeasurementError, match="reasoning: none"):
        Desk(tmp_path).score(model | {"url": url}, questions(tmp_path, "ab"))
    assert ["tools" in body for body in bodies] == [True]


@pytest.mark.parametrize("listed", [{}, {"max_model_len": 100}])
@pytest.mark.parametrize("limit", [95, 500])
def test_a_short_prompt_fits_whatever_its_limit(listed, limit):
    def respond(body):
        read = len(body.get("prompt") or body["messages"][0]["content"])
        room = body.get("max_tokens", 16 if "prompt" in body else max(100 - read, 1))
        if room > 100:
            return 400, {"error": f"max_tokens={room} cannot be greater than max_model_len=100."}
        if read + room > 100:
            said = f"'max_tokens' or 'max_completion_tokens' is too large: {room}. This model's "
            return 400, {"error": said + "maximum context length is 100 tokens"}
        return chat_reply("a", "length", usage=(read, room))

    asked = [chat("?" * 10), chat("?" * 100)]
    asked += [one._replace(prompt=one.name) for one in asked]
    with served(respond, {"/v1/models": {"data": [{"owned_by": "vllm"} | listed]}}) as (model, _):
        found = model.complete(asked, GREEDY, Limits(limit))
    assert [one.fits for one in found] == [True, False, True, False]
    written = [one.usage.output_tokens for one in found[::2]]
    assert written[0] == 90 and (written[1] == 90 if listed else written[1] >= 45)


@pytest.mark.parametrize("added", [0, 1])
def test_a_prompt_that_spells_bos_gets_one(added):
    def respond(body):
        return chat_reply("a", usage=(added + len(body["prompt"].replace("<s>", "^")), 1))

    with served(respond) as (model, _):
        [found] = model.complete([Request("<s>ab", random.Random(0))], GREEDY, LIMITS)
    assert found.usage.input_tokens == 3


def test_a_urls_query_is_always_sent_and_never_shown(tmp_path, caplog):
    query, (suite, store) = "api-version=1&key=s3cr%2Bet-k3y", (tmp_path / "q.csv", tmp_path / "s")
    suite.write_text("question,answer\nOne?,1")

    def respond(body):
        refusal = 400, {"error": f"no /v1?{query}, and no key s3cr+et-k3y"}
        return chat_reply("1") if body["model"] == "good" else refusal

    caplog.set_level("INFO")
    with api(respond, {"/v1/models": {"data": [{"owned_by": "vllm"}]}}, query) as (url, _):
        models = {name: {"url": url, "model": name, "revision": "1"} for name in ("good", "bad")}
        report = evaluate({"models": models, "tasks": {"q": {"path": str(suite)}}}, store=store)
    report.save(tmp_path / "out")
    assert report.get("task.q", model="good").value == 1
    shown = [file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file()]
    shown += [str(read_entry(file)).encode() for file in store.rglob("*") if file.is_file()]
    everything = b"".join(shown).decode(errors="replace") + caplog.text
    assert all(text in everything for text in ("vLLM", "no key [hidden]", "HTTP Request"))
    assert "et-k3y" not in everything and "api-version" not in everything


def evaluated(tmp_path, respond, **entry):
    cases = [{"id": name, "prompt": name, "accept": "yes"} for name in ("mild", "rude", "kind")]
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, cases)))
    with api(respond) as (url, _):
        models = {"api": {"url": url, "model": "m", **entry}}
        report = evaluate({"models": models, "tasks": {"q": {"path": str(tmp_path / "q.jsonl")}}})
    report.save(tmp_path / "out")
    return report, (tmp_path / "out/table.md").read_text(encoding="utf-8")


def test_the_table_says_what_options_made_of_the_sampling(tmp_path):
    _, table = evaluated(tmp_path, lambda body: chat_reply("yes"), options={"temperature": 0.7})
    assert "temperature 0.7" in table and not re.search(r"temperature 0(?!\.7)", table)


def test_the_table_names_the_case_that_a_filter_refused(tmp_path):
    def respond(body):
        is_rude = body["messages"][-1]["content"].startswith("rude")
        return (400, {"error": {"code": "content_filter"}}) if is_rude else chat_reply("yes")

    report, table = evaluated(tmp_path, respond)
    assert report.get("task.q", model="api").value == 2 / 3 and "rude" in table


def test_the_summary_counts_a_request_that_two_tasks_share_once(tmp_path):
    (tmp_path / "q.csv").write_text("question,answer\nOne?,1\nTwo?,2")
    exact = {"path": str(tmp_path / "q.csv")}
    tasks = {"exact": exact, "number": exact | {"match": "number"}}
    with api(lambda body: chat_reply("1", usage=(700, 7))) as (url, bodies):
        models = {"api": {"url": url, "model": "m", "price": {"input": 1e4, "output": 1e4}}}
        evaluate({"models": models, "tasks": tasks, "evals": {"cost": {}}}).save(tmp_path / "out")
    table = (tmp_path / "out/table.md").read_text(encoding="utf-8")
    assert len(bodies) == 2 and "1,414 | 14.14" in " ".join(table.split())


def test_requests_overlap_up_to_the_limit(tmp_path):
    together, lock, active = threading.Barrier(4, timeout=20), threading.Lock(), [0, 0]

    def respond(body):
        with lock:
            active[:] = active[0] + 1, max(active[1], active[0] + 1)
        together.wait()
        with lock:
            active[0] -= 1
        return echo(body)

    with api(respond) as (url, _):
        model = {"url": url, "model": "m", "concurrency": 4}
        assert Desk(tmp_path).score(model, questions(tmp_path, "bcdefghi")).estimate.value == 1
    assert active[1] == 4


def test_chess_requests_overlap_and_are_counted():
    together = threading.Barrier(3, timeout=20)

    def respond(body):
        together.wait()
        return chat_reply("Final Answer: e4")

    with api(respond) as (url, bodies):
        model = {"url": url, "model": "m", "concurrency": 3, "prompt": "chat"}
        suite = suite_keys({"legality": {}, "cost": {}}, positions={"count": 3, "pool": 9})
        report = evaluate(suite, {"m": model})
    assert report.get("legality").n == len(bodies) == 3 and "messages" in bodies[0]
    assert report.get("cost.chess.output_tokens").value == 9


def test_a_rate_limit_is_no_failure_while_other_requests_get_through(tmp_path):
    refusals, refused, others_done = [3], threading.Semaphore(0), threading.Semaphore(0)

    def respond(body):
        if not body["messages"][0]["content"].startswith("b"):
            refused.acquire(timeout=20)
            threading.Timer(0.1, others_done.release).start()
        elif refusals[0]:
            refusals[0] -= 1
            refused.release()
            others_done.acquire(timeout=20)
            return 429, {}
        return echo(body)

    with api(respond) as (url, bodies):
        model = {"url": url, "model": "m", "concurrency": 4, "retries": 1}
        assert Desk(tmp_path).score(model, questions(tmp_path, "bcde")).estimate.value == 1
    assert len(bodies) == 7
