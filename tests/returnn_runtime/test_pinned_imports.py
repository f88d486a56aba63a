"""`returnn.import_`, on a local repository."""

import os
import pickle
import subprocess
import sys

import pytest

from returnn_runtime.errors import ConfigError
from returnn_runtime.pinned_imports import InvalidVersion, import_

REPO = "git.example/i-6/models"


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        self.git("init")

    def git(self, *arguments, **environment):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@git.example", *arguments]
        environment = os.environ | environment
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, check=True)

    def commit(self, day, width):
        files = {
            "nets/__init__.py": "",
            "nets/sizes.py": f"WIDTH = {width}",
            "nets/base.py": "from .sizes import WIDTH\ndef width(): return WIDTH",
            "2021-paper/v1.5/plain.py": f"WIDTH = {-width}",
        }
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", ".")
        self.git("commit", "-m", "Change the width", GIT_COMMITTER_DATE=f"2024-05-{day}T10:20:30+02:00")
        return f"202405{day}-{self.git('rev-parse', '--short=9', 'HEAD').stdout.strip()}"


@pytest.fixture
def remote(tmp_path, monkeypatch):
    variables = {
        "RETURNN_PKG_PATH": tmp_path / "a store",
        "GIT_ALLOW_PROTOCOL": "file",
        "GIT_CONFIG_COUNT": 1,
        "GIT_CONFIG_KEY_0": f"url.{tmp_path}/remote/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    (tmp_path / "a store").mkdir()
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Repository(tmp_path / "remote" / REPO)
    for name in [name for name in sys.modules if name.startswith("returnn_import")]:
        del sys.modules[name]


def python(code, **environment):
    return subprocess.Popen([sys.executable, "-c", code], env=os.environ | environment, stdout=subprocess.PIPE)


def test_two_versions_side_by_side_and_one_that_needs_a_fetch(remote):
    first = remote.commit(17, 8)
    old = import_(REPO, "nets/base", first)
    remote.git("checkout", "-b", "later")
    new = import_(REPO, "nets/base.py", second := remote.commit(18, 16))
    assert (old.width(), new.width()) == (8, 16)
    assert import_(REPO, "./nets", first).base is old
    assert import_(REPO, "2021-paper/v1.5/plain.py", second).WIDTH == -16
    assert import_(REPO, "nets/sizes").WIDTH == 8  # the clone's working copy
    code = f"import pickle, sys; sys.path = {sys.path}; print(pickle.loads({pickle.dumps(new.width)})())"
    assert python(code).communicate()[0] == b"16\n"


def test_jobs_that_start_together_and_a_node_without_git(remote):
    code = f"from returnn.import_ import import_; print(import_({REPO!r}, 'nets/base', {remote.commit(17, 8)!r}).WIDTH)"
    assert [job.communicate()[0] for job in [python(code) for _ in range(4)]] == [b"8\n"] * 4
    assert python(code, PATH="").communicate()[0] == b"8\n"


def test_names_and_folders_are_returnn_s(remote, real_returnn, tmp_path):
    version, paths = remote.commit(17, 8), ["nets/base", "2021-paper/v1.5/plain.py"]
    names = [import_(REPO, path, version).__name__ for path in paths]
    folders = sorted((tmp_path / "a store" / REPO).parent.iterdir())
    code = f"from returnn.import_ import import_; print(*(import_({REPO!r}, p, {version!r}).__name__ for p in {paths}))"
    theirs = python(code, PYTHONPATH=str(real_returnn), RETURNN_PKG_IMPORT_PATH=str(tmp_path / "links"))
    assert theirs.communicate()[0].decode().split() == names
    assert sorted((tmp_path / "a store" / REPO).parent.iterdir()) == folders


def test_mistakes_are_named(remote):
    date, commit = remote.commit(17, 8).split("-")
    for version, message in [(commit, "Give one like"), (f"20240518-{commit}", date), (f"{date}-{'a' * 12}", "lacks")]:
        with pytest.raises(InvalidVersion, match=message):
            import_(REPO, "nets", version)
    for repo, path, message in [(REPO, "../x", "relative"), (REPO, "net", "no module"), (REPO + "2", "x", "git clone")]:
        with pytest.raises(ConfigError, match=message):
            import_(repo, path, f"{date}-{commit}")
