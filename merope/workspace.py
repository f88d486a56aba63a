"""One setup directory with its settings, jobs and outputs: the only state that recipes reach implicitly."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from merope.engines.base import Engine, require_engine
from merope.environment import EnvironmentModifier
from merope.link_names import LinkNames
from merope.origins import Origins
from merope.recipe_finder import RecipeFinder
from merope.settings import Settings

if TYPE_CHECKING:
    from merope.async_configs import AsyncConfigs
    from merope.job import Job
    from merope.targets import Target
    from merope.task import Task


class Workspace:
    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.settings = Settings(BASE_DIR=os.path.realpath(directory))
        self.finder = RecipeFinder(self.settings)
        self.jobs: dict[str, Job] = {}
        self.targets: list[Target] = []
        self.configs: list[str] = []  # the names of those that were loaded
        self.async_configs: AsyncConfigs | None = None
        self.origins = Origins()
        self.alias_names = LinkNames("alias")
        self.output_names = LinkNames("output")
        self.renamed: list[Job] = []  # jobs that got an alias or a prefix since a manager last looked
        self.in_manager = False
        self.in_worker = False
        self.running_task: Task | None = None
        self._environment = EnvironmentModifier()
        self._loaded_work_dir = self.settings.WORK_DIR

    def default_environment(self) -> EnvironmentModifier:
        """As the settings now have it. Jobs share it, so it must not be changed."""
        settings, last = self.settings, self._environment
        clean = settings.CLEANUP_ENVIRONMENT
        kept, given = (settings.DEFAULT_ENVIRONMENT_KEEP, settings.DEFAULT_ENVIRONMENT_SET) if clean else (set(), {})
        if last.cleanup_env != clean or last.keep_vars != kept or last.set_vars != given:
            self._environment = EnvironmentModifier(cleanup_env=clean)
            self._environment.keep(kept)
            self._environment.set(given)
        return self._environment

    def changed_settings(self) -> dict[str, str]:
        """For a worker's environment. It reads the settings anew, and would look for its job in the wrong place."""
        work_dir = os.fspath(self.settings.WORK_DIR)
        return {} if work_dir == self._loaded_work_dir else {"SIS_WORK_DIR": repr(work_dir)}

    @functools.cached_property
    def engine(self) -> Engine:
        return require_engine(self.settings.engine(), "The result of engine() in the settings")

    def _open(self) -> None:
        self.finder.install()
        self.settings.load()
        self._loaded_work_dir = self.settings.WORK_DIR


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
        if workspace.async_configs:
            workspace.async_configs.close()
        workspace.finder.uninstall()
        _active.remove(workspace)
