"""The commands of docs/inspecting.md and docs/cleaning.md run, and print the lines that are shown."""

import re
import shlex

from setups import REPOSITORY


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)


def test_commands(setup):
    setup.write("config.py", *blocks("inspecting.md", "python"))
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks("inspecting.md", "console")), re.MULTILINE)
    steps += [(line, "") for block in blocks("cleaning.md", "sh") for line in block.splitlines()]
    assert len(steps) > 10
    for command, shown in steps:
        program, *arguments = shlex.split(command, comments=True)
        if program == "sed":
            _, old, new, _ = arguments[1].split("/")
            setup.write("config.py", re.sub(old, new, setup.read("config.py")))
        else:
            printed = setup.merope(*arguments).splitlines()
            assert [line for line in shown.splitlines() if line not in printed] == [], printed
