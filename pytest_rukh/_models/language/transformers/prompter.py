"""From a request to tokens, through a ``transformers`` tokenizer and its chat template."""

import base64
import contextlib
import functools
import io
import random
import unicodedata
from collections.abc import Sequence
from typing import Any

import jinja2

from pytest_rukh._core.errors import MeasurementError, first_line, import_extra
from pytest_rukh._models.language.base import (
    DROPS_TOOLS,
    NO_LIMITS,
    Limits,
    Messages,
    Prompt,
    Request,
    text_part,
)
from pytest_rukh._models.language.chat import (
    AS_WRITTEN,
    TODAY,
    Turn,
    arguments_of,
    before_the_answer,
    with_tool_names,
)
from pytest_rukh._models.language.reasoning import level_note, level_options
from pytest_rukh._models.language.transformers.forward import Encoded
from pytest_rukh._suite.sampling import ReasoningLevel

_TAIL_LETTERS, _TAIL_TOKENS = 24, 4
_DATE_CODES = [f"%{letter}" for letter in "aAbBcdeFHIjmMpSTxXyYzZ"]
# A template may be given only plain data, so its clock is replaced by a macro.
_STOPPED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f" | replace({code!r}, {TODAY.strftime(code)!r})" for code in _DATE_CODES)
    + " }}{% endmacro %}"
)
# The first of these marks that a chat template holds says how it taught the model to call tools.
_SYNTAX_BY_MARK = {
    "<|channel|>": "harmony",
    "<|tool_call>": "gemma",
    "<start_function_call>": "gemma",
    "<|tool_call_start|>": "lfm2",
    "List of tools: ": "lfm2",
    "<arg_key>": "glm",
    "<parameter=": "qwen-coder",
    "[TOOL_CALLS]": "mistral",
    "<function=": "functionary",
    "<|tool_call|>": "granite",
    "<function_call>": "granite",
    "<tool_call>": "hermes",
    '"parameters": dictionary': "json",
}


def as_parts(content: Any) -> list[dict[str, Any]]:
    """A vision model's template may print nothing for a bare string."""
    if isinstance(content, str):
        return [text_part(content)]
    return [{"type": "image"} if part["type"] == "image_url" else part for part in content]


def images_in(request: Request) -> list[Any]:
    urls = [
        part["image_url"]["url"]
        for message in request.prompt
        if isinstance(message, dict) and isinstance(message["content"], list)
        for part in message["content"]
        if part["type"] == "image_url"
    ]
    return [_decoded(url, request.name) for url in urls]


def _decoded(url: str, case: str) -> Any:
    pillow = import_extra("PIL.Image", "transformers")
    operations = import_extra("PIL.ImageOps", "transformers")
    try:
        image = pillow.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
        image = operations.exif_transpose(image).convert("RGBA")
    except (OSError, ValueError, pillow.DecompressionBombError):
        raise MeasurementError(f"an image of case {case} cannot be decoded") from None
    # On white, as a viewer shows it: dropping the transparency would leave black on black.
    return pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image).convert("RGB")


def syntax_in(chat_template: str) -> str | None:
    return next((name for mark, name in _SYNTAX_BY_MARK.items() if mark in chat_template), None)


