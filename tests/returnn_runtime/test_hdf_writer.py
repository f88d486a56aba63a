"""Writing HDF files."""

import resource
import tracemalloc

import h5py
import numpy as np
import pytest
from hdf_samples import ask_hdf_oracle, assert_holds, opened, write_rows
from tiny_setup import write_words

from returnn_runtime.errors import ConfigError
from returnn_runtime.formats.hdf_writer import SimpleHDFWriter

# Each is run with both writers.
WRITINGS = [
    """
with SimpleHDFWriter(path, dim=100, extra_type={"b": (2, 2, "float32"), "a": (9, 1, "int32")}) as writer:
    for start in (0, 3):
        extra = {"a": np.int32([[1, 2], [3, 4], [5, start]]), "b": np.full((3, 4, 2), start, "float32")}
        inputs = np.arange(start, start + 1800, dtype="float32").reshape(3, 6, 100)
        writer.insert_batch(inputs, [6, 0, 4], [f"é {start + i}" for i in range(3)], extra)
""",
    """
for extend in (False, True):
    options = ({"e": (2, 1, "uint8")}, False, extend, {"e": ["n", "y"]})
    with SimpleHDFWriter(path, 3, ["a", "b", "c"], 1, *options) as writer:
        inputs, extra = np.uint16([[1, 2, 1], [2, 0, 0]]), {"e": np.uint8([[1], [0]])}
        writer.insert_batch(inputs, np.array([3, 1]), [f"x{extend}", f"y{extend}"], extra)
        assert (writer.dim, writer.ndim, writer.labels, writer.filename) == (3, 1, ["a", "b", "c"], path)
        assert writer.tmp_filename and writer.extend_existing_file == extend
    assert writer.tmp_filename is None
""",
    """
with SimpleHDFWriter(path, dim=None, ndim=2) as writer:
    lengths = {0: [3, 2], 1: [2, 4]}
    writer.insert_batch(np.arange(24.0).reshape(2, 3, 4), lengths, ["x", "y"], {"weight": np.float32([0.5, 2])})
""",
    """
with SimpleHDFWriter(path, dim=1, ndim=3, extra_type={"sizes": (2, 1, "int32")}) as writer:
    writer.insert_batch(np.arange(24.0).reshape(2, 3, 4, 1), {0: [3, 2], 1: [2, 4]}, ["x", "y"])
""",
    """
with SimpleHDFWriter(path, dim=7, ndim=0, extra_type={"score": (None, 0, "float64")}) as writer:
    writer.insert_batch(np.int32([3, 5]), {}, ["x", b"y"], {"score": np.array([0.25, 1.5])})
""",
    """
with SimpleHDFWriter(path, dim=3, ndim=1) as writer:
    writer.insert_batch(np.float16([[1, 2, 3], [4, 5, 6]]), {}, ["vector", "other"])
""",
    """
with SimpleHDFWriter(path, dim=None, ndim=2) as writer:
    writer.insert_batch(np.arange(6).reshape(2, 3, 1), [3, 1], ["x", "y"])
""",
    """
with SimpleHDFWriter(path, dim=80, ndim=1, extra_type={"text": (None, 1, "string"), "rare": (4, 1, "int32")}) as writer:
    for number in range(3):
        extra = {"text": np.array([["a", "", "b c" * number]], dtype=object)}
        extra |= {"rare": np.int32([[3]])} if number == 1 else {}
        writer.insert_batch(np.asarray([np.arange(number + 1.0)]), [np.array(number + 1)], [f"n{number}"], extra)
""",
    """
with SimpleHDFWriter(path, dim=2) as writer:
    writer.insert_batch(np.zeros((1, 0, 2), "float32"), [0], ["empty"], {"ragged": np.int32([[9]])})
    ragged = np.array([np.int32([1, 2, 3]), np.int32([4])], dtype=object)
    writer.insert_batch(np.full((2, 2, 2), 0.1), [2, 1], ["x", "y"], {"ragged": ragged})
""",
]


def test_either_runtime_reads_what_either_writes(real_returnn, tmp_path):
    pairs = [(str(tmp_path / f"ours{n}"), str(tmp_path / f"theirs{n}")) for n in range(len(WRITINGS))]
    questions = []
    for code, (ours, theirs) in zip(WRITINGS, pairs, strict=True):
        exec(code, {"SimpleHDFWriter": SimpleHDFWriter, "np": np, "path": ours})
        questions += [["write", theirs, code], ["read", ours], ["read", theirs]]
    answers = ask_hdf_oracle(real_returnn, tmp_path, questions)
    for number, (ours, theirs) in enumerate(pairs):
        for path in (ours, theirs):
            assert_holds([path], answers[3 * number + 1])
            assert_holds([path], answers[3 * number + 2])
        with h5py.File(ours) as a, h5py.File(theirs) as b:
            assert dict(a.attrs) == dict(b.attrs)
            assert a["seqLengths"][...].tolist() == b["seqLengths"][...].tolist()
            assert a["inputs"].chunks is None
    with SimpleHDFWriter(theirs, dim=2, extend_existing_file=True) as writer:
        writer.insert_batch(np.ones((1, 1, 2)), [1], ["z"])
    assert contents(theirs)["ragged"] == [[9, 0, 0], [1, 2, 3], [4, 0, 0], [0, 0, 0]]


