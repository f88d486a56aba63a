"""Runs a job's tasks in the test's process, as a worker would."""

import contextlib
import itertools
import os
import pickle
import shutil
import textwrap

import pytest
from setups import Setup
from speech_samples import write_corpus

from sisyphus import tk


@pytest.fixture
def run_tasks():
    def run(job, *names):
        work = job._sis_path("work", abspath=True)
        for folder in (work, job._sis_path("output", abspath=True), *job._sis_output_dirs):
            os.makedirs(folder, exist_ok=True)
        with contextlib.chdir(work):
            for name in names or [task.name() for task in job.tasks()]:
                getattr(pickle.loads(pickle.dumps(job)), name)()

    return run


@pytest.fixture
def setup(tmp_path):
    """For the real manager, at a path that would break any unquoted command, or a list separated by commas."""
    setup = Setup(tmp_path / "Zoë's set, up")
    setup.settings()
    yield setup
    setup.end_workers()


@pytest.fixture
def scripted_root(tmp_path):
    """A `returnn_root` whose rnn.py loads the config and then does as told: for endings that are hard to provoke."""

    def make(code):
        root = tmp_path / "it's $a root"
        root.mkdir(exist_ok=True)
        (root / "rnn.py").write_text(f"import os, sys\nexec(open(sys.argv[1]).read())\n{textwrap.dedent(code)}")
        return tk.Path(str(root))

    return make


@pytest.fixture
def score_file(tmp_path):
    def make(epochs, path=tmp_path / "learning_rates"):
        entries = (f"{n}: EpochData(learningRate=0.1, error={error})" for n, error in enumerate(epochs, 1))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w") as file:
            file.write(f"{{{', '.join(entries)}}}")
        return tk.Path(str(path))

    return make


@pytest.fixture
def file(tmp_path):
    """Makes an input file from text or bytes. Each gets a name of its own, and so a job of its own."""
    numbers = itertools.count()

    def make(content, name=None):
        path = tmp_path / (name or f"input {next(numbers)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tk.Path(str(path))

    return make


@pytest.fixture
def corpus(tmp_path):
    return tk.Path(str(write_corpus(tmp_path / "Zoë's audio")))


@pytest.fixture(scope="session")
def sclite():
    if not (program := shutil.which("sclite", path=f"{os.environ['PATH']}:/usr/lib/sctk/bin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("sclite is not installed; it is in Debian's sctk")
    return program
