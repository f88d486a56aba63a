"""Merope installed outside the checkout."""

import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from setups import REPOSITORY, Setup

pytestmark = pytest.mark.xdist_group("installation")

PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]


def call(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def install(requirement, directory):
    """A new environment that borrows this one's libraries, but not its editable Merope."""
    venv.create(directory)
    site = Path(sysconfig.get_path("purelib", vars={"base": directory}))
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    call(directory / "bin/python", *PIP, "install", *options, requirement, cwd=directory)
    return Setup(directory / "setup", merope=directory / "bin/merope")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that it shows what that lacks too."""
    directory = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, REPOSITORY, cwd=directory)
    return next(directory.glob("*.whl"))


def test_wheel_takes_no_name_of_the_originals_or_the_user(wheel):
    top = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    assert top == {"merope", "serialization", "jobs", "returnn_runtime", "merope.pth"}


def test_example_runs_from_the_wheel(wheel, tmp_path):
    setup = install(wheel, tmp_path / "env")
    where = "import sisyphus, returnn, jobs; print(sisyphus.__file__, returnn.__file__, jobs.__file__, sep='\\n')"
    places = call(tmp_path / "env/bin/python", "-c", where, cwd=tmp_path).splitlines()
    assert all(place.startswith(str(tmp_path / "env")) for place in places)

    setup.merope("init", ".", "--example", "g2p")
    setup.merope("run", "g2p.experiment.py(300)", timeout=400)
    assert sorted(os.listdir(setup / "output/g2p")) == ["adamw", "curves.png", "lion", "results.txt"]

    setup.merope("init", "digits", "--example", "digits")
    digits, listing = Setup(setup / "digits", merope=setup.program), "print(*tk.sis_graph.jobs())"
    assert "CtcRecognitionJob" in digits.merope("console", "--script", "-c", listing, "digits.sweep.py('.')")


@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="not a git checkout")
def test_install_from_git_brings_the_examples(tmp_path):
    address = REPOSITORY.as_uri().replace("file://", "file://localhost")  # older pips insist on a host
    setup = install(f"merope[examples] @ git+{address}", tmp_path / "env")
    setup.merope("init", "example", "--example", "g2p")
    committed = call("git", "show", "HEAD:recipe/g2p/experiment.py", cwd=REPOSITORY)
    assert setup.read("example/recipe/g2p/experiment.py") == committed
    setup.merope("init", ".")
    setup.merope("run")