def contents(path):
    with opened(path) as sequences:
        everything = np.arange(len(sequences))
        data = {key: sequences.gather(key, everything).tolist() for key in sequences.specs}
        return data | {"tags": sequences.tags(everything)}


def test_only_whole_files_are_published_and_none_is_overwritten(tmp_path):
    with pytest.raises(ZeroDivisionError), SimpleHDFWriter(tmp_path / "a.hdf", dim=None):
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileExistsError):
        SimpleHDFWriter(write_words(tmp_path / "a.hdf", 1, 0), dim=None)


@pytest.mark.parametrize(
    ("lengths", "tag", "extra", "message"),
    [
        ([3], "bad", {}, "do not fit inputs"),
        ([1.5], "bad", {}, "not a list of integers"),
        ({1: [1]}, "bad", {}, r"axes \[1\]"),
        ([2], "b\0d", {}, "without NUL"),
        ([2], "bad", {"x": np.array([300])}, "'x': these int64 values do not fit"),
        ([2], "bad", {"x": np.array([1, 2])}, "'x'.*do not fit 1 tags"),
        ([2], "bad", {"x": np.ones((1, 1, 2))}, "'x': rows of shape"),
        ([2], "bad", {"data": np.array([1])}, "needs another"),
        ([2], "bad", {"y": np.array([1])}, "'y': this extra is new"),
    ],
)
def test_a_refused_batch_leaves_no_trace(tmp_path, lengths, tag, extra, message):
    with SimpleHDFWriter(tmp_path / "a.hdf", dim=None, extra_type={"x": (None, 1, "uint8")}) as writer:
        writer.insert_batch(np.int32([[3, 4]]), [1], ["good"], {"x": np.array([7])})
        with pytest.raises(ValueError, match=rf"a\.hdf.*{message}"):
            writer.insert_batch(np.int32([[1, 2]]), lengths, [tag], extra)
        writer.insert_batch(np.int32([[5]]), [1], ["too"], {"x": [8]})
    assert contents(tmp_path / "a.hdf") == {"data": [[3], [5]], "x": [[7], [8]], "tags": ["good", "too"]}


def test_options_that_cannot_work_are_refused(tmp_path):
    with pytest.raises(ConfigError, match="`swmr` is not supported"):
        SimpleHDFWriter(tmp_path / "a.hdf", dim=None, swmr=True)
    with pytest.raises(ValueError, match="'x' has 1 labels, but dim 2"):
        SimpleHDFWriter(tmp_path / "a.hdf", dim=None, extra_type={"x": (2, 1, "int32")}, extra_labels={"x": ["a"]})


def test_an_extended_file_may_gain_classes_but_lose_neither_these_nor_their_names(tmp_path):
    path = tmp_path / "a.hdf"
    for dim, labels in [(None, None), (2, None), (3, ["a", "b", "c"])]:
        with SimpleHDFWriter(path, dim, labels, ndim=1, extend_existing_file=path.exists()) as writer:
            writer.insert_batch(np.int32([[1]]), np.ones(1), [f"s{dim}"])
        with opened(path) as sequences:
            assert sequences.specs["data"].classes == dim
    for dim, labels in [(2, ["a", "b"]), (4, None)]:
        with pytest.raises(ValueError, match=f"has int32 labels of 3 classes.*inputs of dim {dim} cannot extend"):
            SimpleHDFWriter(path, dim, labels, ndim=1, extend_existing_file=True)
    assert contents(path) == {"data": [[1]] * 3, "tags": ["sNone", "s2", "s3"]}


def test_rows_of_one_value_are_extended_without_a_dim(tmp_path):
    path = write_rows(tmp_path / "a.hdf", [[1.0]], [1])
    with SimpleHDFWriter(path, dim=None, ndim=2, extend_existing_file=True) as writer:
        writer.insert_batch(np.zeros((1, 1, 1)), [1], ["new"])
    assert contents(path)["data"] == [[[1.0]], [[0.0]]]


def test_nothing_is_published_after_a_write_has_failed(tmp_path):
    writer, limits = SimpleHDFWriter(tmp_path / "a.hdf", dim=None), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot write .*a\.hdf: File too large"):
            writer.insert_batch(np.ones((1, 1 << 18)), [1 << 18], ["large"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(OSError, match="is not written"):
        writer.close()
    assert not list(tmp_path.iterdir())


def test_memory_stays_flat_while_writing_and_extending(tmp_path):
    inputs, text = np.arange(1000 * 500, dtype="int32").reshape(1000, 500), np.array(["ü" * 1000] * 1000, object)
    tracemalloc.start()
    for extend in (False, True):
        with SimpleHDFWriter(tmp_path / "a.hdf", dim=None, extend_existing_file=extend) as writer:
            for part in range(15):
                writer.insert_batch(inputs + part, [500] * 1000, [f"{part}-{n}" for n in range(1000)], {"text": text})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "a.hdf").stat().st_size / 5
    with opened(tmp_path / "a.hdf") as sequences:
        some = np.arange(7, 30_000, 1000)
        assert sequences.tags(some) == [f"{part}-7" for part in range(15)] * 2
        assert np.array_equal(sequences.gather("data", some), inputs[7] + np.arange(30)[:, None] % 15)
        assert sequences.gather("text", some).tolist() == [["ü" * 1000]] * 30
