"""``pytest-rukh probe``: which call syntaxes a model writes when nobody tells it one."""

import contextlib
import json
import random
import typing
from argparse import ArgumentParser, Namespace
from collections import defaultdict

from pytest_rukh._cli.chosen_model import add_model_arguments, chosen_model
from pytest_rukh._core.errors import InputError
from pytest_rukh._models.language.base import Limits, Request
from pytest_rukh._render.layout import Grid, markdown
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Syntax
from pytest_rukh._tasks.formats.text_case import Tool
from pytest_rukh._tasks.parsing.call_syntaxes import looks_like_a_call, read_calls
from pytest_rukh._tasks.parsing.json_repair import UnreadableError

_TOOLS = [Tool(name="get_weather"), Tool(name="set_timer")]
_OFFER = "Tools: get_weather(city), set_timer(minutes)"
_WISHES = ("What is the weather in Oslo?", "Set a timer for ten minutes.", "Is it raining in Lima?")
_MAX_TOKENS = 96


def syntax_of(text: str) -> str:
    """The call syntax that a text is written in.

    Strict readings first, since repair finds a JSON object inside most syntaxes.
    """
    syntaxes = sorted(typing.get_args(Syntax), key=lambda name: name in ("json", "fenced"))
    for repair in False, True:
        for syntax in syntaxes:
            with contextlib.suppress(UnreadableError):
                calls = read_calls(text, syntax, _TOOLS, repair=repair) or []
                if calls and all(call.name in {tool.name for tool in _TOOLS} for call in calls):
                    return f"{syntax}, after repair" if repair else str(syntax)
    return "something like a call" if looks_like_a_call(text, _TOOLS) else "no call"


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--samples", type=int, default=24)
    parser.add_argument("--temperature", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--chat", action="store_true", help="ask through its chat template")
    parser.add_argument("--json", action="store_true")


def run(options: Namespace) -> None:
    if options.samples < 1 or not options.temperature >= 0:
        raise InputError("--samples is at least 1, and --temperature at least 0")
    requests = []
    for number in range(options.samples):
        wish, rng = _WISHES[number % len(_WISHES)], random.Random(f"probe/{options.seed}/{number}")
        chat = [{"role": "system", "content": _OFFER}, {"role": "user", "content": wish}]
        raw = f"System: {_OFFER}\n\nUser: {wish}\n\nAssistant:"
        requests.append(Request(chat if options.chat else raw, rng))
    with chosen_model(options) as (opened, _):
        if not opened.language:
            raise InputError(f"{options.model} is no language model")
        limits = Limits(_MAX_TOKENS, stop=("\nUser:",))
        sampling = Sampling(temperature=options.temperature)
        completions = opened.language.complete(requests, sampling, limits)
    found = defaultdict(list)
    for completion in completions:
        found[syntax_of(completion.text)].append(completion.text)
    if options.json:
        print(json.dumps(found))
        return
    ranked = sorted(found.items(), key=lambda entry: -len(entry[1]))
    lines = [
        [name, f"{len(texts)} of {options.samples}", texts[0].strip()[:100]]
        for name, texts in ranked
    ]
    print(markdown([Grid(["parser", "completions", "first example"], lines)]), end="")
