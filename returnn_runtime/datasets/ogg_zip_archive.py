"""One OggZip, packed or as a folder: its index, and the bytes of each sequence's audio file."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from returnn_runtime.datasets.ogg_zip_index import Index
from returnn_runtime.datasets.ordering import Indices
from returnn_runtime.errors import DataError
from returnn_runtime.formats.text_files import read_text
from returnn_runtime.formats.zip_archive import ZipDirectory, ZipMembers


@dataclass(frozen=True)
class Location:
    """`label` is the path that the user wrote, `path` the one to read, and `name` the NAME of what is inside."""

    label: str
    path: str
    name: str


class Archive:
    """`index_file` stands in for the NAME.txt in a zip. The audio files are under NAME/ if it `has_prefix`."""

    def __init__(
        self, place: Location, index_file: Location | None, resources: ExitStack, *, has_audio: bool, has_prefix: bool
    ) -> None:
        self.label, self._prefix = place.label, f"{place.name}/".encode() * has_prefix
        if index_file:
            self.index = Index(read_text(index_file.path).encode(), index_file.label, needs_files=has_audio)
            if not has_audio:
                return
        find: Callable[[Iterable[bytes]], ZipMembers | _Files] = partial(_Files, Path(place.path).parent)
        if not os.path.isdir(place.path):
            directory = ZipDirectory(resources.enter_context(open(place.path, "rb")), place.label)  # noqa: SIM115
            find = directory.find
            if not index_file:
                self.index = Index(*_packed_index(directory, place), needs_files=has_audio)
        self._members = find(self._prefix + file for file in self.index.files)
        self._is_faulty = np.any(list(self._members.faults.values()), axis=0)

    def require_audio(self, numbers: Indices) -> None:
        """Names a file that cannot be read, as far as that is known without reading it."""
        for fault, holds in self._members.faults.items():
            if len(faulty := numbers[holds[numbers]]):
                others = f" This holds for {len(faulty)} of {len(numbers)} sequences." * (len(faulty) > 1)
                raise DataError(f"{self._about(faulty[0], fault)}{others}")

    def audio(self, number: int) -> bytes:
        if self._is_faulty[number]:
            self.require_audio(np.array([number]))
        try:
            return self._members.read(number)
        except DataError as error:
            raise DataError(self._about(number, error)) from None

    def where(self, number: int) -> str:
        return f"{self.label}, {(self._prefix + self.index.files[number]).decode()!r}"

    def _about(self, number: int, fault: object) -> str:
        return f"{self.where(number)}: the file of sequence {self.index.tags[number].decode()!r} {fault}."


def _packed_index(directory: ZipDirectory, place: Location) -> tuple[bytes, str]:
    """The content of NAME.txt, and what errors call it."""
    name = f"{place.name}.txt"
    member, source = directory.find([os.fsencode(name)]), f"{place.label}, {name!r}"
    if faults := [fault for fault, holds in member.faults.items() if holds[0]]:
        others = [other for other in directory.names_ending(".txt") if other != name][:3]
        hint = f" It has {others}. If the zip file was renamed, give its old name as content_name." * bool(others)
        raise DataError(f"{source}: the index {faults[0]}.{hint}")
    try:
        return member.read(0), source
    except DataError as error:
        raise DataError(f"{source}: the index {error}.") from None


class _Files:
    """What `ZipMembers` is for a zip file."""

    def __init__(self, root: Path, names: Iterable[bytes]) -> None:
        self._root, self._names = root, [name.decode() for name in names]
        leaves = [name.startswith("/") or ".." in name.split("/") for name in self._names]
        self.faults = {
            "may lie outside the folder: its name must be relative, and without '..'": np.array(leaves, bool),
            "is missing": np.array([not os.path.isfile(root / name) for name in self._names], bool),
        }

    def read(self, number: int) -> bytes:
        try:
            return (self._root / self._names[number]).read_bytes()
        except OSError as error:
            raise DataError(f"cannot be read: {error.strerror}") from None
