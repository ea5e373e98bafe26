"""What an eval says of each of its metrics. It is copied onto the report's rows, and is all that
tables, figures, the page and cards know of a metric."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, get_args

ChartKind = Literal[
    "binned", "grouped", "parts", "outcomes", "histogram", "shares", "rungs", "reliability",
    "crosstable", "confusion",
]  # fmt: skip
Role = Literal["score", "part", "check", "cost"]
Total = Literal["time", "tokens", "money"]

# The tables that have columns of their own. Any other title makes a plain table of that name.
MAIN = "Scores"
SUMMARY = "Summary of the tasks"
MATCHES = "Matches (Elo difference)"
TASKS = "Tasks"
COSTS = "Cost"
PROTOCOLS = "Changes of protocol"
EXPORTS = "Exports"
EXPORTS_ON_TASKS = "Exports on tasks"
WITH_A_RIVAL = MATCHES, EXPORTS, EXPORTS_ON_TASKS  # so their rows do not compete with each other
CONTROLS = "Controls"
TWINS = "Twins (second run less first)"


@dataclass(frozen=True)
class Chart:
    """A plot that compares the report's rows on one metric.

    These kinds read the field ``by`` of each item's evidence:

    - ``binned``: the mean value against a number, in bins of ``width`` or from ``edges``
    - ``grouped``: the mean value for each of a few labels
    - ``outcomes``: how many items passed, and how many failed with each label; a bar for each
      label of the field ``within``
    - ``histogram``: how many failed items lie in each bin of a number

    These read the entry ``by`` of the result's details:

    - ``shares``: ``{name: share}``
    - ``rungs``: ``[{"opponent_elo", "wins", "draws", "losses"}]``, with the fitted curve
    - ``reliability``: ``[{"predicted", "observed", "n"}]``, with the diagonal
    - ``crosstable``: ``{opponent: {"wins", "draws", "losses"}}``, drawn as a table
    - ``confusion``: ``{expected label: {given label: count}}``, drawn as a table for each row
    ``parts`` draws the metric's parts whose ``split`` is ``by``, such as its bands.
    """

    kind: ChartKind
    by: str
    title: str = ""
    axis: str = ""
    width: float | None = None
    edges: tuple[float, ...] = ()
    within: str = ""

    def __post_init__(self) -> None:
        if self.kind not in get_args(ChartKind):
            kinds = ", ".join(get_args(ChartKind))
            raise ValueError(f"no chart is of kind {self.kind!r}; the kinds are {kinds}")
        if self.width is not None and not self.width > 0:
            raise ValueError(f"a chart's width must be above 0, not {self.width}")
        object.__setattr__(self, "edges", tuple(sorted(self.edges)))


@dataclass(frozen=True)
class About:
    """One metric, for its readers. Without a ``title``, its ``name`` is shown."""

    name: str = dataclasses.field(default="", compare=False)
    question: str = ""
    _: dataclasses.KW_ONLY
    title: str = ""
    eval: str = ""
    # Of the value, such as "bits". Rates and ratings need none.
    unit: str = ""
    # Lower comes first, among tables' lines and columns.
    order: float = 1000
    role: Role = "score"
    # The metric that this one is a part of, a check on, or the cost of.
    of: str = ""
    # What sets a part apart from the other parts, such as "band", "theme" or "category".
    split: str = ""
    # Without a table it is in the report alone. Without a column, the title heads one.
    table: str = MAIN
    line: str = ""
    column: str = ""
    # A difference, written with its sign.
    signed: bool = False
    # The metric that this one repeats when the sampling is greedy.
    when_greedy: str = ""
    # Under this rate, the model's Elo is marked as partly that of the moves put in its place.
    rescued_under: float | None = None
    # The total of the tasks' summary that this cost adds to.
    total: Total | None = None
    chart: Chart | None = None
    # Its test said that higher is better, so that is more than the default.
    states_direction: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", self.title or self.name)

    @property
    def heading(self) -> str:
        return self.column or self.title

    def as_dict(self) -> dict[str, Any]:
        """The fields for the report, without what is left at its default."""
        fields = _set_fields(self)
        fields.pop("name", None)
        if self.chart:
            fields["chart"] = _set_fields(self.chart)
        return fields


def _set_fields(value: About | Chart) -> dict[str, Any]:
    return {
        field.name: getattr(value, field.name)
        for field in dataclasses.fields(value)
        if getattr(value, field.name) != field.default
    }


CONTROL_QUESTIONS = {
    "shuffled": "Does the score fall to chance when the right answers are shuffled?",
    "peek": "Does it play a decoy that was planted later in its batch? It should not.",
    "random": "What does a random choice score?",
    "frequent": "What does always giving the most frequent answer score?",
    "longest": "What does always giving the longest answer score?",
    "first": "What does always giving the first option score?",
    "margin": "By how much does it lead the best baseline that never sees the question?",
    "leakage": "What share of the test data is also in the training data?",
    "seen": "What does it score on the items that it saw in training?",
    "unseen": "What does it score on the items that it did not see in training?",
    "reference": "Do the reference solutions pass? All should.",
    "empty": "Does doing nothing pass? It never should.",
}
_TWIN_QUESTIONS = {
    "same seed": "Does the same run, done again, give the same number?",
    "other seed": "How far does the number move with another seed?",
    "other training": "How far does the number move between two trainings of one recipe?",
}


def about_control(control: str, metric: str, unit: str = "") -> About:
    """The description of a control, such as ``shuffled`` or ``margin``, on this metric."""
    return About(
        f"{control} control of {metric}",
        CONTROL_QUESTIONS.get(control, ""),
        eval="controls",
        unit=unit,
        order=2000 + [*CONTROL_QUESTIONS, control].index(control),
        role="check",
        of=metric,
        table=CONTROLS,
        line=metric,
        column=control,
        signed=control == "margin",
    )


def about_twin(
    twin: Literal["same seed", "other seed", "other training"], metric: str, unit: str = ""
) -> About:
    return About(
        f"{metric} with the {twin}",
        _TWIN_QUESTIONS[twin],
        eval="twins",
        unit=unit,
        order=3000 + list(_TWIN_QUESTIONS).index(twin),
        role="check",
        of=metric,
        table=TWINS,
        line=metric,
        column=twin,
        signed=True,
    )
