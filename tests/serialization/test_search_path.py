"""A written file finds the modules that it names, and exposes no other folder."""

import subprocess
import sys
from pathlib import Path

import pytest

from serialization import ExternalImport, Import
from serialization.errors import KeyPath
from serialization.script import Script, Setting
from serialization.search_path import search_path_for
from sisyphus import gs, tk


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def output_of(value, prolog=None):
    script = Script()
    script.add_code(prolog, KeyPath("prolog"))
    script.add_settings([Setting("value", value, KeyPath("value"))])
    command = [sys.executable, "-I", "-c", f"{script.text()}print(value)"]
    return subprocess.run(command, cwd="/", check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if "tests" not in Path(folder).parts[-2:]])
    write(tmp_path / "recipe/lab/__init__.py")
    write(tmp_path / "recipe/lab/model.py", "from neighbour import SIZE")
    write(tmp_path / "recipe/neighbour.py", "SIZE = 7")
    return tmp_path / "recipe"


@pytest.mark.parametrize("name", ["lab.model.SIZE", "recipe.lab.model.SIZE"])
def test_recipe_modules_are_found_without_being_imported(recipe, name):
    assert output_of(Import(name)) == "7"
    assert "lab" not in sys.modules and "neighbour" not in sys.modules


def test_modules_that_only_text_names_are_found(recipe):
    assert output_of(1, prolog="import os, lab.model as model") == "1"
    script = Script()
    script.add_settings([Setting("optimizer", {"class": "lab.model.Sophia"}, KeyPath("config"))])
    assert f'sys.path.append("{recipe}")' in script.text()


def test_only_needed_folders_are_added(recipe, tmp_path):
    assert search_path_for(["lab.model"]) == ([], [str(recipe)])
    assert search_path_for(["numpy", "json", "jobs.returnn", "returnn.tensor", "unknown.module"]) == ([], [])
    write(tmp_path / "elsewhere/guest.py")
    gs.IMPORT_PATHS = ["elsewhere/"]
    assert search_path_for(["guest", "lab"]) == ([], [str(tmp_path / "elsewhere")])


def test_a_recipe_does_not_hide_an_installed_module(recipe):
    write(recipe / "colorsys.py", "raise SystemExit(1)")
    assert output_of([Import("lab.model.SIZE"), Import("colorsys.ONE_SIXTH")]) == f"[7, {1 / 6}]"


def test_a_folder_on_the_writers_path_keeps_its_precedence(tmp_path, monkeypatch):
    write(tmp_path / "fork/filelock.py", "ORIGIN = 'fork'")
    monkeypatch.syspath_prepend(tmp_path / "fork")
    monkeypatch.delitem(sys.modules, "filelock", raising=False)
    assert output_of(Import("filelock.ORIGIN")) == "fork"


def test_a_recipe_module_may_import_from_a_folder_that_the_settings_added(recipe, tmp_path):
    write(tmp_path / "library/layers.py", "WIDTH = 3")
    write(recipe / "lab/big.py", "from layers import WIDTH")
    sys.path.append(str(tmp_path / "library"))
    assert output_of(Import("lab.big.WIDTH")) == "3"


def test_the_last_external_import_wins(tmp_path):
    for name in ("a", "b"):
        write(tmp_path / name / "clone.py", f"NAME = {name!r}")
    assert output_of(Import("clone.NAME"), [ExternalImport(tk.Path(name)) for name in ("a", "b")]) == "b"
