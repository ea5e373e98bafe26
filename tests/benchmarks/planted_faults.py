"""Which planted faults does parity call broken, and does it ever call an honest export that?

    python tests/benchmarks/planted_faults.py TRAIN.pgn VALID.pgn [MORE DECODERS]

Besides the demo's decoders it trains two for a few seconds, with an output bias of their own.
Their faults are the hardest to tell from rounding, because they have learnt so little.
"""

import itertools
import logging
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static

sys.path.insert(0, str(Path(__file__).parents[1]))
from planted import FAULTS, InTorch, Planted, exported
from support import FIXTURES, open_checkpoint

from pytest_rukh import evaluate
from pytest_rukh._chess.data.drawn_games import read_games
from pytest_rukh._chess.players.decoder.network import Network, Shape
from pytest_rukh._chess.players.decoder.tensors import plain_copies
from pytest_rukh._chess.players.vocabulary import encode_prompt

POSITIONS = 200
OTHER_INT8 = {
    "every operator": {},
    "per channel": {"per_channel": True},
    "unsigned": {"weight_type": QuantType.QUInt8},
    "7 bits": {"reduce_range": True},
}


def briefly_trained(prompts, steps, width):
    torch.manual_seed(0)
    rng, shape = random.Random(0), Shape(n_layer=2, n_head=4, d_model=width, tie_embeddings=False)
    weights = {}
    for name, size in (shape.tensors() | {"lm_head.bias": (shape.vocab_size,)}).items():
        flat = torch.zeros(size) if name.endswith("bias") else torch.ones(size)
        weights[name] = (0.07 * torch.randn(size) if len(size) == 2 else flat).requires_grad_()
    network, optimizer = Network(shape, weights), torch.optim.AdamW(weights.values(), 3e-3)
    for _ in range(steps):
        tokens = network.pad(rng.sample(prompts, 16))
        logits = network.head(network.hidden(tokens[:, :-1])).flatten(0, 1)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            logits, tokens[:, 1:].flatten(), ignore_index=0
        ).backward()
        optimizer.step()
    return shape, weights


class Calibration:
    def __init__(self, prompts):
        self.left = iter(prompts)

    def get_next(self):
        prompt = next(self.left, None)
        return prompt and {"idx": np.array([prompt])}


def exports_of(shape, weights, prompts, folder):
    """Each by its fault and its precision."""
    entries = {}
    for number, fault in enumerate([None, *FAULTS]):
        if fault == "context cut at 64" and shape.block <= 64:
            continue
        for precision, file in exported(
            Planted(shape, weights, fault), folder / str(number)
        ).items():
            entries[fault, precision] = {"path": file}
        half = InTorch(Planted(shape, weights, fault).bfloat16())
        entries[fault, "bfloat16"] = {"live": half, "precision": "bfloat16"}
    entries[None, "float16, in torch"] = {
        "live": InTorch(Planted(shape, weights).half()),
        "precision": "float16",
    }
    logging.disable(logging.WARNING)
    full = entries[None, "float32"]["path"]
    for name, options in OTHER_INT8.items():
        quantize_dynamic(full, folder / f"{name}.onnx", **options)
        entries[None, f"int8, {name}"] = {"path": folder / f"{name}.onnx"}
    some = Calibration(
        prompt[: min(length, shape.block)] for length, prompt in enumerate(prompts[:80], 4)
    )
    quantize_static(full, folder / "static.onnx", some, op_types_to_quantize=["MatMul", "Gemm"])
    entries[None, "int8, static"] = {"path": folder / "static.onnx"}
    return entries


def survey(name, shape, weights, prompts, games):
    with tempfile.TemporaryDirectory() as folder:
        entries = exports_of(shape, weights, prompts, Path(folder))
        models = {str(n): one | {"export_of": "source"} for n, one in enumerate(entries.values())}
        models["source"] = InTorch(Planted(shape, weights))
        suite = {
            "data": {"games": games},
            "positions": POSITIONS,
            "evals": {"parity": {"games": 0}},
        }
        report = evaluate(suite, models)
    called, shares = {}, []
    for number, (fault, precision) in enumerate(entries):
        row, kl = report.get("parity", str(number)), report.get("parity.kl", str(number)).value
        share = kl / row.details["allowed_kl"]
        if fault:
            called.setdefault(precision, []).append(bool(row.failure))
        else:
            shares.append(share)
            called.setdefault("honest", []).append(bool(row.failure))
        if bool(row.failure) != bool(fault):
            print(
                f"  WRONG: {fault or 'honest'}, {precision}: KL {kl:.2g}, {share:.2f} of the limit"
            )
    counts = ", ".join(f"{kind} {sum(broken)}/{len(broken)}" for kind, broken in called.items())
    print(
        f"{name}: called broken: {counts}; honest reach {max(shares):.2f} of the limit", flush=True
    )


def main(train, valid, *more):
    torch.set_num_threads(1)
    games = itertools.islice(read_games(Path(train)), 2000)
    prompts = [encode_prompt(game.moves()[:80], 1800, 1800, 200) for game in games]
    for steps, width in (60, 32), (200, 64):
        survey(f"{steps} steps", *briefly_trained(prompts, steps, width), prompts, valid)
    for path in [*sorted(FIXTURES.glob("decoder-*")), *more, FIXTURES / "decoder"]:
        network = open_checkpoint(path).player.network
        survey(Path(path).name, network.shape, plain_copies(network), prompts, valid)


if __name__ == "__main__":
    main(*sys.argv[1:])
