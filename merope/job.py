"""A job describes work: its arguments are its identity, its outputs are what other jobs can use."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from merope.import_names import known_as
from merope.job_base import JobBase
from merope.job_creation import find_or_make
from merope.paths import AbstractPath, Path, Variable
from merope.shell import sh
from merope.task import Task
from merope.workspace import current

PathT = TypeVar("PathT", bound=AbstractPath)


@known_as("sisyphus.job")
class JobSingleton(type):
    """Calling a job class gives the one job that has these arguments. The hash of a job class has this name in it."""

    if not TYPE_CHECKING:  # type checkers are to see each job's own __init__

        def __call__(cls, /, *args, sis_tags=None, **kwargs):
            has_own_hash = getattr(cls.hash, "__func__", None) is not _DEFAULT_HASH
            return find_or_make(cls, args, kwargs, sis_tags, has_own_hash=has_own_hash)


@known_as("sisyphus.job")
class Job(JobBase, metaclass=JobSingleton):
    """Declare outputs in `__init__`, list the steps in `tasks()`, and write a method for each."""

    # Raise the version to have every job of the class run again.
    __sis_version__: ClassVar[Any] = None
    # Arguments left out of the hash while they have this value, so that a class can grow.
    __sis_hash_exclude__: ClassVar[Mapping[str, Any]] = {}
    # (argument, value, value to hash in its place)
    __sis_hash_overwrite__: ClassVar[Sequence[tuple[str, Any, Any]]] = ()

    # To override, as is update()

    def tasks(self) -> Iterable[Task]:
        """The steps, in order. Called once all inputs are available."""
        yield Task("run")

    def path_available(self, path: AbstractPath) -> bool:
        """Whether other jobs may use this output. Override it to release outputs before the job ends."""
        return self._sis_finished()

    def info(self) -> str | None:
        """A few words on the progress, shown while the job runs."""
        return None

    def completed_fraction(self) -> float | None:
        """The progress from 0 to 1. Interruptions use up retries only while it does not grow."""
        return None

    def score_curves(self) -> Mapping[str, Mapping[int, float]]:
        """Each score so far by epoch, the most telling one first. `merope status`, `results` and `web` show them."""
        return {}

    def progress_mark(self) -> object | None:
        """A value that JSON can hold, and that changes whenever the job has saved work to resume from.

        An attempt that has changed it uses up no retry, and the next one asks for no more time.
        """
        return None

    def preflight(self, folder: str) -> Iterable[str]:
        """For `merope check`: try the job's work in small, writing only in `folder`, and raise if it would fail.

        Inputs may not exist yet. Give a sentence for each thing that could not be tried. An exception whose attribute
        `verdict` is "inconclusive" says that the real run may not have it.
        """
        return ()

    def outdated_because(self) -> str | None:
        """How the finished job's results fall short of its unhashed arguments, if they do. Asked in every run."""
        return None

    def files_to_resume_from(self) -> Mapping[str, str]:
        """What the job takes along when its directory is set aside: each file's new name, with its present one.

        Names start at the job's directory, and absent files are skipped. An output that keeps its name must never be
        written again: it becomes a hard link, and what other jobs have made from it stays valid.
        """
        return {}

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

    def set_default(self, name: str, value: Any) -> None:
        """Set the attribute if it is None."""
        if getattr(self, name) is None:
            setattr(self, name, self.add_input(value) if isinstance(value, AbstractPath) else value)

    def sh(self, command: str, *args: Any, **kwargs: Any) -> str | None:
        """Run `command` in bash, with each `{name}` replaced by that attribute."""
        return sh(command, *args, **{"sis_replace": vars(self), **kwargs})

    # For use in recipes

    def job_id(self) -> str:
        return self._sis_id_cache

    @property
    def tags(self) -> set[str]:
        if not isinstance(self._sis_tags, set):
            self._sis_tags = set()
        return self._sis_tags

    def work_path(self) -> str:
        return self._sis_path("work")

    def add_alias(self, alias: str) -> Self:
        """Link `alias/<alias>` to the job's directory, and call the job so in messages."""
        workspace = current()
        for prefix in self._sis_alias_prefixes or {workspace.settings.ALIAS_AND_OUTPUT_SUBDIR}:
            workspace.alias_names.add(prefix, alias)
        workspace.renamed.append(self)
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
        self._sis_task_cache = None
        return self

    def update_rqmt(self, task_name: str, rqmt: Mapping[str, Any]) -> Self:
        """Change some keys of a task's own request."""
        self._sis_task_rqmt_overwrite = {**self._sis_task_rqmt_overwrite, task_name: (dict(rqmt), False)}
        self._sis_task_cache = None
        return self

    def set_env(self, key: str, value: Any, *, verbatim: bool = True) -> None:
        (self._sis_environment.set_verbatim if verbatim else self._sis_environment.set)(key, value)

    def hold(self) -> None:
        """Keep the manager from starting this job."""
        self._sis_hold_job = True

    def __repr__(self) -> str:
        alias = [os.path.join(current().settings.ALIAS_DIR, label(self))] if self._sis_aliases else []
        return f"Job<{' '.join([*alias, self._sis_path()])}>"


_DEFAULT_HASH = vars(Job)["hash"].__func__


def can_be_outdated(job: Job) -> bool:
    """For all other jobs, nobody has to look whether they are finished."""
    return type(job).outdated_because is not Job.outdated_because


def lasting_files(job: Job) -> set[str]:
    """Those that stay as they are when an outdated job goes on."""
    return {new for new, old in job.files_to_resume_from().items() if new == old}


def own_progress(job: Job) -> tuple[str, float | None]:
    """The job's `info()` and `completed_fraction()`. They read files that are being written, and may trip."""
    try:
        return str(job.info() or ""), job.completed_fraction()
    except Exception:
        return "", None


def label(job: Job) -> str:
    """What messages call the job: an alias, else its id."""
    alias = job.get_one_alias()
    return job.job_id() if alias is None else os.path.join(min(job._sis_alias_prefixes, default=""), alias)
