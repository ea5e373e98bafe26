"""lm-evaluation-harness by itself, as its command runs it. Prints what each document got."""

import json
import sys
import time

import lm_eval
from lm_eval.tasks import TaskManager

model, folder, name, batch_size = sys.argv[1:]
started = time.perf_counter()
manager = TaskManager(include_path=folder)
indexing = time.perf_counter() - started
results = lm_eval.simple_evaluate(
    model="hf",
    model_args={"pretrained": model, "dtype": "float32"},
    tasks=[name],
    task_manager=manager,
    batch_size=int(batch_size),
    device="cpu",
    bootstrap_iters=0,
)
documents = {
    f"{task}/{one['doc_id']}".removeprefix(f"{name}/"): [said for [said] in one["resps"]]
    for task, samples in results["samples"].items()
    for one in samples
}
print(json.dumps({"indexing": indexing, "documents": documents}))
