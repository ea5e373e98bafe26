"""Likelihood and parity on a text, and parity on tasks."""

import json
import math
import os
import re
import subprocess
from types import SimpleNamespace

import pytest
import real_servers
import torch
from pytest import approx
from support import FIXTURES, GAMES, Project, command, suite_of
from text_support import ECHO
from tiny_transformers import letters, plain_log_probs, tiny

from pytest_rukh import InputError, evaluate
from pytest_rukh._core.results.result import Item
from pytest_rukh._models.precision import precision_named
from pytest_rukh._render.items.caption import Telling
from pytest_rukh._render.items.compared_answer import answer_of

PROSE = FIXTURES / "text/prose.txt"
TEXT = PROSE.read_text()[:150]
SWAPPED = ["\n", *({"a": "e", "e": "a"}.get(one, one) for one in map(chr, range(32, 127)))]
BOTH = {"likelihood": {}, "parity": {}}


def saved(folder, change=None, tokenizer=None, **sizes):
    network = tiny(vocab_size=98, **sizes)
    with torch.no_grad():
        if change:
            change(network)
    network.save_pretrained(folder)
    (tokenizer or letters()).save_pretrained(folder)
    return network


def rounded(network):
    for weight in network.parameters():
        step = weight.abs().max() / 127
        weight.copy_((weight / step).round() * step)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    changes = {
        "source": {},
        "copy": {},
        "int8": {"change": rounded},
        "hot": {"change": lambda network: network.lm_head.weight.mul_(1.2)},
        "lost": {"change": lambda network: network.model.layers[0].mlp.down_proj.weight.zero_()},
        "wider": {"hidden_size": 48},
        "swapped": {"tokenizer": letters(alphabet=SWAPPED)},
        "alien": {"tokenizer": letters(alphabet=[*map(chr, range(0x400, 0x460))])},
    }
    networks = {name: saved(folder / name, **how) for name, how in changes.items()}
    models = {name: {"path": str(folder / name)} for name in changes}
    for name in [*changes][1:]:
        models[name] |= {"export_of": "source", "precision": "int8"}
    text = folder / "text.txt"
    text.write_bytes(TEXT.encode("utf-8-sig"))
    suite = {"data": {"text": str(text)}, "positions": {"window": 32}, "evals": BOTH}
    report = evaluate(suite, models)
    report.save(folder / "out")
    return SimpleNamespace(report=report, folder=folder / "out", networks=networks)


def by_hand(network):
    """Each token's distribution, from a window of 32 whose second half holds it."""
    tokens = letters().encode(TEXT)
    begins = {at: max(at // 16 - 1, 0) * 16 for at in range(1, len(tokens))}
    rows = [plain_log_probs(network, tokens[begin:at])[-1] for at, begin in begins.items()]
    return torch.stack(rows), torch.tensor(tokens[1:])


@pytest.mark.slow
def test_the_numbers_are_those_of_their_definitions(run):
    (p, tokens), (q, _) = (by_hand(run.networks[name]) for name in ("source", "int8"))
    loss = float(torch.nn.functional.nll_loss(p, tokens))
    wanted = {
        ("log_loss", "source"): approx(loss),
        ("perplexity", "source"): approx(math.exp(loss), rel=1e-5),
        ("bits_per_byte", "source"): approx(loss / math.log(2)),  # a token is a byte
        ("log_loss", "int8"): approx(float(torch.nn.functional.nll_loss(q, tokens))),
        ("parity", "int8"): approx(float((p.argmax(1) == q.argmax(1)).float().mean())),
        ("parity.kl", "int8"): approx(float((p.exp() * (p - q)).sum(1).mean()), rel=0.05),
    }
    for key, value in wanted.items():
        row = run.report.get(*key)
        assert row.value == value and row.low < row.value < row.high, key
    assert "does not give the text back" in run.report.get("log_loss", "alien").flag


@pytest.mark.slow
def test_only_a_changed_model_is_broken(run, capsys):
    rows = {name: run.report.get("parity", name) for name in [*run.networks][1:]}
    verdicts = {name: row.details["verdict"] for name, row in rows.items()}
    broken = dict.fromkeys(["hot", "lost", "wider", "swapped", "alien"], "broken")
    assert verdicts == {"copy": "same moves", "int8": "rounding"} | broken
    assert len(run.report.problems) == len(broken)
    assert "logits are 1.2 times" in rows["hot"].failure
    assert "its hidden size is 48" in rows["wider"].failure
    command(capsys, "card", run.folder, "--model", "source", "--out", run.folder / "README.md")
    card = (run.folder / "README.md").read_text()
    assert re.search(r"int8@greedy +\| Same token .* on 149 positions +\| rounding", card)
    _, shown = command(capsys, "show", run.folder, "--metric=parity", "--row=lost")
    assert "The export expects" in shown


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "needs data.games or data.text or tasks"),
        ({"games": str(GAMES), "text": str(PROSE)}, "data.games or data.text, not both"),
    ],
)
def test_it_takes_games_or_a_text(data, message):
    with pytest.raises(InputError, match=message):
        suite_of(name="s", models={"m": {"builtin": "random"}}, data=data, evals={"parity": {}})


