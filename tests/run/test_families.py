"""Reading moves, and each family of model against an implementation that is not ours."""

import io
import json
import pickle
import random
import shutil
import subprocess
import sys
from collections import Counter

import chess
import chess.engine
import chess.pgn
import numpy as np
import onnx
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from safetensors.torch import load_file
from support import (
    EXPORTS,
    FIXTURES,
    TOYS,
    command,
    open_checkpoint,
    shared,
    toy,
    turn_after,
)
from tiny_transformers import letters, tiny

from pytest_rukh import evaluate
from pytest_rukh._chess.players.decoder.nanogpt import ALPHABET
from pytest_rukh._chess.players.language import PROMPTS, render
from pytest_rukh._chess.players.parse_move import cause_of, read_text
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.hub import local_path
from pytest_rukh._models.language.base import Limits, Request
from pytest_rukh._models.language.token_choice import draw
from pytest_rukh._suite.sampling import Sampling

LATE, GREEDY = FIXTURES / "decoder-late", Sampling()
ITALIAN = "e2e4 e7e5 g1f3 b8c6 f1c4 f8c5".split()
GPT2 = "distilbert/distilgpt2"


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    torch.set_num_threads(1)  # as in a run; more only spin while other tests hold the cores


@pytest.mark.parametrize(
    ("fen", "text", "expected"),
    [
        ("r3k2r/8/8/8/8/8/8/R3K2R b KQkq -", "e8h8", "e8g8"),
        ("k3r3/8/8/8/8/8/8/1K6 b - -", "e8h8", "e8h8"),
        ("4k3/8/8/8/8/8/4p3/K7 b - -", "e2e1", "wrong promotion"),
        ("4k3/8/8/8/8/8/8/R3K3 w - -", " 12. Rxa7+! Kd8", "a1a7"),
        *[("4k3/8/8/8/8/8/8/R3K3 w - -", text, "not a move") for text in ("--", "0000", "1-0", "")],
        ("4k3/8/8/8/8/8/8/1N2KN2 w - -", "Nd2", "ambiguous"),
        ("4k3/8/8/8/2p5/1P6/8/4KB2 w - -", "bxc4", "b3c4"),
        ("4k3/8/8/8/2p5/1P6/8/4KB2 w - -", "Bxc4", "f1c4"),
        ("4k3/8/8/3pP3/8/8/8/4K3 w - d6", "e5d6", "e5d6"),
        ("4k3/8/8/3pP3/8/8/8/4K3 w - -", "exd6", "illegal"),
        (chess.STARTING_FEN, "a1a4", "blocked"),
        (chess.STARTING_FEN, "e7e5", "no piece of the mover's there"),
        (chess.STARTING_FEN, "g1g3", "the piece cannot go there"),
        (chess.STARTING_FEN, "e1g1", "castling not allowed"),
        ("4r1k1/8/8/8/8/8/4N3/4K3 w - -", "e2c3", "leaves the king in check"),
    ],
)
def test_reading_a_move(fen, text, expected):
    attempt = read_text(board := chess.Board(fen), text)
    assert (attempt.move.uci() if attempt.move else cause_of(board, attempt)) == expected


def test_a_word_that_the_token_limit_may_have_cut_is_no_move():
    board = chess.Board("r3k2r/8/8/8/8/8/8/R3K2R w KQkq -")
    verdicts = [read_text(board, text, finished=False).verdict for text in (" O-O", "9. ", "O-O ")]
    assert verdicts == ["cut short", "cut short", "legal"]


@given(st.text("abe1248NKOx-=+. \n0q"))
def test_whatever_is_read_as_a_move_is_legal(text):
    attempt = read_text(board := chess.Board(), text)
    assert (attempt.verdict == "legal") == (attempt.move in list(board.legal_moves))
    assert cause_of(board, attempt)


