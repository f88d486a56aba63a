"""Reading HDF files."""

import os
import resource
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import h5py
import numpy as np
import psutil
import pytest
from hdf_samples import ask_hdf_oracle, assert_holds, opened, padded, write_random_files, write_rows
from tiny_setup import write_words

from returnn_runtime.errors import DataError
from returnn_runtime.formats.hdf_btree import chunk_table
from returnn_runtime.formats.hdf_bytes import OpenFile
from returnn_runtime.formats.hdf_reader import HdfFile, StreamSpec
from returnn_runtime.formats.hdf_writer import SimpleHDFWriter

STORAGES = {
    "contiguous": {},
    "whole rows": {"chunks": (7, 80)},
    "as RETURNN's writer": {"chunks": (93, 20)},
    "small chunks past the edge": {"chunks": (5, 27)},
    "large chunks": {"chunks": (900, 33)},
    "compressed": {"chunks": (93, 20), "compression": "lzf", "shuffle": True},
}
each_storage = pytest.mark.parametrize("storage", STORAGES.values(), ids=STORAGES)
ROWS = np.arange(4000 * 80, dtype="float32").reshape(-1, 80)
LENGTHS = np.array([300, 0, 1, 2900, 93, 706])
ALL = np.arange(len(LENGTHS))


@pytest.fixture(autouse=True)
def dirty_memory(monkeypatch):
    """Fresh memory is mostly zero, which would hide padding that was forgotten."""
    empty = np.empty

    def dirty(shape, dtype=float):
        array = empty(shape, dtype)
        if array.dtype.kind in "biufc":
            array.fill(77)
        return array

    monkeypatch.setattr(np, "empty", dirty)


def test_random_files_are_read_as_in_returnn(real_returnn, tmp_path):
    cases = [write_random_files(tmp_path, seed) for seed in range(150)]
    answers = ask_hdf_oracle(real_returnn, tmp_path, [["read", *paths] for paths in cases])
    for paths, expected in zip(cases, answers, strict=True):
        assert_holds(paths, expected)


@each_storage
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_windows_are_slices_of_the_sequences(tmp_path, storage, dtype):
    whole, random = np.split(ROWS, LENGTHS.cumsum()[:-1]) * 2, np.random.default_rng(0)
    path = write_rows(tmp_path / "a.hdf", ROWS.astype(dtype), LENGTHS, **storage)
    with opened(path, path) as sequences:
        for _ in range(60):  # enough for compressed data to be loaded half way
            indices = random.integers(0, len(sequences), 8)
            starts, ends = np.sort(random.integers(0, sequences.lengths["data"][indices] + 1, (2, 8)), axis=0)
            expected = [whole[index][start:end] for index, start, end in zip(indices, starts, ends, strict=True)]
            batch = sequences.gather("data", indices, (starts, ends - starts))
            assert np.array_equal(batch, padded(expected, sequences.specs["data"]))


def test_empty_batches_and_windows_that_leave_a_sequence(tmp_path):
    with opened(write_rows(tmp_path / "a.hdf", [1, 2, 3, 4], [3, 1])) as sequences:
        for _ in ("from the file", "from memory"):
            assert sequences.gather("data", np.array([1, 0])).tolist() == [[4, 0, 0], [1, 2, 3]]
            assert sequences.gather("data", ALL[:2], ([1, 50], [2, 0])).tolist() == [[2, 3], [0, 0]]
        assert sequences.gather("data", ALL[:0]).shape == (0, 0)
        assert sequences.tags(ALL[:0]) == sequences.tag_array(ALL[:0]).tolist() == []
        for window in [([1], [3]), ([-1], [1]), ([0], [-1])]:
            with pytest.raises(ValueError, match="leave 'data'"):
                sequences.gather("data", ALL[:1], window)


