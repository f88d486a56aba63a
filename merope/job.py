"""A job describes work: its arguments are its identity, its outputs are what other jobs can use."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from merope.environment import EnvironmentModifier
from merope.identity import bind_arguments, job_id
from merope.import_names import known_as
from merope.job_directory import JobDirectory
from merope.paths import AbstractPath, Path, Variable, find_paths
from merope.shell import sh
from merope.task import Task
from merope.workspace import current

PathT = TypeVar("PathT", bound=AbstractPath)

_TAG = re.compile(r"[0-9A-Za-z._-]*")


class _OnePerId(type):
    """Calling a job class gives the one job that has these arguments."""

    if not TYPE_CHECKING:  # type checkers are to see each job's own __init__

        def __call__(cls, *args, sis_tags=None, **kwargs):
            return _find_or_make(cls, args, kwargs, sis_tags)


@known_as("sisyphus.job")
class Job(metaclass=_OnePerId):
    """Declare outputs in `__init__`, list the steps in `tasks()`, and write a method for each.

    All that Merope keeps on a job has a name beginning with `_sis_`, which the search for inputs passes over.
    """

    # Raise the version to have every job of the class run again.
    __sis_version__: ClassVar[Any] = None
    # Arguments left out of the hash while they have this value, so that a class can grow.
    __sis_hash_exclude__: ClassVar[Mapping[str, Any]] = {}
    # (argument, value, value to hash in its place)
    __sis_hash_overwrite__: ClassVar[Sequence[tuple[str, Any, Any]]] = ()

    _sis_id_cache: str
    _sis_kwargs: dict[str, Any]
    _sis_tags: set[str]
    _sis_inputs: set[AbstractPath]
    _sis_outputs: dict[str, AbstractPath]
    _sis_alias_prefixes: set[str]
    _sis_environment: EnvironmentModifier
    _sis_aliases: set[str] | None = None
    _sis_output_dirs: tuple[Path, ...] = ()
    _sis_task_rqmt_overwrite: Mapping[str, tuple[dict[str, Any], bool]] = {}
    _sis_vis_name: str | None = None
    _sis_keep_value: int | None = None
    _sis_hold_job = False
    _sis_is_finished = False

    # To override

    def tasks(self) -> Iterable[Task]:
        """The steps, in order. Called once all inputs are available."""
        yield Task("run")

    def update(self) -> None:
        """Called once all inputs are available, and again each time it has added some with `add_input`."""

    def path_available(self, path: AbstractPath) -> bool:
        """Whether other jobs may use this output. Override it to release outputs before the job ends."""
        return self._sis_finished()

    def info(self) -> str | None:
        """A few words on the progress, shown while the job runs."""
        return None

    def completed_fraction(self) -> float | None:
        """The progress from 0 to 1. Interruptions use up retries only while it does not grow."""
        return None

    @classmethod
    def hash(cls, parsed_args: dict[str, Any]) -> str:
        """The last part of the job id. Override it to leave out arguments that do not change the result."""
        excluded = cls.__sis_hash_exclude__
        hashed = {name: value for name, value in parsed_args.items() if name not in excluded or excluded[name] != value}
        for name, value, stand_in in cls.__sis_hash_overwrite__:
            if name in hashed and hashed[name] == value:
                hashed[name] = stand_in
        version = cls.__sis_version__
        return current().settings.SIS_HASH(hashed if version is None else (hashed, version))

    # For use in __init__ and in tasks

    def output_path(self, filename: str, directory: bool = False, cached: bool = False) -> Path:
        path = self._sis_outputs.setdefault(filename, Path(filename, self, cached))
        if not isinstance(path, Path):
            raise ValueError(f"{type(self).__name__} already has a variable {filename!r}. Choose another name.")
        if directory:
            self._sis_output_dirs += (path,)
        return path

    def output_var(self, filename: str, pickle: bool = False, backup: Any = None) -> Variable:
        if filename in self._sis_outputs:
            raise ValueError(f"{type(self).__name__} already has an output {filename!r}. Choose another name.")
        variable = self._sis_outputs[filename] = Variable(filename, self, pickle, backup)
        return variable

    def add_input(self, path: PathT) -> PathT:
        if not isinstance(path, AbstractPath):
            raise TypeError(f"An input is a tk.Path or tk.Variable, not {type(path).__name__}.")
        self._sis_inputs.add(path)
        return path

    def set_attrs(self, attrs: Mapping[str, Any]) -> None:
        """Keep each entry as an attribute unless that name is taken, as in `self.set_attrs(locals())`."""
        for name, value in attrs.items():
            if value is not self and not hasattr(self, name):
                setattr(self, name, value)

    def sh(self, command: str, *args: Any, **kwargs: Any) -> str | None:
        """Run `command` in bash, with each `{name}` replaced by that attribute."""
        return sh(command, *args, **{"sis_replace": vars(self), **kwargs})

    # For use in recipes

    def job_id(self) -> str:
        return self._sis_id_cache

    @property
    def tags(self) -> set[str]:
        return self._sis_tags

    def work_path(self) -> str:
        return self._sis_path("work")

    def add_alias(self, alias: str) -> Self:
        """Link `alias/<alias>` to the job's directory, and call the job so in messages."""
        for prefix in self._sis_alias_prefixes or {current().settings.ALIAS_AND_OUTPUT_SUBDIR}:
            current().alias_names.add(prefix, alias)
        self._sis_aliases = {alias, *(self._sis_aliases or ())}
        return self

    def get_aliases(self) -> set[str] | None:
        return self._sis_aliases

    def get_one_alias(self) -> str | None:
        return min(self._sis_aliases or (), default=None)

    def set_vis_name(self, vis_name: str) -> Self:
        self._sis_vis_name = vis_name
        return self

    def get_vis_name(self) -> str | None:
        return self._sis_vis_name

    def set_keep_value(self, value: int) -> Self:
        if not 0 <= value < 100:
            raise ValueError(f"A keep value lies between 0 and 99, not at {value}.")
        self._sis_keep_value = value
        return self

    def keep_value(self, value: int | None = None) -> int | None:
        return (self if value is None else self.set_keep_value(value))._sis_keep_value

    def set_rqmt(self, task_name: str, rqmt: Mapping[str, Any]) -> Self:
        """Replace a task's request."""
        self._sis_task_rqmt_overwrite = {**self._sis_task_rqmt_overwrite, task_name: (dict(rqmt), True)}
        return self

    def update_rqmt(self, task_name: str, rqmt: Mapping[str, Any]) -> Self:
        """Change some keys of a task's own request."""
        self._sis_task_rqmt_overwrite = {**self._sis_task_rqmt_overwrite, task_name: (dict(rqmt), False)}
        return self

    def set_env(self, key: str, value: Any, *, verbatim: bool = True) -> None:
        (self._sis_environment.set_verbatim if verbatim else self._sis_environment.set)(key, value)

    def hold(self) -> None:
        """Keep the manager from starting this job."""
        self._sis_hold_job = True

    # Private in Sisyphus, but recipes use them

    def _sis_id(self) -> str:
        return self._sis_id_cache

    def _sis_hash(self) -> bytes:
        return self._sis_id_cache.encode()

    def _sis_path(self, path_type: str | None = None, task_id: int | None = None, abspath: bool = False) -> str:
        settings = current().settings
        path = os.path.join(settings.WORK_DIR, self._sis_directory_name(), *([path_type] if path_type else ()))
        if task_id is not None:
            path = f"{path}.{task_id}"
        return settings.absolute(path) if abspath else path

    def _sis_finished(self) -> bool:
        if not self._sis_is_finished:
            self._sis_is_finished = self._sis_directory().is_finished()
        return self._sis_is_finished

    def _sis_tasks(self) -> list[Task]:
        return list(_checked_tasks(self))

    def _sis_directory(self) -> JobDirectory:
        settings = current().settings
        return JobDirectory(settings.absolute(settings.WORK_DIR), self._sis_directory_name())

    def _sis_directory_name(self) -> str:
        if self._sis_tags and current().settings.JOB_USE_TAGS_IN_PATH:
            return self._sis_id_cache + "".join(f".{tag}" for tag in sorted(self._sis_tags))[:80]
        return self._sis_id_cache

    # A job is its id

    if not TYPE_CHECKING:

        def __new__(cls, job_id):
            # Unpickling comes through here, and may put the job in a set before it has its other attributes.
            job = super().__new__(cls)
            job._sis_id_cache = job_id
            return job

    def __getnewargs__(self) -> tuple[str]:
        return (self._sis_id_cache,)

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and self._sis_id_cache == other._sis_id_cache

    def __hash__(self) -> int:
        return self._sis_id_cache.__hash__()

    def __lt__(self, other: Job) -> bool:
        return self._sis_id_cache < other._sis_id_cache

    def __repr__(self) -> str:
        return f"Job<{self._sis_path()}>"


