"""`alias/` and `output/`: names for people, pointing into the hashed work directory."""

from __future__ import annotations

import contextlib
import logging
import os
import time
from pathlib import Path

from merope import files
from merope.errors import SetupError
from merope.job import Job
from merope.paths import AbstractPath
from merope.settings import Settings
from merope.targets import Output, Report
from merope.workdir.lookup import is_job

log = logging.getLogger(__name__)


class Links:
    """A link that leads to the right place is left as it is, which usually takes one call to find out."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._work = os.path.realpath(settings.absolute(settings.WORK_DIR))
        self._aliases: dict[str, Job] = {}
        self._outputs: dict[str, AbstractPath] = {}
        self._in_place: set[str] = set()  # the outputs whose links were right when they were expected
        self._folders: dict[tuple[str, str], str] = {}
        self._refused: set[tuple[str, Job]] = set()

    def add_aliases(self, job: Job) -> None:
        for alias in job.get_aliases() or ():
            for prefix in job._sis_alias_prefixes:
                name = os.path.normpath(os.path.join(prefix, alias))
                if (first := self._aliases.setdefault(name, job)) == job:
                    link, place = self._make_room(self._settings.ALIAS_DIR, name), self._place_of(job)
                    if not _leads_to(link, place):
                        files.point(link, os.path.realpath(place))
                elif (name, job) not in self._refused:
                    self._refused.add((name, job))
                    log.warning("The alias %s stays with %s, and is not given to %s.", name, first, job)

    def expect(self, output: Output) -> None:
        """Take away links to an old or half-written file, which would pass for the result until that is there."""
        for name in output.link_names():
            if (first := self._outputs.setdefault(name, output.path)) != output.path:
                log.warning("The output %s stays %s, and is not %s.", name, first.rel_path(), output.path.rel_path())
                continue
            link = self._make_room(self._settings.OUTPUT_DIR, name)
            if _leads_to(link, self._file_of(output.path)) and output.path.available():
                self._in_place.add(name)
            else:
                self._unlink(name, link)

    def withdraw(self, output: Output) -> None:
        """Take away the links of an expected output, although its file is there."""
        for name in output.link_names():
            if self._outputs[name] == output.path:
                self._unlink(name, self._make_room(self._settings.OUTPUT_DIR, name))

    def publish(self, output: Output) -> list[str]:
        """Link the output, and return its names."""
        file = self._file_of(output.path)
        if not os.path.exists(file):
            raise SetupError(f"{output.path.get_path()} does not exist, although it counts as available.")
        names = [name for name in output.link_names() if self._outputs.setdefault(name, output.path) == output.path]
        for name in names:
            if name not in self._in_place:
                if files.point(self._make_room(self._settings.OUTPUT_DIR, name), os.path.realpath(file)):
                    self._note(f"Finished output: {self._shown(name)} (-> {output.path.rel_path()})")
                self._in_place.add(name)
        return [self._shown(name) for name in names]

    def write(self, report: Report, text: str) -> str:
        """Write the report, and return its name."""
        path = self._make_room(self._settings.OUTPUT_DIR, os.path.normpath(report.name))
        if os.path.isdir(path) and not os.path.islink(path):
            raise SetupError(f"The folder {path} is in the way of the report. Move it elsewhere.")
        if not files.holds(path, text):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            files.replace(path, text)
        return self._shown(report.name)

    def _unlink(self, name: str, link: str) -> None:
        if target := files.target_of(link):
            self._note(f"Outdated output: {self._shown(name)} (was -> {target})")
            files.remove(link)

    def _place_of(self, job: Job) -> str:
        return f"{self._work}/{job._sis_directory_name()}"

    def _file_of(self, path: AbstractPath) -> str:
        if path.creator is None or type(path).get_path is not AbstractPath.get_path:
            return path.get_path()
        return f"{self._place_of(path.creator)}/output/{path.path}"

    def _make_room(self, root: str, name: str) -> str:
        """The place of a link. If `a` was one and is now `a/b`, the new link must not land inside the old job."""
        parents, _, last = name.rpartition(os.sep)
        if (folder := self._folders.get((root, parents))) is None:
            folder = self._make_room(root, parents) if parents else self._settings.absolute(root)
            if parents and os.path.islink(folder) and not self._is_users_own(folder, f"{root}/{parents}"):
                files.remove(folder)
            self._folders[root, parents] = folder
        return f"{folder}/{last}"

    def _is_users_own(self, link: str, name: str) -> bool:
        """Whether a link leads to a folder for more links, and is not an earlier alias or output."""
        target = Path(link).resolve()
        if not target.is_dir() or any(is_job(str(place)) for place in (target, *target.parents)):
            return False
        # An output may also be a folder from outside the graph. Then only the log tells.
        with (
            contextlib.suppress(OSError),
            open(self._settings.absolute(self._settings.FINISHED_LOG or ""), "rb") as notes,
        ):
            return not any(os.fsencode(f"Finished output: {name} ") in line.replace(b"\n", b" ") for line in notes)
        return True

    def _shown(self, name: str) -> str:
        return f"{self._settings.OUTPUT_DIR.rstrip('/')}/{name}"

    def _note(self, line: str) -> None:
        if self._settings.FINISHED_LOG:
            path = self._settings.absolute(self._settings.FINISHED_LOG)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "a", encoding="utf-8") as file:
                file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')}: {line}\n")


def _leads_to(link: str, place: str) -> bool:
    target = files.target_of(link)
    return target is not None and (target == place or os.path.realpath(link) == os.path.realpath(place))
