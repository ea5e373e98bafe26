import contextlib
import os
import signal
import socket
import subprocess
import time
import urllib.request

import hypothesis
import pytest
from support import ROOT, Project

from pytest_rukh._chess.engines.stockfish import Engine, find_stockfish

collect_ignore = ["stored"]
# As a run does, but before any test imports torch, whose threads would spin beside other tests.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.register_profile("fuzz", max_examples=20_000, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the runs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "mon projet é").mkdir()
    return Project(folder)


@pytest.fixture(scope="session")
def engine():
    with contextlib.closing(Engine(find_stockfish(None))) as stockfish:
        yield stockfish


@pytest.fixture(scope="session")
def llama_files():
    """A real llama.cpp server and a model for it, as ``make test`` installs them."""
    program, model = ROOT / ".tools/llama/bin/llama-server", ROOT / ".tools/smollm2.gguf"
    if not model.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test` installs llama.cpp")
    return program, model


@pytest.fixture(scope="session")
def llama_server(llama_files):
    program, model = llama_files
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -c 1024 -t 1 -np 1 --offline -a smollm2".split()
    with subprocess.Popen([program, "-m", model, *options], stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(600):
                with contextlib.suppress(OSError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
