"""Where a model's reasoning ends, and what it puts around its final answer."""

import re
from typing import Any

from pytest_rukh._suite.sampling import ReasoningLevel

Tags = tuple[str, str]  # what opens a block of reasoning, and what closes it
THINK: Tags = ("<think>", "</think>")
OTHER_TAGS: tuple[Tags, ...] = (
    ("<|channel|>analysis<|message|>", "<|end|>"),  # gpt-oss
    ("<|channel>thought", "<channel|>"),  # Gemma 4
    ("[THINK]", "[/THINK]"),  # Magistral
    ("◁think▷", "◁/think▷"),  # Kimi
    *((f"<{name}>", f"</{name}>") for name in ("thinking", "thought", "reasoning", "seed:think")),
)
_FINAL_CHANNEL = re.compile(r"\s*(?:<\|start\|>assistant)?<\|channel\|>final[^|]*<\|message\|>")
# gpt-oss, where a server has dropped the tokens around the names of its channels.
_STRIPPED_CHANNEL = re.compile(r"\s*(?:analysis|commentary|assistantfinal)")
# An argument of a call, in any syntax. A tag inside one is only text.
ARGUMENT = (
    r"""(?<=[:=\[,(])\s*(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')(?=[ \t\r]*[,}\])\n])"""
    r"""|(?<=[=(])(?P<triple>"{3}|'{3})(?s:.*?)(?P=triple)"""
    r"|<parameter=(?s:(?!<parameter=).)*?</parameter>"
    r"|<arg_value>(?s:(?!<arg_value>).)*?</arg_value>"
    r'|<escape>(?s:.*?)<escape>|<\|"\|>(?s:.*?)<\|"\|>'
)
BOXED = r"\\(?:boxed|fbox)\s*\{"
_BOX = re.compile(BOXED + r"((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
# Each branch opens with a plain character, so that `re` can skip ahead to it.
_DRESS = re.compile(
    BOXED + r"|\\(?:text|math)[a-z]*\s*\{|\\[()\[\],]|\\(?=#)|\$|\*|`|\{|\}|_(?<!\w_)_*|__*(?!\w)"
)
_NO = r"no(?:pe)?(?: wait)?(?:[.,!—…]|$)"
_THAT_IS_WRONG = r"that(?:['’]s| is| was) (?:wrong|illegal|a mistake|not (?:right|legal))(?:[.!]|$)"
_PLAIN_NO = re.compile(rf"\W{{0,9}}(?:{_NO}|{_THAT_IS_WRONG})", re.IGNORECASE | re.MULTILINE)
_SECOND_THOUGHT = re.compile(
    rf"\b(?:wait|actually|hmm|sorry|oops)\W{{1,4}}(?:{_NO}|(?:that|this)(?:['’]s| is| was) "
    r"(?:wrong|incorrect|illegal|not (?:right|correct|legal))|[^\n.]{0,60}\b(?:is better|instead))"
    r"|\bno,? wait\b|(?:ignore|disregard) that[.,!]|scratch that|on second thought|\bcorrection:"
    r"|\bI (?:take (?:that|it) back|retract|withdraw|was wrong|made (?:a mistake|an error))",
    re.IGNORECASE | re.MULTILINE,
)
# Each second thought holds one of these words, which are far quicker to look for.
_DOUBT = re.compile(
    "wait|actually|hmm|sorry|oops|ignore|disregard|scratch|second thought|correction:"
    "|i (?:take|retract|withdraw|was wrong|made)"
)


def answer_start(text: str, tags: Tags = THINK) -> int | None:
    """Where the answer begins: 0 if there was no reasoning, and None while it is still open."""
    if _STRIPPED_CHANNEL.match(text):
        ends = [*re.finditer("assistantfinal|assistant(?=commentary to=| to=)", text)]
        if ends or re.match(r"\s*analysis[A-Z]", text):
            return ends[-1].end() if ends else None
    start = _past_blocks(text, 0, tags)
    if start is None:
        return None
    # A chat template may have opened the block, so that only its end is in the reply.
    if tags[1] in text[start:]:
        closings = re.compile(f"{ARGUMENT}|(?P<end>{re.escape(tags[1])})").finditer(text, start)
        start = max((found.end() for found in closings if found["end"]), default=start)
        start = _past_blocks(text, start, tags)
    if start is not None and (header := _FINAL_CHANNEL.match(text, start)):
        return header.end()
    return start


def answer_of(text: str, tags: Tags = THINK) -> str | None:
    """The text after any reasoning, or None where reasoning is all there is."""
    start = answer_start(text, tags)
    if start is None or (start and not text[start:].strip()):
        return None
    return text[start:]


def reasoning_in(text: str, prefill: str = "", tags: Tags = THINK) -> str:
    """The part of a reply that comes before its answer, tags and all."""
    return (prefill + text)[len(prefill) : answer_start(prefill + text, tags)]


def _past_blocks(text: str, start: int, tags: Tags) -> int | None:
    while opened := _opened_by(text[start:], tags):
        end = text.find(opened[1], text.index(opened[0], start) + len(opened[0]))
        if end < 0:
            return None
        start = end + len(opened[1])
    return start


def _opened_by(text: str, tags: Tags) -> Tags | None:
    text = text.lstrip().removeprefix("<|start|>assistant")
    return next((known for known in (tags, *OTHER_TAGS) if text.startswith(known[0])), None)


def level_options(level: ReasoningLevel) -> dict[str, Any]:
    """A level as a chat template's options. Most have only the switch, gpt-oss's only the level."""
    if level == "none":
        return {"enable_thinking": False}
    return {"enable_thinking": True, "reasoning_effort": level}


def level_note(level: ReasoningLevel, chat_template: str | None) -> str:
    """What became of the level, as far as the template tells."""
    if chat_template is None or ("reasoning_effort" in chat_template and level != "none"):
        return f"Its chats were asked with the reasoning level {level}."
    if "enable_thinking" not in chat_template:
        return f"Its chat template has no such setting, so `reasoning: {level}` changed nothing."
    state = "off" if level == "none" else "on"
    return f"`reasoning: {level}` switched its reasoning {state}; its chat template has no levels."


def undressed(text: str) -> str:
    """The text without Markdown's emphasis and LaTeX's wrappers."""
    return _DRESS.sub("", text)


def last_box(text: str) -> re.Match[str] | None:
    """The last LaTeX box in a text. Its first group is what the box holds."""
    boxes = [*_BOX.finditer(text)]
    return boxes[-1] if boxes else None


def unboxed(line: str) -> str:
    """What a line holds, if it is nothing but a box."""
    box = last_box(line)
    if not box or undressed(line.replace(box[0], "")).strip(" ."):
        return line
    return re.sub(r"\A\\text\{(.*)\}\Z", r"\1", box[1].strip())


def before_more_thought(text: str) -> str:
    """The text up to any reasoning that begins after its first words, and may never close."""
    return re.split(r"<think(?:ing)?>", text, maxsplit=1)[0]


def withdraws(text: str, *, comes_next: bool = True) -> bool:
    """Whether words after an answer take it back. A plain "No." must come next, to be about it."""
    has_second_thoughts = _DOUBT.search(text.lower()) and _SECOND_THOUGHT.search(text)
    return bool(has_second_thoughts or (comes_next and _PLAIN_NO.match(text)))
