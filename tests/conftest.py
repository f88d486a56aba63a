"""Fixtures for all tests: a workspace each, and the original projects, which serve as oracles."""

import os
import pickle
import signal
import sys
import tempfile
from pathlib import Path

import pytest
import slurm_cluster

from jobs.returnn import WriteReturnnConfigJob
from merope import open_workspace

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has its background jobs ignore it
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # and nohup this one


def checkout(variable):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to a checkout to run this test")
    return Path(os.environ[variable]).resolve(strict=True)


@pytest.fixture(scope="session")
def sisyphus_checkout():
    return checkout("SISYPHUS_CHECKOUT")


@pytest.fixture(scope="session")
def i6_core_checkout():
    return checkout("I6_CORE_CHECKOUT")


@pytest.fixture(scope="session")
def i6_experiments_checkout():
    return checkout("I6_EXPERIMENTS_CHECKOUT")


@pytest.fixture(scope="session")
def returnn_checkout():
    return checkout("RETURNN_CHECKOUT")


@pytest.fixture(scope="session")
def mini_returnn_checkout():
    return checkout("MINI_RETURNN_CHECKOUT")


@pytest.fixture(scope="session")
def originals_packages(i6_core_checkout):
    """The folder with what Sisyphus and i6_core import, for the PYTHONPATH of a subprocess."""
    packages = Path(sys.prefix, "originals")
    if not packages.is_dir():
        pytest.skip("the packages that i6_core needs are not installed; `make test` installs them")
    return packages


@pytest.fixture(scope="session")
def real_returnn():
    """The folder that holds real RETURNN, for the PYTHONPATH of a subprocess."""
    peers = Path(sys.prefix, "peers")
    if not (peers / "returnn").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("real RETURNN is not installed; `make test` installs it")
    return peers


@pytest.fixture(scope="session")
def shared_cluster():
    if reason := slurm_cluster.obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with tempfile.TemporaryDirectory(prefix="slurm") as folder, slurm_cluster.slurm_cluster(folder) as cluster:
        yield cluster


@pytest.fixture
def slurm(shared_cluster, monkeypatch):
    """A real cluster with an empty queue. Give its tests `xdist_group("slurm")`, so that they share one."""
    monkeypatch.setenv("SLURM_CONF", shared_cluster.environment["SLURM_CONF"])
    yield shared_cluster
    shared_cluster.cancel_all()


@pytest.fixture
def load(tmp_path, monkeypatch):
    """The settings of a ReturnnConfig, after it has gone through a job and a pickle into a file, as for a worker."""

    def write_and_run(config):
        with open_workspace(tmp_path):  # a second config with the same hash must not get the first one's job
            stored = pickle.loads(pickle.dumps(WriteReturnnConfigJob(config)))
        stored.returnn_config.write(tmp_path / "returnn.config")
        monkeypatch.setattr(sys, "path", list(dict.fromkeys(sys.path)))
        exec((tmp_path / "returnn.config").read_text(encoding="utf-8"), settings := {})
        return settings

    return write_and_run


@pytest.fixture(autouse=True)
def workspace(tmp_path):
    """Each test has its own setup directory, settings and jobs."""
    with open_workspace(tmp_path) as workspace:
        yield workspace
