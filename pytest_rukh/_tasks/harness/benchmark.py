"""A task or a group as lm-evaluation-harness holds it. Importing this imports the harness."""

import contextlib
import functools
import inspect
import io
import itertools
import json
import random
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import datasets
import lm_eval.utils
import numpy as np
from lm_eval.api.group import Group
from lm_eval.api.metrics import mean
from lm_eval.api.task import ConfigurableTask
from lm_eval.defaults import DEFAULT_OTHER_SEED, DEFAULT_RANDOM_SEED
from lm_eval.models.utils import normalize_gen_kwargs

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.store.hashing import digest, file_sha256
from pytest_rukh._models.language.base import Messages
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import HarnessSettings
from pytest_rukh._tasks.harness import catalogue
from pytest_rukh._tasks.harness.documents import UNLISTED, Chat, Decoding, Document, HarnessReply
from pytest_rukh._tasks.harness.scores import Aggregation, Judged, as_plain
from pytest_rukh._tasks.harness.views import views_in
from pytest_rukh._user_code.loading import guarded
from pytest_rukh._user_code.source_files import reachable_from

# Where the data is does not matter, since the documents themselves are in the edition.
_PLACES = ("dataset_path", "dataset_kwargs", "metadata")
_WITHOUT_EFFECT = {"num_beams": 1, "repetition_penalty": 1, "num_return_sequences": 1}
_NO_VERSION = {"N/A", "None", "Yaml"}
_SHOWN_CHARS = 4000


