"""llama.cpp and Ollama as ``make test`` installs them, each on a port of its own."""

import contextlib
import os
import socket
import subprocess
import time
import urllib.request

import pytest
from support import ROOT

from pytest_rukh._core.machine.programs import Tethered

LLAMA_CPP, OLLAMA = ROOT / ".tools/llama/bin/llama-server", ROOT / ".tools/ollama/bin/ollama"
GGUF = ROOT / ".tools/smollm2.gguf"
SMOLLM2 = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"


def chat_template(name):
    """The file of a model's own template, as the source archive of llama.cpp carries it."""
    found = sorted(ROOT.glob(f".tools/llama_cpp*/vendor/llama.cpp/models/templates/{name}.jinja"))
    if not found:
        pytest.skip("`make test` fetches the source of llama.cpp")
    return found[-1]


def _free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return "127.0.0.1", free.getsockname()[1]


@contextlib.contextmanager
def _running(command, ready_at, **options):
    with contextlib.closing(Tethered(command, stdout=subprocess.DEVNULL, **options)) as server:
        while True:
            assert server.status() is None, f"{command[0]} ended"
            with contextlib.suppress(OSError):
                urllib.request.urlopen(ready_at, timeout=5).close()
                break
            time.sleep(0.1)
        yield


@contextlib.contextmanager
def llama_cpp(*options, gguf=GGUF):
    host, port = _free_address()
    words = f"--host {host} --port {port} -c 1024 -t 1 -np 1 --offline".split()
    command = [str(LLAMA_CPP), *(["-m", str(gguf)] if gguf else []), *words, *map(str, options)]
    with _running(command, f"http://{host}:{port}/health"):
        yield f"http://{host}:{port}/v1"


@contextlib.contextmanager
def ollama(home, gguf=GGUF, **modelfiles):
    """Serves SmolLM2 under each name, with those lines added to its Modelfile."""
    address = "{}:{}".format(*_free_address())
    environment = os.environ | {"HOME": str(home), "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
    environment["OLLAMA_MODELS"] = str(home / "models")
    with _running([str(OLLAMA), "serve"], f"http://{address}/api/version", env=environment):
        for name, lines in modelfiles.items():
            file = home / "Modelfile"
            file.write_text(f"FROM {gguf}\nPARAMETER num_thread 1\nPARAMETER num_ctx 512\n{lines}")
            create = [OLLAMA, "create", name, "-f", file]
            subprocess.run(create, env=environment, capture_output=True, check=True)
        yield f"http://{address}/v1"
