"""Files and stored values that jobs hand to each other: the edges of the graph."""

from __future__ import annotations

import gzip
import os
import pickle
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

from merope import files
from merope.delayed import DelayedBase
from merope.import_names import known_as
from merope.literals import parse_literal
from merope.objects.copying import IMMUTABLE, deep_copy
from merope.objects.hashing import SURELY_SHORT, encode
from merope.objects.survey import survey
from merope.workspace import current

if TYPE_CHECKING:
    from merope.job import Job

HashOverwrite = tuple["Job | str | None", str]


@known_as("sisyphus.job_path")
class VariableNotSet(Exception):
    """A variable was read before its job wrote it."""


@known_as("sisyphus.job_path")
class NoBackup:
    """As a variable's `backup`: there is none."""


@known_as("sisyphus.job_path")
class AbstractPath(DelayedBase):
    """A file outside the graph, or one in the output folder of its `creator`.

    The attribute names are those in Sisyphus's pickles.
    """

    _sis_path = True  # how a path is recognised

    # A path in a cycle of pickled objects is put into sets before it has its attributes.
    creator: Job | None = None
    path = ""

    def __init__(
        self,
        path: str,
        creator: Job | None = None,
        cached: bool = False,
        hash_overwrite: HashOverwrite | str | None = None,
        tags: set[str] | None = None,
        available: Callable[[Any], bool] | None = None,
    ) -> None:
        if not isinstance(path, str):
            raise TypeError(f"A path is made from a str, not from {type(path).__name__}. Pass str(...).")
        self.creator = creator
        self.path = path
        self.cached = cached
        self.hash_overwrite = hash_overwrite
        self._tags = tags
        self._available = available

    @property
    def hash_overwrite(self) -> HashOverwrite | None:
        """What is hashed in place of creator and path, so that a file can move without changing job ids."""
        return self._hash_overwrite

    @hash_overwrite.setter
    def hash_overwrite(self, value: HashOverwrite | str | None) -> None:
        if not (value is None or isinstance(value, str) or (isinstance(value, tuple) and len(value) == 2)):
            raise TypeError(f"hash_overwrite is a str or a pair of job and str, not {value!r}.")
        self._hash_overwrite = (None, value) if isinstance(value, str) else value

    @property
    def tags(self) -> set[str]:
        if self._tags is not None:
            return self._tags
        return set() if self.creator is None else self.creator.tags

    @tags.setter
    def tags(self, tags: set[str]) -> None:
        self._tags = tags

    def keep_value(self, value: int) -> None:
        if self.creator is not None:
            self.creator.set_keep_value(value)

    def rel_path(self) -> str:
        return self.path if self.creator is None else f"{self.creator._sis_path('output')}/{self.path}"

    def get_path(self) -> str:
        """The absolute file name."""
        return current().settings.absolute(self.rel_path())

    def get_cached_path(self) -> str:
        """In a task, the file name as `file_caching` in the settings gives it for a `cached` path."""
        workspace = current()
        if self.cached and workspace.in_worker:
            return workspace.settings.file_caching(self.get_path())
        return self.get_path()

    def get(self) -> Any:
        _require_worker_if_asked(self)
        return self.get_path()

    def available(self, debug_info: object = None) -> bool:
        """Whether jobs may use the file."""
        if self._available is not None:
            return self._available(self)
        if self.creator is None:
            return os.path.exists(self.get_path())
        return self.creator.path_available(self)

    def is_set(self) -> bool:
        return self.available()

    def _sis_hash(self) -> bytes:
        owner, path = self._hash_overwrite or (self.creator, self.path)
        if owner is not None and hasattr(owner, "_sis_id"):
            owner = f"{owner._sis_id()}/output"
        if type(owner) is str is type(path) and len(owner) + len(path) < SURELY_SHORT:
            return f"(Path, (tuple, (str, {owner!r}), (str, {path!r})))".encode()  # the usual case, spelt out for speed
        return b"(Path, %b)" % encode((owner, path))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, AbstractPath) or type(self) is not type(other):
            return False
        return self.path == other.path and (self.creator is other.creator or self.creator == other.creator)

    def __hash__(self) -> int:
        return hash((getattr(self.creator, "_sis_id_cache", None), self.path))

    def __lt__(self, other: AbstractPath) -> bool:
        if not isinstance(other, AbstractPath):
            return NotImplemented
        return self._sort_key() < other._sort_key()

    def _sort_key(self) -> str:
        # Recipes sort paths before they hash them, so this order is Sisyphus's.
        return f"{self.creator and self.creator._sis_id()} {self.path}"

    def __sis_state__(self) -> dict[str, Any]:
        return dict(vars(self))

    def __getstate__(self) -> dict[str, Any]:
        if current().settings.INCLUDE_CREATOR_STATE:
            return dict(vars(self))
        # With its creator, a pickled path would drag the whole graph before it along. `copy.copy` comes through here
        # too, as in Sisyphus, and job ids depend on that.
        return {**vars(self), "path": self.get_path(), "creator": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)  # older states have `hash_overwrite`, which is a property now

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        clone = memo[id(self)] = object.__new__(type(self))
        state = clone.__dict__ = vars(self).copy()
        for name, value in state.items():
            if type(value) not in IMMUTABLE and name != "creator":
                state[name] = deep_copy(value, memo)
        return clone


