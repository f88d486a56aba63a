"""HDF files, orderings and batch plans."""

import os
import random
import resource
import shutil
from functools import partial

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_setup import write_words

from returnn_runtime.batching import BatchLimits, plan_batches
from returnn_runtime.datasets import HDFDataset, init_dataset
from returnn_runtime.datasets.distribute_files import balanced_bins
from returnn_runtime.datasets.ordering import Ordering
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.file_cache import CachedFile, CacheOptions, FileCache
from returnn_runtime.formats.hdf_writer import SimpleHDFWriter

ORDERINGS = ["default", "reverse", "sorted", "sorted_reverse", "random", "random:2", "laplace", "laplace:.7"]
ORDERINGS += ["laplace:5:2", "sort_bin_shuffle", "sort_bin_shuffle:.9", "sort_bin_shuffle_x2:4"]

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
    with SimpleHDFWriter(path, dim=3, ndim=1, labels=["a", "b", "c"], extend_existing_file=extend) as writer:
        writer.insert_batch(np.uint16([[1, 2, 1], [2, 0, 0]]), np.array([3, 1]), [f"x{extend}", f"y{extend}"])
""",
    """
with SimpleHDFWriter(path, dim=None, ndim=2) as writer:
    lengths = {0: [3, 2], 1: [2, 4]}
    writer.insert_batch(np.arange(24.0).reshape(2, 3, 4), lengths, ["x", "y"], {"weight": np.float32([0.5, 2])})
