"""The manual's examples run."""

import re

from setups import REPOSITORY


def test_job_and_settings_of_the_managers_page(setup):
    recipe, settings = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/manager.md").read_text(), re.DOTALL)
    setup.write("recipe/count.py", recipe)
    setup.write("settings.py", settings)
    setup.write("corpus.txt", "word " * 13_500)
    setup.merope("run", "recipe/count.py")
    assert (setup.read("output/words"), setup.read("output/hours.txt")) == ("13500\n", "1.5 hours of speech")
