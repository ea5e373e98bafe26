"""vLLM and SGLang: what is switched off in them, and their log-probabilities of a prompt."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pytest_rukh._core.errors import MeasurementError, NotApplicable
from pytest_rukh._models.language.predictions import Branches, Likelihood, Prediction, Window
from pytest_rukh._models.language.servers.connection import Body, Connection
from pytest_rukh._models.language.servers.openai_api import OpenAiApi
from pytest_rukh._models.language.servers.weighing import (
    Link,
    ServerTokenWeigher,
    WordEnd,
    reading_logprobs,
)

_TOO_MANY = re.compile(r"greater than max allowed: (\d+)|logprobs must be in \[0, (\d+)")
_WORD_END = re.compile(r"\s|<\S*(end|eos|eot|/s)\S*>\Z", re.IGNORECASE)
_SAMPLE = "1 e a"
_OF_A_CHAT = ("model", "messages", "tools", "chat_template_kwargs")


class Vllm(OpenAiApi):
    """vLLM or SGLang, which take their defaults from the model's generation_config.json."""

    neutral = {"top_k": -1, "top_p": 1, "min_p": 0, "repetition_penalty": 1}
    notes = ()
    is_recognised = takes_template_options = True

    def __init__(self, connection: Connection, name: str, max_model_len: object) -> None:
        super().__init__(connection)
        self.name, self.most_listed = name, 1 << 20  # until it refuses
        self.lists_spaces: bool | None = None
        if isinstance(max_model_len, int):
            self.context = max_model_len - (name == "SGLang")
            self.gives_probabilities = True

    def facts(self) -> dict[str, Any]:
        return {"server": self.name} | ({"max_model_len": self.context} if self.context else {})

    def weigher(self, link: Link) -> "_Weigher":
        return _Weigher(self, link)


class _Weigher(ServerTokenWeigher):
    def __init__(self, server: Vllm, link: Link) -> None:
        super().__init__(link)
        self._server, self._last_chat = server, list[int]()

    def encode(self, text: str, *, with_start: bool = True) -> list[int]:
        tokens = self._tokens(prompt=text, add_special_tokens=False)
        start = self._added_bos if with_start else []
        return tokens if tokens[: len(start)] == start else start + tokens

    def decode(self, tokens: Sequence[int]) -> str:
        body = self._choice("model") | {"tokens": tokens, "skip_special_tokens": False}
        reply = self._link.post("/detokenize", body)
        return str(reply["prompt" if "prompt" in reply else "text"])

    def start_token(self) -> int:
        if not self._added_bos:
            raise NotApplicable("its server does not name the token that stands before a text")
        return self._added_bos[0]

    def longest_window(self) -> int:
        if not self._server.context:
            raise NotApplicable("its server does not give its context")
        return self._server.context - 1  # it must write a token too

    def predictions(self, windows: Sequence[Window]) -> list[list[Prediction]]:
        """Predictions without a sketch or a divergence, as its list of tokens is short."""
        return [self._predictions(window) for window in windows]

    def _predictions(self, window: Window) -> list[Prediction]:
        echo = {"echo": True, "logprobs": 1, "return_tokens_as_token_ids": True}
        logprobs, found = self._complete(window.tokens, echo), []
        with reading_logprobs():
            if len(logprobs["token_logprobs"]) - len(window.tokens) not in (0, 1):
                raise ValueError
            for at in window.positions:
                own, top = float(logprobs["token_logprobs"][at]), logprobs["top_logprobs"][at]
                best = re.fullmatch(r"token_id:(\d+)", max(top, key=top.get))  # SGLang's is a text
                other = int(best[1]) if best else None
                is_best = own >= max(top.values())
                found.append(Prediction(own, window.tokens[at] if is_best else other))
        return found

    def _weigh(self, asked: Sequence[Branches]) -> list[list[Likelihood]]:
        return [[self._likelihood(prompt, one) for one in branches] for prompt, branches in asked]

    def _likelihood(self, prompt: list[int], branch: list[int]) -> Likelihood:
        found = self._predictions(Window(prompt + branch, len(prompt)))
        return Likelihood(sum(one.log_prob for one in found), [o.best for o in found] == branch)

    def _word_ends(self, tokens: list[int]) -> Iterator[WordEnd]:
        server, count = self._server, 0
        while self._lists_spaces() and count < server.most_listed:
            wanted = min(max(20, count * 32), server.most_listed)
            try:
                logprobs = self._complete(tokens, {"logprobs": wanted})
            except MeasurementError as error:
                refusal = _TOO_MANY.search(str(error))
                if not refusal or int(refusal[1] or refusal[2]) >= wanted:
                    raise
                server.most_listed = int(refusal[1] or refusal[2])
                continue
            with reading_logprobs():
                count, top = wanted, logprobs["top_logprobs"][0]
                end = WordEnd.of([(top[text], bool(_WORD_END.match(text))) for text in top])
            yield end

    def _lists_spaces(self) -> bool:
        """Whether listed tokens keep their opening space. Some versions drop SentencePiece's."""
        if self._server.lists_spaces is None:
            logprobs = self._complete(self.encode(_SAMPLE), {"echo": True, "logprobs": 1})
            with reading_logprobs():
                self._server.lists_spaces = _SAMPLE in "".join(logprobs["tokens"])
        return self._server.lists_spaces

    def _complete(self, tokens: Sequence[int], asked: Body) -> Any:
        body = self._choice("model", "lora_path") | {"prompt": list(tokens), "max_tokens": 1}
        # SGLang divides by the temperature first.
        return self._ask({**body, **self._server.neutral, "temperature": 1, "seed": 0, **asked})

    @functools.cached_property
    def _added_bos(self) -> list[int]:
        whole = self._tokens(prompt=_SAMPLE, add_special_tokens=True)
        bare = self._tokens(prompt=_SAMPLE, add_special_tokens=False)
        return whole[: whole.index(bare[0])] if bare else []

    def _end_token(self) -> int:
        """What its chat template writes after an answer."""
        chats = [
            self._tokens(
                messages=[{"role": "user", "content": "?"}, {"role": "assistant", "content": said}],
                add_generation_prompt=False,
            )
            for said in "ab"
        ]
        last_word = max(at for at, (a, b) in enumerate(zip(*chats, strict=False)) if a != b)
        for token in chats[0][last_word + 1 :]:
            if self.decode([token]).strip():
                return token
        raise NotApplicable("its server does not name the token that ends a text")

    def _chat(self, body: Body) -> str:
        self._last_chat = self._tokens(**{key: body[key] for key in _OF_A_CHAT if key in body})
        return self.decode(self._last_chat)

    def _encode_chat(self, chat: str, prefill: str) -> list[int]:  # noqa: ARG002
        """The server's own tokens of the chat, as its text may be cut otherwise a second time."""
        return self._last_chat + (self.encode(prefill, with_start=False) if prefill else [])

    def _tokens(self, **asked: Any) -> list[int]:
        return list(self._link.post("/tokenize", self._choice("model") | asked)["tokens"])
