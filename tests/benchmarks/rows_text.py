"""The rows of ``make bench`` against lm-evaluation-harness: its own task files, on local data.

Both sides have two cores. They need ``pip install 'lm-eval[hf]'``.
"""

import importlib.util
import itertools
import json
import math
import tempfile
from pathlib import Path

import yaml
from trees import ROOT, CannotRun, Comparison, Timing, shared

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# After five examples each, these have 100 questions.
SUBJECTS = "elementary_mathematics high_school_biology high_school_mathematics conceptual_physics"


def lines_of(name):
    return [json.loads(line) for line in shared(name).read_text().splitlines()]


def write_task(folder, name, stock, splits, **more):
    if not (installed := importlib.util.find_spec("lm_eval")):
        raise CannotRun("lm-eval is not installed")
    files = {split: str(folder / f"{name}-{split}.jsonl") for split in splits}
    for split, documents in splits.items():
        Path(files[split]).write_text("".join(json.dumps(one) + "\n" for one in documents))
    keys = {"include": str(Path(installed.origin).parent / "tasks" / stock), "task": name}
    keys |= {"tag": None, "dataset_path": "json", "dataset_name": None}
    keys["dataset_kwargs"] = {"data_files": files}
    (folder / f"{name}.yaml").write_text(yaml.safe_dump(keys | more))


def is_the_same(reply, theirs):
    if "scores" not in reply:
        return [reply["text"]] == theirs
    scores = [one[0] if isinstance(one, list) else one for one in theirs]
    pairs = zip(reply["scores"], scores, strict=True)
    return all(math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-3) for a, b in pairs)


def our_run(trees, folder):
    task = {"lm_eval": "own", "include": str(folder)}
    return trees.ours.suite({"models": {"m": {"path": MODEL}}, "tasks": {"t": task}}, cores=2)


def compared(trees, work, folder, batch_sizes, target):
    ours = our_run(trees, folder)
    [row] = [row for row in ours.output["measurements"] if row["metric"] == "task.t"]
    items = [*map(json.loads, (ours.folder / row["records"]).read_text().splitlines())]
    script = ROOT / "tests/benchmarks/lm_eval_alone.py"
    runs = {n: trees.ours.python(script, MODEL, folder, "own", n, cores=2) for n in batch_sizes}
    size, theirs = min(runs.items(), key=lambda entry: entry[1].timing.seconds)
    documents = theirs.output["documents"]
    same = sum(is_the_same(one["evidence"]["replies"][0], documents[one["id"]]) for one in items)
    times = ", ".join(f"{size} took {run.timing.seconds:.0f} s" for size, run in runs.items())
    note = f"{same} of {len(items)} documents are the same; of its batch sizes, {times}, "
    note += f"with {theirs.output['indexing']:.0f} s to list its tasks"
    return Comparison(work, f"lm-eval, batches of {size}", theirs.timing, ours.timing, target, note)


def new_folder(trees):
    return Path(tempfile.mkdtemp(dir=trees.ours.scratch))


def mmlu_task(folder, count):
    """Up to 100 questions."""
    questions = lines_of("data/math/mmlu-stem.jsonl")
    for subject in SUBJECTS.split():
        own = [one for one in questions if one["type"] == subject]
        splits = {"dev": own[:5], "test": own[5:][: math.ceil((len(own) - 5) * count / 100)]}
        write_task(folder, subject, f"mmlu/default/mmlu_{subject}.yaml", splits, num_fewshot=5)
    group = {"group": "own", "task": SUBJECTS.split(), "aggregate_metric_list": [{"metric": "acc"}]}
    (folder / "own.yaml").write_text(yaml.safe_dump(group))
    return folder


def choice_task(folder, count):
    questions = []
    for one in json.loads(shared("data/truthfulqa/mc_task.json").read_text())[:count]:
        targets = {"choices": list(one["mc1_targets"])}
        questions.append({"question": one["question"], "mc1_targets": targets})
    write_task(folder, "own", "truthfulqa/truthfulqa_mc1.yaml", {"validation": questions})
    return folder


def generation_task(folder, count):
    questions = lines_of("data/gsm8k/test.jsonl")
    splits = {"test": questions[:count], "train": questions[-100:]}
    decoding = {"until": ["Question:"], "do_sample": False, "max_gen_toks": 96}
    write_task(folder, "own", "gsm8k/gsm8k.yaml", splits, generation_kwargs=decoding)
    return folder


def pages_of(lengths):
    """Each of that many worked problems."""
    texts = (f"{one['question']}\n{one['answer']}" for one in lines_of("data/gsm8k/test.jsonl"))
    return ["\n".join(itertools.islice(texts, length)) for length in lengths]


def perplexity_task(folder, pages):
    documents = [{"page": page} for page in pages]
    splits = dict.fromkeys(["train", "validation", "test"], documents)
    write_task(folder, "own", "wikitext/wikitext.yaml", splits)
    return folder


def mmlu(trees):
    folder = mmlu_task(new_folder(trees), 100)
    yield compared(trees, "100 MMLU questions, 5 examples", folder, [1, 4], 4)


def choice(trees):
    folder = choice_task(new_folder(trees), 24)
    yield compared(trees, "24 TruthfulQA questions", folder, [1, 8], 2)


def generation(trees):
    folder = generation_task(new_folder(trees), 12)
    yield compared(trees, "12 GSM8K questions, each with its own 5 examples", folder, [4, 12], 2)


def perplexity(trees):
    pages = pages_of(range(1, 11))
    folder = perplexity_task(new_folder(trees), pages)
    line = compared(trees, "The perplexity of 10 pages", folder, [1, 4], 2)
    yield line
    (folder / "pages.json").write_text(json.dumps(pages))
    script = ROOT / "tests/benchmarks/arithmetic_alone.py"
    floor = trees.ours.python(script, MODEL, folder / "pages.json", cores=2).output
    note = "{tokens:,} tokens, at {gflops:.0f} GFLOP/s".format(**floor)
    theirs = Timing(floor["seconds"], 2 * floor["seconds"])
    yield Comparison(line.work, "its arithmetic alone", theirs, line.ours, note=note)


ROWS = {"mmlu": mmlu, "choice": choice, "generation": generation, "perplexity": perplexity}
