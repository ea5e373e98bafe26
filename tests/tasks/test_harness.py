"""lm-evaluation-harness's own task files on local data, through us and through the harness."""

import json
import random
from pathlib import Path

import lm_eval
import lm_eval.api.metrics
import numpy as np
import pytest
import yaml
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from pytest import approx
from stand_in_api import api, chat_reply
from support import ROOT
from text_support import Desk
from tiny_transformers import letters, tiny

from pytest_rukh._core.errors import InputError, NotApplicable
from pytest_rukh._core.results.controls_and_twins import twin
from pytest_rukh._tasks.base import task_named
from pytest_rukh._tasks.harness.scores import _Corpus

pytestmark = pytest.mark.slow

STOCK = Path(lm_eval.__file__).parent / "tasks"
CONTEXT = 192  # so that some prompts lose their beginning, and some texts need several windows
CHAT = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
CHAT += "{% if add_generation_prompt %}[assistant]{% endif %}"
WORDS = "the cat sat on a mat and 12 dogs ran to see it".split()


def words(rng, most):
    return " ".join(rng.choices(WORDS, k=rng.randint(1, most)))


def question(rng):
    choices = [words(rng, 3) for _ in "ABCD"]
    return {"question": words(rng, 4), "choices": choices, "answer": rng.randrange(4)}


def sum_(rng):
    return {"question": words(rng, 9), "answer": f"{words(rng, 2)}\n#### {rng.randrange(10)}"}


@pytest.fixture(autouse=True)
def _uncounted(monkeypatch):
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("harness"), random.Random(0)
    model = tiny(vocab_size=98, max_position_embeddings=CONTEXT)
    model.save_pretrained(folder / "model")
    letters(CHAT).save_pretrained(folder / "model")

    def task(name, stock, make, count, **more):
        file = folder / f"{name}.jsonl"
        file.write_text("".join(json.dumps(make(rng)) + "\n" for _ in range(count)))
        files = dict.fromkeys(["train", "dev", "validation", "test"], str(file))
        keys = {"include": str(STOCK / stock), "task": name, "dataset_path": "json"}
        keys |= {"dataset_name": None, "tag": "exams" if make is question else None}
        keys["dataset_kwargs"] = {"data_files": files, "cache_dir": str(folder / "cache")}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(keys | more))

    def group(name, members, *, by_size):
        total = {"metric": "acc", "weight_by_size": by_size}
        keys = {"group": name, "task": members, "aggregate_metric_list": [total]}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(keys))

    metrics = [{"metric": name} for name in ("acc", "acc_norm", "acc_mutual_info", "brier_score")]
    by_text = {"doc_to_choice": "choices", "metric_list": metrics, "description": "Exam.\n"}
    task("bones", "mmlu/default/mmlu_anatomy.yaml", question, 12, **by_text)
    task("stars", "mmlu/default/mmlu_astronomy.yaml", question, 7)
    decoding = {"until": ["Question:", "j"], "max_gen_toks": 24, "do_sample": False}
    task("sums", "gsm8k/gsm8k.yaml", sum_, 10, generation_kwargs=decoding, num_fewshot=3)
    task("pages", "wikitext/wikitext.yaml", lambda rng: {"page": words(rng, 150)}, 8)
    task("programs", "humaneval/humaneval.yaml", sum_, 1)
    group("sciences", ["exams"], by_size=True)
    group("level", ["sciences"], by_size=False)
    group("everything", ["sciences", "programs"], by_size=True)
    return folder


def by_the_harness(folder, name, **options):
    return lm_eval.simple_evaluate(
        HFLM(str(folder / "model"), device="cpu", dtype="float32"),
        tasks=[name],
        task_manager=TaskManager(include_path=folder, include_defaults=False),
        bootstrap_iters=0,
        **options,
    )


def flat(value):
    return np.hstack(value) if isinstance(value, list | tuple) else value


