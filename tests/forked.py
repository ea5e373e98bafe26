"""``python -m MODULE`` in a process of its own, forked from one that has done the slow imports.

Most of a small run's time is imports. Tests of how a process starts or ends use a real one.
"""

import atexit
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(
    [
        "pytest",
        "scipy.special",
        "torch",
        "pytest_rukh._plugin.activate",
        "pytest_rukh._cli.commands.run",
    ]
)
TESTS = str(Path(__file__).parent)


def run_module(words, folder, env, timeout_s):
    with tempfile.NamedTemporaryFile("r") as output:
        process = SERVER.Process(target=_as_main, args=(words, folder, env, output.name))
        process.start()
        process.join(timeout_s)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(words, timeout_s, output.read())
        return subprocess.CompletedProcess(words, process.exitcode, output.read())


def _as_main(words, folder, env, output):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:] = [str(folder), *(entry for entry in sys.path if not entry.startswith(TESTS))]
    sys.argv[:] = words
    with open(output, "a") as file:
        for stream in sys.stdout, sys.stderr:
            os.dup2(file.fileno(), stream.fileno())
    try:
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)
    finally:
        atexit._run_exitfuncs()  # multiprocessing would leave without them