def test_many_tags_and_the_scattered_chunks_of_keys_written_in_turn(tmp_path):
    tags = [f"{'é' * (number == 8500)}{number}" for number in range(9000)]
    with h5py.File(tmp_path / "a.hdf", "w", rdcc_nbytes=0) as file:
        file["seqTags"], file["seqLengths"] = np.array(tags, h5py.string_dtype()), np.ones(9000, int)
        arrays = [file.create_dataset(name, (9000,), "i4", chunks=(15,)) for name in ("inputs", "targets/data/a")]
        for start in [*range(4500, 9000, 15), *range(0, 4500, 15)]:
            for sign, array in zip((1, -1), arrays, strict=True):
                array[start : start + 15] = sign * np.arange(start, start + 15)
    with opened(tmp_path / "a.hdf") as sequences:
        order = np.random.default_rng(0).permutation(9000)
        assert sequences.tags(order) == sequences.tag_array(order).tolist() == [tags[index] for index in order]
        for part in np.split(order, 9):
            assert np.array_equal(sequences.gather("data", part), part[:, None])
            assert np.array_equal(sequences.gather("a", part), -part[:, None])


def test_files_without_sequences_are_passed_over_and_unlike_ones_refused(tmp_path):
    SimpleHDFWriter(empty := tmp_path / "empty.hdf", dim=5).close()
    words, numbers = write_words(tmp_path / "words.hdf", 3, 0), write_rows(tmp_path / "numbers.hdf", [1.0], [1])
    with opened(empty, words, empty) as sequences:
        assert len(sequences) == 3
        assert sequences.specs == {"data": StreamSpec("int32", (), 12), "phonemes": StreamSpec("int32", (), 8)}
    with pytest.raises(DataError, match=r"no sequences in .*empty\.hdf"), opened(empty):
        pass
    message = r"numbers\.hdf has float64 values under 'data', but .*words\.hdf has int32 labels of 12 classes\."
    with pytest.raises(DataError, match=message), opened(words, numbers):
        pass


def test_a_file_must_have_the_keys_of_its_model_and_may_have_more(tmp_path):
    SimpleHDFWriter(tmp_path / "empty", dim=5).close()
    with SimpleHDFWriter(tmp_path / "more", dim=80) as writer:
        writer.insert_batch(ROWS[None], [1], ["s"], {"score": [0.5]})
    write_rows(tmp_path / "wide", ROWS, [1]), write_rows(tmp_path / "narrow", ROWS[:, :40], [1])
    with ExitStack() as stack:
        files = {path.name: stack.enter_context(closing(HdfFile(path, path.name))) for path in tmp_path.iterdir()}
        for name, model in [("more", "wide"), ("empty", "wide"), ("wide", "empty")]:
            files[name].require_like(files[model])
        with pytest.raises(DataError, match="wide has nothing under 'score', but more has float64 values"):
            files["wide"].require_like(files["more"])
        with pytest.raises(DataError, match=r"narrow has float32 rows of shape \(40,\) under 'data'.*\(80,\)"):
            files["narrow"].require_like(files["wide"])


@each_storage
def test_a_truncated_or_short_file_is_refused(tmp_path, storage):
    cut = write_rows(tmp_path / "cut.hdf", ROWS, LENGTHS, **storage)
    os.truncate(cut, (size := cut.stat().st_size) - 100)
    with pytest.raises(DataError, match=rf"cut\.hdf is truncated: it has {size - 100} of {size} bytes"):
        HdfFile(cut)
    with pytest.raises(DataError, match=r"short\.hdf.*'data' add up to 4000.*holds 3999 rows"):
        HdfFile(write_rows(tmp_path / "short.hdf", ROWS[1:], LENGTHS, **storage))


@each_storage
@pytest.mark.parametrize("spare_rows", [0, 4000])
def test_rows_that_were_never_written_are_refused(tmp_path, storage, spare_rows):
    path = write_rows(tmp_path / "a.hdf", None, LENGTHS, shape=(4000 + spare_rows, 80), dtype="f4", **storage)
    with h5py.File(path, "r+") as file:
        if storage:
            file["inputs"][:1000] = file["inputs"][3000:] = 1
    with pytest.raises(DataError, match=r"a\.hdf: 'data' has 4000 rows, but (none|only \d+ of their \d+ chunks) were"):
        HdfFile(path)


