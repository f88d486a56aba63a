"""HDF files in every form that RETURNN reads, and ways to compare what is read from them."""

import os
import pickle
import random
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import h5py
import numpy as np

from returnn_runtime.formats.hdf_reader import HdfFile
from returnn_runtime.formats.hdf_set import HdfSet

DTYPES = ["f4", "f2", ">f4", "f8", "i4", ">i2", "u1", ">u8", "bool", "c8", "string", "S3"]


def ask_hdf_oracle(real_returnn, folder, questions):
    (file := folder / "questions.pickle").write_bytes(pickle.dumps(questions))
    command = [sys.executable, Path(__file__).with_name("hdf_oracle.py"), file]
    environment = {**os.environ, "PYTHONPATH": str(real_returnn)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-4000:]
    return pickle.loads(file.read_bytes())


@contextmanager
def opened(*paths):
    with ExitStack() as stack:
        yield HdfSet([stack.enter_context(closing(HdfFile(path))) for path in paths])


def write_rows(path, rows, lengths, **storage):
    with h5py.File(path, "w") as file:
        file.create_dataset("inputs", data=rows, **storage)
        file["seqLengths"] = np.stack([lengths, np.zeros_like(lengths)], axis=1)
        file["seqTags"] = np.array([f"s{number}" for number in range(len(lengths))], dtype=bytes)
    return path


def write_random_files(folder, seed):
    """Files that agree in their keys, and differ in how they store them."""
    pick = random.Random(seed)
    keys = pick.choice([["data"], ["data", "b"], ["data", "z", "a"], ["classes"], ["b", "data2"]])
    kinds = {key: (pick.choice(DTYPES), pick.choice([(), (), (1,), (7,), (4, 5)])) for key in keys}
    paths = [str(folder / f"{seed}-{number}.hdf") for number in range(pick.randint(1, 3))]
    for path in paths:
        options = pick.choice([{}, {}, {"libver": "latest"}, {"userblock_size": 512}])
        with h5py.File(path, "w", **options) as file:
            _fill(file, kinds, pick)
    return paths


def _fill(file, kinds, pick):
    numbers = np.random.default_rng(pick.getrandbits(32))
    count, columns = pick.randint(1, 12), {}
    for key, (dtype, row_shape) in kinds.items():
        lengths = columns[key] = numbers.integers(0, pick.choice([1, 3, 30]), count)
        values = numbers.integers(0, 2 if dtype == "bool" else 100, (lengths.sum() + pick.choice([0, 9]), *row_shape))
        rows = values.astype(str).astype(h5py.string_dtype()) if dtype == "string" else values.astype(dtype)
        _store(file, "inputs" if key == "data" else f"targets/data/{key}", rows, pick)
        dim, labels = row_shape[-1] if row_shape else 100, np.array([b"a", "ß".encode()])
        if key == "data":
            file.attrs["inputPattSize"], file["labels"] = dim, labels
        else:
            file.require_group("targets/size").attrs[key] = pick.choice([dim, [dim, 1 + len(row_shape)]])
            file[f"targets/labels/{key}"] = labels
    ordered = [columns[key] for key in sorted(columns, key=lambda key: (key != "data", key))]
    ordered += [np.zeros(count, int)] * (list(kinds) == ["data"])
    _store(file, "seqLengths", np.stack(ordered, axis=1).astype(pick.choice(["i4", ">i8", "u2"])), pick)
    tags = [pick.choice(["", "é 日本/", "corpus/"]) + "x" * pick.randint(0, 9) for _ in range(count)]
    fixed = np.array([tag.encode() + pick.choice([b"", b"", b"\0junk"]) for tag in tags])
    _store(file, "seqTags", pick.choice([fixed, np.array(tags, h5py.string_dtype())]), pick)
    if pick.random() < 0.2:
        file["times"] = np.zeros((count, 2))


def _store(file, place, rows, pick):
    chunked = {
        "chunks": tuple(pick.randint(1, 9) for _ in rows.shape),
        "maxshape": tuple(pick.choice([None, max(size, 9)]) for size in rows.shape),
    }
    file.create_dataset(place, data=rows, **pick.choice([{}, chunked, chunked, chunked | {"compression": "gzip"}]))


def padded(sequences, spec):
    batch = np.full((len(sequences), max(map(len, sequences)), *spec.row_shape), 0, spec.numpy_dtype)
    if spec.dtype == "string":
        batch[...] = ""
    for row, sequence in zip(batch, sequences, strict=True):
        row[: len(sequence)] = sequence.astype(bytes).astype(str) if spec.dtype == "string" else sequence
    return batch


def assert_holds(paths, expected):
    """`expected` is what the oracle's `read` has answered."""
    with opened(*paths) as sequences:
        everything = np.arange(len(sequences))
        assert sequences.tags(everything) == expected["tags"]
        assert [sequences.tag_array(np.array([n])).item() for n in everything] == expected["tags"]
        assert sequences.specs.keys() == expected["forms"].keys()
        assert sequences.files[0].labels == expected["labels"]
        for key, spec in sequences.specs.items():
            data, (dim, sparse, shape) = expected["data"][key], expected["forms"][key]
            # RETURNN takes big-endian integers for dense, since it looks for "int" in the name ">i2".
            sparse |= expected["dtypes"][key].startswith((">i", ">u")) and data[0].ndim == 1
            assert (spec.dim, spec.sparse, spec.shape) == (dim, sparse, shape), (paths, key)
            assert sequences.lengths[key].tolist() == list(map(len, data))
            assert spec.dtype == ("string" if data[0].dtype.kind in "OS" else data[0].dtype.name)
            for _ in ("from the file", "from memory"):
                batch = sequences.gather(key, everything[::-1])
                np.testing.assert_array_equal(batch, padded(data[::-1], spec), f"{paths} {key}", strict=True)
