"""The container of checkpoints and optimizer files: what `torch.save` writes. Models may also be safetensors."""

import os
import pickle
import struct
import zipfile
import zlib
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from returnn_runtime.errors import DataError
from returnn_runtime.formats.atomic import atomic_path

_LENGTHS_IN_HEADER = 26  # of a zip entry's name and extra field
_DAMAGE = (struct.error, zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError)


def save_torch_file(path: str | os.PathLike[str], content: dict[str, Any]) -> None:
    with atomic_path(path) as partial, partial.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:
            # On a full disk torch fails a second time, as it closes the archive, with a message about offsets.
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


def load_torch_file(path: str | os.PathLike[str], *, weights_only: bool = True) -> dict[str, Any]:
    """The file's dict, on the CPU. With `weights_only`, a file that would run code is refused."""
    if os.fspath(path).endswith(".safetensors"):
        return _load_safetensors(path)
    if zipfile.is_zipfile(path) and (damage := find_damage(path)):
        raise DataError(f"{path} is damaged: {damage}.")
    try:
        content = _load_weights(path) if weights_only else torch.load(path, map_location="cpu", weights_only=False)
    except pickle.UnpicklingError as error:
        raise DataError(
            f"{path} is damaged, or holds objects that could run code when they are loaded. "
            "If you trust it, set torch_load_weights_only = False in the config."
        ) from error
    except (*_DAMAGE, OSError, LookupError) as error:
        raise DataError(f"{path} is damaged or is not a checkpoint: {error}") from error
    if not isinstance(content, dict):
        raise DataError(f"{path} is not a checkpoint: it holds a {type(content).__name__}.")
    return content


def _load_weights(path: str | os.PathLike[str]) -> Any:
    """A rate from `np.linspace` is a NumPy number in others' optimizer files. It is read without NumPy's unpickling."""
    with suppress(pickle.UnpicklingError):  # first with no more than the user has allowed
        return torch.load(path, map_location="cpu", weights_only=True)
    numbers = [(_number, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
    with torch.serialization.safe_globals([(_NumberType, "numpy.dtype"), *numbers]):
        return torch.load(path, map_location="cpu", weights_only=True)


class _NumberType:
    def __init__(self, code: str, *_: object) -> None:
        if code not in ("f2", "f4", "f8", "i4", "i8"):
            raise pickle.UnpicklingError(f"{code!r} is no plain type of number")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _number(kind: _NumberType, data: bytes) -> Any:
    return np.frombuffer(data, kind.dtype).item()


def parameters_in(content: dict[str, Any]) -> dict[str, Any]:
    """The state dict of a model file, which may hold nothing else."""
    state = content.get("model")
    return state if isinstance(state, dict) else content


def find_damage(path: str | os.PathLike[str]) -> str | None:
    """What is wrong with the file, by the checksums that it carries and `torch.load` does not look at."""
    try:
        with zipfile.ZipFile(path) as archive:
            # Zeroed bytes in the directory leave a name with NUL, or an entry that is empty and so has no checksum.
            odd = [
                entry
                for entry in archive.infolist()
                if "\0" in entry.orig_filename or not _is_as_written(archive, entry)
            ]
            member = odd[0].filename if odd else archive.testzip()
        torch._C.PyTorchFileReader(os.fspath(path)).get_all_records()
    except _DAMAGE as error:
        return f"it is cut short or overwritten ({error})"
    return f"the checksum of its part {member} is wrong" if member else None


def _is_as_written(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bool:
    """What follows the data of an entry that is truly empty is the next record."""
    if entry.file_size or entry.compress_size:
        return True
    assert archive.fp
    archive.fp.seek(entry.header_offset + _LENGTHS_IN_HEADER)
    archive.fp.seek(sum(struct.unpack("<HH", archive.fp.read(4))), os.SEEK_CUR)
    return archive.fp.read(2) == b"PK"


def _load_safetensors(path: str | os.PathLike[str]) -> dict[str, Any]:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        return load_file(os.fspath(path))
    except (SafetensorError, OSError) as error:
        raise DataError(f"{path} is damaged or is not a safetensors file: {error}") from error