def test_on_a_task_replies_and_flipped_verdicts_are_counted(tmp_path, capsys):
    project = Project(tmp_path)
    replies = {"source": "yes yes yes yes no no no no", "export": "yes yes Yes no yes yes no nay"}
    cases = [{"prompt": f"Case {n}", "accept": "yes"} for n in range(8)]
    echo = {"python": f"{project.write('echo.py', ECHO)}:Echo", "path": str(tmp_path / "echo.py")}
    says = "{!r}.split()[int(last.split('Case ')[1][0])]".format
    models = {name: echo | {"options": {"says": says(said)}} for name, said in replies.items()}
    models["export"] |= {"export_of": "source"}
    task = {"path": str(project.write("cases.json", json.dumps(cases)))}
    project.suite(models, {"parity": {}}, data={}, tasks={"t": task})
    run = project.run()
    found = [run.row(f"parity.task.t{view}")["value"] for view in ("", ".lost", ".gained")]
    assert found == [3 / 8, 1 / 8, 2 / 8]
    _, shown = command(capsys, "show", run.folder, "--metric=parity.task.t.lost")
    assert "Case 3" in shown and "Its source: it passed" in shown and "Export: Generated" in shown


def test_a_text_that_was_only_weighed_is_no_reply():
    weighed = Item("1", -3, evidence={"replies": [{"options": ["it"], "scores": [-3.0]}]})
    assert answer_of(weighed, Telling("")) is None


@pytest.mark.slow
def test_a_quantized_gguf_gets_the_figures_of_llama_perplexity(tmp_path):
    programs, source, export = real_servers.LLAMA_CPP.parent, real_servers.GGUF, tmp_path / "m.gguf"
    if not source.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test` installs the servers")

    def call(program, *words):
        done = subprocess.run([programs / program, *words], capture_output=True, check=True)
        return done.stdout.decode()

    (text := tmp_path / "text.txt").write_text(PROSE.read_text()[:330])  # two windows
    call("llama-quantize", "--allow-requantize", source, export, "Q4_0", "1")
    how = ["-c", "32", "-b", "32", "-t", "1", "--no-warmup", "--kl-divergence-base", tmp_path / "p"]
    call("llama-perplexity", "-m", source, "-f", text, *how)
    printed = call("llama-perplexity", "-m", export, "--kl-divergence", *how)
    last_line = re.findall(r"(?m)^ +2 .*", printed)[-1]  # it sums up the windows so far
    ppl, _, kl, _, same = map(float, re.findall(r"([\d.]+) ±", last_line))
    suite = {"data": {"text": str(text)}, "positions": {"window": 32, "as_llama_cpp": True}}
    with real_servers.llama_cpp() as q8, real_servers.llama_cpp(gguf=export) as q4:
        models = {"q8": {"url": q8, "model": "smollm2", "precision": "int8"}}
        models["q4"] = {"url": q4, "model": "m", "export_of": "q8"}
        report = evaluate(suite | {"evals": BOTH}, models)
    parity = report.get("parity", "q4")
    assert report.get("perplexity", "q4").value == approx(ppl, rel=0.05)
    assert report.get("parity.kl", "q4").value == approx(kl, rel=0.1)
    assert parity.n == 30 and parity.value == approx(same / 100, abs=0.07)
    assert (parity.details["verdict"], parity.details["precision"]) == ("rounding", "int4")


@pytest.mark.parametrize(
    ("file", "precision"),
    [("qwen3-8b-Q4_K_M", "int4"), ("m-iq1_s", "int2"), ("m.BF16", "bfloat16"), ("f32", "float16")],
)
def test_a_gguf_elsewhere_has_the_precision_in_its_name(file, precision):
    assert precision_named(f"{file}.gguf") == precision