def running(folder, tmp_path, name, model=None, **options):
    task = {"lm_eval": name, "include": str(folder), **options}
    return Desk(tmp_path).run(model or {"path": str(folder / "model")}, {"t": task})


@pytest.mark.parametrize(
    ("name", "options", "views"),
    [
        ("bones", {"num_fewshot": 2}, ["", "acc_norm", "acc_mutual_info", "brier_score"]),
        ("stars", {"num_fewshot": 1, "apply_chat_template": True, "limit": 3}, None),
        ("sums", {}, ["", "exact_match.flexible-extract"]),
        ("sums", {"apply_chat_template": True, "system_instruction": "Add.", "limit": 4}, None),
        ("pages", {}, ["", "byte_perplexity", "bits_per_byte"]),
        ("level", {"num_fewshot": 1}, None),
    ],
)
def test_every_document_gets_what_the_harness_gives_it(folder, tmp_path, name, options, views):
    theirs = by_the_harness(folder, name, **options)
    with running(folder, tmp_path, name, **options) as run:
        task = task_named(run.context, "t")
        ours = {view: run.score(view) for view in task.views()}
    assert list(ours) == (views or list(ours))
    items = {item.id: item for item in ours[""].items}
    assert len(items) == sum(one["effective"] for one in theirs["n-samples"].values())
    for own, samples in theirs["samples"].items():
        for sample in samples:
            evidence = items[f"{own}/{sample['doc_id']}".removeprefix(f"{name}/")].evidence
            [reply], said = evidence["replies"], [one for [one] in sample["resps"]]
            if "is_greedy" in reply:
                assert reply["scores"] == approx([score for score, _ in said], abs=1e-3)
                assert reply["is_greedy"] == [is_greedy for _, is_greedy in said]
            elif "scores" in reply:
                assert reply["scores"] == approx(said, rel=1e-5)
            else:
                assert [reply["text"]] == said
            for metric in sample["metrics"]:
                found = evidence["metrics"][f"{metric},{sample['filter']}"]
                assert flat(found) == approx(flat(sample[metric]), rel=1e-5, abs=1e-4)
    for view, score in task.scores.items():
        result = ours[view]
        total = theirs["results"][score.part or name][f"{score.metric},{score.filter}"]
        assert result.value == approx(total, rel=1e-4)
        mean = np.mean([item.value for item in result.items])
        assert (np.exp(mean) if score.is_perplexity else mean) == approx(total, rel=1e-4)
        assert result.low <= result.value <= result.high and result.low < result.high
    if name == "level":
        assert task.categories == ["sciences", "bones", "stars"]
        assert ours[""].value != approx(ours["sciences"].value)
    if name == "sums" and not options:
        assert "lost their beginning" in ours[""].notes[0]
    if name == "pages":
        assert ours[""].higher_is_better is False
        assert ours["byte_perplexity"].details["exp_of"] == "task.t.byte_perplexity"


def test_a_run_has_gates_twins_records_and_an_account(folder, project):
    models = {"m": {"path": str(folder / "model")}}
    tasks = {name: {"lm_eval": name, "include": str(folder)} for name in ("exams", "pages")}
    gates = {"task.pages.bits_per_byte": "<= 1", "task.exams.stars": ">= 0%"}
    project.suite(models, {"twins": {}}, tasks=tasks, gates=gates, data={})
    run = project.run(status=1)
    failed = [row["metric"] for row in run.report["measurements"] if row.get("gate")]
    assert sorted(failed) == ["task.exams.stars", "task.pages.bits_per_byte"]
    assert "task.pages.bits_per_byte of m is" in run.said and "1 failed" in run.said
    assert run.row("twin.task.pages")["details"]["identical"]
    assert "has no total" in run.row("task.exams")["notes"][-1]
    table = (run.folder / "table.md").read_text()
    assert "pages (task.pages, lower is better" in table and "score (lower is" not in table
    assert "version 2.0 of the task; scored by word" in table
    assert "Log-probability of each option" in project.command("show", "out", "--metric=task.exams")


