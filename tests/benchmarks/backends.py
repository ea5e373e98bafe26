"""How far greedy answers agree through transformers, llama.cpp and Ollama, on SmolLM2-135M.

transformers runs the published weights in float32, and both servers the same GGUF: the tests'
Q8_0 one, or the file given as an argument.
"""

import contextlib
import itertools
import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import chess
import real_servers
from support import turn_after

from pytest_rukh._chess.players.language import PROMPTS, TextPlayer
from pytest_rukh._core.hub import local_path
from pytest_rukh._models.language.base import Limits, Request
from pytest_rukh._models.language.servers.served_model import ServedModel
from pytest_rukh._models.language.transformers.model import TransformersModel
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.served_spec import ServedSpec

GAME = (
    "e4 e5 Nf3 Nc6 Bb5 a6 Ba4 Nf6 O-O Be7 Re1 b5 Bb3 d6 c3 O-O h3 Nb8 d4 Nbd7 Nbd2 Bb7 Bc2 Re8 "
    "Nf1 Bf8 Ng3 g6 a4 c5"
)
COUNTRIES = "France Japan Peru Kenya Norway Egypt Canada Chile Poland Nepal"
QUESTIONS = ["What is the capital of {}?", "What money is used in {}?", "Name a river in {}."]


def moves(model):
    board, turns = chess.Board(), []
    for san in GAME.split():
        board.push_san(san)
        turns.append(turn_after([move.uci() for move in board.move_stack]))
    answers = TextPlayer(model, PROMPTS["pgn"], 196).answer(turns, Sampling())
    return [answer.attempt for answer in answers]


def replies(model):
    requests = []
    for question, country in itertools.product(QUESTIONS, COUNTRIES.split()):
        system = {"role": "system", "content": "Answer briefly."}
        user = {"role": "user", "content": question.format(country)}
        requests.append(Request([system, user], random.Random(0)))
    return [completion.text for completion in model.complete(requests, Sampling(), Limits(12))]


def main():
    gguf = Path(sys.argv[1]).resolve() if sys.argv[1:] else real_servers.GGUF
    with (
        tempfile.TemporaryDirectory() as home,
        real_servers.llama_cpp(gguf=gguf) as llama_cpp,
        real_servers.ollama(Path(home), gguf, smollm2="") as ollama,
    ):
        models = {
            "transformers": TransformersModel.load(local_path(real_servers.SMOLLM2)),
            "llama.cpp": ServedModel(ServedSpec(url=llama_cpp, model="smollm2")),
            "Ollama": ServedModel(ServedSpec(url=ollama, model="smollm2")),
        }
        said = {}
        for name, model in models.items():
            with contextlib.closing(model):
                said[name] = moves(model), replies(model)
            legal = sum(attempt.move is not None for attempt in said[name][0])
            print(f"{name}: {legal} of {len(said[name][0])} moves are legal")
    for a, b in itertools.combinations(said, 2):
        for kind, ours, theirs in zip(("moves", "chat replies"), said[a], said[b], strict=True):
            differing = [(x, y) for x, y in zip(ours, theirs, strict=True) if x != y]
            print(f"{a} and {b}: {len(ours) - len(differing)} of {len(ours)} {kind} are the same")
            for x, y in differing:
                print(f"    {getattr(x, 'text', x)!r} and {getattr(y, 'text', y)!r}")


if __name__ == "__main__":
    main()
