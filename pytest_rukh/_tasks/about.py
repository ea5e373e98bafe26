"""What the scores and costs of a task mean, for the report's readers."""

import dataclasses

from pytest_rukh._core.results import about as tables
from pytest_rukh._core.results.about import About, Chart
from pytest_rukh._suite.tasks import Task

_VIEWS = {
    "extended": "Does it also pass the added hidden cases?",
    "followup": "Does it complete a second request, and break nothing?",
    "repaired": "Is it right once small slips of syntax are repaired?",
    "readable": "Can its reply be read as written?",
    "judgement": "Of the replies that can be read, how many are right?",
}
_OVER_PASSES = {
    "any": "Is at least one of its {} passes right? This is pass@{}.",
    "all": "Are all of its {} passes right?",
    "majority": "Is the commonest answer of its {} passes right?",
}
COSTS = {
    "seconds": About("seconds", "How long does the task take, in seconds?", total="time"),
    "input_tokens": About("input tokens", "How many tokens does it read?", total="tokens"),
    "output_tokens": About(
        "output tokens", "How many tokens does it write, reasoning included?", total="tokens"
    ),
    "reasoning_tokens": About("reasoning tokens", "How many of those tokens are reasoning?"),
    "money": About("money", "What do its requests cost at its `price`?", total="money"),
    "seconds_to_solve": About(
        "seconds to solve", "How many seconds does it take to reach a right solution, if it does?"
    ),
    "prompt_speed": About("prompt tok/s", "How many tokens a second does it read?"),
    "generation_speed": About("generation tok/s", "How many tokens a second does it write?"),
    "memory_mb": About("peak MB", "What is its server's peak memory, in MB?"),
    "draft_acceptance": About("draft accepted", "What share of the drafted tokens is accepted?"),
}


def about_task(task: str) -> About:
    return About(
        task,
        "What share of the task's cases does it get right?",
        eval="tasks",
        order=1200,
        table=tables.TASKS,
        line=task,
        column="score",
        chart=Chart("outcomes", "outcome", f"Outcomes of {task}", "cases", within="category"),
    )


def about_view(task: str, view: str, *, is_category: bool = False) -> About:
    is_category = is_category or view not in _VIEWS
    return About(
        f"{task}, {view}",
        "What share of this category's cases does it get right?" if is_category else _VIEWS[view],
        eval="tasks",
        order=1201 + (len(_VIEWS) if is_category else list(_VIEWS).index(view)),
        role="part",
        of=f"task.{task}",
        split="category" if is_category else "",
        table=f"Task {task} by category" if is_category else tables.TASKS,
        line="" if is_category else task,
        column=view,
    )


def about_cost(task: str, quantity: str) -> About:
    return dataclasses.replace(
        COSTS[quantity],
        title=f"{task}, {COSTS[quantity].title}",
        eval="cost",
        order=1300 + list(COSTS).index(quantity),
        role="cost",
        of=f"task.{task}",
        table=tables.COSTS,
        line=task,
        column=COSTS[quantity].title,
    )


def about_protocol(task: str, net: str | None) -> About:
    return About(
        f"Change of protocol on {task}" + (", net of the control" if net else ""),
        "How much more did it gain from the new template than the control model did?"
        if net
        else "How much did its score change from the old template to the new one?",
        eval="protocols",
        order=1351 if net else 1350,
        role="check",
        of=f"task.{task}",
        table=tables.PROTOCOLS,
        line=task,
        column="net of the control" if net else "change",
        signed=True,
    )


def about_score(task: str, view: str, settings: Task) -> About:
    """With one pass, ``all`` is a category like any other. So is ``followup``, except for code."""
    passes = settings.passes
    if view in ("extended", "followup") and not settings.is_code:
        return about_view(task, view, is_category=True)
    if passes == 1 or view not in _OVER_PASSES:
        return about_view(task, view) if view else about_task(task)
    return About(
        f"{task}, {view} of {passes}",
        _OVER_PASSES[view].format(passes, passes),
        eval="tasks",
        order=1200.1 + list(_OVER_PASSES).index(view) / 10,
        role="part",
        of=f"task.{task}",
        table=tables.TASKS,
        line=task,
        column=f"{view} of {passes}",
    )
