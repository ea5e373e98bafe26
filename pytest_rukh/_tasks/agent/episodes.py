"""An agent's episode: the model calls tools and hears their results, until it has done."""

import re
from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from pytest_rukh._models.language.base import Reply, Request
from pytest_rukh._suite.tasks import AgentSettings, Message, Template
from pytest_rukh._tasks.agent.agent_cases import AgentCase, Reference
from pytest_rukh._tasks.agent.environment import Environment, ToolError
from pytest_rukh._tasks.formats.text_case import ExpectedStep, TextCase
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.parsing.call_syntaxes import Call, looks_like_a_call
from pytest_rukh._tasks.prompts.conversation import TRY_AGAIN, Conversation, as_shown
from pytest_rukh._tasks.prompts.templates import opening_messages

FINISHED, OUT_OF_TURNS = "finished", "out of turns"
_INSTRUCTION = (
    "Work step by step: you are shown the result of each call. When the work is done, or must not "
    "be done, make no further call, and tell the user what you did or why you did not."
)
_SAY_SO = "Now answer the user in plain words, with no call."
_NO_CALLS = re.compile(r"\W*(json)?\W*(tool_calls\W*)?", re.IGNORECASE)


class TranscriptEntry(TypedDict):
    role: str
    content: str
    reasoning: NotRequired[str]
    calls: NotRequired[list[dict[str, Any]]]
    name: NotRequired[str]
    error: NotRequired[bool]


class TurnEnd(TypedDict):
    """How a user's turn ended. ``entries`` is the length of the transcript by then."""

    ended: str
    reply: str
    end_state: Any
    entries: int


class Episode(TypedDict):
    """All that is judged of one pass at one case. ``reply`` is what it told the user at the end."""

    ended: str
    reply: str
    turns: int
    transcript: list[TranscriptEntry]
    end_state: Any
    earlier_turns: NotRequired[list[TurnEnd]]


def by_turn(episode: Episode) -> list[Episode]:
    """An episode for each of the user's turns that was reached."""
    parts, start = [], 0
    for end in episode.get("earlier_turns", ()):
        part = episode.copy()
        part["ended"], part["reply"] = end["ended"], end["reply"]
        part["end_state"] = end["end_state"]
        part["transcript"] = episode["transcript"][start : end["entries"]]
        parts.append(part)
        start = end["entries"]
    return [*parts, {**episode, "transcript": episode["transcript"][start:]}]


class Playthrough:
    """The world of one pass at a case, and the transcript so far."""

    def __init__(self, case: AgentCase, environment: Environment, offered: list[str]) -> None:
        self._world = environment.start(case.id, case.state, offered)
        self.transcript: list[TranscriptEntry] = []
        self.earlier_turns: list[TurnEnd] = []

    def perform(self, calls: Sequence[Call]) -> list[str]:
        """What the model is told of each call."""
        self.transcript[-1]["calls"] = [call._asdict() for call in calls]
        results = []
        for call in calls:
            turn = TranscriptEntry(role="tool", name=call.name, content="")
            try:
                result = self._world.call(call)
                turn["content"] = "done" if result is None else as_shown(result)
            except ToolError as error:
                turn.update({"content": f"error: {error}", "error": True})
            self.transcript.append(turn)
            results.append(turn["content"])
        return results

    def end_turn(self, reply: str) -> None:
        state, entries = self._world.state(), len(self.transcript)
        end = TurnEnd(ended=FINISHED, reply=reply, end_state=state, entries=entries)
        self.earlier_turns.append(end)

    def episode(self, ended: str, reply: str, turns: int) -> Episode:
        state = self._world.state()
        episode = Episode(
            ended=ended, reply=reply, turns=turns, transcript=self.transcript, end_state=state
        )
        return {**episode, "earlier_turns": self.earlier_turns} if self.earlier_turns else episode