def test_drawing():
    def shares(logits, **sampling):
        rng = random.Random(0)
        drawn = Counter(draw(logits, Sampling(**sampling), rng) for _ in range(4000))
        return [drawn[index] / 4000 for index in range(len(logits))]

    assert shares([-3, -4, -np.inf], temperature=1) == approx([0.731, 0.269, 0], abs=0.02)
    assert shares([0, 1, 0, -1], temperature=2, top_k=2) == approx(
        [0.274, 0.452, 0.274, 0], abs=0.02
    )


@pytest.mark.parametrize(
    ("name", "plies", "expected"),
    [
        ("karvonen", 0, ";1."),
        ("karvonen", 1, ";1.e4"),
        ("karvonen", 2, ";1.e4 e5 2."),
        ("rukh-qwen", 0, '[WhiteElo "1800"] [BlackElo "1800"] 1.'),
        ("rukh-qwen", 3, '[WhiteElo "1800"] [BlackElo "1800"]\n1. e4 e5 2. Nf3'),
        ("pgn", 2, '[WhiteElo "2100"]\n[BlackElo "1800"]\n\n1. e4 e5 2.'),
        ("uci", 0, "Moves:"),
    ],
)
def test_prompts(name, plies, expected):
    assert render(PROMPTS[name], turn_after(ITALIAN[:plies], 2100).position) == expected


@pytest.mark.slow
def test_the_cache_follows_games_that_start_and_end_at_different_times():
    player, rng = open_checkpoint(LATE).player, random.Random(0)
    cached, boards = player.for_games(6), [chess.Board() for _ in range(6)]
    for _ in range(25):
        live = rng.sample(range(6), rng.randint(1, 6))
        for game in live * rng.randint(1, 2):
            boards[game].push(rng.choice(list(boards[game].legal_moves)))
        turns = [turn_after([m.uci() for m in boards[g].move_stack], game=g) for g in live]
        assert cached.logits(turns) == approx(player.logits(turns), abs=1e-4)


