import gzip
import json
import random
import struct

import chess
import numpy as np
import pytest
from support import shared, turn_after

from pytest_rukh._chess.players.base import Position, Turn
from pytest_rukh._chess.players.lc0.encoding import CLASSICAL_MOVES, History, input_planes
from pytest_rukh._chess.players.lc0.policy_network import Lc0Player
from pytest_rukh._core.errors import InputError
from pytest_rukh._suite.sampling import Sampling


def varint(number):
    low, rest = number & 127, number >> 7
    return bytes([low | 128]) + varint(rest) if rest else bytes([low])


def message(fields):
    """A protocol buffer of integers, floats and nested messages, by field number."""
    content = b""
    for number, value in fields.items():
        if isinstance(value, int):
            content += varint(number << 3) + varint(value)
        elif isinstance(value, float):
            content += varint(number << 3 | 5) + struct.pack("<f", value)
        else:
            body = value if isinstance(value, bytes) else message(value)
            content += varint(number << 3 | 2) + varint(len(body)) + body
    return content


def layer(steps):
    return {1: 0.0, 2: 65535.0, 3: np.asarray(steps, "<u2").tobytes()}


def net_file(path, architecture, weights=None):
    magic = varint(1 << 3 | 5) + struct.pack("<I", 0x1C0)
    path.write_bytes(gzip.compress(magic + message({4: {2: architecture}, 10: weights or {}})))
    return path


def bare(fen):
    return Turn(Position(chess.Board(fen)), random.Random(0))


def planes_of(turn):
    return input_planes([turn.position.board], [History().bitboards(turn.position)])[0]


@pytest.fixture(scope="module")
def references():
    return [*map(json.loads, shared("data/maia/answers.jsonl").read_text().splitlines())]


@pytest.mark.parametrize("name", ["maia-1100", "maia-1500", "maia-1900"])
def test_a_maia_gives_the_reference_moves(name, references):
    player = Lc0Player(shared(f"data/maia/{name}.pb.gz"))
    turns = [turn_after(reference["moves"].split()) for reference in references]
    for answer, reference in zip(player.answer(turns, Sampling()), references, strict=True):
        chances = {move.uci(): chance for move, chance in answer.legal_chances().items()}
        assert answer.top(3) == list(reference[name])
        assert answer.attempt.text == answer.top(1)[0]
        assert {uci: chances[uci] for uci in answer.top(3)} == pytest.approx(
            reference[name], abs=2e-4
        )


def test_following_a_game_gives_the_same_planes_as_replaying_it(references):
    moves, history = references[2]["moves"].split(), History()
    for plies in (0, 1, 2, 9, 30, 4, 31):
        position = turn_after(moves[:plies]).position
        assert history.bitboards(position) == History().bitboards(position)


def test_a_repeated_position_is_marked():
    planes = planes_of(turn_after("g1f3 g8f6 f3g1 f6g8 g1f3".split()))
    assert planes[12:104:13].mean((1, 2)).tolist() == [1, 1, 0, 0, 0, 0, 0, 0]
    assert planes[104:].mean((1, 2)).tolist() == [1, 1, 1, 1, 1, 5, 0, 1]
    assert not planes[6 * 13 : 104].any()


def test_a_bare_position_is_its_own_history_before_the_double_step():
    planes = planes_of(bare("4k3/8/8/8/3Pp3/8/8/4K3 b - d3 0 2"))
    their_pawns = [np.argwhere(plane).tolist() for plane in planes[6:104:13]]
    assert their_pawns == [[[4, 3]]] + [[[6, 3]]] * 7  # d4, then d2, with the ranks flipped


def test_a_dense_policy_is_read_in_lc0s_order(tmp_path):
    """The network is all zeros but for the last bias, so each logit is the move's index."""
    weights = {
        1: {1: layer([0] * 112 * 9)},
        2: {1: {1: layer([0] * 9)}, 2: {1: layer([0] * 9)}},
        3: {1: layer([0])},
        4: layer([0] * 64 * len(CLASSICAL_MOVES)),
        5: layer(range(len(CLASSICAL_MOVES))),
    }
    player = Lc0Player(net_file(tmp_path / "old.pb.gz", {}, weights))
    [answer] = player.answer([bare("r3k2r/8/8/8/8/8/7p/K7 b kq - 0 1")], Sampling())
    index = {move.uci(): round(logit) for move, logit in answer.legal_logits().items()}
    assert [index[uci] for uci in ("a8b8", "a8a7", "h2h1q", "h2h1b")] == [0, 7, 1855, 1857]
    assert (index["e8c8"], index["e8g8"]) == (97, 103)  # e1a1 and e1h1


@pytest.mark.parametrize(
    ("architecture", "name"),
    [
        ({3: 6}, "attention .transformer. body"),
        ({3: 5}, "ONNX body"),
        ({3: 4, 4: 3}, "attention policy head"),
        ({1: 5}, "canonicalised input"),
        ({3: 9}, "number 9"),
    ],
)
def test_another_architecture_is_refused_by_name(tmp_path, architecture, name):
    with pytest.raises(InputError, match=f"{name}.* not supported.*uci:"):
        Lc0Player(net_file(tmp_path / "big.pb.gz", architecture))


def test_a_damaged_file_is_named(tmp_path):
    whole = shared("data/maia/maia-1100.pb.gz").read_bytes()
    unpacked = gzip.decompress(whole)
    no_weights = net_file(tmp_path / "net.pb.gz", {}).read_bytes()
    for content in (b"", b"<html>", whole[:9000], unpacked[:9000], no_weights):
        (tmp_path / "net.pb.gz").write_bytes(content)
        with pytest.raises(InputError, match="truncated, damaged or not an lc0"):
            Lc0Player(tmp_path / "net.pb.gz")


@pytest.mark.slow
def test_a_maia_in_a_suite_is_masked_and_the_same_unpacked(project):
    packed = shared("data/maia/maia-1500.pb.gz")
    (project.folder / "maia.pb").write_bytes(gzip.decompress(packed.read_bytes()))
    models = {"packed": {"path": str(packed)}, "plain": {"path": str(project.folder / "maia.pb")}}
    project.suite(models, {"legality": {}, "accuracy": {}})
    run = project.run()
    assert run.row("legality", "packed")["value"] is None
    assert run.row("top1", "packed")["value"] == run.row("top1", "plain")["value"] > 0.2
    assert len({facts["weights_sha256"] for facts in run.report["models"].values()}) == 1
