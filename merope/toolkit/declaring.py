"""What a recipe calls to say what it wants, and where its files are."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from typing import Any

from merope.import_names import known_as
from merope.paths import AbstractPath, Path
from merope.targets import Callback, Output, Report
from merope.toolkit.storing import dump
from merope.workspace import current


@known_as("sisyphus.toolkit")
class Object:
    """Holds whatever attributes a recipe gives it."""


def register_output(name: str, value: AbstractPath, export_graph: bool = False) -> None:
    """Have `value` computed, and linked as `output/<name>`. `export_graph` also pickles it, as `.<name>.sis`."""
    if not isinstance(value, AbstractPath):
        raise TypeError(
            f"The output {name!r} is a {type(value).__name__}. "
            "Register a job's output, such as job.out_file, or a tk.Path."
        )
    output = Output(name, value)
    for link in output.link_names():
        current().output_names.add("", link)
    current().targets.append(output)
    if export_graph:
        settings = current().settings
        dump(
            value,
            settings.absolute(os.path.join(settings.OUTPUT_DIR, settings.ALIAS_AND_OUTPUT_SUBDIR, f".{name}.sis")),
        )


def register_report(
    name: str, values: Any, template: str | None = None, required: Any = None, update_frequency: float = 300
) -> Report:
    """Write `output/<name>`: `template` formatted with the dict `values`, else `values()`, else `values` printed."""
    workspace = current()
    # No slash between the two: that is where Sisyphus puts the file.
    report = Report(workspace.settings.ALIAS_AND_OUTPUT_SUBDIR + name, values, template, required, update_frequency)
    workspace.output_names.add("", report.name, is_report=True)
    workspace.targets.append(report)
    return report


def register_callback(f: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """Have the manager call `f` once the paths among the arguments are available. It may add jobs and outputs."""
    current().targets.append(Callback(getattr(f, "__qualname__", type(f).__name__), f, args, kwargs))


@known_as("sisyphus.toolkit")
class RelPath:
    """Makes paths relative to the folder `origin`, which are hashed as if they lay in `hash_overwrite`."""

    def __init__(self, origin: str, hash_overwrite: str | None = None) -> None:
        self.origin = origin
        self.hash_overwrite = hash_overwrite

    def __call__(self, path: str, *args: Any, **kwargs: Any) -> Path:
        if self.hash_overwrite and len(args) < 3:
            kwargs.setdefault("hash_overwrite", os.path.join(self.hash_overwrite, path))
        return Path(path if os.path.isabs(path) else os.path.normpath(os.path.join(self.origin, path)), *args, **kwargs)


def setup_path(package: str) -> RelPath:
    """A maker of paths relative to `package`, hashed by their place in it: `Path = tk.setup_path(__package__)`."""
    file = package and importlib.import_module(package).__file__
    if not file:
        raise ValueError(f"setup_path needs a package with an __init__.py, and {package!r} is none.")
    return RelPath(os.path.relpath(os.path.dirname(file), current().settings.BASE_DIR), package.replace(".", "/"))


@known_as("sisyphus.toolkit")
def is_path(path: object) -> bool:
    return isinstance(path, Path)


@known_as("sisyphus.toolkit")
def input_path(path: Path | str) -> Path:
    return path if isinstance(path, Path) else Path(path)


@known_as("sisyphus.toolkit")
def uncached_path(path: object) -> str:
    """The file's own name, never that of a cached copy."""
    return path.get_path() if isinstance(path, Path) else str(path)