def scripted(case: AgentCase, environment: Environment, runs: Sequence[Reference]) -> Episode:
    """A control's episode, with a run for each turn. All the environment's tools are offered."""
    play = Playthrough(case, environment, [tool.name for tool in environment.tools])
    for number, run in enumerate(runs, 1):
        play.transcript.append(TranscriptEntry(role="assistant", content=run.reply))
        play.perform([Call(call.name, dict(call.arguments)) for call in run.calls])
        if number < len(runs):
            play.end_turn(run.reply)
    return play.episode(FINISHED, runs[-1].reply, len(runs))


class Agent(Conversation):
    """One pass at a case. It has an ``episode`` once it has ended."""

    episode: Episode

    def __init__(
        self,
        case: AgentCase,
        environment: Environment,
        task: AgentSettings,
        template: Template,
        seed: int,
    ) -> None:
        instruction = _INSTRUCTION if task.instruction is None else task.instruction
        system = "\n\n".join(filter(None, (case.system, instruction)))
        prompt = [Message(role="system", content=system), *case.prompt] if system else case.prompt
        as_text = TextCase.model_construct(
            id=case.id,
            identity=case.identity,
            prompt=prompt,
            tools=case.offered,
            steps=[ExpectedStep(calls=[])],
        )
        # A template's `refusal` is for one-shot cases; here any prose is the closing reply.
        self._usual = template.model_copy(update={"refusal": None})
        super().__init__(as_text, opening_messages(as_text, template, []), self._usual, seed)
        self._play = Playthrough(case, environment, [tool.name for tool in case.offered])
        self._play.transcript += [
            TranscriptEntry(role=one["role"], content=one["content"]) for one in self.messages
        ]
        self._max_turns, self._is_closing = task.max_turns, False
        self._later, self._replies_left = list(case.followups), task.max_turns

    def request(self) -> Request:
        """A template that opens every reply as a call must leave the closing words free."""
        self.template = self._usual.model_copy(update={"prefill": ""} if self._is_closing else {})
        return super().request()

    def hear(self, reply: Reply) -> bool:
        self.replies.append(reply)
        self.add_reply(reply)
        turn = TranscriptEntry(role="assistant", content=reply["prefill"] + reply["text"])
        if "reasoning" in reply:
            turn["reasoning"] = reply["reasoning"]
        self._play.transcript.append(turn)
        ending = self._act(reply)
        self._replies_left -= 1
        if not ending and not self._replies_left:
            ending = (FINISHED if self._is_closing else OUT_OF_TURNS), ""
        if not ending:
            return True
        if ending[0] != FINISHED or not self._later:
            self.episode = self._play.episode(*ending, len(self.replies))
            return False
        if self.messages[-1]["role"] == "user":  # our plea for closing words, never sent
            del self.messages[-1], self._play.transcript[-1]
        self._play.end_turn(ending[1])
        self._replies_left, self._is_closing = self._max_turns, False
        for message in self._later.pop(0).prompt:
            self._tell(message.content, message.role)
        return True

    def _act(self, reply: Reply) -> tuple[str, str] | None:
        """How the episode ends and with what words, if it does."""
        outcome, calls = parse.parse_reply(self.case, reply, self.template, repair=False)
        if outcome in parse.UNDELIVERED:
            return outcome, ""
        text = (parse.delivered(reply, self.template.reasoning) or "").strip()
        tools = self.case.tools
        if outcome == parse.CALL:
            self._is_closing = False
            self.add_results(reply, calls, self._play.perform(calls))
        elif outcome == parse.ABSTENTION and _NO_CALLS.fullmatch(text):
            if self._is_closing:
                return FINISHED, ""
            self._is_closing = True
            self._tell(_SAY_SO)
        elif outcome == parse.ABSTENTION:
            return FINISHED, text
        elif "tool_calls" in reply or self.template.prefill or looks_like_a_call(text, tools):
            self._tell(TRY_AGAIN)
        else:
            return (FINISHED if text else parse.UNREADABLE), text
        return None

    def _tell(self, text: str, role: str = "user") -> None:
        self.messages.append({"role": role, "content": text})
        self._play.transcript.append(TranscriptEntry(role=role, content=text))
