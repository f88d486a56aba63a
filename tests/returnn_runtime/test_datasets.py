"""Orderings, lists of files, and what datasets refuse."""

import os
import random
import resource
from functools import partial

import h5py
import numpy as np
import pytest
from dataset_cases import ORDERINGS, hdf
from dataset_corpus import batches_of, tags_of
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_setup import write_words

from returnn_runtime.datasets import HDFDataset, init_dataset
from returnn_runtime.datasets.file_lists import balanced_bins
from returnn_runtime.datasets.ordering import Ordering
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.file_cache import CachedFile, CacheOptions, FileCache


def test_bins_of_files_equal_returnns(ask_returnn):
    pick = random.Random(0)
    sizes = [[pick.choice([1, 5, 100]) * pick.randint(1, 9) for _ in range(pick.randint(1, 14))] for _ in range(400)]
    cases = [(some, pick.randint(1, len(some))) for some in sizes]
    assert [balanced_bins(*case) for case in cases] == ask_returnn([["bins", *case] for case in cases])


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 9)), st.sampled_from(ORDERINGS), st.integers(1, 5))
def test_a_full_epoch_has_each_sequence_once(lengths, method, parts):
    ordering = Ordering(seq_ordering=method, partition_epoch=parts)
    shares = [
        ordering.part(ordering.full_order(len(lengths), lambda: np.int64(lengths), e), e)
        for e in range(parts + 1, 2 * parts + 1)
    ]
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
        assert dataset.labels == {"classes": []}
    assert found == [("two", [5]), ("one", [3, 4])]


def test_damaged_files_are_refused_by_name(tmp_path):
    cut, short = (write_words(tmp_path / name, 20, 0) for name in ("cut.hdf", "short.hdf"))
    os.truncate(cut, os.path.getsize(cut) - 100)
    with h5py.File(short, "r+") as file:
        file["seqLengths"][3, 1] += 1
    for path, message in [(cut, "truncated"), (short, "'phonemes' add up to"), (tmp_path / "none", "no such file")]:
        with pytest.raises(DataError, match=f"{path}.*{message}"):
            HDFDataset([path])


@pytest.mark.parametrize(
    "option", [{"class": "SprintCacheDataset"}, {"seq_ordering": "laplace:x"}, {"window": 3}, {"partition_epoc": 2}]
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
    assert sorted(tags) == sorted(tags_of(batches_of(hdf(*files))))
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
    assert batches_of(spec) == batches_of(hdf(corpus / "dev.hdf"))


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