""",
]


def batches(spec, epoch=1, limits=None):
    """In the form that the oracle answers in."""
    with init_dataset(spec) as dataset:
        return [
            {key: batch.data(key).tolist() for key in dataset.get_data_keys()}
            | {"seq_tag": batch.tags(), "complete_frac": batch.progress}
            for batch in plan_batches(dataset.select(epoch), BatchLimits(**(limits or {})))
        ]


def hdf(*files, **options):
    return {"class": "HDFDataset", "files": list(map(str, files)), **options}


def random_case(seed, corpus, tag_file):
    pick = random.Random(seed)
    spec = hdf(*(corpus / f"train{number}.hdf" for number in pick.choices(range(5), k=pick.randint(1, 3))))
    spec["seq_ordering"] = pick.choice([*ORDERINGS, "random_sample"])
    spec |= pick.choice([{}, {"partition_epoch": 3}, {"repeat_epoch": 2}, {"seq_list_filter_file": tag_file}])
    spec |= pick.choice([{}, {"fixed_random_seed": 5}, {"random_seed_offset": 11}, {"unique_seq_tags": True}])
    limits = {"batch_size": pick.choice([None, 15, 90, {"phonemes": 20}]), "max_seqs": pick.choice([None, 1, 6])}
    limits |= pick.choice([{}, {"max_seq_length": 15}, {"min_seq_length": {"data": 8}}])
    return spec, pick.randint(1, 8), limits


def test_batches_equal_returnns(corpus, ask_returnn, tmp_path):
    (tmp_path / "tags").write_text("".join(f"w{seed}-{number}\n" for seed in range(5) for number in range(0, 40, 2)))
    cases = [random_case(seed, corpus, str(tmp_path / "tags")) for seed in range(80)]
    for case, expected in zip(cases, ask_returnn([["batches", *case] for case in cases]), strict=True):
        assert batches(*case) == expected, case


def test_either_runtime_reads_what_either_writes(ask_returnn, tmp_path):
    questions = []
    for number, code in enumerate(WRITINGS):
        ours, theirs = str(tmp_path / f"ours{number}"), str(tmp_path / f"theirs{number}")
        exec(code, {"SimpleHDFWriter": SimpleHDFWriter, "np": np, "path": ours})
        questions += [["write", theirs, code], *(["batches", hdf(path), 1, {}] for path in (theirs, ours))]
    answers = ask_returnn(questions)
    for number in range(len(WRITINGS)):
        ours, theirs = tmp_path / f"ours{number}", tmp_path / f"theirs{number}"
        assert answers[3 * number + 1] == answers[3 * number + 2] == batches(hdf(ours)) == batches(hdf(theirs))
        with HDFDataset([ours]) as a, HDFDataset([theirs]) as b:
            assert (a.sequences.specs, a.labels) == (b.sequences.specs, b.labels)
            assert not any(stream.unmapped_bytes for stream in a.sequences.files[0].streams.values())


def test_bins_of_files_equal_returnns(ask_returnn):
    pick = random.Random(0)
    sizes = [[pick.choice([1, 5, 100]) * pick.randint(1, 9) for _ in range(pick.randint(1, 14))] for _ in range(400)]
    cases = [(some, pick.randint(1, len(some))) for some in sizes]
    assert [balanced_bins(*case) for case in cases] == ask_returnn([["bins", *case] for case in cases])


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 9)), st.sampled_from(ORDERINGS), st.integers(1, 5))
def test_a_full_epoch_has_each_sequence_once(lengths, method, parts):
    ordering = Ordering(seq_ordering=method, partition_epoch=parts)
    shares = [ordering.part(ordering.full_order(np.int64(lengths), e), e) for e in range(parts + 1, 2 * parts + 1)]
    assert sorted(np.concatenate(shares)) == list(range(len(lengths)))


def test_the_classic_layout_read_as_in_returnn(tmp_path):
    with h5py.File(tmp_path / "a.hdf", "w") as file:
        file["seqTags"] = np.array([b"one\0junk", b"two"])
        file["seqLengths"] = [[2], [1]]
        file.create_dataset("targets/data/classes", data=np.array([3, 4, 5], ">i4"))
        file.create_group("targets/size").attrs["classes"] = 6
    with HDFDataset([tmp_path / "a.hdf"], seq_ordering="sorted") as dataset:
        dataset.init_seq_order(epoch=1)
        found = [(dataset.get_tag(n), dataset.get_data(n, "classes").tolist()) for n in range(dataset.num_seqs)]
        assert dataset.sequences.specs["classes"].classes == 6
    assert found == [("two", [5]), ("one", [3, 4])]


def test_chunked_data_too_large_to_preload_is_read_piece_by_piece(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr("returnn_runtime.datasets.hdf._PRELOAD_BYTES", 0)
    with h5py.File(shutil.copy(corpus / "dev.hdf", tmp_path), "r+") as file:
        file.create_dataset("inputs", data=file.pop("inputs")[...], compression="gzip")
    assert batches(hdf(tmp_path / "dev.hdf")) == batches(hdf(corpus / "dev.hdf"))


def test_chunked_data_is_not_preloaded_for_a_single_batch(corpus, tmp_path):
    with h5py.File(shutil.copy(corpus / "dev.hdf", tmp_path), "r+") as file:
        file.create_dataset("inputs", data=file.pop("inputs")[...], compression="gzip")
    with HDFDataset([tmp_path / "dev.hdf"]) as dataset:
        dataset.init_seq_order(1)
        stream = dataset.sequences.files[0].streams["data"]
        dataset.get_data(0, "data")
        assert stream.unmapped_bytes
        dataset.get_data(1, "data")
        assert not stream.unmapped_bytes


def test_damaged_files_are_refused_by_name(tmp_path):
    cut, short = (write_words(tmp_path / name, 20, 0) for name in ("cut.hdf", "short.hdf"))
    os.truncate(cut, os.path.getsize(cut) - 100)
    with h5py.File(short, "r+") as file:
        file["seqLengths"][3, 1] += 1
    for path, message in [(cut, "truncated"), (short, "'phonemes' add up to"), (tmp_path / "none", "no such file")]:
        with pytest.raises(DataError, match=f"{path}.*{message}"):
            HDFDataset([path])


def test_the_writer_publishes_only_whole_files_and_overwrites_none(tmp_path):
    with pytest.raises(ZeroDivisionError), SimpleHDFWriter(tmp_path / "a.hdf", dim=None):
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileExistsError):
        SimpleHDFWriter(write_words(tmp_path / "a.hdf", 1, 0), dim=None)


def test_a_refused_batch_leaves_no_trace(tmp_path):
    with SimpleHDFWriter(tmp_path / "a.hdf", dim=None, extra_type={"x": (None, 1, "uint8")}) as writer:
        for lengths, extra in [([3], 1), ([2], 300)]:
            with pytest.raises(ValueError, match="do not fit"):
                writer.insert_batch(np.int32([[1, 2]]), lengths, ["bad"], {"x": np.array([extra])})
        writer.insert_batch(np.int32([[3, 4]]), [1], ["good"], {"x": np.array([7])})
    assert batches(hdf(tmp_path / "a.hdf")) == [{"data": [[3]], "x": [[7]], "seq_tag": ["good"], "complete_frac": 1}]


@pytest.mark.parametrize(
    "option", [{"class": "OggZipDataset"}, {"seq_ordering": "laplace:x"}, {"window": 3}, {"partition_epoc": 2}]
)
def test_unsupported_dataset_options_are_named(corpus, option):
    [(key, value)] = option.items()
    with pytest.raises(ConfigError, match=f"{key}.*not supported"):
        init_dataset(hdf(corpus / "dev.hdf") | {key: value})


def cached_shard(entries, *, key):
    return {"class": "HDFDataset", "files": [CachedFile(entry[key]) for entry in entries], "seq_ordering": "random"}


def plain_shard(entries, *, key):
    return hdf(*(entry[key] for entry in entries), seq_ordering="random")


@pytest.mark.parametrize(
    ("mark", "shard"), [(str, cached_shard), (CachedFile, plain_shard), (CachedFile, cached_shard)]
)
def test_distributed_files_pass_through_a_cache_smaller_than_the_corpus(corpus, tmp_path, caplog, mark, shard):
    files = sorted(corpus.glob("train*.hdf"))
    cache = FileCache(CacheOptions(cache_directory=str(tmp_path), max_bytes=max(map(os.path.getsize, files))))
    spec = {
        "class": "DistributeFilesDataset",
        "files": [{"words": mark(file)} for file in files],
        "partition_epoch": 5,
        "seq_ordering": "random",
        "get_sub_epoch_dataset": partial(shard, key="words"),
    }
    tags = []
    with init_dataset(spec, file_cache=cache) as dataset:
        for epoch in range(1, 6):
            selection = dataset.select(epoch)
            tags += selection.sequences.tags(selection.order)
            assert [str(copy) for copy in tmp_path.rglob("*.hdf")] == [selection.sequences.files[0].path]
    assert sorted(tags) == sorted(batches(hdf(*files))[0]["seq_tag"])
    assert not caplog.text


def test_a_cached_list_file_and_the_cache_manager(corpus, tmp_path):
    (tmp_path / "tags.txt").write_bytes("w99-3 \r\n\r\nw99-1\r\n".encode("utf-16"))
    spec = hdf(corpus / "dev.hdf", use_cache_manager=True, seq_list_filter_file=CachedFile(tmp_path / "tags.txt"))
    with init_dataset(spec, file_cache=FileCache(CacheOptions(cache_directory=str(tmp_path / "cache")))) as dataset:
        assert dataset.select(1).order.tolist() == [1, 3]
    assert {path.name for path in tmp_path.glob("cache/**/file/*")} == {"dev.hdf", "tags.txt"}


@pytest.mark.parametrize(("name", "text"), [("l.txt", "# shards\r\n%s\r\n"), ("l.JSON", '["%s"]'), ("l.py", "['%s']")])
def test_distributed_files_from_a_list_file(corpus, tmp_path, name, text):
    (tmp_path / name).write_text(text % (corpus / "dev.hdf"), encoding="utf-8-sig")
    spec = {"class": "DistributeFilesDataset", "files": tmp_path / name}
    spec["get_sub_epoch_dataset"] = lambda files: hdf(*files, seq_ordering="default")
    assert batches(spec) == batches(hdf(corpus / "dev.hdf"))


def test_a_missing_list_file_is_named(corpus):
    with pytest.raises(DataError, match=r"absent\.txt: there is no such file"):
        init_dataset(hdf(corpus / "dev.hdf", seq_list_filter_file="absent.txt"))


def test_a_file_that_the_system_cannot_open_is_not_called_damaged(corpus):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot read .*dev\.hdf: Too many open files"):
            HDFDataset([corpus / "dev.hdf"])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
