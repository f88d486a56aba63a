import os
import shutil

import pytest
import sample_jobs
from setups import Setup
from slurm_setups import SlurmSetup


@pytest.fixture
def setup(tmp_path):
    """A setup with the sample jobs, at a path that would break any unquoted command."""
    setup = Setup(tmp_path / 'Zoë\'s "set up" $HOME')
    (setup / "recipe").mkdir()
    shutil.copy(sample_jobs.__file__, setup / "recipe")
    (setup / "runs").touch()
    setup.settings()
    yield setup
    setup.end_workers()


@pytest.fixture
def site(slurm, tmp_path, monkeypatch):
    """The same on Slurm, which reads patterns in a path too."""
    site = SlurmSetup(tmp_path / 'Zoë\'s "set up" $HOME %j', tmp_path / "bin")
    monkeypatch.setenv("PATH", str(site.wrappers), prepend=os.pathsep)
    yield site
    site.end_managers()
