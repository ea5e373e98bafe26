"""The decoder's fast paths against its plain one, a GPU's batches, and lower precisions."""

import dataclasses
import itertools
import json
import random

import pytest
import torch
from safetensors.torch import save_file
from support import FIXTURES, suite_keys, suite_of

import pytest_rukh
from pytest_rukh._chess.players.decoder import batching
from pytest_rukh._chess.players.decoder import network as packed
from pytest_rukh._chess.players.decoder.batching import KeyValueCache, next_logits, slots_for
from pytest_rukh._chess.players.decoder.network import Network, Shape
from pytest_rukh._chess.players.decoder.tensors import build_network, plain_copies, weights_sha256
from pytest_rukh._models import devices, loader

WIDE_ENOUGH_TO_PACK = Shape(n_layer=2, n_head=4, d_model=128, block=80)
RUKH_MEDIUM = Shape(n_layer=16, n_head=12, d_model=768)
GB = 1_000_000_000


def random_weights(shape):
    draws = torch.Generator().manual_seed(0)
    return {
        name: 0.1 * torch.randn(size, generator=draws) + ("ln" in name and "weight" in name)
        for name, size in shape.tensors().items()
    }


def plain_logits(network, prompts):
    alone = (network.head(network.hidden(torch.tensor([one]))[0, -1]) for one in prompts)
    return torch.stack(list(alone))


def as_a_gpu(monkeypatch, total_bytes):
    monkeypatch.setattr(batching, "capacity_of", lambda _: devices.gpu_capacity(total_bytes))


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, {"pos": "rope", "tie_embeddings": False}])
def test_prompts_that_grow_shrink_and_change_get_the_plain_logits(changes):
    shape, rng = dataclasses.replace(WIDE_ENOUGH_TO_PACK, **changes), random.Random(0)
    weights = random_weights(shape)
    plain, network = Network(shape, weights), build_network(shape, weights, "cpu")
    cache, prompts = KeyValueCache(network, 9), [(1,)] * 9
    for _ in range(40):
        slots, most = rng.sample(range(9), rng.randint(1, 9)), rng.choice([1, 2, 2, 8, 40])
        for slot in slots:
            kept = prompts[slot][: rng.randint(1, 80) if rng.random() < 0.1 else None]
            prompts[slot] = (*kept, *rng.choices(range(2030), k=rng.randint(0, most)))[:80]
        asked = [prompts[slot] for slot in slots]
        expected = plain_logits(plain, asked)
        torch.testing.assert_close(cache.next_logits(slots, asked), expected, atol=1e-4, rtol=0)
    assert max(map(len, prompts)) == shape.block
    expected = plain_logits(plain, prompts)
    torch.testing.assert_close(next_logits(network, prompts), expected, atol=1e-4, rtol=0)


def test_packed_matrices_are_the_same_weights():
    shape = WIDE_ENOUGH_TO_PACK
    if not packed.can_pack(shape, "cpu", torch.float32):
        pytest.skip("matrices are packed only on x86")
    weights = {name: tensor.half() for name, tensor in random_weights(shape).items()}
    network = build_network(shape, weights, "cpu")
    assert isinstance(network, packed.PackedNetwork)
    stored_as = dict.fromkeys(weights, torch.float16)
    assert weights_sha256(network.weights, stored_as) == weights_sha256(weights)
    assert all(torch.equal(t, weights[name].float()) for name, t in plain_copies(network).items())


def on_no_device(shape, dtype=torch.float32):
    """torch's meta device computes nothing, and refuses a tensor of the CPU as CUDA does."""
    sizes = shape.tensors().items()
    return Network(shape, {n: torch.empty(size, dtype=dtype, device="meta") for n, size in sizes})


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_tensor_is_made_on_the_networks_device(dtype):
    network = on_no_device(dataclasses.replace(WIDE_ENOUGH_TO_PACK, pos="rope", n_layer=1), dtype)
    cache, prompts = KeyValueCache(network, 2), [(1,) * 20, (2,) * 19]
    found = [next_logits(network, prompts), cache.next_logits([1, 0], prompts)]
    found.append(cache.next_logits([1, 0], [(*prompt, 3, 4) for prompt in prompts]))
    assert {(t.device.type, t.dtype, t.shape) for t in found} == {
        ("meta", torch.float32, (2, 2030))
    }


