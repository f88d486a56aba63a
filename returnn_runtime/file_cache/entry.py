"""One cached file on disk.

An entry is a folder, named after one version of one source:

    lock        locked by the one process that checks, makes, removes or starts to hold the copy
    hold        its time is that of the last use
    hold-ID     one for each hold; while any file named hold* is locked, the entry stays
    partial     the copy while it is written, at its full size from the start
    file/NAME   the copy, which appears by rename
    stamp       the size and times that the copy had when it was made

Only `mark_used`, `last_use` and the sizes may be used without the lock.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from returnn_runtime.file_cache.locks import OwnFile, try_lock


def fingerprint(status: os.stat_result) -> str:
    """Changes whenever the file does. The change time cannot be set back, as the modification time can."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


@dataclass(frozen=True)
class Entry:
    folder: Path

    @classmethod
    def of(cls, root: Path, source: str, status: os.stat_result) -> "Entry":
        return cls(root / hashlib.sha256(os.fsencode(f"{source}\0{fingerprint(status)}")).hexdigest()[:32])

    @property
    def partial(self) -> Path:
        return self.folder / "partial"

    def copy_of(self, source: str) -> Path:
        return self.folder / "file" / os.path.basename(source)

    def mark_used(self) -> None:
        (self.folder / "hold").touch()
        now = time.time_ns()  # the file system's own clock is too coarse to order uses
        os.utime(self.folder / "hold", ns=(now, now))

    # A survey calls the next three for every entry, and pathlib would take most of its time.

    def last_use(self) -> float:
        try:
            return os.stat(f"{self.folder}/hold").st_mtime
        except FileNotFoundError:
            return 0.0

    def is_partial(self) -> bool:
        return os.access(f"{self.folder}/partial", os.F_OK)

    def size(self) -> int:
        # In the order of the rename, and by inode, so that a file that moves meanwhile counts once.
        found = []
        with suppress(FileNotFoundError):
            found.append(os.stat(f"{self.folder}/partial"))
        with suppress(FileNotFoundError):
            found += [os.stat(f"{self.folder}/file/{name}") for name in os.listdir(f"{self.folder}/file")]
        return sum({status.st_ino: status.st_size for status in found}.values())

    def is_intact(self, source: str) -> bool:
        try:
            return (self.folder / "stamp").read_bytes() == fingerprint(self.copy_of(source).stat()).encode()
        except FileNotFoundError:
            return False

    def count_holds(self) -> int:
        """The holds of living processes. Those of dead ones are deleted."""
        count = 0
        for name in os.listdir(self.folder):
            if name.startswith("hold"):
                with suppress(FileNotFoundError), OwnFile(self.folder / name, create=False) as hold:
                    if not hold.try_lock():
                        count += 1
                    elif name != "hold":
                        (self.folder / name).unlink()
        return count

    @contextmanager
    def if_idle(self) -> Iterator[bool]:
        """Whether no one uses the entry. If so, it is locked within the block."""
        if lock := try_lock(self.folder):
            with lock:
                yield not self.count_holds()
        else:
            yield False

    def publish(self, source: str) -> None:
        copy = self.copy_of(source)
        copy.parent.mkdir(exist_ok=True)
        self.partial.replace(copy)
        (self.folder / "stamp").write_text(fingerprint(copy.stat()))

    def clear(self) -> None:
        """Delete what is of no use, given that the copy is not intact. A held one stays until it is replaced."""
        self.partial.unlink(missing_ok=True)
        if not self.count_holds():
            (self.folder / "stamp").unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                shutil.rmtree(self.folder / "file")

    def remove(self) -> None:
        """Delete the entry, unless it is held."""
        self.clear()
        if not self.count_holds():
            (self.folder / "hold").unlink(missing_ok=True)
            # Last, since from here on another process may start the entry anew.
            (self.folder / "lock").unlink(missing_ok=True)
            with suppress(OSError):
                self.folder.rmdir()
