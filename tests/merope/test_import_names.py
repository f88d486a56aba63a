"""What `sisyphus` and `returnn` mean, with and without a real installation."""

import os
import subprocess
import sys

import psutil
import pytest
from setups import REPOSITORY

OURS = {"sisyphus": "merope/compat/sisyphus", "returnn": "returnn_runtime/compat/returnn"}


def python(code, directory, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=directory, env={**os.environ, **environment}, text=True).strip()


def package(directory, name):
    (directory / name).mkdir(parents=True)
    (directory / name / "__init__.py").write_text("REAL = True")
    return directory


@pytest.mark.parametrize("name", OURS)
def test_ours_is_the_fallback_even_beside_a_folder_of_that_name(tmp_path, name):
    (tmp_path / name).mkdir()
    assert python(f"import {name}; print({name}.__path__[0])", tmp_path) == str(REPOSITORY / OURS[name])


@pytest.mark.parametrize("name", OURS)
def test_real_one_at_the_end_of_the_path_wins(tmp_path, name):
    real = package(tmp_path / "real", name)
    assert python(f"import sys; sys.path.append({str(real)!r}); import {name}; print({name}.REAL)", tmp_path) == "True"


def test_real_returnn_among_the_recipes_wins(tmp_path):
    package(tmp_path / "recipe", "returnn")
    assert python("import sisyphus, returnn; print(returnn.REAL)", tmp_path) == "True"


def test_under_merope_sisyphus_is_ours_down_to_a_tasks_children(setup, tmp_path):
    real = package(tmp_path / "real", "sisyphus")
    setup.settings('DEFAULT_ENVIRONMENT_KEEP.add("PYTHONPATH")')
    child = "import sisyphus; print(sisyphus.__path__[0], end='')"
    code = f"import sys; note(subprocess.check_output([sys.executable, '-c', {child!r}], text=True))"
    setup.config(f'tk.register_output("out", Script({code!r}).out)')
    setup.merope("run", env={"PYTHONPATH": str(real)})
    assert setup.read("runs").strip() == str(REPOSITORY / OURS["sisyphus"])


def test_start_up_imports_nothing_of_ours_and_hides_the_repository(tmp_path):
    code = """
import importlib.util, sys
print([name for name in sys.modules if name.startswith(("merope", "returnn", "sisyphus"))])
print([name for name in ("recipe", "settings", "tests", "benchmarks", "g2p") if importlib.util.find_spec(name)])
"""
    assert python(code, tmp_path).split() == ["[]", "[]"]


def test_a_python_without_merope_needs_only_the_folder_of_sisyphus(tmp_path):
    folders = [str(REPOSITORY / "merope/compat"), os.path.dirname(os.path.dirname(psutil.__file__))]
    code = f"import sys; sys.path += {folders}; from sisyphus import tk; print(sys.modules[tk.Path.__module__].Path)"
    output = subprocess.check_output([sys.executable, "-I", "-S", "-c", code], cwd=tmp_path, text=True)
    assert output == "<class 'sisyphus.job_path.Path'>\n"