def test_of_very_many_chunks_the_last_is_checked_at_once_and_the_rest_before_any_is_read(tmp_path):
    path = write_rows(tmp_path / "a.hdf", None, [1, 199_999], shape=(200_000,), dtype="i4", chunks=(1,))
    with h5py.File(path, "r+") as file:
        file["inputs"][0] = 1
    with pytest.raises(DataError, match="only 1 of their 200000 chunks"):
        HdfFile(path)
    with h5py.File(path, "r+") as file:
        file["inputs"][-1] = 1
    with opened(path) as sequences, pytest.raises(DataError, match="only 2 of their 200000 chunks"):
        sequences.gather("data", ALL[:1])


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("seqLengths", [[3, 0], [-1, 0]], "the least is -1"),
        ("seqLengths", [[1, 1, 1], [1, 1, 1]], "3 columns"),
        ("seqLengths", None, "has no seqLengths"),
        ("seqTags", [b"a"], "1 tags for 2 sequences"),
        ("seqTags", [1, 2], "not a list of strings"),
        ("seqTags", np.array([b"a", b"\xff"]), "is not UTF-8"),
        ("inputs", None, r"for the keys \[\]"),
        ("inputs", 5, "damaged"),
        ("inputs", np.zeros(3, "i4,i4"), "only numbers and strings"),
        ("inputs", h5py.ExternalLink("b.hdf", "inputs"), "links to another file"),
        ("targets/data/data", [1, 2, 3], "a target named 'data'"),
    ],
)
def test_malformed_files_are_named_and_leave_nothing_open(tmp_path, place, value, message):
    with h5py.File(path := write_rows(tmp_path / "a.hdf", [1, 2, 3], [2, 1]), "r+") as file:
        file.pop(place, None)
        if value is not None:
            file[place] = value
    with pytest.raises(DataError, match=rf"a\.hdf.*{message}"), opened(path) as sequences:
        sequences.tags(ALL[:2])
    assert not descriptors_under(tmp_path)


def test_what_is_no_hdf_file_is_named(tmp_path):
    for name, content in [("empty", b""), ("text", b"words\n" * 500)]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(DataError, match=f"{name} is damaged or is not one of RETURNN's"):
            HdfFile(tmp_path / name)
    with pytest.raises(DataError, match="original: there is no such file"):
        HdfFile(tmp_path / "copy", "original")


def test_a_file_that_the_system_cannot_open_is_not_called_damaged(corpus):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot read .*dev\.hdf: Too many open files"):
            HdfFile(corpus / "dev.hdf")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def descriptors_under(folder):
    return [file for file in psutil.Process().open_files() if file.path.startswith(str(folder))]


@each_storage
def test_an_open_file_takes_one_descriptor_and_a_closed_one_nothing(tmp_path, storage):
    path, handles = write_rows(tmp_path / "a.hdf", ROWS, LENGTHS, **storage), h5py.h5f.get_obj_count(types=1)
    with opened(path) as sequences:
        sequences.gather("data", ALL)
        assert len(descriptors_under(tmp_path)) == 1
    assert not descriptors_under(tmp_path)
    assert h5py.h5f.get_obj_count(types=1) == handles
    with pytest.raises(ValueError, match=r"a\.hdf is already closed"):
        sequences.gather("data", ALL)


@each_storage
def test_a_replaced_file_is_read_to_its_end_and_a_shortened_one_is_an_error(tmp_path, storage):
    path = write_rows(tmp_path / "a.hdf", ROWS, LENGTHS, **storage)
    with opened(path) as sequences:
        write_rows(tmp_path / "b.hdf", -ROWS, LENGTHS, **storage).replace(path)
        assert np.array_equal(sequences.gather("data", ALL[:1])[0], ROWS[:300])
    with opened(path) as sequences:
        sequences.gather("data", ALL[:1])
        os.truncate(path, 5000)
        with pytest.raises(DataError, match=r"a\.hdf was changed while it was being read.*now has 5000"):
            sequences.gather("data", ALL)


