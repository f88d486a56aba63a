"""An exception as text and places. It keeps no frame alive, and so no model."""

import os
import re
import sysconfig
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from traceback import FrameSummary

from returnn_runtime.errors import UserError
from returnn_runtime.rehearsal.take import Take
from returnn_runtime.upstream import hint_at_missing_name

_CONFIG_NAME = "returnn.config"
_RUNTIME = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = re.compile(r"/(?:site|dist)-packages/(?:torch|numpy|h5py)/|^<")
_APPENDIX = re.compile(r"\n+(?:Step idx|Extern data|Module call stack):.*", re.DOTALL)  # RETURNN adds the whole batch
_MOST_FRAMES = 12
_MOST_CHARACTERS = 2000
_MATRIX_PRODUCT = re.compile(r"\(\d+x(\d+) and (\d+)x\d+\)")
_CLASHES = re.compile(  # each has the two numbers that do not go together
    r"(\d+) is out of range for (\d+) classes"
    r"|index (\d+) is out of bounds for \w+ \d+ with size (\d+)"
    r"|tensor a \((\d+)\) must match the size of tensor b \((\d+)\)"
    r"|multiplied \((\d+) and (\d+)\)"
)


@dataclass(frozen=True)
class Mishap:
    kind: type[BaseException]
    message: str
    """With the exception's name, and with its causes."""
    frames: list[FrameSummary]
    """The user's own, outermost first."""
    is_users_own: bool
    """Whether a line of the user's raised it, rather than a library that the line called."""
    is_rehearsals_own: bool
    progress: tuple[int, ...]
    """The line in each frame. Of two runs of the same code, the one that got further has the greater."""

    @classmethod
    def of(cls, error: BaseException, take: Take) -> "Mishap":
        chain = list(_with_causes(error))
        stack = [frame for link in chain for frame in _stack(link)]
        if isinstance(error, SyntaxError) and error.filename:
            stack.append(FrameSummary(error.filename, error.lineno, "<module>", line=error.text))
        own = [frame for frame in stack if _is_users(frame.filename, take.request.returnn_root)]
        shown = own or ([] if isinstance(error, UserError) else stack[-3:])
        lines = [_APPENDIX.sub("", f"{type(link).__name__}: {link}").removesuffix(": ") for link in chain]
        causes = [f"Caused by {lines[i]}" for i, link in enumerate(chain) if i and str(link) not in lines[0]]
        if not take.request.returnn_root and (hint := hint_at_missing_name(error)):
            causes.append(hint)
        return cls(
            kind=type(error),
            message="\n".join([lines[0], *causes]).replace(take.config_file, _CONFIG_NAME),
            frames=[_renamed(frame, take.config_file) for frame in shown],
            is_users_own=bool(own) and own[-1] is stack[-1],
            is_rehearsals_own=os.path.dirname(stack[-1].filename) == os.path.dirname(__file__),
            # Within one call, torch looks at the shapes before the labels.
            progress=(*(frame.lineno or 0 for frame in stack), isinstance(error, IndexError)),
        )

    @property
    def line(self) -> str:
        """The user's innermost."""
        return (self.frames[-1].line or "") if self.frames else ""

    @property
    def gist(self) -> str:
        """The message without addresses, and without the sizes of a matrix product that were free to differ."""
        return re.sub(r"\b0x[0-9a-f]{6,}", "", _MATRIX_PRODUCT.sub(r"(\1 and \2)", self.message))

    @property
    def excess(self) -> int | None:
        """By how much two sizes differ, or an index and a size, if that is what the error is about."""
        if not (clash := _CLASHES.search(self.gist)):
            return None
        first, second = map(int, filter(None, clash.groups()))
        return first - second

    @property
    def names_sizes(self) -> bool:
        return re.search(r"\b\d", self.gist) is not None

    def __str__(self) -> str:
        places = [f"  {f.filename}, line {f.lineno}, in {f.name}\n    {f.line or ''}".rstrip() for f in self.frames]
        return "\n".join([self.message[:_MOST_CHARACTERS], *[place for place, _ in groupby(places)][-_MOST_FRAMES:]])


def _stack(error: BaseException) -> list[FrameSummary]:
    """Without the rehearsal's wrappers, which only pass a call on. They are marked as for pytest."""
    places = traceback.walk_tb(error.__traceback__)
    return traceback.StackSummary.extract(
        (frame, line) for frame, line in places if "__tracebackhide__" not in frame.f_code.co_varnames
    )


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def _is_users(file: str, returnn_root: str | None) -> bool:
    if file.startswith(_RUNTIME) or _LIBRARIES.search(file):
        return False
    if returnn_root and file.startswith(os.path.join(returnn_root, "returnn", "")):
        return False
    return "-packages/" in file or not file.startswith(sysconfig.get_path("stdlib"))


def _renamed(frame: FrameSummary, config_file: str) -> FrameSummary:
    """The config file is about to be deleted, so its path is of no use."""
    name = _CONFIG_NAME if frame.filename == config_file else frame.filename
    return FrameSummary(name, frame.lineno, frame.name, line=frame.line or "")
