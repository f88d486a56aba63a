"""What a recipe calls to say what it wants, and where its files are."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from typing import Any

from merope.paths import AbstractPath, Path
from merope.targets import Callback, Output, Report
from merope.toolkit.storing import dump
from merope.workspace import current


class Object:
    """Holds whatever attributes a recipe gives it."""

    __module__ = "sisyphus.toolkit"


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
    workspace.output_names.add("", report.name)
    workspace.targets.append(report)
    return report


def register_callback(f: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    """Have the manager call `f` once the paths among the arguments are available. It may add jobs and outputs."""
    current().targets.append(Callback(getattr(f, "__qualname__", type(f).__name__), f, args, kwargs))


def setup_path(package: str) -> Callable[..., Path]:
    """A maker of paths relative to `package`, hashed by their place in it: `Path = tk.setup_path(__package__)`."""
    file = package and importlib.import_module(package).__file__
    if not file:
        raise ValueError(f"setup_path needs a package with an __init__.py, and {package!r} is none.")
    folder = os.path.dirname(file)

    def package_path(path: str, *args: Any, **kwargs: Any) -> Path:
        if len(args) < 3:
            kwargs.setdefault("hash_overwrite", os.path.join(package.replace(".", "/"), path))
        if not os.path.isabs(path):
            path = os.path.relpath(os.path.join(folder, path), current().settings.BASE_DIR)
        return Path(path, *args, **kwargs)

    return package_path


def is_path(path: object) -> bool:
    return isinstance(path, Path)


def input_path(path: Path | str) -> Path:
    return path if isinstance(path, Path) else Path(path)


def uncached_path(path: object) -> str:
    """The file's own name, never that of a cached copy."""
    return path.get_path() if isinstance(path, Path) else str(path)
