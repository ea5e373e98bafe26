"""Parity calls every planted fault broken, with no gate, and no honest export."""

import io
import json

import chess.pgn
import numpy as np
import onnx
import pytest
import torch
from planted import FAULTS, InTorch, Planted, exported
from pytest import approx
from safetensors.torch import load_file, save_file
from support import EXPORTS, FIXTURES, open_checkpoint, suite_keys, toy, turn_after
from toys import Grabber

from pytest_rukh import UCI_MOVES, InputError, evaluate
from pytest_rukh._chess.players.decoder.tensors import plain_copies
from pytest_rukh._chess.players.vocabulary import TOKENS
from pytest_rukh._core.errors import MeasurementError
from pytest_rukh._core.results.rounding import Rounding, drift

EARLY, LATE = FIXTURES / "decoder-early", FIXTURES / "decoder-late"
PARITY = suite_keys({"parity": {"games": 0}}, positions={"count": 30, "pool": 40})
ITALIAN = "e2e4 e7e5 g1f3 b8c6 f1c4 f8c5".split()


def planted(fault=None, folder=EARLY):
    network = open_checkpoint(folder).player.network
    return Planted(network.shape, plain_copies(network), fault)


def parity_of(source, exports, suite=PARITY):
    models = {name: entry | {"export_of": "source"} for name, entry in exports.items()}
    return evaluate(suite, models | {"source": source})


def broken(report):
    return {problem.split()[2].removesuffix("@greedy") for problem in report.problems}


def test_the_divergence_is_that_of_the_definition():
    found = drift(np.log([0.5, 0.25, 0.25]) + 7, [*np.log([0.2, 0.7, 0.1])])
    assert found["kl"] == approx(0.5 * np.log(2.5) + 0.25 * np.log(0.25 / 0.7) + 0.25 * np.log(2.5))
    assert found["margin"] == approx(np.log(2))
    assert drift([1, -np.inf, 0], [1, -np.inf, 0])["kl"] == 0
    assert 15 < drift([1, 0], [1, -np.inf])["kl"] < 70


def test_one_position_among_many_can_show_a_fault():
    same, other = drift([3, 0], [3, 0]), drift([3, 0], [0, 3])
    assert "one position" in Rounding("int8", own_kl=0.002).fault_in([other] + [same] * 999)
    assert not Rounding("int8", own_kl=0.02).fault_in([other] + [same] * 999)


@pytest.mark.slow
def test_the_faults_that_are_nearest_to_rounding_in_each_precision(tmp_path):
    """tests/benchmarks/planted_faults.py has all of them, on seven models."""
    exports = {}
    for fault in None, FAULTS[1], "no output bias":
        name = (fault or "honest").replace(" ", "_")
        for precision, file in exported(planted(fault), tmp_path / name).items():
            exports[f"{name}/{precision}"] = {"path": file}
        half = InTorch(planted(fault).bfloat16())
        exports[f"{name}/bfloat16"] = {"live": half, "precision": "bf16"}
    report = parity_of(EARLY, exports)
    assert broken(report) == {name for name in exports if not name.startswith("honest")}
    for name in exports:
        assert report.get("parity", name).details["precision"] == name.partition("/")[2]
    assert report.get("parity.kl", "honest/float32").value < 1e-10


LOADER = """
import numpy as np, onnxruntime
from pytest_rukh._chess.players.vocabulary import TOKENS, encode_prompt

class load:
    vocabulary = TOKENS
    def __init__(self, path):
        assert (path.parent / "beside.txt").exists()
        self.session = onnxruntime.InferenceSession(path)
    def logits(self, positions):
        prompts = [encode_prompt(p.moves, p.white_elo, p.black_elo, 200) for p in positions]
        return np.concatenate([self.session.run(None, {"idx": [one]})[0] for one in prompts])
"""