def label(job: Job) -> str:
    """What messages call the job: an alias, else its id."""
    alias = job.get_one_alias()
    return job.job_id() if alias is None else os.path.join(min(job._sis_alias_prefixes, default=""), alias)


def _find_or_make(cls: type[Job], args: tuple[Any, ...], kwargs: dict[str, Any], tags: Iterable[str] | None) -> Job:
    workspace = current()
    arguments = bind_arguments(cls, args, kwargs)
    identifier = job_id(cls, arguments)
    job = workspace.jobs.get(identifier)
    if job is None:
        # The job gets copies, so that a recipe can go on changing its own.
        job = workspace.jobs[identifier] = _make(cls, identifier, tags, *copy.deepcopy((arguments, args, kwargs)))
    prefix = workspace.settings.ALIAS_AND_OUTPUT_SUBDIR
    for alias in job._sis_aliases or ():
        workspace.alias_names.add(prefix, alias)
    job._sis_alias_prefixes.add(prefix)
    return job


def _make(
    cls: type[Job],
    identifier: str,
    tags: Iterable[str] | None,
    arguments: dict[str, Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Job:
    job = object.__new__(cls)
    job._sis_id_cache = identifier
    job._sis_kwargs = arguments
    job._sis_tags = {tag for path in find_paths(arguments) for tag in path.tags} if tags is None else _checked(tags)
    job._sis_inputs, job._sis_outputs, job._sis_alias_prefixes = set(), {}, set()
    settings = current().settings
    job._sis_environment = EnvironmentModifier(cleanup_env=settings.CLEANUP_ENVIRONMENT)
    if settings.CLEANUP_ENVIRONMENT:
        job._sis_environment.keep(settings.DEFAULT_ENVIRONMENT_KEEP)
        job._sis_environment.set(settings.DEFAULT_ENVIRONMENT_SET)
    cls.__init__(job, *args, **kwargs)
    job._sis_inputs.update(path for path in find_paths((vars(job), args, kwargs)) if path.creator != job)
    return job


def _checked(tags: Iterable[str]) -> set[str]:
    if isinstance(tags, str) or not all(map(_TAG.fullmatch, tags)):
        raise ValueError(f"sis_tags={tags!r}: give a set of tags made of letters, digits and ._-")
    return set(tags)


def _checked_tasks(job: Job) -> Iterator[Task]:
    kind = type(job).__name__
    names: set[str] = set()
    for task in job.tasks():
        for method in filter(None, (task.name(), task._resume)):
            if not callable(getattr(job, method, None)):
                raise AttributeError(f"{kind}.tasks() names the method {method!r}, which {kind} does not have.")
        if task.name() in names:
            # They would share one marker, so the second would count as done without having run.
            raise ValueError(f"{kind}.tasks() has two tasks {task.name()!r}. Give the second a method of its own.")
        names.add(task.name())
        rqmt, replaces = job._sis_task_rqmt_overwrite.get(task.name(), ({}, False))
        task._rqmt = dict(rqmt) if replaces else task._rqmt | rqmt
        task._job = job
        yield task
    if not names:
        raise ValueError(f"{kind}.tasks() gives no task. Yield at least one, such as Task('run').")
