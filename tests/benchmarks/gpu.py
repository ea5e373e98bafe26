"""Whole runs on a GPU, and generation beside one plain batched ``generate``. Linux only.

The large models have random weights, so that nothing but a tokenizer is downloaded.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import yaml
from trees import ROOT, Tree, shared

from pytest_rukh._core.machine.memory import free_on_gpus, hardware

QUESTIONS, NEW_TOKENS = 256, 128
LLAMAS = {  # the shapes of SmolLM2-135M and Llama 3.2 1B
    "135M": {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30}
    | {"num_attention_heads": 9, "num_key_value_heads": 3},
    "1.1B": {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    | {"num_attention_heads": 32, "num_key_value_heads": 8},
}


def large_decoder(folder, seed):
    """115M parameters."""
    from safetensors.torch import save_file
    from speed import SHAPES, random_weights

    if not folder.exists():
        folder.mkdir()
        save_file(random_weights(SHAPES["medium"], seed), folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(dataclasses.asdict(SHAPES["medium"])))
    return {"path": str(folder)}


def match(scratch):
    models = {name: large_decoder(scratch / name, seed) for seed, name in enumerate("ab")}
    return {"models": models, "evals": {"matches": [{"a": "a", "b": "b", "games": 1024}]}}


def everything(model, precision):
    data = {"games": "games-valid.pgn.zst", "puzzles": "puzzles-with-games.csv"}
    return {
        "models": {"m": model},
        "data": {kind: str(shared(f"data/{name}")) for kind, name in data.items()},
        "positions": 3000,
        "evals": {"legality": {}, "accuracy": {}, "puzzles": {}, "elo": {"precision": precision}},
    }


RUNS = {
    "match-n8": (match, "-n8"),
    "match": (match, "-n0"),
    "large": (lambda scratch: everything(large_decoder(scratch / "a", 0), 15), "-n16"),
    "small": (lambda _: everything({"path": str(ROOT / "fixtures/decoder")}, 30), "-n16"),
}


@contextlib.contextmanager
def card_memory():
    """Gives a list of readings, in GB above what the card held before."""
    idle, readings, done = sum(free_on_gpus()), [0.0], threading.Event()

    def watch():
        while not done.wait(0.1):
            readings.append((idle - sum(free_on_gpus())) / 1e9)

    threading.Thread(target=watch, daemon=True).start()
    yield readings
    done.set()


def whole_run(name, tree, device):
    suite, workers = RUNS[name]
    keys = suite(tree.scratch) | {"device": device}
    with card_memory() as readings:
        run = tree.suite(keys, workers, cores=len(os.sched_getaffinity(0)))
    seconds, rows = run.timing.seconds, {one["metric"]: one for one in run.output["measurements"]}
    found = f"{name}: {seconds:.1f} s, {max(readings):.1f} GB of the card"
    if played := rows.get("match.b"):
        moves = sum(played["details"][side]["moves"] for side in "ab")
        found += f", {moves / seconds:,.0f} moves a second"
    shown = [rows[key] for key in ("match.b", "top1", "puzzles", "elo") if key in rows]
    print(found, *(f"{one['metric']} {one['value']} of {one['n']}" for one in shown), sep="; ")


def passes():
    """Needs no GPU: a tiny decoder plays the match in the batches of a 115M one on 80 GB."""
    from speed import SHAPES

    import pytest_rukh
    from pytest_rukh._chess.players.decoder import batching, rukh
    from pytest_rukh._models.devices import gpu_capacity

    shape, sizes, ask = SHAPES["medium"], [], batching.KeyValueCache.next_logits
    a_game = 2 * shape.n_layer * shape.block * shape.d_model * 4
    slots = gpu_capacity(80e9).cache_bytes // a_game

    def counted(cache, slots, prompts):
        sizes.append(len(slots))
        return ask(cache, slots, prompts)

    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict(SHAPES, medium=dataclasses.replace(shape, n_layer=1, d_model=24)),
        mock.patch.object(batching.KeyValueCache, "next_logits", counted),
        mock.patch.object(rukh, "slots_for", return_value=slots),
    ):
        pytest_rukh.evaluate(match(Path(scratch)) | {"device": "cpu"})
    mean = sum(sizes) / len(sizes)
    back = f"{mean * shape.vocab_size * 4 / 1e6:.1f} MB"
    print(f"passes: {len(sizes):,}, of {mean:.0f} games on average; each copies back {back}")


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def generation(name, tokenizer_name, scratch, device):
    """``name`` is a size, a dtype and a number of examples, as in 135M/float32/5."""
    import torch
    import transformers

    import pytest_rukh
    from pytest_rukh._models.language.transformers.model import TransformersModel

    size, dtype, examples = name.split("/")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_name, padding_side="left")
    ends = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), **ends, **LLAMAS[size])
    torch.manual_seed(0)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    cases = [*map(json.loads, shared("data/gsm8k/test.jsonl").read_text().splitlines())]
    solved = cases[len(cases) - int(examples) :]
    opening = "".join(f"Question: {one['question']}\nAnswer: {one['answer']}\n\n" for one in solved)
    prompts = [f"{opening}Question: {one['question']}\nAnswer:" for one in cases[:QUESTIONS]]

    def plain(count=NEW_TOKENS):
        batch = tokenizer(prompts, padding=True, return_tensors="pt").to(device)
        written = model.generate(**batch, max_new_tokens=count, do_sample=False)
        return tokenizer.batch_decode(written[:, batch.input_ids.shape[1] :])

    def ours(count=NEW_TOKENS):
        file = scratch / "cases.yaml"
        file.write_text(yaml.safe_dump([{"prompt": one, "answer": "1"} for one in prompts]))
        task = {"path": str(file), "instruction": "", "max_tokens": count}
        raw = {"user": "{text}", "assistant": "{text}", "opening": ""}
        entry = {"model": model, "tokenizer": tokenizer, "template": {"raw": raw}}
        report = pytest_rukh.evaluate({"tasks": {"t": task}}, {"m": entry})
        return [item.evidence["replies"][0]["text"] for item in report.records("task.t")]

    writing, complete = [], TransformersModel.complete

    def watched(*arguments):
        completions, seconds = timed(lambda: complete(*arguments))
        writing.append(seconds)
        return completions

    plain(2), ours(2)  # imports, and the card's first use
    TransformersModel.complete = watched
    (theirs, their_seconds), (replies, seconds) = timed(plain), timed(ours)
    TransformersModel.complete = complete
    same = sum(a.strip() == b.strip() for a, b in zip(theirs, replies, strict=True))
    print(
        f"{name}: generate {their_seconds:.2f} s, ours {sum(writing):.2f} s "
        f"({their_seconds / sum(writing):.2f}×), {seconds:.2f} s with hashing and scoring; "
        f"{same} of {len(replies)} replies are the same"
    )


def main():
    texts = [f"{size}/float32/{examples}" for size in LLAMAS for examples in (0, 5)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["passes", *RUNS, *texts, "135M/bfloat16/0"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tree", type=Path, default=ROOT, help="another checkout, for whole runs")
    parser.add_argument("--scratch", type=Path, help="keeps the models and the reports")
    options = parser.parse_args()
    print("{cores} cores of {cpu}; {gpus}".format(**hardware()))
    with tempfile.TemporaryDirectory() as temporary:
        scratch = options.scratch or Path(temporary)
        for name in options.rows:
            if name in RUNS:
                whole_run(name, Tree(options.tree, scratch), options.device)
            elif name == "passes":
                passes()
            else:
                generation(name, options.tokenizer, scratch, options.device)


if __name__ == "__main__":
    main()
