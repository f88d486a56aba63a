"""Moving the bytes, in steps, without passing them through this process."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path

from returnn_runtime.file_cache.locks import OwnFile

_STEP = 4 << 20
_SYNC_AFTER = 128 << 20  # one sync at the end could take minutes, with no way to cancel and no sign of progress


def allocate(target: Path, size: int) -> None:
    with OwnFile(target) as file:
        os.ftruncate(file.descriptor, size)
        try:
            if size and hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.descriptor, 0, size)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
                raise


def copy_in_steps(source: int, target: int, size: int) -> Iterator[int]:
    """Copy the first `size` bytes between two descriptors, or as many as there are. Yields each step's size."""
    done = synced = 0
    while done < size and (step := _copy_step(source, target, done, min(_STEP, size - done))):
        done += step
        # Without the last sync, a power cut could leave a valid stamp beside a copy full of zeros.
        if done == size or done - synced >= _SYNC_AFTER:
            os.fsync(target)
            synced = done
        yield step


def _copy_step(source: int, target: int, offset: int, count: int) -> int:
    try:
        return os.sendfile(target, source, offset, count)
    except OSError:  # not every system and file system has it; a real fault comes again below
        return os.write(target, os.pread(source, count, offset))
