"""Writes the members of an archive. Symbolic links come last, so that nothing is ever written through one."""

from __future__ import annotations

import gzip
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, Any, NoReturn

from returnn_runtime.errors import DataError

_HARMLESS_BYTES = 64 << 20  # up to here, any expansion is allowed
_MEMBER_BYTES = 512  # what even an empty one counts for
_BLOCK_BYTES = 1 << 20
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError)
_CLASH = (FileExistsError, IsADirectoryError, NotADirectoryError)


class Unpacker:
    """``folder`` is empty, and is given by its real path."""

    def __init__(self, archive: str, folder: str, strip_components: int, max_expansion: float) -> None:
        if not os.path.isfile(archive):
            raise DataError(f"{archive}: there is no such file.")
        self._archive, self._folder, self._strip = archive, Path(folder), strip_components
        self._max_expansion = max_expansion
        self._room = max(_HARMLESS_BYTES, max_expansion * os.path.getsize(archive))
        self._links: dict[Path, str] = {}

    def unpack(self) -> None:
        try:
            if tarfile.is_tarfile(self._archive):
                self._unpack_tar()
            else:
                self._unpack_zip()
            self._make_links()
        except _DAMAGE as error:
            self._refuse(f"it is damaged or cut short, or is no zip or tar file ({error})")
        except _CLASH as error:
            self._refuse(f"it has {os.path.relpath(error.filename2 or error.filename, self._folder)!r} in two forms")
        except RuntimeError as error:  # a password, or a rare compression
            self._refuse(str(error))
        if not any(self._folder.iterdir()):
            self._refuse(f"nothing is in it, with strip_components={self._strip}")

    def _unpack_tar(self) -> None:
        archive: Any
        with tarfile.open(self._archive) as archive:
            while member := archive.next():
                archive.members.clear()  # or it would keep them all
                if (path := self._place(member.name)) is None:
                    self._spend(member.size)
                elif member.isdir():
                    path.mkdir(exist_ok=True)
                elif member.isfile():
                    self._write(path, archive.extractfile(member), member.size, member.mode)
                elif member.issym():
                    self._links[path] = member.linkname
                elif member.islnk() and (original := self._place(member.linkname)) and original.is_file():
                    if original != path:
                        path.hardlink_to(original)
                else:
                    self._refuse(f"{member.name!r} is a device, a pipe or a link to no file")
            # tarfile takes a damaged or missing header for the end, and a checksum comes only after the last byte.
            is_closed = archive.fileobj.tell() >= archive.offset + tarfile.BLOCKSIZE
            while block := archive.fileobj.read(_BLOCK_BYTES):
                self._spend(len(block))
                is_closed &= not block.strip(b"\0")
            if not is_closed:
                raise EOFError("its end is not where it should be")

    def _unpack_zip(self) -> None:
        with zipfile.ZipFile(self._archive) as archive:
            for member in archive.infolist():
                name, mode = member.filename.replace("\\", "/"), member.external_attr >> 16
                if (path := self._place(name)) is None:
                    continue
                if name.endswith("/"):
                    path.mkdir(exist_ok=True)
                    continue
                with archive.open(member) as content:
                    if stat.S_ISLNK(mode):
                        self._links[path] = os.fsdecode(content.read(4096))
                    else:
                        self._write(path, content, member.file_size, mode)

    def _place(self, name: str) -> Path | None:
        """With its folder made. None if nothing is left of the name."""
        self._spend(_MEMBER_BYTES)
        inner = PurePosixPath(name)
        if inner.is_absolute() or ".." in inner.parts:
            self._refuse(f"{name!r} would land outside the folder")
        if not (parts := inner.parts[self._strip :]):
            return None
        path = self._folder.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _write(self, path: Path, content: IO[bytes], size: int, mode: int) -> None:
        self._spend(size)
        path.unlink(missing_ok=True)  # the later of two members wins, but must not change the first one's hard links
        permissions = 0o777 if mode & stat.S_IXUSR else 0o666
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions), "wb") as file:
            while block := content.read(_BLOCK_BYTES):
                file.write(block)

    def _make_links(self) -> None:
        # Each one's folder is a real one by now, and stays one. Where it leads shows only once all are there.
        for path, target in self._links.items():
            path.symlink_to(target)
        for path, target in self._links.items():
            if os.path.isabs(target) or not Path(os.path.realpath(path)).is_relative_to(self._folder):
                self._refuse(
                    f"the link {str(path.relative_to(self._folder))!r} leads outside the folder, to {target!r}"
                )

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            self._refuse(f"it expands to over {self._max_expansion} times its size. If it should, raise max_expansion")

    def _refuse(self, reason: str) -> NoReturn:
        raise DataError(f"Cannot unpack {self._archive}: {reason}.") from None
