"""Which numbers a task or a group of the harness gives, and what each is called."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytest_rukh._core.errors import InputError

_PERPLEXITIES = "perplexity", "weighted_perplexity"


class View(NamedTuple):
    """One of the harness's numbers: a metric after a filter, over one task or several."""

    metric: str
    filter: str
    tasks: list[str]
    higher_is_better: bool | None
    is_perplexity: bool  # which is tested through its logarithm
    by_size: bool = True  # or else each task weighs the same
    is_published: bool = True
    part: str = ""  # the subject, or the group within the group

    @property
    def title(self) -> str:
        return self.metric if self.filter == "none" else f"{self.metric}, {self.filter}"


def views_in(built: Any, tasks: Mapping[str, Any], name: str) -> dict[str, View]:
    """Of a task, a group or a tag's list of tasks. The first has the empty name."""
    from lm_eval.api.group import Group

    if not tasks:
        raise InputError(f"{name} has no tasks")
    if not isinstance(built, Group | list):
        return _named("", _scores_of(built))
    totals = _totals_of(built) if isinstance(built, Group) else []
    firsts = [_scores_of(task)[0] for task in tasks.values()]
    if not totals and len({(one.metric, one.filter) for one in firsts}) > 1:
        members = built.child_names if isinstance(built, Group) else list(tasks)
        raise InputError(f"{name} has no total; name its parts: {', '.join(members)}")
    views = _named("", totals or [firsts[0]._replace(tasks=[*tasks], is_published=False)])
    for group in built.get_all_groups() if isinstance(built, Group) else ():
        views |= _named(group.name, _totals_of(group))
    for task in tasks.values():
        views |= _named(task.task_name, _scores_of(task))
    return views


def _scores_of(task: Any) -> list[View]:
    metrics = [metric for metric in task.aggregation() if metric != "bypass"]
    if not metrics:
        raise InputError(f"{task.task_name} has no metric: it only collects replies")
    return [
        View(
            metric,
            kept_by.name,
            [task.task_name],
            task.higher_is_better().get(metric),
            getattr(task.aggregation()[metric], "__name__", "") in _PERPLEXITIES,
        )
        for kept_by in task._filters
        for metric in metrics
    ]


def _totals_of(group: Any) -> list[View]:
    scores = [view for task in group.get_all_tasks() for view in _scores_of(task)]
    totals = []
    for total in group.aggregate_metric_list or ():
        own = [view for view in scores if view.metric == total.metric]
        for kept_by in total.filter_list or dict.fromkeys(view.filter for view in own):
            if parts := [view for view in own if view.filter == kept_by]:
                tasks = list(dict.fromkeys(view.tasks[0] for view in parts))
                totals.append(parts[0]._replace(tasks=tasks, by_size=total.weight_by_size))
    return totals


def _named(part: str, views: Sequence[View]) -> dict[str, View]:
    """The first goes by the part's name, and another by its metric and any filter but the first."""
    named = {}
    for view in views:
        metric = view.metric if view is not views[0] else ""
        kept_by = view.filter if view.filter != views[0].filter else ""
        named[".".join(filter(None, (part, metric, kept_by)))] = view._replace(part=part)
    return named
