"""The manual's examples run, and the names, flags and pages that it refers to exist."""

import argparse
import dataclasses
import functools
import re
import shlex

from sample_jobs import Write
from setups import REPOSITORY

import sisyphus
from merope.cli.arguments import parser
from merope.settings import Settings
from sisyphus import tk

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def page(name):
    return (REPOSITORY / "docs" / name).read_text()


def examples(name, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_examples(setup):
    (recipe, search), (settings,) = examples("manager.md"), examples("settings.md")
    setup.write("recipe/count.py", recipe)
    setup.write("recipe/search.py", search)
    setup.write("settings.py", settings)
    setup.write("corpus.txt", "word " * 13_500)
    setup.merope("run", "recipe/count.py", "recipe/search.py")
    assert (setup.read("output/words"), setup.read("output/hours.txt")) == ("13500\n", "1.5 hours of speech")
    assert setup.read("output/longest") == setup.read("corpus.txt")


def test_the_views_print_the_lines_that_are_shown(setup):
    setup.write("config.py", *examples("inspecting.md"))
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(examples("inspecting.md", "console")), re.MULTILINE)
    steps += [(line, "") for block in examples("cleaning.md", "sh") for line in block.splitlines()]
    assert len(steps) > 10
    for command, shown in steps:
        program, *arguments = shlex.split(command, comments=True)
        if program == "sed":
            _, old, new, _ = arguments[1].split("/")
            setup.write("config.py", re.sub(old, new, setup.read("config.py")))
        else:
            printed = setup.merope(*arguments).splitlines()
            assert [line for line in shown.splitlines() if line not in printed] == [], printed


def test_commands_and_flags_exist():
    (commands,) = (action.choices for action in parser()._actions if isinstance(action, argparse._SubParsersAction))
    pattern = r"(?:^|`|\$ )merope ([a-z]+)\b([^`#\n]*)"
    uses = [use for path in PAGES for use in re.findall(pattern, path.read_text(), re.MULTILINE)]
    assert {name for name, _ in uses} <= set(commands)
    assert len(uses) > 50
    for name, rest in uses:
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", rest)) <= set(commands[name]._option_string_actions), name


def anchors(path):
    prose = re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_to_every_page():
    reached, broken = set(), []
    for path in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", path.read_text(), flags=re.DOTALL)
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = (path.parent / name).resolve() if name else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.name}: {name}#{anchor}")
            if path == PAGES[0]:
                reached.add(target)
    assert (broken, set(PAGES[1:]) - reached) == ([], set())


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
