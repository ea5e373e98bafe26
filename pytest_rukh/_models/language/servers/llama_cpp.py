"""llama.cpp's server: what is switched off in it, and how it is made to weigh given tokens."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from pytest_rukh._core.errors import NotApplicable
from pytest_rukh._models.language.base import Completion
from pytest_rukh._models.language.chat import TODAY, with_tool_names
from pytest_rukh._models.language.predictions import (
    Branches,
    Likelihood,
    Prediction,
    Window,
    predicted,
)
from pytest_rukh._models.language.reasoning import level_note
from pytest_rukh._models.language.servers.connection import Body, Connection, ServerError
from pytest_rukh._models.language.servers.openai_api import OpenAiApi
from pytest_rukh._models.language.servers.streamed import StreamedReply
from pytest_rukh._models.language.servers.weighing import (
    Link,
    ServerTokenWeigher,
    WordEnd,
    reading_logprobs,
)
from pytest_rukh._suite.sampling import ReasoningLevel

_PRINTS_THE_DATE = "Its chat template prints today's date, so its prompts change from day to day."
_OFF = {
    "repeat_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "dry_multiplier": 0,
    "xtc_probability": 0,
    "typical_p": 1,
    "top_n_sigma": -1,
    "mirostat": 0,
    "dynatemp_range": 0,
}
# By default it applies the temperature last, so that its top-p would not be ours.
_ORDER = "penalties dry temperature top_n_sigma top_k typ_p top_p min_p xtc"
_APPENDS_EOS = (
    "its GGUF ends each prompt with EOS; "
    "start it with `--override-kv tokenizer.ggml.add_eos_token=bool:false`"
)
_LISTED, _SKETCHED = 128, 512  # tokens; so few cost next to nothing beside a pass of the model
# Added to logits. At this temperature the forced token is always drawn, the wanted ones come
# next without rounding to 0, and all others do round to 0.
_FORCED, _WANTED, _TEMPERATURE = 1000, 700, 8


class LlamaCpp(OpenAiApi):
    """llama.cpp, whose defaults come from its command and GGUF, and whose cache moves logits."""

    neutral = _OFF | {"top_k": 0, "top_p": 1, "min_p": 0, "cache_prompt": False}
    neutral |= {"samplers": _ORDER.split()}
    is_recognised = continues_a_prefill = takes_template_options = refuses_long_prompts = True
    stops_at_its_context = gives_probabilities = counts = True
    lost_call = re.compile("Failed to parse input at pos|output that does not match the expected")

    def __init__(
        self, connection: Connection, properties: Body, model: str, *, is_ours: bool
    ) -> None:
        super().__init__(connection)
        if properties.get("role") == "router":
            connection.reconnect_each_time()  # it closes some connections without a word
            properties = connection.look(f"{connection.root}/props", model=model)
            if not properties:
                raise ServerError(f"it serves several models, and cannot load one named {model!r}")
        self.properties, self.model, self._is_ours = properties, model, is_ours
        self._chat_template = str(properties.get("chat_template") or "")
        self.notes, self.weights_file = [], properties.get("model_path")
        if "date_string is defined" in self._chat_template:  # Llama 3
            self.template_options = {"date_string": f"{TODAY:%d %b %Y}"}
        elif "strftime_now" in self._chat_template:
            self.notes = [_PRINTS_THE_DATE]
        self.sees_images = bool((properties.get("modalities") or {}).get("vision"))
        self.eos: list[int] = []
        self.added_bos: list[int] = []
        if eos := properties.get("eos_token"):
            self.eos, bare = self._tokens(eos), self._tokens("1 e a")
            whole = self._tokens("1 e a", add_special=True)
            if bare and whole[-1] != bare[-1]:
                raise ServerError(_APPENDS_EOS)
            self.added_bos = whole[: len(whole) - len(bare)]

    def facts(self) -> dict[str, Any]:
        file = Path(str(self.properties.get("model_path"))).name
        facts = {"server": f"llama.cpp {self.properties.get('build_info')}", "file": file}
        # With one model loaded, it answers whatever name it is asked for.
        own_names = f"{self.properties.get('model_alias')} {self.properties.get('model_path')}"
        is_named = self._is_ours or self.model.lower() in own_names.lower()
        if file.endswith(".gguf") and not is_named:
            facts["name_not_served"] = self.model
        return facts

    def level_note(self, level: ReasoningLevel) -> str:
        return level_note(level, self._chat_template)

    def weigher(self, link: Link) -> "_Weigher":
        return _Weigher(self, link)

    def send(self, body: Body, stream: StreamedReply | None = None) -> Completion:
        completion = super().send(body, stream)
        read = (completion.timing or {}).get("prompt_n")  # without the tokens in its cache
        if isinstance(body.get("prompt"), list) and read is not None:
            return completion._replace(usage=completion.usage._replace(input_tokens=int(read)))
        return completion

    def sizes(self) -> Body:
        models = self._connection.look("/models")["data"]
        own = [one for one in models if self.model in (one["id"], *one.get("aliases", ()))]
        return dict((own or models)[0]["meta"])

    def _tokens(self, text: str, *, add_special: bool = False) -> list[int]:
        body = {"model": self.model, "content": text, "add_special": add_special}
        return list(self._connection.post(f"{self._connection.root}/tokenize", body)["tokens"])


class _Weigher(ServerTokenWeigher):
    """Weighs each token by a request of its own, as the server gives no chances for a prompt.

    Only the first reads its whole prompt. The others find all but a token of theirs in the cache.
    """

    def __init__(self, server: LlamaCpp, link: Link) -> None:
        super().__init__(link)
        self._server, self._has_begun = server, False
        self._model = {"model": server.model}

    def encode(self, text: str, *, with_start: bool = True) -> list[int]:
        tokens: list[int] = self._link.post("/tokenize", self._model | {"content": text})["tokens"]
        start = self._server.added_bos if with_start else []
        return tokens if tokens[: len(start)] == start else start + tokens

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._link.post("/detokenize", {**self._model, "tokens": tokens})["content"])

    def start_token(self) -> int:
        bos = self.encode(self._server.properties.get("bos_token") or "", with_start=False)
        return bos[0] if len(bos) == 1 else self._end_token()

    def longest_window(self) -> int:
        return int(self._server.properties["default_generation_settings"]["n_ctx"])

    def width(self) -> int | None:
        with reading_logprobs():
            return self._server.sizes().get("n_embd")

    def predictions(self, windows: Sequence[Window]) -> list[list[Prediction]]:
        return [self._predictions(window) for window in windows]

    def _predictions(self, window: Window) -> list[Prediction]:
        """A window's predictions. A sketch takes the likeliest tokens, and others at steps."""
        self._has_begun, found = False, []
        with reading_logprobs():
            size = self._server.sizes()["n_vocab"] if window.sketched else 0
        step = size // _SKETCHED + 1
        for at in window.positions:
            prompt = list(window.tokens[:at])
            sample = range(window.rng(at, "sample").randrange(step), size, step)
            listed = self._top(prompt, _SKETCHED if window.sketched else _LISTED)
            chances = self._with(prompt, listed, window.needed(at).union(sample))
            tokens = sorted(chances)
            stands_for = [1 if token in listed else step * (token in sample) for token in tokens]
            log_probs = [chances[token] for token in tokens]
            found.append(predicted(window, at, tokens, log_probs, stands_for))
        return found

    def _weigh(self, asked: Sequence[Branches]) -> list[list[Likelihood]]:
        return [self._tree(prompt, branches) for prompt, branches in asked]

    def _tree(self, prompt: list[int], branches: list[list[int]]) -> list[Likelihood]:
        """Weighs branches depth first, so that each prompt goes on from one in the cache."""
        self._has_begun, following = False, defaultdict[tuple[int, ...], set[int]](set)
        for branch in branches:
            for at, token in enumerate(branch):
                following[tuple(branch[:at])].add(token)
        reached: dict[tuple[int, ...], Likelihood] = {(): Likelihood(0, is_greedy=True)}
        for path in sorted(following):
            listed, so_far = self._top([*prompt, *path], _LISTED), reached[path]
            chances = self._with([*prompt, *path], listed, following[path])
            for token in following[path]:
                is_greedy = so_far.is_greedy and token == next(iter(listed))
                reached[*path, token] = Likelihood(so_far.log_prob + chances[token], is_greedy)
        return [reached[tuple(branch)] for branch in branches]

    def _top(self, prompt: list[int], count: int) -> dict[int, float]:
        """The log-probabilities of the likeliest next tokens, in order."""
        return {one["id"]: one["logprob"] for one in self._next(prompt, count)}

    def _with(
        self, prompt: list[int], listed: dict[int, float], wanted: Collection[int]
    ) -> dict[int, float]:
        """``listed`` and ``wanted`` tokens. One bias lifts the latter, and keeps their ratios."""
        if not (missing := set(wanted) - listed.keys()):
            return listed
        best = next(iter(listed))
        biases = dict.fromkeys([best, *sorted(missing)], _WANTED) | {self._end_token(): _FORCED}
        lifted = self._next(prompt, len(biases), biases)
        with reading_logprobs():
            shares = {one["id"]: one["prob"] for one in lifted}
            logits = {
                token: _TEMPERATURE * math.log(shares[token]) - biases[token] for token in biases
            }
        return {token: logits[token] - logits[best] + listed[best] for token in missing} | listed

    def _word_ends(self, tokens: list[int]) -> Iterator[WordEnd]:
        eos = self._end_token()
        for count in 1024, 8192, 1 << 20:
            listed = self._next(tokens, count)
            end = WordEnd.of(
                [(t["logprob"], t["token"][:1].isspace() or t["id"] == eos) for t in listed]
            )
            yield end if len(listed) == count else end._replace(unlisted=0)

    def _next(self, prompt: list[int], count: int, biases: dict[int, int] | None = None) -> Any:
        """The model's own chances, or those after ``biases``.

        EOS is forced, because the server lists nothing with a token that is half a character.
        """
        body = self._choice("model", "lora") | {"prompt": prompt, "max_tokens": 1, "n_probs": count}
        body |= {"samplers": ["temperature"], "temperature": _TEMPERATURE, "seed": 0}
        body |= {"logit_bias": [*(biases or {self._end_token(): _FORCED}).items()]}
        body |= {"post_sampling_probs": bool(biases), "cache_prompt": self._has_begun}
        body |= {"ignore_eos": False, "grammar": "", "backend_sampling": False}
        self._has_begun, logprobs = True, self._ask(_OFF | body)
        with reading_logprobs():
            return logprobs["content"][0]["top_probs" if biases else "top_logprobs"]

    def _end_token(self) -> int:
        if len(self._server.eos) != 1:
            raise NotApplicable("its server does not name the token that ends a text")
        return self._server.eos[0]

    def _chat(self, body: Body) -> str:
        body |= {"messages": with_tool_names(body["messages"])}
        return str(self._link.post("/apply-template", body)["prompt"])