@pytest.mark.parametrize(
    ("card_gb", "dtype", "games"),
    [(8, "float32", 32), (32, "float32", 50), (141, "float32", 100), (141, "bfloat16", 202)],
)
def test_a_larger_card_plays_more_games_at_once(monkeypatch, card_gb, dtype, games):
    assert slots_for(on_no_device(RUKH_MEDIUM)) == 32
    as_a_gpu(monkeypatch, card_gb * GB)
    assert slots_for(on_no_device(RUKH_MEDIUM, getattr(torch, dtype))) == games


def test_cuda_is_set_to_repeat_and_the_host_gets_its_settings_back(monkeypatch):
    from pytest_rukh._plugin.evaluate import _preserve_process_state

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with _preserve_process_state([]):
        devices.use_device("cuda")
        assert torch.are_deterministic_algorithms_enabled()
    assert not torch.are_deterministic_algorithms_enabled()
    with devices.exact_convolutions(torch.device("cuda")):
        assert torch.backends.cudnn.deterministic and not torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize(
    ("has_a_card", "torch_sees_it", "device"),
    [(True, True, "cuda"), (True, False, "cpu"), (False, True, "cpu")],
)
def test_auto_is_cuda_where_torch_can_use_a_card(monkeypatch, has_a_card, torch_sees_it, device):
    monkeypatch.setattr(loader, "may_use_gpu", lambda _device: has_a_card)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: torch_sees_it)
    suite = suite_of(name="s", models={"m": {"builtin": "random"}}, evals={})
    assert loader.ModelLoader(suite.models, suite.device).device == device
    assert loader.ModelLoader(suite.models, "cpu").device == "cpu"


@pytest.mark.slow
def test_bfloat16_is_a_row_of_its_own_with_parity(tmp_path):
    save_file(random_weights(WIDE_ENOUGH_TO_PACK), tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(dataclasses.asdict(WIDE_ENOUGH_TO_PACK)))
    models = {
        "full": {"path": str(tmp_path)},
        "half": {"path": str(tmp_path), "dtype": "bfloat16", "export_of": "full"},
    }
    suite = suite_keys({"parity": {"games": 2}, "twins": {}}, positions={"count": 20, "pool": 30})
    report = pytest_rukh.evaluate(suite, models)
    assert report.passed and report.get("parity", model="half").value > 0.8
    assert report.get("match.full", model="half").n == 2
    differences = [
        item.evidence["largest_difference"] for item in report.records("parity", model="half")
    ]
    assert 1e-3 < max(differences) < 0.3


@pytest.mark.slow
def test_a_gpus_batches_give_the_records_of_the_cpus(monkeypatch, tmp_path):
    models = {name: {"path": str(FIXTURES / "decoder-late")} for name in "ab"}
    first_moves = itertools.product("abcdefgh", "34", "abcdefgh")  # no engine need balance these
    (book := tmp_path / "book.pgn").write_text(
        "".join("1. {}{} {}5 *\n\n".format(*moves) for moves in first_moves)
    )
    matches = [{"a": "a", "b": "b", "games": 170, "openings": str(book)}]
    suite = suite_keys({"accuracy": {}, "matches": matches})
    small = pytest_rukh.evaluate(suite, models)
    as_a_gpu(monkeypatch, 141 * GB)
    sizes, ask = [], KeyValueCache.next_logits

    def counting(cache, slots, prompts):
        sizes.append(len(slots))
        return ask(cache, slots, prompts)

    monkeypatch.setattr(KeyValueCache, "next_logits", counting)
    large = pytest_rukh.evaluate(suite, models)
    assert max(sizes) == 70 > devices.ONE_CORE.games
    for metric in "top3", "match.b":
        assert large.records(metric, model="a") == small.records(metric, model="a")
