"""Requests of one token, which find out what a server does to a prompt without saying so."""

import threading
from collections.abc import Callable

from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._models.language.base import (
    DROPS_TOOLS,
    LOST_CALL,
    TOO_LONG,
    Completion,
    Usage,
    text_part,
)
from pytest_rukh._models.language.chat import SPELT_BOS
from pytest_rukh._models.language.servers.connection import Body
from pytest_rukh._models.language.servers.openai_api import (
    RESPONSES_ONLY,
    OpenAiApi,
    limit_key,
    without,
)

_PADDING = " and" * 64
_ANY_TOOL = {
    "type": "function",
    "function": {"name": "wait", "parameters": {"type": "object", "properties": {}}},
}


class Probes:
    """The checks on one server. Each adds the usage of its requests to a ``bill``."""

    def __init__(
        self,
        server: OpenAiApi,
        exchange: Callable[[Body, list[Usage]], Completion],
        *,
        will_send_tools: bool,
    ) -> None:
        self._server, self._exchange = server, exchange
        self._may_refuse_tools = will_send_tools
        self._reads_tools: bool | None = None
        self._adds_bos: bool | None = None
        self._checking = threading.Lock()

    def checked(self, body: Body, bill: list[Usage]) -> Body:
        """The body to send, after any check that it depends on and that is not yet made."""
        with self._checking:
            if "tools" in body:
                self._check_reads_tools(body, bill)
            elif self._may_refuse_tools and "messages" in body and not self._server.is_recognised:
                self._check_takes_tools(body, bill)
            if not (bos := SPELT_BOS.match(body.get("prompt", ""))):
                return body
            if self._adds_bos is None:
                alone = self._exchange(body | {"prompt": bos[0], limit_key(body): 1}, bill).usage
                self._adds_bos = alone.input_tokens == 2
                bill.append(alone)
        return body | {"prompt": body["prompt"][bos.end() :] or bos[0]} if self._adds_bos else body

    def _check_takes_tools(self, body: Body, bill: list[Usage]) -> None:
        """Raises, before anything is spent on other tasks, if tools need another API."""
        try:
            self.prompt_tokens(_shortest(body) | {"tools": [_ANY_TOOL]}, "", bill)
        except MeasurementError as error:
            if RESPONSES_ONLY in str(error):
                raise
        self._may_refuse_tools = False

    def _check_reads_tools(self, body: Body, bill: list[Usage]) -> None:
        """Raises if the server drops tools, which then add no tokens to the prompt."""
        if self._reads_tools is None:
            with_tools = self.prompt_tokens(body, "dropping `tools`", bill)
            without_tools = self.prompt_tokens(without(body, "tools"), "dropping `tools`", bill)
            self._may_refuse_tools = False
            if with_tools is None or without_tools is None:
                return
            self._reads_tools = with_tools > without_tools
        if not self._reads_tools:
            raise MeasurementError(DROPS_TOOLS)

    def unless_cut(self, body: Body, completion: Completion, bill: list[Usage]) -> Completion:
        """The completion, or `TOO_LONG` where the server cut its prompt down without a word.

        Then a longer prompt counts no more tokens.
        """
        if self._server.refuses_long_prompts or completion.refused:
            return completion
        read = _input_tokens(completion, "cutting prompts")
        longer = self.prompt_tokens(_padded(body), "cutting prompts", bill)
        if longer is None or longer > read:  # a server that refuses does not cut
            return completion
        # Some gateways report one fixed count, such as 0, whatever the prompt.
        if self.prompt_tokens(_shortest(body), "cutting prompts", bill) == read:
            return completion._replace(may_be_cut=True)
        return TOO_LONG._replace(usage=completion.usage, served_as=completion.served_as)

    def prompt_tokens(self, body: Body, suspicion: str, bill: list[Usage]) -> int | None:
        """How many tokens the server reads of a prompt, or None if it refuses it."""
        completion = self._exchange(body | {limit_key(body): 1}, bill)
        bill.append(completion.usage)
        lost_its_count = completion.tool_calls == [LOST_CALL] and not completion.usage.input_tokens
        if completion.refused or not completion.fits or lost_its_count:
            return None
        return _input_tokens(completion, suspicion)


def _shortest(body: Body) -> Body:
    if "prompt" in body:
        return body | {"prompt": "?"}
    return without(body, "tools") | {"messages": [{"role": "user", "content": "?"}]}


def _padded(body: Body) -> Body:
    """The body with more words in its earliest turn, which is the first that a server drops."""
    if "prompt" in body:
        return body | {"prompt": body["prompt"] + _PADDING}
    messages = list(body["messages"])
    first = next((n for n, message in enumerate(messages) if message["role"] == "user"), 0)
    content = messages[first]["content"]
    more = _PADDING if isinstance(content, str) else [text_part(_PADDING)]
    messages[first] = messages[first] | {"content": content + more}
    return body | {"messages": messages}


def _input_tokens(completion: Completion, suspicion: str) -> int:
    if completion.usage.input_tokens is None:
        raise MeasurementError(f"the server reports no usage, so it may be {suspicion}")
    return completion.usage.input_tokens
