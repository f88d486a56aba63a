import shutil

import pytest
import sample_jobs
from setups import Setup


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
