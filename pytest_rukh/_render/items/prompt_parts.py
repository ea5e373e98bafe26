"""Finding the case in a prompt, behind the system prompt and the worked examples."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytest_rukh._render.detail_shapes import shaped
from pytest_rukh._render.items.values import Evidence, objects_in, readable
from pytest_rukh._render.sources import Source
from pytest_rukh._suite.tasks import Template


class PromptOpening(NamedTuple):
    """A first prompt, taken apart. ``history`` holds the case's own earlier turns."""

    system: str = ""
    examples: str = ""
    history: Sequence[Evidence] = ()
    question: str = ""


class PromptLayout(NamedTuple):
    """What a row's template and its task's ``few_shot`` put before each case."""

    template: Template = Template()
    few_shot: int = 0

    @classmethod
    def of(cls, source: Source) -> "PromptLayout":
        """The layout of a row's prompts. A protocol has that of its task."""
        measurement, report = source.measurement, source.report
        task = report.find(source.about.of, measurement.model, measurement.sampling) or measurement
        template = shaped(Template, task.details.get("template")) or Template()
        settings = report.instrument.get("tasks", {}).get(task.metric.removeprefix("task."), {})
        return cls.of_task(template, settings)

    @classmethod
    def of_task(cls, template: Template, instrument: Mapping[str, Any]) -> "PromptLayout":
        return cls(template, instrument.get("few_shot", {}).get("count", 0))

    def opening_of_a_chat(self, messages: Sequence[Evidence]) -> PromptOpening:
        system = [text_of(one) for one in messages if one.get("role") == "system"]
        turns = [one for one in messages if one.get("role") != "system"]
        if not turns:
            return PromptOpening("\n\n".join(system))
        *earlier, question = turns
        # A template's examples of tool calls are not shown with other kinds of case.
        own = self.template.examples
        is_shown = any(
            text_of(turn) == one.content for turn, one in zip(earlier, own, strict=False)
        )
        count = 2 * self.few_shot + (len(own) if is_shown else 0)
        examples = "\n".join(f"{one.get('role')}: {text_of(one)}" for one in earlier[:count])
        return PromptOpening("\n\n".join(system), examples, earlier[count:], text_of(question))

    def opening_of_a_text(self, prompt: str) -> PromptOpening:
        """Cuts a raw prompt where the template's words show the start of the user's turn."""
        mark = self.template.raw.user.partition("{text}")[0] if self.template.raw else ""
        if not mark.strip() or mark not in prompt:
            return PromptOpening(question=prompt)
        system, *turns = prompt.split(mark)
        turns = [mark + turn for turn in turns]
        # Counted from the start, because the case may hold the same words.
        asked_in_examples = [one.content for one in self.template.examples if one.role == "user"]
        is_shown = any(content in turns[0] for content in asked_in_examples)
        count = self.few_shot + (len(asked_in_examples) if is_shown else 0)
        return PromptOpening(
            system.strip(), "".join(turns[:count]).strip(), (), "".join(turns[count:])
        )


def text_of(message: Evidence) -> str:
    content = message.get("content") or ""
    if parts := objects_in(content):
        return "\n".join(str(part.get("text", "[an image]")) for part in parts)
    return readable(content)