@pytest.fixture(scope="module")
def nanogpt(tmp_path_factory):
    """The same random weights as transformers' GPT-2, and as a file in Karvonen's format."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 32, "n_embd": 32, "n_layer": 2, "n_head": 2}
    config = transformers.GPT2Config(**sizes, n_positions=1023, activation_function="gelu")
    config.initializer_range = 0.3
    reference = transformers.GPT2LMHeadModel(config).eval()
    weights = {
        f"_orig_mod.{name}": tensor.T if ".c_" in name else tensor
        for name, tensor in reference.state_dict().items()
        if not name.endswith("bias")
    }
    arguments = sizes | {"block_size": 1023, "bias": False, "dropout": 0.0}
    path = tmp_path_factory.mktemp("nanogpt") / "ckpt.pt"
    torch.save({"model_args": arguments, "model": weights}, path)
    return path, reference


@torch.no_grad()
def whole_word_log_prob(model, prompt, word, ends):
    steps = model(torch.tensor([prompt + word])).logits[0, len(prompt) - 1 :].log_softmax(-1)
    return float(steps[range(len(word)), word].sum() + steps[-1, ends].logsumexp(-1))


def test_nanogpt_says_when_a_game_outgrows_its_context(nanogpt):
    turns = [turn_after("g1f3 g8f6 f3g1 f6g8".split() * count) for count in (1, 50)]
    answers = open_checkpoint(nanogpt[0]).player.answer(turns, GREEDY)
    assert [answer.reply.get("cropped") for answer in answers] == [None, True]


def test_nanogpt_is_gpt2(nanogpt):
    path, reference = nanogpt
    player = open_checkpoint(path).player
    turns = [turn_after(ITALIAN[:plies], game=plies) for plies in range(4)]
    requests = [player.request(turn) for turn in turns]

    def encode(text):
        return [ALPHABET.index(letter) for letter in text]

    for request, found in zip(
        requests, player.model.complete(requests, GREEDY, Limits(6)), strict=True
    ):
        prompt = torch.tensor([encode(request.prompt)])
        written = reference.generate(prompt, max_new_tokens=6, do_sample=False)[
            0, prompt.shape[1] :
        ]
        assert found.text == "".join(ALPHABET[token] for token in written).split(";")[0]
    answers = player.for_games(4).answer(turns, GREEDY)
    for answer, prompt, word in (answers[2], ";1.e4 e5 2.", "Nf3"), (answers[1], ";1.e4", " Nf6"):
        move = answer.turn.position.board.parse_san(word.strip())
        expected = whole_word_log_prob(reference, encode(prompt), encode(word), encode(" ;"))
        assert answer.legal_logits()[move] == approx(expected, abs=1e-3)


@pytest.mark.slow
def test_a_real_transformers_model_in_a_padded_batch():
    folder = local_path(f"hf://{GPT2}")
    player, tokenizer = (
        open_checkpoint(GPT2).player,
        transformers.AutoTokenizer.from_pretrained(folder),
    )
    model, turns = player.model.model, [turn_after(ITALIAN[:plies]) for plies in (3, 4, 5)]
    requests = [player.request(turn) for turn in turns]
    for request, found in zip(
        requests, player.model.complete(requests, GREEDY, Limits(4)), strict=True
    ):
        prompt = tokenizer(request.prompt, return_tensors="pt")
        written = model.generate(**prompt, max_new_tokens=4, do_sample=False)[0, -4:]
        assert found.text == tokenizer.decode(written)
    ends = [n for token, n in tokenizer.get_vocab().items() if token[0] in "ĠĊĉčċČ"] + [50256]
    prompt, word = (tokenizer(text)["input_ids"] for text in (requests[1].prompt, " Bb5"))
    found = player.answer([turns[1]], GREEDY)[0].legal_logits()[chess.Move.from_uci("f1b5")]
    assert found == approx(whole_word_log_prob(model, prompt, word, ends), abs=0.01)


@pytest.mark.slow
def test_a_peft_adapter_is_merged(tmp_path):
    import peft

    base, folder = tiny("gpt2", vocab_size=98, n_head=2), tmp_path / "base"
    for part in base, letters():
        part.save_pretrained(folder)
    lora = peft.LoraConfig(target_modules=["c_attn"], init_lora_weights=False, fan_in_fan_out=True)
    adapted = peft.get_peft_model(base, lora).eval()
    adapted.save_pretrained(tmp_path / "lora")
    model = open_checkpoint(tmp_path / "lora", {"gpt2": {"path": folder}}, base="gpt2").player.model
    request = Request("1. e4 e5 2.", random.Random(0))
    tokens = torch.tensor([[token for token, _ in model.tokens(request.prompt)]])
    with torch.no_grad():
        ours, theirs = model.model(tokens).logits, adapted(tokens).logits
        with adapted.disable_adapter():
            assert not torch.allclose(ours, adapted(tokens).logits, atol=0.1)
    assert torch.allclose(ours, theirs, atol=0.01)


class Planted:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return open, (str(self.marker), "w")


def test_refusals_are_one_line_and_name_the_cause(tmp_path):
    weights, config = (
        load_file(LATE / "model.safetensors"),
        json.loads((LATE / "config.json").read_text()),
    )
    sound = {"model_state": weights, "model_cfg": config}
    saved = {
        "carries code": sound | {"extra": Planted(tmp_path / "ran")},
        "blocks.0.attn.proj.bias is missing": {"model_state": {"encoder.x": torch.ones(1)}},
        "vocab_hash": sound | {"vocab_hash": "0" * 64},
        "blocks.3.* is missing": sound | {"model_cfg": config | {"n_layer": 4}},
        "has no place": sound | {"model_state": weights | {"lm_head.weight": torch.ones(2030, 80)}},
        "neither Rukh's": weights,
    }
    files = {}
    for cause, content in saved.items():
        torch.save(content, files.setdefault(cause, tmp_path / f"{len(files)}.pt"))
    for cause, name, content in [
        ("truncated", "cut.pt", files["vocab_hash"].read_bytes()[:9000]),
        ("truncated, damaged or not a", "empty.pt", b""),
        (
            "truncated, damaged or not ONNX",
            "cut.onnx",
            (EXPORTS / "model.onnx").read_bytes()[:9000],
        ),
        ("carries code ", "bare.pt", pickle.dumps(Planted(tmp_path / "ran"), 2)),
    ]:
        files.setdefault(cause, tmp_path / name).write_bytes(content)
    for cause, path in files.items():
        with pytest.raises(InputError, match=cause) as caught:
            open_checkpoint(path)
        assert "\n" not in str(caught.value)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_exports_of_a_rope_model(tmp_path, capsys):
    source = shared("reference/conformance/hub-rope")
    assert command(capsys, "export", source, "--out", tmp_path)[0] == 0
    turns = [turn_after(moves) for moves in ([], ITALIAN, [*ITALIAN[:5], "g8f6"])]
    expected = open_checkpoint(source).player.logits(turns)
    for name, least, most in ("", 0, 2e-4), ("-fp16", 2e-4, 0.2), ("-int8", 0.01, 3):
        player = open_checkpoint(tmp_path / f"model{name}.onnx", batch_size=2).player
        assert least <= np.abs(player.logits(turns) - expected).max() < most
        assert player.metadata["rukh_block"] == "64"
        assert b"site-packages" not in (tmp_path / f"model{name}.onnx").read_bytes()
    graph = onnx.load(tmp_path / "model-int8.onnx").graph
    assert sum(node.op_type == "MatMulInteger" for node in graph.node) == 2 * 4 + 1


@pytest.mark.slow
def test_an_answer_that_depends_on_its_batch_is_found():
    models = {"toy": toy("Peeker"), "fair": toy("Grabber")}
    report = evaluate({"evals": {"search": {"examples": 10}}}, models)
    assert "alone and" in report.get("search.batch", "toy").failure and not report.passed
    assert report.get("search.batch", "fair").value == 0


@pytest.mark.slow
def test_a_checkpoint_overwritten_during_the_run_is_not_measured(project):
    shutil.copytree(LATE, project.folder / "net")
    overwrite = (
        "def test_z(rukh_model, rukh_sampling):\n    open('net/config.json', 'a').write(' ')\n"
    )
    project.write("evals/test_b.py", overwrite + "    rukh_model.context.close()\n")
    project.suite(
        {"net": {"path": "../../net"}},
        {"accuracy": {}, "entropy": {}},
        positions={"count": 4, "pool": 4},
    )
    assert "changed during the run" in project.run(status=1).row("first_move_entropy")["reason"]


@pytest.mark.slow
def test_every_family_in_one_table(project, nanogpt, llama_server, engine):
    conformance = shared("reference/conformance")
    served = {"url": llama_server, "model": "smollm2", "max_plies": 20}
    for part in tiny(vocab_size=98), letters():
        part.save_pretrained(project.folder / "llama")
    models = {
        "decoder": {"path": str(conformance / "hub")},
        "adapter": {"path": str(conformance / "adapter-hub"), "base": "decoder"},
        "onnx": {"path": str(conformance / "hub/onnx/model.onnx")},
        "nanogpt": {"path": str(nanogpt[0]), "max_plies": 20},
        "llama": {"path": str(project.folder / "llama"), "prompt": "pgn"},
        "chat": served | {"api": "chat", "prompt": {"text": "{moves}", "max_tokens": 2}},
        "engine": {"uci": engine.command, "nodes": 200},
    }
    matches = [{"a": name, "b": "engine", "games": 2} for name in ("nanogpt", "chat")]
    short = project.write("g.pgn", "1. e4 e5 *\n1. d4 d5 *\n")
    evals = {"legality": {}, "accuracy": {}, "entropy": {}, "matches": matches}
    project.suite(models, evals, data={"games": str(short)}, positions="all")
    report = evaluate(project.folder / "evals/suites/s.yaml")
    assert report.passed, report.problems
    written = json.loads((report.save(project.folder / "out") / "report.json").read_text())
    missing = {
        (r["metric"], r["model"]) for r in written["measurements"] if r["status"] != "measured"
    }
    assert missing == {
        *((m, name) for m in ("top3", "first_move_entropy") for name in ("chat", "engine")),
        *((metric, "engine") for metric in ("legality", "legality_sampled")),
    }
    assert report.records("top1", "onnx") == report.records("top1", "decoder")
    assert written["models"]["chat"]["server"].startswith("llama.cpp")
    assert written["models"]["nanogpt"]["prompt"]["text"] == ";{moves}"
    assert report.get("match.engine", "nanogpt").details["a"]["rescued"] > 0


def test_an_engine_typed_with_its_arguments_is_shown_the_list_form(project):
    project.suite({"fish": {"uci": "node engine.js", "depth": 1}}, {"accuracy": {}})
    assert "[PROGRAM, ARGUMENT]" in project.run(status=4).output


def test_predict(capsys, nanogpt):
    status, printed = command(capsys, "predict", LATE, "--moves", "1. e4 e7e5")
    assert status == 0 and "<bos> <w1800> <b1800> e2e4 e7e5" in printed
    assert "[1, 20, 47, 997, 1164]" in printed and "g1f3  Nf3" in printed
    assert '";1.e4"' in command(capsys, "predict", nanogpt[0], "--moves", "e4")[1]
    assert command(capsys, "predict", LATE, "--fen", chess.STARTING_FEN)[0] == 4


@pytest.mark.slow
def test_predict_with_a_loader_or_a_prompt_of_ones_own(capsys, nanogpt):
    net = FIXTURES / "board-net.safetensors", "--python", f"{FIXTURES}/board_net.py:build"
    assert "g1f3  Nf3" in command(capsys, "predict", *net, "--moves", "e4 e5")[1]
    assert '"a2a3" (legal)' in command(capsys, "predict", "--python", f"{TOYS}:Mover")[1]
    for prompt, shown in ("karvonen", '";1.e4"'), (";;{moves}", '";;1. e4"'):
        assert shown in command(capsys, "predict", nanogpt[0], "--prompt", prompt, "--moves=e4")[1]
    question = "--python", f"{TOYS}:Scholar", "--prompt", "Which?\nA. no\nB. true"
    assert 'answer: "B"' in command(capsys, "predict", *question)[1]
    assert "has no effect" in command(capsys, "predict", LATE, "--prompt=uci")[1]


@pytest.mark.slow
def test_a_row_as_a_uci_engine():
    player, board = open_checkpoint(LATE).player, chess.Board()
    words = [sys.executable, "-m", "pytest_rukh", "uci", str(LATE)]
    with chess.engine.SimpleEngine.popen_uci(
        words, timeout=120, stderr=subprocess.DEVNULL
    ) as served:
        for _ in range(16):
            [answer] = player.answer([turn_after([m.uci() for m in board.move_stack])], GREEDY)
            board.push(served.play(board, chess.engine.Limit(depth=1)).move)
            assert board.peek() == answer.intended(GREEDY)


def uci_dialogue(monkeypatch, capsys, model, *lines):
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(lines)))
    return command(capsys, "uci", model)


def test_uci_greets_before_it_loads(monkeypatch, capsys, tmp_path):
    status, printed = uci_dialogue(monkeypatch, capsys, tmp_path, "uci", "isready")
    assert status == 4 and "uciok" in printed and "readyok" not in printed


def test_uci_keeps_to_searchmoves_and_gives_a_score(monkeypatch, capsys):
    [answer] = open_checkpoint(LATE).player.answer([turn_after([])], GREEDY)
    *_, better, worse = answer.top(8)
    lines = [f"go searchmoves {worse} {better} movetime 5"]
    lines += ["position startpos moves e2e4 d7d5", "go searchmoves e4d5"]
    lines += ["position startpos moves f2f3 e7e5 g2g4", "go searchmoves d8h4"]
    printed = uci_dialogue(monkeypatch, capsys, LATE, *lines)[1]
    for score, move in ("cp 0", better), ("cp 100", "e4d5"), ("mate 1", "d8h4"):
        assert f"score {score} pv {move}\nbestmove {move}" in printed