@pytest.mark.slow
def test_the_precision_is_declared_or_shown_by_the_file_or_the_sources(tmp_path):
    (tmp_path / "ort.py").write_text(LOADER)
    (tmp_path / "beside.txt").touch()
    (tmp_path / "m.onnx").write_bytes((EXPORTS / "model-int8.onnx").read_bytes())
    (half := tmp_path / "half").mkdir()
    (half / "config.json").write_text((LATE / "config.json").read_text())
    weights = {name: t.half() for name, t in load_file(LATE / "model.safetensors").items()}
    save_file(weights, half / "model.safetensors")
    config = json.loads((LATE / "config.json").read_text())
    torch.save({"model_state": weights, "model_cfg": config}, tmp_path / "half.pt")
    wrapped = {"python": f"{tmp_path}/ort.py:load", "path": tmp_path / "m.onnx"}
    in_torch = {"live": InTorch(planted(folder=LATE).half())}
    exports = {
        "wrapped": wrapped,
        "claimed": wrapped | {"precision": "FP16"},
        "folder": {"path": half},
        "checkpoint": {"path": tmp_path / "half.pt"},
        "undeclared": in_torch,
        "batched": {"path": EXPORTS / "model-int8.onnx", "batch_size": 4},
    }
    report = parity_of(LATE, exports)
    precisions = [report.get("parity", name).details["precision"] for name in exports]
    assert precisions == ["int8", "float16", "float16", "float16", "float32", "int8"]
    assert broken(report) == {"claimed", "undeclared"}
    assert "give its `precision`" in report.get("parity", "undeclared").failure
    assert report.get("parity", "wrapped").details["allowed_kl"] < 0.02
    assert report.records("parity", "batched") != report.records("parity", "wrapped")
    assert parity_of({"path": LATE, "dtype": "bfloat16"}, {"half": in_torch}).passed


class Reordered(Grabber):
    vocabulary = UCI_MOVES[::-1]

    def __init__(self, factor=1):
        super().__init__()
        self.factor = factor

    def logits(self, positions):
        return self.factor * super().logits(positions)[:, ::-1]


@pytest.mark.slow
def test_other_vocabularies_and_models_without_logits_are_judged_too():
    exports = {"reordered": {"live": Reordered()}, "tripled": {"live": Reordered(3)}}
    exports |= {"masked": toy("SelfMasking"), "mover": toy("Mover")}
    report = parity_of(toy("Grabber"), exports)
    assert broken(report) == {"tripled", "mover"}
    scaled = report.get("parity", "tripled")
    assert scaled.value == 1 and "its logits are 3 times" in scaled.failure
    assert report.get("parity.kl", "mover").status == "n/a"
    assert parity_of(toy("Mover"), {"same": toy("Mover")}).passed


class Misnamed(Grabber):
    vocabulary = [{"e7e8q": "e7e8n", "e7e8n": "e7e8q"}.get(move, move) for move in UCI_MOVES]


class Queening(Grabber):
    def __init__(self, first=1):
        super().__init__()
        self.first = first

    def logits(self, positions):
        rows = super().logits(positions)
        rows[:, UCI_MOVES.index("e7e8q")] += 5
        return rows * [[1 if one.board.ply() else self.first] for one in positions]


def test_a_fault_in_a_move_or_a_position_that_was_not_drawn():
    misnamed = type("Both", (Queening, Misnamed), {})()
    exports = {"same": Queening(), "misnamed": misnamed, "first": Queening(first=-1)}
    report = parity_of(Queening(), {name: {"live": one} for name, one in exports.items()})
    assert broken(report) == {"misnamed", "first"}
    assert "the first move has" in report.get("parity", "first").failure


@pytest.mark.slow
def test_a_wide_margin_counts_where_a_suite_gives_one():
    suite = suite_keys({"parity": {"games": 0, "wide_margin": 1e-6}}, positions=100)
    [problem] = parity_of(LATE, {"int8": {"path": EXPORTS / "model-int8.onnx"}}, suite).problems
    assert "over `wide_margin`" in problem


@pytest.mark.slow
def test_the_search_finds_a_short_game_for_a_broken_export_alone():
    shifted = InTorch(planted("positions off by one", LATE))
    exports = {"int8": {"path": EXPORTS / "model-int8.onnx"}, "shifted": {"live": shifted}}
    report = parity_of(LATE, exports, suite_keys({"search": {"examples": 3}}))
    assert broken(report) == {"shifted"}
    printed = report.get("search.export", "shifted").failure.partition("after:")[2].strip()
    assert len(list(chess.pgn.read_game(io.StringIO(printed)).mainline_moves())) < 3


