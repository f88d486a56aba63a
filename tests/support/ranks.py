"""Runs ranks in a network of their own, since torchrun's store listens on every interface that it finds."""

import os
import subprocess
import sys

import pytest

LAUNCH = [sys.executable, "-m", "returnn_runtime.launch", "--processes=2"]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


def in_private_network(command):
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    # With 127.0.0.1 alone, getaddrinfo takes the machine to have no IPv4.
    script = 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec "$@"'
    return ["unshare", *user, "--net", "sh", "-c", script, "sh", *map(str, command)]


def require_private_network():
    if (tried := subprocess.run(["env", *in_private_network(["true"])], capture_output=True, text=True)).returncode:
        reason = f"ranks are tested with unshare and Debian's iproute2: {tried.stderr.strip()}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def start(folder, *command, **environment):
    require_private_network()
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", **environment}
    with open(folder / "printed", "a") as output:
        return subprocess.Popen(in_private_network(command), cwd=folder, env=environment, stdout=output, stderr=output)


def finish(process, folder, status=0):
    try:
        assert process.wait(400) == status, (folder / "printed").read_text()[-6000:]
    finally:
        process.kill()
        process.wait()
    return (folder / "printed").read_text()
