"""Writes a setup directory that `merope run` can run as it is."""

from __future__ import annotations

from pathlib import Path

from merope.errors import SetupError

_EXAMPLE_CONFIG = '''\
"""`merope run` calls main()."""

from {name}.experiment import py


def main():
    py()
'''

_FIRST_CONFIG = '''\
"""`merope run` calls main()."""

from greeting import GreetJob
from sisyphus import tk


def main():
    tk.register_output("greeting.txt", GreetJob("world").out_text)
'''

_FIRST_RECIPE = '''\
"""A first job. Its arguments are its identity: with another name it is another job."""

from sisyphus import Job, Task


class GreetJob(Job):
    def __init__(self, name):
        self.name = name
        self.out_text = self.output_path("greeting.txt")

    def tasks(self):
        yield Task("run", resume="run", mini_task=True)

    def run(self):
        with open(self.out_text, "w") as file:
            print(f"Hello, {self.name}!", file=file)
'''


def example_names() -> list[str]:
    return sorted(path.parent.name for path in _examples_root().glob("recipe/*/experiment.py"))


def write_setup(directory: Path, example: str | None) -> None:
    """Nothing is written if a file with other content is in the way."""
    contents = _contents(example)
    for name, text in contents.items():
        path = directory / name
        if path.exists() and not (path.is_file() and path.read_bytes() == text.encode()):
            raise SetupError(f"{path} exists already. Choose another directory, or move the file away.")
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode())


def _contents(example: str | None) -> dict[str, str]:
    root = _examples_root()
    sources = [root / "settings.py"]
    if example is None:
        generated = {"config/__init__.py": _FIRST_CONFIG, "recipe/greeting.py": _FIRST_RECIPE}
    else:
        generated = {"config/__init__.py": _EXAMPLE_CONFIG.format(name=example)}
        sources += sorted((root / "recipe" / example).rglob("*.py"))
    return {str(path.relative_to(root)): path.read_text(encoding="utf-8") for path in sources} | generated


def _examples_root() -> Path:
    """The wheel has a copy; an editable install has the repository."""
    package = Path(__file__).parent
    return package / "examples" if (package / "examples").is_dir() else package.parent
