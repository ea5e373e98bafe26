"""Running a suite's tasks in this process, on a real store."""

import contextlib
import io
import json

import openpyxl
import yaml

from pytest_rukh._evals.declarations import Preparation
from pytest_rukh._models.context import ModelUnderTest
from pytest_rukh._run.registry import Registry, for_validation, scratch_context
from pytest_rukh._suite.load import load_suite
from pytest_rukh._suite.tasks import Task, Template
from pytest_rukh._tasks import suite_tasks
from pytest_rukh._tasks.base import Asking, task_named
from pytest_rukh._tasks.cost import cost_of
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.generate import generations
from pytest_rukh._tasks.parsing import parse
from pytest_rukh._tasks.text.text_task import TextTask

# A model that logs each prompt, and replies as the code in its `says` option does.
ECHO = """
import json

class Echo:
    def __init__(self, weights, says="'yes'"):
        self.says, self.log = says, weights.parent / "asked.log"

    def generate(self, prompts, sampling, rngs, max_tokens, stop):
        with self.log.open("a") as log:
            log.writelines(json.dumps(prompt) + "\\n" for prompt in prompts)
        return [self.reply(prompt, rng) for prompt, rng in zip(prompts, rngs)]

    def reply(self, prompt, rng):
        last = prompt if isinstance(prompt, str) else prompt[-1]["content"]
        return eval(self.says, {"prompt": prompt, "last": last, "rng": rng, "json": json})

    def log_probs(self, prompt, continuations):
        self.generate([prompt], None, [None], 0, [])
        return [-float(len(text)) ** 0.5 for text in continuations]
"""


class Desk:
    """A folder of files, and runs of a suite in it."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        if not isinstance(content, str | bytes):
            content = "".join(json.dumps(line) + "\n" for line in content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    def saying(self, texts, **line):
        lines = [{"id": number, "text": text, **line} for number, text in enumerate(texts, 1)]
        return {"generations": self.write("said.jsonl", lines)}

    def echo(self, says="'yes'", **more):
        if not (self.folder / "echo.py").exists():
            self.write("echo.py", ECHO)
            self.write("weights", "")
        return {
            "python": "echo.py:Echo",
            "path": "weights",
            "options": {"says": says},
            "revision": "1",
            **more,
        }

    def asked(self):
        """The prompts that `echo` models were given since this was last called."""
        log = self.folder / "asked.log"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [json.loads(line) for line in lines]

    def suite(self, model, tasks, **more):
        content = {"models": {"m": model}, "tasks": tasks, **more}
        self.write("suite.yaml", yaml.safe_dump(content, sort_keys=False))
        return self.folder / "suite.yaml"

    @contextlib.contextmanager
    def run(self, model, tasks, **more):
        suite = load_suite(self.suite(model, tasks, **more), None, for_validation(Registry()))
        with contextlib.chdir(self.folder), scratch_context(suite) as context:
            yield TaskRun(context)
            context.reply_log("m").finish(
                context.reply_log("m").account(failed=False, partial=False).finished
            )

    def score(self, model, task, view="", **more):
        with self.run(model, {"t": task}, **more) as run:
            return run.score(view)

    def values(self, model, task, **more):
        return [item.value for item in self.score(model, task, **more).items]

    def cases(self, task):
        with self.run({"builtin": "random"}, {"t": task}) as run:
            return task_named(run.context, "t").cases


class TaskRun:
    def __init__(self, context):
        self.context, self.instrument, self.data = context, {}, {}
        context.reply_log("m").begin()
        suite_tasks.prepare(Preparation(context, print, self.instrument, self.data))
        self.sampling = next(iter(context.suite.samplings.values()))

    def subject(self, **changes):
        return ModelUnderTest(self.context, "m", **{"seed": self.context.suite.seed, **changes})

    def score(self, view="", task="t", sampling=None, **changes):
        return suite_tasks.score(
            self.subject(**changes), suite_tasks.TaskMetric(task, view), sampling or self.sampling
        )

    def generations(self, task="t", sampling=None, template=None, **changes):
        asking = Asking.of(self.subject(**changes), sampling or self.sampling)
        asking = asking._replace(template=template or asking.template)
        return generations(task_named(self.context, task), asking)

    def cost(self, quantity, task="t"):
        view = suite_tasks.TaskMetric(task, quantity, "cost")
        return cost_of(self.subject(), view, self.sampling).estimate.value


def settings_of(task, **formats):
    context = for_validation(Registry())
    return Task.model_validate(task, context={"task_formats": context["task_formats"] | formats})


def read_cases(task, **formats):
    settings = settings_of(task, **formats)
    return TextTask("t", settings, TextTask.read("t", settings)).cases


SCHEMA = {"properties": {"x": {"type": "integer"}, "s": {"type": "string"}}}
CASE = TextCase(
    id="c", prompt="Do\n\nit", tools=[{"name": "f", "parameters": SCHEMA}], steps=[{"calls": []}]
)


def read(text, parser="hermes", case=CASE, mend=False, finished=True, **more):
    reply = {
        "prompt": "",
        "prefill": "",
        "text": text,
        "finished": finished,
        "options": case.options,
    }
    return parse.parse_reply(case, reply, Template(parser=parser, **more), repair=mend)


def workbook(lines, formats=None, **other_sheets):
    """The bytes of an .xlsx file. ``formats`` are by a column's letter."""
    book, saved = openpyxl.Workbook(), io.BytesIO()
    sheets = [(book.active, lines), *((book.create_sheet(n), o) for n, o in other_sheets.items())]
    for sheet, own in sheets:
        for line in own:
            sheet.append(line)
    for letter, shown in (formats or {}).items():
        for cell in book.active[letter]:
            cell.number_format = shown
    book.save(saved)
    return saved.getvalue()
