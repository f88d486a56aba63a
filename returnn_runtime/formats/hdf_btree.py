"""The index of an array's chunks, read from the file's bytes. h5py takes ten times as long, with a call for each.

This follows "Version 1 B-trees" and "Version 1 Data Object Header" in the HDF5 File Format Specification. h5py writes
these unless it is asked for a later format.
"""

import struct
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from returnn_runtime.formats.hdf_bytes import Integers, OpenFile

_HEADER = struct.Struct("<BxH4xI4x")  # version, messages, bytes
_MESSAGE = struct.Struct("<HH4x")  # type, bytes
_NODE = struct.Struct("<5sBH16x")  # signature with type, level, entries
_LAYOUT, _CONTINUATION = 0x08, 0x10
_CHUNKED_IN_VERSION_3 = b"\x03\x02"
_NOWHERE = 2**64 - 1


def chunk_table(file: OpenFile, stored: Any) -> Integers | None:
    """For each chunk a row of its first coordinates and its place in the file; or None for another kind of index."""
    settings = h5py.h5i.get_file_id(stored.id).get_create_plist()
    if settings.get_sizes() != (8, 8) or settings.get_userblock():
        return None
    layout = next((data for kind, data in _messages(file, h5py.h5o.get_info(stored.id).addr) if kind == _LAYOUT), b"")
    if not layout.startswith(_CHUNKED_IN_VERSION_3) or (root := int.from_bytes(layout[3:11], "little")) == _NOWHERE:
        return None
    # An entry is the chunk's size and filters, its coordinates, one more that is always 0, and an address.
    width, nodes, level = len(stored.shape) + 3, [root], _NODE.unpack(_read(file, root, _NODE.size))[1]
    while True:
        entries = b"".join([_entries(file, node, level, 8 * width) for node in nodes])
        table = np.frombuffer(entries, "<i8").reshape(-1, width)
        if not level:
            return np.delete(table, [0, -2], axis=1)
        nodes, level = np.unique(table[:, -1]).tolist(), level - 1


def _messages(file: OpenFile, address: int) -> Iterator[tuple[int, bytes]]:
    version, count, size = _HEADER.unpack(_read(file, address, _HEADER.size))
    unread = _read(file, address + _HEADER.size, size) if version == 1 else b""
    while count and unread:
        kind, size = _MESSAGE.unpack_from(unread)
        data, unread, count = unread[_MESSAGE.size :][:size], unread[_MESSAGE.size + size :], count - 1
        if kind == _CONTINUATION:
            unread += _read(file, *struct.unpack_from("<QQ", data))
        yield kind, data


def _entries(file: OpenFile, address: int, level: int, entry_bytes: int) -> bytes:
    signature, own_level, count = _NODE.unpack(_read(file, address, _NODE.size))
    if (signature, own_level) != (b"TREE\x01", level):
        raise ValueError("the index of chunks is inconsistent")
    return _read(file, address + _NODE.size, count * entry_bytes)


def _read(file: OpenFile, offset: int, size: int) -> bytes:
    if not 0 <= offset <= file.size - size:
        raise ValueError("the index of chunks leads outside the file")
    file.read(offset, memoryview(target := bytearray(size)))
    return bytes(target)
