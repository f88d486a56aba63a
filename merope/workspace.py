"""One setup directory with its settings, jobs and outputs: the only state that recipes reach implicitly."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from merope.engines import Engine
from merope.errors import SetupError
from merope.link_names import LinkNames
from merope.recipe_finder import RecipeFinder
from merope.settings import Settings

if TYPE_CHECKING:
    from merope.job import Job
    from merope.targets import Target


class Workspace:
    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.settings = Settings(BASE_DIR=os.path.realpath(directory))
        self.jobs: dict[str, Job] = {}
        self.targets: list[Target] = []
        self.alias_names = LinkNames("alias")
        self.output_names = LinkNames("output")
        self.finder = RecipeFinder(self.settings)
        self.in_worker = False

    @functools.cached_property
    def engine(self) -> Engine:
        engine = self.settings.engine()
        if not isinstance(engine, Engine):
            raise SetupError(
                f"engine() in the settings returned {engine!r}. Return a LocalEngine or an EngineSelector."
            )
        return engine

    def _open(self) -> None:
        self.finder.install()
        self.settings.load(os.environ)


# Not a ContextVar: threads that a job starts have to see it too.
_active: list[Workspace] = []


def current() -> Workspace:
    """The workspace of this process. Unless one was opened, it is that of the working directory."""
    if not _active:
        _active.append(Workspace(os.getcwd()))
        _active[0]._open()
    return _active[-1]


@contextlib.contextmanager
def open_workspace(directory: str | os.PathLike[str]) -> Iterator[Workspace]:
    """Load the settings of `directory`, and collect the jobs and outputs made in this block apart from all others."""
    workspace = Workspace(directory)
    _active.append(workspace)
    try:
        workspace._open()
        yield workspace
    finally:
        workspace.finder.uninstall()
        _active.remove(workspace)