def test_a_twin_forgives_the_rounding_of_replies_that_were_kept_from_a_shorter_run(
    folder, tmp_path
):
    for limit in 2, 7:
        with running(folder, tmp_path, "stars", num_fewshot=1, limit=limit) as run:
            first, second = run.score(), run.score(replica=1)
    assert twin(first, second, repeatable=True).failure is None
    second.items[0].evidence["replies"][0]["scores"][0] += 0.01
    assert "item 0 differs" in twin(first, second, repeatable=True).failure


def test_the_bundled_task_needs_no_download(folder, tmp_path):
    quiz = ROOT / "fixtures/harness"
    model = {"path": str(folder / "model")}
    with running(quiz, tmp_path, "quiz", model, path=str(quiz / "data")) as run:
        assert run.score("acc_norm").n == 7


def test_a_metric_is_left_out_where_it_depends_on_what_a_model_does_not_say(folder, tmp_path):
    """Ollama lists only the likeliest letters: enough for accuracy, but not for a Brier score."""
    source = "class Few:\n    def __init__(self, *_given): pass\n    def generate(self): pass\n"
    source += "    def log_probs(self, prompt, words): return [-2, -1] + [float('-inf')] * 2\n"
    (tmp_path / "few.py").write_text(source)
    metrics = "metric_list: [{metric: acc}, {metric: brier_score}, {metric: exact_match}]"
    (tmp_path / "t.yaml").write_text(f"include: {folder / 'stars.yaml'}\n{metrics}")
    with running(tmp_path, tmp_path, "stars", {"python": "few.py:Few"}) as run:
        items = run.score().items
        for view in "brier_score", "exact_match":
            with pytest.raises(NotApplicable, match=f"no document has a value of {view}"):
                run.score(view)
    assert [item.value for item in items] == [item.evidence["expected"] == "B" for item in items]


def test_a_server_generates_and_says_what_it_cannot_weigh(folder, tmp_path):
    reply = chat_reply("<think>Question: 3?</think>\n\n#### 7\nQuestion: 5")
    with api(lambda _body: reply) as (url, asked):
        model = {"url": url, "model": "any"}
        with running(folder, tmp_path, "sums", model, apply_chat_template=True, sample=3) as run:
            items = run.score().items
        with running(folder, tmp_path, "stars", model) as run, pytest.raises(NotApplicable):
            run.score()
    assert [item.evidence["extracted"] for item in items] == ["7"] * 3
    assert len(asked[0]["messages"]) == 7 and [item.id for item in items] != ["0", "1", "2"]


def test_the_edition_follows_the_task_and_not_its_folder(folder, tmp_path):
    def instrument(name, text):
        (own := tmp_path / name).mkdir()
        (own / "t.yaml").write_text(f"include: {folder / 'sums.yaml'}\n{text}")
        with running(own, tmp_path, "sums", {"builtin": "random"}) as run:
            return json.dumps(run.instrument)

    changes = ["", "", "metadata: {version: 4}", "metric_list: [{metric: exact_match}]"]
    first, *others = (instrument(str(number), text) for number, text in enumerate(changes))
    assert [other == first for other in others] == [True, False, False]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("everything", {}, "runs the model's code with no sandbox.*format: humaneval"),
        ("star", {}, "no task 'star'; did you mean stars"),
        ("sums", {"few_shot": 2}, "use `num_fewshot`"),
        ("stars", {"num_fewshot": 50}, "the harness cannot load it.*exceeds"),
    ],
)
def test_what_cannot_be_run_is_refused_before_any_work(
    folder, tmp_path, monkeypatch, name, options, message
):
    monkeypatch.setattr("pytest_rukh._tasks.harness.catalogue._stock_index", dict)
    with pytest.raises(InputError, match=message), running(folder, tmp_path, name, **options):
        pass


def test_a_median_that_fell_everywhere_is_tested_on_its_documents():
    values = [8, 9] * 150
    assert _Corpus(values, lm_eval.api.metrics.median, "t").shares() == values
