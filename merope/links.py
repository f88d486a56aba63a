"""`alias/` and `output/`: names for people, pointing into the hashed work directory."""

from __future__ import annotations

import logging
import os
import time

from merope import files
from merope.errors import SetupError
from merope.job import Job
from merope.paths import AbstractPath
from merope.settings import Settings
from merope.targets import Output, Report

log = logging.getLogger(__name__)


class Links:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._aliases: dict[str, Job] = {}
        self._outputs: dict[str, AbstractPath] = {}

    def add_aliases(self, job: Job) -> None:
        for alias in job.get_aliases() or ():
            for prefix in job._sis_alias_prefixes:
                name = os.path.normpath(os.path.join(prefix, alias))
                if (first := self._aliases.setdefault(name, job)) is job:
                    link = self._make_room(self._settings.ALIAS_DIR, name)
                    files.point(link, os.path.realpath(job._sis_directory().path))
                else:
                    log.warning("The alias %s stays with %s, and is not given to %s.", name, first, job)

    def expect(self, output: Output) -> None:
        """Take away links to an old or half-written file, which would pass for the result until that is there."""
        for name in output.link_names():
            if (first := self._outputs.setdefault(name, output.path)) != output.path:
                log.warning("The output %s stays %s, and is not %s.", name, first.rel_path(), output.path.rel_path())
                continue
            link = self._make_room(self._settings.OUTPUT_DIR, name)
            is_right = os.path.realpath(link) == os.path.realpath(output.path.get_path()) and output.path.available()
            if os.path.islink(link) and not is_right:
                self._note(f"Outdated output: {self._shown(name)} (was -> {os.readlink(link)})")
                files.remove(link)

    def publish(self, output: Output) -> list[str]:
        """Link the output, and return its names."""
        if not os.path.exists(output.path.get_path()):
            raise SetupError(f"{output.path.get_path()} does not exist, although it counts as available.")
        names = [name for name in output.link_names() if self._outputs[name] == output.path]
        for name in names:
            if files.point(self._make_room(self._settings.OUTPUT_DIR, name), os.path.realpath(output.path.get_path())):
                self._note(f"Finished output: {self._shown(name)} (-> {output.path.rel_path()})")
        return [self._shown(name) for name in names]

    def write(self, report: Report, text: str) -> str:
        """Write the report, and return its name."""
        path = self._make_room(self._settings.OUTPUT_DIR, report.name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        files.replace(path, text)
        return self._shown(report.name)

    def _make_room(self, folder: str, name: str) -> str:
        """The place of a link. If `a` was one and is now `a/b`, the new link must not land inside the old job."""
        root = self._settings.absolute(folder)
        work = os.path.realpath(self._settings.absolute(self._settings.WORK_DIR)) + os.sep
        parent = root
        for part in os.path.normpath(name).split(os.sep)[:-1]:
            parent = os.path.join(parent, part)
            # The user's own links to folders elsewhere stay.
            if os.path.islink(parent) and (os.readlink(parent).startswith(work) or not os.path.isdir(parent)):
                files.remove(parent)
        return os.path.join(root, name)

    def _shown(self, name: str) -> str:
        return os.path.join(self._settings.OUTPUT_DIR, name)

    def _note(self, line: str) -> None:
        if self._settings.FINISHED_LOG:
            path = self._settings.absolute(self._settings.FINISHED_LOG)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "a", encoding="utf-8") as file:
                file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}: {line}\n")