@known_as("sisyphus.job_path")
class Path(AbstractPath):
    """A file or folder. Use it wherever a file name is expected."""

    path_type = "Path"

    def copy(self) -> Path:
        clone = object.__new__(Path)
        vars(clone).update(vars(self))
        return clone

    def copy_append(self, suffix: str) -> Path:
        """The path with `suffix` added to its name, and to its `hash_overwrite`."""
        longer = self.copy()
        longer.path += suffix
        if self._hash_overwrite:
            owner, name = self._hash_overwrite
            longer.hash_overwrite = (owner, name + suffix)
        return longer

    def join_right(self, other: str) -> Path:
        """The path of `other` inside this folder."""
        return self.copy_append(f"/{other}")

    def size(self) -> int:
        return os.path.getsize(self.get_path())

    def is_zipped(self) -> bool | None:
        """Whether the content is gzipped; None while the file is not available."""
        return files.is_gzipped(self.get_path()) if self.available() else None

    def estimate_text_size(self) -> int:
        """Roughly the size once unpacked. Recipes compute requests from it, so the factor is Sisyphus's."""
        return int(self.size() * 3.5) if self.is_zipped() else self.size()

    def lines(self) -> int:
        with (gzip.open if self.is_zipped() else open)(self, "rb") as file:
            return sum(1 for _ in file)

    def __fspath__(self) -> str:
        return self.get_cached_path()

    def __str__(self) -> str:
        return self.get_cached_path()

    def __repr__(self) -> str:
        return repr(str(self)) if current().settings.LEGACY_PATH_CONVERSION else f"<Path {self.get_path()}>"


@known_as("sisyphus.job_path")
class Variable(AbstractPath):
    """A Python value in a file: its `repr`, or with `pickle=True` a gzipped pickle."""

    path_type = "Variable"

    def __init__(self, path: str, creator: Job | None = None, pickle: bool = False, backup: Any = NoBackup) -> None:
        super().__init__(path, creator)
        self.pickle = pickle
        self.backup = backup

    def is_set(self) -> bool:
        return os.path.isfile(self.get_path())

    def set(self, value: Any) -> None:
        files.replace(self.get_path(), gzip.compress(pickle.dumps(value)) if self.pickle else f"{value!r}\n")

    def get(self) -> Any:
        """The stored value, or the backup while there is none."""
        _require_worker_if_asked(self)
        if self.is_set():
            return self._read()
        if self.backup is not NoBackup:
            return self.backup
        if current().settings.RAISE_VARIABLE_NOT_SET_EXCEPTION:
            raise VariableNotSet(f"{self.get_path()} is not written yet. Read a variable in a task, not in the recipe.")
        return f"<UNFINISHED VARIABLE: {self.get_path()}>"

    def _read(self) -> Any:
        with open(self.get_path(), "rb") as file:
            content = file.read()
        if self.pickle:
            return pickle.loads(gzip.decompress(content))
        try:
            return parse_literal(content.decode("utf-8-sig"))
        except ValueError as error:
            raise ValueError(
                f"Cannot read the variable {self.get_path()}: {error}. "
                "Store numbers, strings and containers of them, or declare it with pickle=True."
            ) from None

    def __repr__(self) -> str:
        if current().settings.LEGACY_VARIABLE_CONVERSION:
            return repr(self.get())
        return f"<Variable {self.rel_path()} {self._read()}>" if self.is_set() else f"<Variable {self.rel_path()}>"


def find_paths(args: Any) -> set[AbstractPath]:
    """All paths and variables anywhere inside `args`."""
    found: list[AbstractPath] = []
    survey(args, found, {})
    return set(found)


def in_order(paths: Iterable[AbstractPath]) -> list[AbstractPath]:
    """Sorted, so that a run does not depend on the hash seed."""
    listed = list(paths)
    return listed if len(listed) < 2 else sorted(listed, key=AbstractPath._sort_key)


def _require_worker_if_asked(path: AbstractPath) -> None:
    workspace = current()
    if workspace.settings.DELAYED_CHECK_FOR_WORKER and not workspace.in_worker:
        raise AssertionError(
            f"get() of {path.rel_path()} is called outside a task, and DELAYED_CHECK_FOR_WORKER is set."
        )