@each_storage
def test_threads_may_share_a_set(tmp_path, storage):
    with (
        opened(write_rows(tmp_path / "a.hdf", ROWS, [40] * 100, **storage)) as sequences,
        ThreadPoolExecutor(4) as pool,
    ):
        parts = np.random.default_rng(0).integers(0, 100, (80, 5))
        batches = pool.map(lambda part: sequences.gather("data", part), parts)
        assert np.array_equal(list(batches), ROWS.reshape(100, 40, 80)[parts])


@pytest.mark.parametrize(("storage", "length"), [({}, 400), ({"chunks": (93, 20)}, 400), ({}, 10)])
def test_memory_stays_flat(tmp_path, monkeypatch, storage, length):
    monkeypatch.setattr("returnn_runtime.formats.hdf_set._MEMORY_BYTES", 1 << 20)
    path = write_rows(tmp_path / "a.hdf", ROWS, [length] * (4000 // length), **storage)
    with opened(*[path] * 20) as sequences:
        tracemalloc.start()
        rows = sum(sequences.gather("data", part)[..., 0].size for part in np.split(np.arange(len(sequences)), 100))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert rows == 80_000
    assert peak < 20 * ROWS.nbytes / 10


def test_a_process_ends_cleanly_while_a_thread_holds_a_compressed_file(tmp_path):
    script = """
import sys, threading
from returnn_runtime.formats.hdf_set import HdfFile, HdfSet
sequences = HdfSet([HdfFile(sys.argv[1])])
sequences.gather("data", [0])
threading.Thread(target=lambda held=sequences: threading.Event().wait(), daemon=True).start()
"""
    path = write_rows(tmp_path / "a.hdf", ROWS, LENGTHS, compression="gzip")
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_index_of_chunks_is_read_as_h5py_reads_it(tmp_path):
    with h5py.File(tmp_path / "a.hdf", "w") as file:
        stored = file.create_dataset("a", data=ROWS, chunks=(1, 27), maxshape=(None, None))  # a tree of three levels
        stored.attrs.update({f"note {n}": np.arange(50) for n in range(40)})  # which continue its header elsewhere
    with h5py.File(tmp_path / "a.hdf") as file, closing(OpenFile(file.filename, "a")) as source:
        listed = []
        file["a"].id.chunk_iter(lambda chunk: listed.append([*chunk.chunk_offset, chunk.byte_offset]))
        assert sorted(chunk_table(source, file["a"]).tolist()) == listed


@pytest.mark.parametrize("damage", [b"EERT", b"TREE\x01\x07", b"TREE\x01\x00\xff\xff"])
def test_a_damaged_index_of_chunks_is_named(tmp_path, damage):
    path = write_rows(tmp_path / "a.hdf", ROWS, LENGTHS, chunks=(93, 20))
    with open(path, "r+b") as file:
        file.seek(file.read().rindex(b"TREE\x01\x00"))
        file.write(damage)
    with pytest.raises(DataError, match=r"a\.hdf is damaged"):
        HdfFile(path)


def test_a_batch_s_memory_is_used_again_only_when_no_view_of_it_is_left(tmp_path):
    with opened(write_rows(tmp_path / "a.hdf", ROWS, LENGTHS)) as sequences:
        kept = sequences.gather("data", np.array([3]))[0, :5].T
        address = kept.ctypes.data
        assert sequences.gather("data", np.array([5, 5, 5])).ctypes.data != address
        assert np.array_equal(kept.T, ROWS[301:306])
        del kept
        assert sequences.gather("data", np.array([3])).ctypes.data == address