@contextlib.contextmanager
def _as_in_the_harness() -> Iterator[None]:
    """With its seeds, by which some tasks shuffle their options, and without its progress bars."""
    states, templates = (random.getstate(), np.random.get_state()), lm_eval.utils.env
    random.seed(DEFAULT_RANDOM_SEED)
    np.random.seed(DEFAULT_OTHER_SEED)
    try:
        with (
            contextlib.redirect_stderr(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
            # Even for a local file, it would tell the Hub's counter.
            mock.patch.object(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", new=False),
            # It would compile each template again for every document and example.
            mock.patch.object(templates, "from_string", functools.cache(templates.from_string)),
        ):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


class Benchmark:
    """What one name stands for, with its requests built as ``simple_evaluate`` builds them."""

    def __init__(self, name: str, settings: HarnessSettings) -> None:
        self._settings = settings
        self._instances = defaultdict[str, list[Any]](list)  # by the document's id
        try:
            with _as_in_the_harness():
                self._built = catalogue.build(settings)
                self.tasks = {task.task_name: task for task in _tasks_in(self._built)}
                self.views = views_in(self._built, self.tasks, settings.lm_eval)
                self.documents = [one for own in self.tasks for one in self._documents(own)]
        except InputError as error:
            raise InputError(f"task {name}: {error}") from None
        except Exception as error:  # a task's own code, or any of the libraries behind its data
            cause = f"{type(error).__name__}: {' '.join(str(error).split()):.400}"
            if isinstance(error, OSError) and not settings.path:
                cause += "; `path` names a local copy of its data set"
            raise InputError(f"task {name}: the harness cannot load it: {cause}") from None
        self.fingerprint = digest([(one.id, one.content) for one in self.documents])[:16]

    def id_of(self, task: str, number: int) -> str:
        return f"{task}/{number}" if len(self.tasks) > 1 else str(number)

    def described(self) -> dict[str, Any]:
        """What shapes its numbers, besides its documents."""
        tasks = self.tasks.values()
        own = {self._built.version} if isinstance(self._built, Group) else set()
        versions = own - _NO_VERSION or {str(task.VERSION) for task in tasks} - _NO_VERSION
        configurations = [*map(_configuration, tasks), self.views]
        return {
            "version": ", ".join(sorted(versions)),
            "examples": sorted({task.config.num_fewshot for task in tasks}),
            "configuration": digest(json.dumps(configurations, default=_identity))[:12],
        }

    def aggregation(self, task: str, metric: str) -> Aggregation | None:
        """None for the plain mean."""
        if (found := self.tasks[task].aggregation().get(metric, mean)) is mean:
            return None
        what, timeout_s = f"the total of {metric}", self._settings.timeout_s
        return lambda values: guarded(lambda: found(values), what, timeout_s + len(values))

    def judge(self, answers: Sequence[tuple[Document, Sequence[HarnessReply]]]) -> list[Judged]:
        judged = []
        with _as_in_the_harness():
            for name, own in itertools.groupby(answers, lambda answer: answer[0].task):
                replies = {document.id: replies for document, replies in own}
                found = self._judged(name, replies, unknown=False)
                if any(None in one.get("is_greedy", ()) for r in replies.values() for one in r):
                    _drop_what_differs(found, self._judged(name, replies, unknown=True))
                judged += found
        return judged

    def _judged(
        self, name: str, replies: Mapping[str, Sequence[HarnessReply]], *, unknown: bool
    ) -> list[Judged]:
        """``unknown`` picks one end of what a server has left open: see `_weighed`."""
        task, timeout_s = self.tasks[name], self._settings.timeout_s
        for id, own in replies.items():
            _fill(self._instances[id], own, unknown=unknown)
        task._instances = [instance for id in replies for instance in self._instances[id]]
        guarded(task.apply_filters, f"a filter of {name}", timeout_s + len(replies) / 10)
        judged = []
        for id in replies:
            instances, found = sorted(self._instances[id], key=lambda one: one.idx), Judged({}, {})
            for kept_by in instances[0].filtered_resps:
                results = found.filtered[kept_by] = [i.filtered_resps[kept_by] for i in instances]
                process = functools.partial(task.process_results, instances[0].doc, results)
                for metric, value in guarded(process, f"{name}, on {id},", timeout_s).items():
                    found.values[metric, kept_by] = value
            judged.append(found)
        return judged

    def _documents(self, name: str) -> Iterator[Document]:
        task, settings = self.tasks[name], self._settings
        if getattr(task, "UNSAFE_CODE", False):
            raise InputError(f"{name} {catalogue.RUNS_CODE}")
        if getattr(task, "MULTIMODAL", False):
            raise InputError(f"{name} has images or sound, which only a file of cases can show")
        if task.config.num_fewshot != 0 and settings.num_fewshot is not None:
            task.set_config("num_fewshot", settings.num_fewshot)
        task.set_config("num_fewshot", task.config.num_fewshot or 0)
        task.set_fewshot_seed(DEFAULT_OTHER_SEED)
        numbers: Sequence[int] = range(len(task.eval_docs))
        if settings.sample:
            rng = random.Random(f"{settings.seed}/{name}")
            numbers = sorted(rng.sample(numbers, min(settings.sample, len(numbers))))
        task.build_all_requests(
            limit=settings.limit,
            samples=set(numbers) if settings.sample else None,
            system_instruction=settings.system_instruction,
            apply_chat_template=settings.apply_chat_template,
            fewshot_as_multiturn=settings.fewshot_as_multiturn,
            chat_template=_chat if settings.apply_chat_template else None,
        )
        for number, own in itertools.groupby(task.instances, lambda instance: instance.doc_id):
            id = self.id_of(name, numbers[number])
            self._instances[id] = list(own)
            yield self._document(task, id)

    def _document(self, task: Any, id: str) -> Document:
        asked = defaultdict(list)
        for instance in self._instances[id]:
            asked[instance.request_type].append(instance)
        doc = self._instances[id][0].doc
        pairs = [instance.args for instance in asked["loglikelihood"]]
        rolled = [instance.args[0] for instance in asked["loglikelihood_rolling"]]
        text, expected, options = _as_shown(task, doc, [str(pair[1]).strip() for pair in pairs])
        document = Document(
            id=id,
            task=task.task_name,
            content="",
            text=rolled[0][:_SHOWN_CHARS] if rolled else text,
            expected=None if rolled else as_plain(expected),
            generated=[
                (instance.args[0], _decoding(instance.args[1], self._settings.max_tokens))
                for instance in asked["generate_until"]
                for _ in range(instance.repeats)
            ],
            weighed=[
                (context, [continuation for _, continuation in same])
                for context, same in itertools.groupby(pairs, lambda pair: pair[0])
            ],
            options=options,
            rolled=rolled,
        )
        document.content = digest([as_plain(doc), document.question()])[:12]
        return document


def _tasks_in(built: Any) -> list[Any]:
    if isinstance(built, Group):
        return list(built.get_all_tasks())
    return built if isinstance(built, list) else [built]


def _chat(messages: Messages, add_generation_prompt: bool = True) -> Chat:
    if add_generation_prompt:
        return Chat(messages=messages)
    return Chat(messages=messages[:-1], prefill=messages[-1]["content"])


def _decoding(given: dict[str, Any], max_tokens: int | None) -> Decoding:
    options = dict(normalize_gen_kwargs(given))
    until, limit = options.pop("until"), options.pop("max_gen_toks")
    drawing = {key: options.pop(key, None) for key in ("temperature", "top_k", "top_p", "min_p")}
    draws = options.pop("do_sample")
    if others := [key for key, value in options.items() if value != _WITHOUT_EFFECT.get(key)]:
        raise InputError(f"it generates with `{others[0]}`, which we cannot give to every model")
    sampling = Sampling(**{key: value for key, value in drawing.items() if draws and value})
    return Decoding(
        until=tuple(filter(None, until)), max_tokens=max_tokens or limit, sampling=sampling
    )


def _as_shown(task: Any, doc: Any, continuations: list[str]) -> tuple[str, Any, list[str]]:
    """A document's question, its answer and its options, for the records."""
    text, target = task.doc_to_text(doc), task.doc_to_target(doc)
    if not getattr(task.config, "doc_to_choice", None):
        return str(text), target, continuations
    choices = [str(choice) for choice in task.doc_to_choice(doc)]
    if task.multiple_input:  # the options come first, and one text follows each
        text, target = f"... {target}", text
    expected = choices[target] if isinstance(target, int) and 0 <= target < len(choices) else target
    without_context = [f"{text}, with no context" for text in continuations[len(choices) :]]
    return str(text), expected, choices + without_context if continuations else []


def _fill(instances: Sequence[Any], replies: Sequence[HarnessReply], *, unknown: bool) -> None:
    weighed = [reply for reply in replies if "is_greedy" in reply]
    responses: dict[str, Iterator[Any]] = {
        "generate_until": (reply["text"] for reply in replies if "scores" not in reply),
        "loglikelihood": (pair for reply in weighed for pair in _weighed(reply, unknown=unknown)),
        "loglikelihood_rolling": (
            reply["scores"][0] for reply in replies if "scores" in reply and reply not in weighed
        ),
    }
    for instance in instances:
        own = responses[instance.request_type]
        if instance.request_type == "generate_until":
            instance.resps = list(itertools.islice(own, instance.repeats))
        else:
            instance.resps = [next(own)] * instance.repeats


def _weighed(reply: HarnessReply, *, unknown: bool) -> Iterator[tuple[float, bool]]:
    """A server may not say which text is the greedy one, and may list only the likeliest."""
    least = min((score for score in reply["scores"] if score > UNLISTED), default=0)
    for score, is_greedy in zip(reply["scores"], reply["is_greedy"], strict=True):
        if is_greedy is None and unknown:
            yield least - 1e-9 if score == UNLISTED else score, True
        else:
            yield score, bool(is_greedy)


def _drop_what_differs(found: Sequence[Judged], otherwise: Sequence[Judged]) -> None:
    unsettled = {
        key
        for one, other in zip(found, otherwise, strict=True)
        for key, value in one.values.items()
        if as_plain(value) != as_plain(other.values.get(key))
    }
    for one, key in itertools.product(found, unsettled):
        one.values.pop(key, None)


def _configuration(task: Any) -> list[Any]:
    given = task.config.to_dict(keep_callable=True)
    own_class = type(task) if type(task) is not ConfigurableTask else None
    return [own_class, task.VERSION, {key: given[key] for key in given if key not in _PLACES}]


def _identity(value: Any) -> Any:
    """A function or a class stands for all the code that its file reaches."""
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if code := getattr(value, "__code__", None):  # a task's module is not one that can be imported
        return [value.__name__, _code_of(Path(code.co_filename))]
    if inspect.isclass(value):
        return [value.__name__, *filter(inspect.isfunction, vars(value).values())]
    return type(value).__name__


def _code_of(file: Path) -> list[str]:
    return sorted(map(file_sha256, reachable_from([file]))) if file.exists() else []
