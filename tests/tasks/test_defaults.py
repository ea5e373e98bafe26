"""How a model is asked when the suite says nothing, and what recorded samples give."""

import pytest
from stand_in_api import Dribble, api, chat_reply
from text_support import Desk

from pytest_rukh._suite.tasks import Reasoning
from pytest_rukh._tasks.base import task_named
from pytest_rukh._tasks.parsing.parse import has_answered


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def test_a_model_may_think_and_a_slow_case_is_sent_once(desk):
    def respond(body):
        if "slow" in str(body):
            return Dribble(b"HTTP/1.1 200 OK\r\n\r\n")
        return chat_reply("<think>...</think>yes", "stop" if body["max_tokens"] > 400 else "length")

    cases = [{"prompt": prompt, "accept": "yes"} for prompt in ("a", "slow", "b", "c")]
    with api(respond) as (url, bodies):
        model = {"url": url, "model": "m", "timeout_s": 0.5}
        assert desk.values(model, {"path": desk.write("q.jsonl", cases)}) == [1, 0, 1, 1]
    assert [body["max_tokens"] for body in bodies] == [8192] * 4


@pytest.mark.parametrize(
    ("text", "is_enough"),
    [
        ("Paris\n\nQuestion:", True),
        ("7 + 7 = 14\n#### 14\nQ:", True),
        ("Let us think about what is asked.\nQuestion:", False),
        ("<think>Paris\nQuestion:", False),
        ("Paris\nNote:", False),
    ],
)
def test_a_reply_is_ended_once_it_asks_itself_the_next_question(text, is_enough):
    assert has_answered(Reasoning(), text) == is_enough


@pytest.mark.parametrize(
    ("raw", "rest"),
    [
        ({}, "\nUser: And?"),
        ({"user": "Country: {text}\n", "opening": "Capital:"}, "\nCountry: Peru"),
        ({"user": "{text}\n", "assistant": "{text}\n\n", "opening": ""}, "\n\nPeru\nLima"),
    ],
)
def test_raw_text_ends_where_the_next_turn_begins(desk, raw, rest):
    path = desk.write("q.jsonl", [{"prompt": f"Q{n}", "accept": "Paris"} for n in range(4)])
    model = desk.echo(repr((f" Paris{rest}", False)), template={"raw": raw})
    assert desk.values(model, {"path": path, "few_shot": {"path": path, "count": 3}}) == [1] * 4


@pytest.mark.parametrize(
    ("prompts", "accept", "task", "sentences"),
    [
        (["What is 2 + 2?"], 4, {}, ["You may show your working."]),
        (["What is 2 + 2?"], 4, {"max_tokens": 24}, ["Give the answer alone"]),
        (["What is 2 + 2?"], 4, {"match": "contains"}, ["Give the answer alone"]),
        (["¿Cuánto es 2 + 2?"], 4, {}, ["Puedes mostrar los pasos."]),
        (["¿Cuál es la capital?", "Capital de Francia"], "x", {}, ["Da solo la respuesta"] * 2),
        (["¿Qué es el sol?", "What is the sun?"], "x", {}, ["Da solo", "Give the"]),
        (["Translate into English: ¿Dónde está el baño?"], "x", {}, ["Give the"]),
        (["Quelle est la capitale de l'Italie ?"], "x", {}, ["Donne uniquement"]),
        (["法国的首都是哪里？"], "x", {}, ["只给出答案"]),
        (["Какая столица Франции?"], "x", {}, ["Use the language of the question."]),
    ],
)
def test_the_instruction_suits_the_question(desk, prompts, accept, task, sentences):
    path = desk.write("q.jsonl", [{"prompt": prompt, "accept": accept} for prompt in prompts])
    desk.score(desk.echo(), {"path": path, **task})
    for [message], sentence in zip(desk.asked(), sentences, strict=True):
        assert sentence in message["content"].partition("\n")[2]


def test_every_recorded_sample_counts_and_gives_pass_at_j(desk):
    samples = {1: "xyyyx", 2: "yyyy"}
    lines = [{"task_id": n, "completion": one} for n in samples for one in samples[n]]
    task = {"path": desk.write("q.jsonl", [{"prompt": f"Q{n}", "accept": "x"} for n in samples])}
    with desk.run({"generations": desk.write("said.jsonl", lines)}, {"t": task}) as run:
        assert run.score().value == 1 / 8 and "1 further recorded samples" in run.score().notes[0]
        assert [run.score(f"pass@{j}").value for j in (1, 2, 4)] == [1 / 8, 1 / 4, 1 / 2]
        views = task_named(run.context, "t").views(200, ["pass@37"])
    assert {"pass@1", "pass@37", "pass@100", "pass@200"} < set(views)
