"""Two machines, played by network namespaces that the test makes, with real ssh between them."""

import contextlib
import os
import shutil
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from execnet import XSpec
from support import Run, eventually, toy

from pytest_rukh._plugin.distributed import machines as ssh

pytestmark = pytest.mark.slow

SSHD = "/usr/sbin/sshd"
ADDRESSES = {"one": "10.0.0.1", "two": "10.0.0.2"}  # on a link that joins only these two


def call(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


class Machine:
    def __init__(self, name):
        self.address, self.namespace = ADDRESSES[name], f"rukh-{name}-{uuid.uuid4().hex[:8]}"
        self.inside = "ip", "netns", "exec", self.namespace

    def ip(self, words):
        call("ip", "-n", self.namespace, *words.split())

    def switch_off(self):
        for pid in call("ip", "netns", "pids", self.namespace).split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    def serve_ssh(self, folder, **environment):
        environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
        settings = folder / f"{self.namespace}.conf"
        settings.write_text(
            f"ListenAddress {self.address}\nHostKey {folder}/key\nPidFile {settings}.pid\n"
            f"AuthorizedKeysFile {folder}/key.pub\nStrictModes no\nPasswordAuthentication no\n"
            f"SetEnv {' '.join(f'{name}={value}' for name, value in environment.items())}\n"
        )
        call(*self.inside, SSHD, "-f", settings)
        eventually(Path(f"{settings}.pid").exists)


@pytest.fixture
def machines(tmp_path):
    """The controller runs on the first. Any model that `Stalls` does so on the second."""
    if missing := [one for one in ("ip", "ssh", SSHD) if not shutil.which(one)]:
        pytest.skip(f"needs {missing[0]}, which `.ci/run` installs when run as root on Linux")
    one, two = map(Machine, ADDRESSES)
    with contextlib.ExitStack() as undo:
        try:
            for machine in one, two:
                call("ip", "netns", "add", machine.namespace)
                undo.callback(call, "ip", "netns", "delete", machine.namespace)
                undo.callback(machine.switch_off)
            one.ip(f"link add wire type veth peer name wire netns {two.namespace}")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"network namespaces cannot be made here: {error.stderr.strip()}")
        for machine in one, two:
            machine.ip(f"address add {machine.address}/30 dev wire")
            machine.ip("link set wire up")
            machine.ip("link set lo up")
        call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key")
        (tmp_path / "known_hosts").write_text(f"* {(tmp_path / 'key.pub').read_text()}")
        (tmp_path / "ssh_config").write_text(
            f"IdentityFile {tmp_path}/key\nUserKnownHostsFile {tmp_path}/known_hosts\n"
            "BatchMode yes\nServerAliveInterval 1\nConnectTimeout 3\n"
            + "".join(f"Host {name}\nHostName {address}\n" for name, address in ADDRESSES.items())
        )
        Path("/run/sshd").mkdir(exist_ok=True)  # sshd's empty folder, which its service would make
        one.serve_ssh(tmp_path, AFTER=tmp_path / "stalled")
        two.serve_ssh(tmp_path, STALL=tmp_path / "stalled")
        yield one, two


def test_a_run_goes_on_when_a_machine_is_cut_off(project, machines, tmp_path):
    one, two = machines
    models = {name: toy("Stalls", illegal=n / 10) for n, name in enumerate("abc")}
    project.suite(models, {"legality": {}, "accuracy": {}})
    alone = project.run("--rukh-store=unshared").files()
    hosts = [f"--tx=ssh={name}//ssh_config={tmp_path}/ssh_config" for name in ADDRESSES]
    with ThreadPoolExecutor() as pool:
        ended = pool.submit(project.call, [*one.inside, *project.arguments(*hosts, report="far")])
        eventually(lambda: (tmp_path / "stalled").exists() or ended.done())
        two.ip("link set wire down")  # first, so that no word of the end reaches the controller
        two.switch_off()  # which frees its locks, as a file server does once their lease is over
        run = Run(ended.result(), project.folder / "far")
    assert "two stopped answering" in run.output and "1 rerun" in run.output
    assert run.files() == alone

    refused = project.call([*one.inside, *project.arguments(hosts[1])], status=4).stdout
    assert "no worker can start on two: ssh: connect to host 10.0.0.2" in refused


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")
def test_ssh_gets_the_time_limits_that_it_lacks(tmp_path):
    (tmp_path / "config").write_text("Host patient\nServerAliveInterval 60\n")
    plain, patient = (
        ssh.prepare(XSpec(f"ssh={host}//ssh_config={tmp_path}/config")).ssh
        for host in ("plain", "patient")
    )
    assert plain == "-o ConnectTimeout=20 -o ServerAliveInterval=10 plain"
    assert patient == "-o ConnectTimeout=20 patient"