def test_a_graph_that_takes_a_batch_of_one(tmp_path):
    model = onnx.load(EXPORTS / "model.onnx")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, path := tmp_path / "one.onnx")
    turns = [turn_after(ITALIAN)] * 2
    expected = open_checkpoint(LATE).player.logits(turns)
    assert open_checkpoint(path).player.logits(turns) == approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="only batch_size: 1"):
        open_checkpoint(path, batch_size=2)


def test_a_graph_with_adapter_inputs_is_fed_zeros(tmp_path):
    model, helper = onnx.load(EXPORTS / "model.onnx"), onnx.helper
    [last] = [node for node in model.graph.node if "logits" in node.output]
    last.output[0] = "plain"
    for name in "lora_a", "lora_b":
        model.graph.input.append(
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 1])
        )
    model.graph.node.append(helper.make_node("Sum", ["plain", "lora_a", "lora_b"], ["logits"]))
    onnx.save(model, path := tmp_path / "lora.onnx")
    turns = [turn_after(ITALIAN)]
    expected = open_checkpoint(LATE).player.logits(turns)
    assert open_checkpoint(path).player.logits(turns) == approx(expected, abs=1e-3)


OWN_TOKENS = ["<pad>", "<s>", *sorted(UCI_MOVES)[:-1], "<unk>"]


class OwnNet(torch.nn.Module):
    """With a mask, 32 places, logits at every step, and a second output."""

    def __init__(self):
        super().__init__()
        self.tokens, self.places = torch.nn.Embedding(len(OWN_TOKENS), 8), torch.nn.Embedding(32, 8)
        self.head = torch.nn.Linear(8, len(OWN_TOKENS))

    def forward(self, tokens, mask):
        states = self.tokens(tokens) + self.places(torch.arange(tokens.shape[1]))
        states = (states * mask[..., None]).cumsum(1)
        return states, self.head(states)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_fixed", [False, True], ids=["any length", "fixed length"])
def test_a_users_own_graph_opens_with_a_few_keys(tmp_path, is_fixed):
    torch.manual_seed(0)
    net, path, names = OwnNet(), tmp_path / "own.onnx", ["input_ids", "attention_mask"]
    example = torch.ones(1, 32, dtype=torch.int32)
    axes = {} if is_fixed else {name: {1: "steps"} for name in names}
    torch.onnx.export(
        net, (example, example), path, input_names=names, output_names=["states", "policy"],
        dynamic_axes=axes, dynamo=False,
    )  # fmt: skip
    ids = {token: index for index, token in enumerate(OWN_TOKENS)}
    files = {
        "list.json": json.dumps(OWN_TOKENS),
        "ids.json": json.dumps(dict(reversed(ids.items()))),
        "by-id.json": json.dumps(dict(enumerate(OWN_TOKENS))),
        "tokenizer.json": json.dumps({"model": {"vocab": ids}, "added_tokens": []}),
        "lines.txt": "\r\n".join(OWN_TOKENS) + "\r\n\r\n",
    }
    keys = {"output": "policy", "header": "<s>"} | ({} if is_fixed else {"context": 32})
    long_game = "g1f3 g8f6 f3g1 f6g8".split() * 10
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        player = open_checkpoint(path, vocabulary=tmp_path / name, **keys).player
        for moves in ITALIAN, long_game:
            tokens = torch.tensor([[1, *(ids[move] for move in moves[-31:])]])
            expected = net(tokens, torch.ones_like(tokens))[1][:, -1].detach().numpy()
            assert player.logits([turn_after(moves)]) == approx(expected, abs=1e-4)
    keys["vocabulary"] = tmp_path / "list.json"
    advice = {"output": "which `output`", "header": "give `header`", "context": "as `context`"}
    for key in keys.keys() & advice.keys():
        with pytest.raises(InputError, match=advice[key]):
            open_checkpoint(path, **{name: keys[name] for name in keys if name != key})
    with pytest.raises(InputError, match="give its own tokens as `vocabulary`"):
        open_checkpoint(path, output="policy")


def test_a_move_that_its_vocabulary_lacks_is_an_error(tmp_path):
    (file := tmp_path / "v.json").write_text(
        json.dumps([{"<unk>": "<x>", "f8c5": "<y>"}.get(token, token) for token in TOKENS])
    )
    player = open_checkpoint(EXPORTS / "model.onnx", vocabulary=file).player
    with pytest.raises(MeasurementError, match="neither f8c5 nor <unk>"):
        player.logits([turn_after(ITALIAN)])
