"""One cached file on disk.

An entry is a folder, named after one version of one source:

    hold        locked (shared) by all who use the entry; its time is that of the last use
    lock        locked by the one process that checks or makes the copy
    partial     the copy while it is written, at its full size from the start
    file/NAME   the copy, which appears by rename
    stamp       the size and times that the copy had when it was made

The kernel drops a lock when its process dies, and never before: a dead copier is replaced at once, a slow one is not.
"""

import errno
import fcntl
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path


@contextmanager
def locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    with path.open("ab") as file:
        fcntl.flock(file, mode)
        yield


def fingerprint(path: str | Path) -> str:
    """Changes whenever the file does. The change time cannot be set back, as the modification time can."""
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


@dataclass(frozen=True)
class Entry:
    folder: Path

    @classmethod
    def of(cls, root: Path, source: str, version: str) -> "Entry":
        return cls(root / hashlib.sha256(os.fsencode(f"{source}\0{version}")).hexdigest()[:32])

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep the entry from eviction. Enter this under the cache's lock."""
        (self.folder / "file").mkdir(parents=True, exist_ok=True)
        with locked(self.folder / "hold", fcntl.LOCK_SH):
            (self.folder / "hold").touch()
            try:
                yield
            finally:
                with suppress(OSError):
                    (self.folder / "hold").touch()

    def is_held(self) -> bool:
        try:
            with locked(self.folder / "hold", fcntl.LOCK_EX | fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return True

    def last_use(self) -> float:
        try:
            return (self.folder / "hold").stat().st_mtime
        except FileNotFoundError:
            return 0.0

    def size(self) -> int:
        sizes = [0]
        # In the order of the rename, so that a file that moves meanwhile is seen at least once.
        with suppress(FileNotFoundError):
            sizes.append((self.folder / "partial").stat().st_size)
        with suppress(FileNotFoundError):
            sizes += [path.stat().st_size for path in (self.folder / "file").iterdir()]
        return max(sizes)

    def copy_of(self, source: str) -> Path:
        return self.folder / "file" / os.path.basename(source)

    def is_intact(self, source: str) -> bool:
        try:
            return (self.folder / "stamp").read_bytes() == fingerprint(self.copy_of(source)).encode()
        except FileNotFoundError:
            return False

    def clear(self, source: str) -> None:
        for path in (self.folder / "stamp", self.folder / "partial", self.copy_of(source)):
            path.unlink(missing_ok=True)

    def reserve(self, size: int) -> None:
        with (self.folder / "partial").open("wb") as file:
            file.truncate(size)
            try:
                if size and hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, size)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
                    raise

    def fill(self, source: str, version: str) -> bool:
        """Copy `source` into the reserved space. False if it changed meanwhile."""
        with open(source, "rb") as original, (self.folder / "partial").open("r+b") as partial:
            shutil.copyfileobj(original, partial, 4 << 20)
            partial.flush()
            os.fsync(partial.fileno())
        if fingerprint(source) != version:
            return False
        (self.folder / "partial").replace(self.copy_of(source))
        (self.folder / "stamp").write_text(fingerprint(self.copy_of(source)))
        return True

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