class Prompter:
    """``tokenizer`` may be a vision model's processor, which holds one."""

    def __init__(self, tokenizer: Any, level: ReasoningLevel | None) -> None:
        self.sees_images = hasattr(tokenizer, "image_processor")
        self._processor = tokenizer
        self.tokenizer = tokenizer.tokenizer if self.sees_images else tokenizer
        self._writer = tokenizer if tokenizer.chat_template else self.tokenizer
        template = self._writer.chat_template or ""
        self.chat_template = "".join(template.values()) if isinstance(template, dict) else template
        self.syntax = syntax_in(self.chat_template)
        sample = self.tokenizer("1. e4 e2e4 a move", return_special_tokens_mask=True)
        added = [*sample["special_tokens_mask"], 0]
        self._start: list[int] = sample["input_ids"][: added.index(0)]
        self.drops_an_end = sum(added) > len(self._start)
        bos = self.tokenizer.bos_token_id
        self.start_token: int = self.tokenizer.eos_token_id if bos is None else bos
        self._options = level_options(level) if level else {}
        # Gemma 2's template refuses a system turn, and some others drop it without a word.
        system, user = (
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hi."},
        )
        self._takes_a_system_turn = not self.chat_template or bool(self._shows(system, user))
        self._drops_the_user = bool(self.chat_template) and self._shows(user) is False
        self.notes = [level_note(level, self.chat_template)] if level else []
        if not self._takes_a_system_turn:
            self.notes.append("Its chat template has no system turn, so one opens the user's turn.")
        if "strftime_now" in self.chat_template:
            self.notes.append(f"Its chat template is told that today is {TODAY:%Y-%m-%d}.")

    def encode_prompt(self, prompt: Prompt) -> list[int]:
        return self.encode(Request(prompt, random.Random(0)), NO_LIMITS).tokens

    def encode(self, request: Request, limits: Limits) -> Encoded:
        text = self.written(request, limits)
        if isinstance(request.prompt, str):
            return Encoded(self.raw(text) or [self.start_token])
        if not (images := images_in(request)):
            return Encoded(self.bare(text))
        if not self.sees_images:
            raise MeasurementError("it was given an image, and cannot see one")
        inputs = self._processor(
            text=[text], images=[images], add_special_tokens=False, return_tensors="pt"
        )
        rest = {
            name: x for name, x in inputs.items() if name not in ("input_ids", "attention_mask")
        }
        return Encoded(inputs["input_ids"][0].tolist(), rest)

    def written(self, request: Request, limits: Limits) -> str:
        """The text that the model goes on from."""
        if isinstance(request.prompt, str):
            return request.prompt + request.prefill
        if not self.chat_template:
            raise MeasurementError("it has no chat template: give it a `template` with `raw: {}`")
        if self._drops_the_user:
            raise MeasurementError("its chat template leaves out what the user says")
        messages = request.prompt if self._takes_a_system_turn else _without_system(request.prompt)
        options = self._options | {**limits.chat_options}
        render = functools.partial(self._render, with_tool_names(messages), **options)
        try:
            chat = render(tools=list(request.tools) or None)
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            raise MeasurementError(
                f"its chat template refuses a chat: {first_line(error)}"
            ) from None
        with contextlib.suppress(jinja2.TemplateError, TypeError):  # it cannot do without them
            if request.tools and chat == render():
                raise MeasurementError(DROPS_TOOLS)
        return chat + request.prefill

    def opened_reasoning(self, request: Request, limits: Limits) -> str:
        """The opening of a block of reasoning, where the chat template ends with one."""
        if isinstance(request.prompt, str) or request.prefill:
            return ""
        _, opening, after = self.written(request, limits).rpartition(limits.reasoning_tags[0])
        return "" if after.strip() else opening + after

    def before_the_answer(self, request: Request, limits: Limits) -> Request:
        """With any reasoning closed, so that what comes next is weighed as an answer."""
        is_a_chat = not isinstance(request.prompt, str) and not request.prefill
        chat = self.written(request, limits) if is_a_chat else ""
        prefill = before_the_answer(chat, request.prefill, limits.reasoning_tags)
        return request._replace(prefill=prefill)

    def branches(
        self, request: Request, prompt: list[int], words: Sequence[str]
    ) -> list[list[int]]:
        """As the tokenizer cuts each after the prompt, where a word may split another way."""
        text = request.with_prefill()
        if not isinstance(text, str):
            return [self._branch(word, prompt, []) for word in words]
        # Cutting the whole prompt again for each word would take longer than the model does.
        tail = text[max(text.rfind(" ", 0, -_TAIL_LETTERS), 0) :]
        if (tokens := self.encode_prompt(tail))[-_TAIL_TOKENS:] == prompt[-_TAIL_TOKENS:]:
            text, prompt = tail, tokens
        joined = self.tokenizer([text + word for word in words], add_special_tokens=False)
        pairs = zip(words, joined["input_ids"], strict=True)
        return [self._branch(word, prompt, self._started(tokens)) for word, tokens in pairs]

    def raw(self, text: str) -> list[int]:
        """With one BOS if the tokenizer adds any, and without an EOS that it would append."""
        return self._started(self.bare(text))

    def bare(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False)["input_ids"])

    def decode(self, prompt: list[int], written: list[int]) -> str:
        """After the end of the prompt, since some tokenizers drop a space that comes first."""
        before = self._text_of(prompt[-4:])
        return self._text_of(prompt[-4:] + written)[len(before) :]

    def unknown_tokens(self, text: str) -> int:
        """A tokenizer with no <unk> drops what it does not know; each such letter counts as one."""
        tokens = self.bare(text)
        model = getattr(getattr(self.tokenizer, "backend_tokenizer", None), "model", None)
        if unknown := getattr(model, "unk_token", None) or self.tokenizer.unk_token:
            count = tokens.count(self.tokenizer.convert_tokens_to_ids(unknown))
            if count > text.count(unknown):  # it may double as the end of a text
                return count - text.count(unknown)
        return max(0, _letters(text) - _letters(self._text_of(tokens)))

    def word_ends(self, vocabulary_size: int) -> list[int]:
        """The tokens that start with a space."""
        anchor = self.bare("a")
        ids = range(min(len(self.tokenizer), vocabulary_size))
        texts = self.tokenizer.batch_decode(
            [[*anchor, token] for token in ids], clean_up_tokenization_spaces=False
        )
        skip = len(self.tokenizer.decode(anchor))
        return [token for token in ids if texts[token][skip : skip + 1].isspace()]

    def _started(self, tokens: list[int]) -> list[int]:
        return tokens if tokens[: len(self._start)] == self._start else self._start + tokens

    def _branch(self, word: str, prompt: list[int], joined: list[int]) -> list[int]:
        if not word:  # saying nothing is ending at once; no tokens would beat every other option
            return [self.tokenizer.eos_token_id]
        if joined[: len(prompt)] == prompt and joined[len(prompt) :]:
            return joined[len(prompt) :]
        return self.bare(word)

    def _text_of(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False))

    def _render(self, messages: Messages, **options: Any) -> str:
        if "single tool-call" in self.chat_template:  # Llama 3 refuses a turn with several
            messages = _one_call_a_turn(messages)
        messages = [self._as_its_template_has_it(message) for message in messages]
        if self.sees_images:
            messages = [message | {"content": as_parts(message["content"])} for message in messages]
        own = self._writer.chat_template if self._writer is not self.tokenizer else None
        template = self.tokenizer.get_chat_template(own, options.get("tools"))
        if "strftime_now" in template:
            template = _STOPPED_CLOCK + template
        options = {"add_generation_prompt": True, **options}
        chat = self.tokenizer.apply_chat_template(
            messages, chat_template=template, tokenize=False, **options
        )
        return str(chat)

    def _as_its_template_has_it(self, turn: Turn) -> Turn:
        """Arguments are objects, and reasoning goes by each of its names."""
        if calls := turn.get("tool_calls"):
            calls = [
                c | {"function": c["function"] | {"arguments": arguments_of(c)}} for c in calls
            ]
            turn = turn | {"tool_calls": calls}
        if "tool_calls" not in self.chat_template:  # LFM2's and Granite 3's show only the text
            turn = turn | {"content": turn.get(AS_WRITTEN, turn["content"])}
        if not (reasoning := turn.get("reasoning_content")):
            return turn
        if "[THINK]" in self.chat_template:  # Mistral
            thought = {"type": "thinking", "thinking": reasoning}
            return turn | {"content": [thought, text_part(turn["content"])]}
        if calls and self.syntax == "harmony":  # it has no place for both
            turn = turn | {"content": ""}
        return turn | {"thinking": reasoning, "reasoning": reasoning}

    def _shows(self, *chat: dict[str, Any]) -> bool | None:
        """Whether the template writes the first turn's text. None where it refuses the chat."""
        try:
            return chat[0]["content"] in self._render(list(chat))
        except (jinja2.TemplateError, TypeError, ValueError):
            return None


def _one_call_a_turn(messages: Messages) -> Messages:
    split: Messages = []
    waiting: Messages = []
    for turn in messages:
        if len(calls := turn.get("tool_calls", ())) > 1:
            waiting = [turn | {"tool_calls": [call]} for call in calls]
        else:
            split += [waiting.pop(0), turn] if waiting else [turn]
    return split


def _without_system(messages: Messages) -> Messages:
    system = "".join(f"{one['content']}\n\n" for one in messages if one["role"] == "system")
    others = [one for one in messages if one["role"] != "system"]
    if not system:
        return others
    if not others or others[0]["role"] != "user":
        return [{"role": "user", "content": system.rstrip()}, *others]
    content = others[0]["content"]
    content = system + content if isinstance(content, str) else [text_part(system), *content]
    return [others[0] | {"content": content}, *others[1:]]


def _letters(text: str) -> int:
    return sum(letter.isalnum() for letter in unicodedata.normalize("NFKC", text))
