"""A task of lm-evaluation-harness. It writes the requests and judges the replies; we ask."""

import importlib.metadata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pytest_rukh._core.errors import MeasurementError, require_extra
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.language.base import LanguageModel, Reply
from pytest_rukh._suite.tasks import HarnessSettings, Template
from pytest_rukh._tasks.aggregate import Score, ScoredCase
from pytest_rukh._tasks.base import Asking, LoadedTask
from pytest_rukh._tasks.harness import documents
from pytest_rukh._tasks.harness.documents import Document, HarnessReply
from pytest_rukh._tasks.harness.scores import HarnessScores, Judged, as_plain
from pytest_rukh._tasks.harness.views import View
from pytest_rukh._tasks.parsing import parse

if TYPE_CHECKING:
    from pytest_rukh._tasks.harness.benchmark import Benchmark

# From `read` to the task that is made of it, so that this process loads the data only once.
_just_read: dict[str, "Benchmark"] = {}


def _load(name: str, settings: HarnessSettings) -> "Benchmark":
    require_extra("lm_eval", "lm-eval")
    from pytest_rukh._tasks.harness.benchmark import Benchmark

    return Benchmark(name, settings)


class HarnessTask(LoadedTask):
    settings: HarnessSettings
    cases: list[Document]
    version = 1
    weighs = True  # the task's own decoding stands in for any sampling
    shard_cases = 64

    def __init__(self, name: str, settings: HarnessSettings, read: Mapping[str, Any]) -> None:
        super().__init__(name, settings, read)
        self.cases = [*map(Document.model_validate, read["documents"])]
        self.scores = {view: View(*fields) for view, fields in read["views"]}
        self.categories = [view for view, one in self.scores.items() if view and view == one.part]
        self.ids_in_file = set(read["ids"])
        self._described, self._benchmark = read["described"], _just_read.pop(name, None)

    @classmethod
    def read(cls, name: str, settings: HarnessSettings) -> dict[str, Any]:
        benchmark = _just_read[name] = _load(name, settings)
        described, used = benchmark.described(), len(benchmark.documents)
        sizes = {own: len(task.eval_docs) for own, task in benchmark.tasks.items()}
        ids = [benchmark.id_of(own, n) for own, size in sizes.items() for n in range(size)]
        sources = dict.fromkeys(_source(task.DATASET_PATH) for task in benchmark.tasks.values())
        account = {"file": settings.lm_eval, "read": len(ids), "more_in_file": False}
        account["remarks"] = _how_it_is_made(settings, described, benchmark.views[""], [*sources])
        return {
            "documents": [one.model_dump(exclude_defaults=True) for one in benchmark.documents],
            "views": list(benchmark.views.items()),
            "ids": ids,
            "described": described,
            "fingerprint": benchmark.fingerprint,
            "has_more": used < len(ids),
            "account": account,
        }

    def instrument(self) -> dict[str, Any]:
        keys = {"lm_eval", "apply_chat_template", "system_instruction", "max_tokens"}
        given = self.settings.model_dump(include=keys, exclude_defaults=True)
        return given | dict(self._described)

    def own_views(self) -> Sequence[str]:
        return [view for view, one in self.scores.items() if view != one.part]

    def ask(
        self, model: LanguageModel, cases: Sequence[Document], asking: Asking
    ) -> list[list[HarnessReply]]:
        return documents.ask(model, cases, asking.model.seed, asking.template.reasoning)

    def judge(
        self, _context: RunContext, answers: Sequence[Any], _template: Template, _replica: int = 0
    ) -> HarnessScores:
        self._benchmark = self._benchmark or _load(self.name, self.settings)
        if self._benchmark.fingerprint != self.fingerprint:
            raise MeasurementError(f"task {self.name} gave other documents when it was read again")
        replies = [passes[0] for passes in answers]
        judged = self._benchmark.judge(list(zip(self.cases, replies, strict=True)))
        cases = list(map(self._scored, self.cases, replies, judged))
        metric, aggregation = f"task.{self.name}", self._benchmark.aggregation
        return HarnessScores(metric, self.settings, cases, judged, self.scores, aggregation)

    def _scored(self, case: Document, replies: list[HarnessReply], judged: Judged) -> ScoredCase:
        """Its value is left to each score, since a document has one for every metric."""
        values = {f"{metric},{kept_by}": one for (metric, kept_by), one in judged.values.items()}
        shown = {"replies": replies, "metrics": as_plain(values)}
        if case.generated:
            first = next(iter(judged.filtered.values()))
            shown["extracted"] = as_plain(judged.filtered.get(self.scores[""].filter, first)[0])
        unanswered = (parse.unanswered(cast(Reply, reply)) for reply in replies)
        outcome = next(filter(None, unanswered), parse.ANSWER)
        labels = {"category": case.task, "question": self.questions[case.id]}
        posed = {} if case.expected is None else {"expected": case.expected}
        return ScoredCase(case.id, [Score(0, outcome, None, shown)], labels, posed)


def _source(data_set: str | None) -> str:
    if not data_set or data_set in ("json", "csv", "parquet", "text", "arrow"):
        return "the task's own files"
    return f"the local folder {Path(data_set).name}" if Path(data_set).is_dir() else data_set


def _how_it_is_made(
    settings: HarnessSettings, described: Mapping[str, Any], first: View, sources: Sequence[str]
) -> list[str]:
    release = importlib.metadata.version("lm_eval")
    examples = " or ".join(map(str, described["examples"]))
    remarks = [
        f"by lm-evaluation-harness {release}",
        described["version"] and f"version {described['version']} of the task",
        f"scored by {first.title}",
        f"{examples} examples, {'in' if settings.apply_chat_template else 'with no'} chat template",
        f"data from {', '.join(sources)}",
        settings.limit and f"the first {settings.limit} documents of each task",
        settings.sample and f"{settings.sample} documents drawn from each task",
        settings.max_tokens and f"replies of up to {settings.max_tokens} tokens",
        settings.system_instruction and "with a system instruction",
    ]
    return [remark for remark in remarks if remark]
