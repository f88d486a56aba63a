"""What a job asks of a rehearsal, and what it is told. Both go through JSON files."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

from returnn_runtime.errors import ConfigError

_VERSION = 2


class Guess(int):
    """A guess that an error names by its type, where the real value may be no number."""


@dataclass(frozen=True, kw_only=True)
class Request:
    config_files: list[str]
    """One, or if values had to be guessed, one for each guess."""
    telltale_file: str | None = None
    """The config in which each guessed value is another `Guess`. It shows which of them an error is about."""
    pending: list[str] = field(default_factory=list)
    """The inputs that a job has yet to make."""
    lacks_code: bool = False
    """Whether a part of the config's own text is among those."""
    output_files: list[str] = field(default_factory=list)
    wants_gpu: bool = False
    returnn_root: str | None = None
    """The RETURNN to use in place of the bundled runtime."""

    def names_pending(self, value: object) -> bool:
        """Whether the text of `value` has a pending input in it."""
        text = str(value)
        return any(path in text or ascii(path)[1:-1] in text or repr(path)[1:-1] in text for path in self.pending)

    def is_missed_by(self, kind: type[BaseException], message: str) -> bool:
        """Whether an error says that a pending input cannot be read, and does not just quote a malformed option."""
        return not issubclass(kind, ConfigError) and self.names_pending(message)


@dataclass(frozen=True)
class Report:
    verdict: Literal["ok", "inconclusive", "failed"]
    notes: list[str]
    """What was not checked."""
    error: str = ""


_Message = TypeVar("_Message", Request, Report)


def write(path: Path, message: Request | Report) -> None:
    path.write_text(json.dumps({"version": _VERSION, **asdict(message)}), encoding="utf-8")


def read(path: Path, kind: type[_Message]) -> _Message:
    content = json.loads(path.read_text(encoding="utf-8"))
    if content.pop("version") != _VERSION:
        raise ValueError(f"{path} is of another Merope version. Install the same one in the job's Python.")
    return kind(**content)
