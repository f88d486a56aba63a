"""The manual's examples run, and the names that it lists exist."""

import dataclasses
import functools
import re

from sample_jobs import Write
from setups import REPOSITORY

import sisyphus
from merope.settings import Settings
from sisyphus import tk


def page(name):
    return (REPOSITORY / "docs" / name).read_text()


def examples(name):
    return re.findall(r"```python\n(.*?)```", page(name), re.DOTALL)


def test_examples(setup):
    (recipe, search), (settings,) = examples("manager.md"), examples("settings.md")
    setup.write("recipe/count.py", recipe)
    setup.write("recipe/search.py", search)
    setup.write("settings.py", settings)
    setup.write("corpus.txt", "word " * 13_500)
    setup.merope("run", "recipe/count.py", "recipe/search.py")
    assert (setup.read("output/words"), setup.read("output/hours.txt")) == ("13500\n", "1.5 hours of speech")
    assert setup.read("output/longest") == setup.read("corpus.txt")


def test_every_setting_is_described():
    undescribed = {field.name for field in dataclasses.fields(Settings) if f"`{field.name}" not in page("settings.md")}
    assert undescribed == {"GLOBAL_SETTINGS_FILE_CONTENT"}


def test_listed_names_exist():
    table = page("compatibility.md").partition("## What is there")[2].partition("## What is missing")[0]
    owners = {"sisyphus": sisyphus, "Others": sisyphus, "tk": tk, "tk.sis_graph": tk.sis_graph}
    owners |= {"Job": Write("a"), ".hash": sisyphus.hash, ".tools": sisyphus.tools}
    rows = [row for row in re.findall(r"^\| `?([\w.]+).*?\| (.*) \|$", table, re.MULTILINE) if row[0] in owners]
    assert len(rows) == 9
    for owner, names in rows:
        for name in re.findall(r"`([\w.]+)`", names):
            functools.reduce(getattr, name.split("."), owners[owner])
