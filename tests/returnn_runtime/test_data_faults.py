"""Data that is not what the config takes it for, and a corpus that is larger than the cache."""

import logging
import os
import re
import threading

import h5py
import numpy as np
import psutil
import pytest
from dataset_cases import Ordered, Plain, hdf, share
from dataset_corpus import batches_of, tags_of
from processes import eventually
from tiny_setup import run_here, write_words

from returnn_runtime.datasets import init_dataset
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.hdf_writer import SimpleHDFWriter


def joined(a, b, **options):
    keys = {"data": ("a", "data"), "x": ("b", "data")}
    return {"class": "MetaDataset", "datasets": {"a": a, "b": b}, "data_map": keys, **options}


@pytest.mark.parametrize("control", [None, "a"])
def test_a_tag_that_one_part_lacks_is_named_at_start(corpus, control):
    both = hdf(corpus / "train0.hdf", corpus / "train1.hdf")
    with pytest.raises(DataError, match=r"_b' \(.*train0\.hdf\) lacks 12 of the 42 sequences .* 'w1-0'"):
        init_dataset(joined(both, hdf(corpus / "train0.hdf"), seq_order_control_dataset=control))


def test_a_tag_that_the_filter_leaves_out_may_be_missing(corpus, tmp_path):
    (tmp_path / "tags").write_text("w0-3\n")
    both = hdf(corpus / "train0.hdf", corpus / "train1.hdf", seq_list_filter_file=tmp_path / "tags")
    assert tags_of(batches_of(joined(both, hdf(corpus / "train0.hdf"), seq_order_control_dataset="a"))) == ["w0-3"]


@pytest.mark.parametrize("cls", [Plain, Ordered])
def test_a_part_that_ignores_the_tags_is_not_joined_by_position(corpus, cls):
    with pytest.raises(DataError, match=f"asked for the sequence 'w99-0'.*{cls.__name__}.init_seq_order"):
        batches_of(joined(hdf(corpus / "dev.hdf"), {"class": cls, "count": 25}))


def test_a_file_without_sequences_is_named(tmp_path):
    SimpleHDFWriter(tmp_path / "empty.hdf", dim=3).close()
    with pytest.raises(DataError, match=r"no sequences in .*empty\.hdf"):
        init_dataset(hdf(tmp_path / "empty.hdf"))


def truncate(path):
    os.truncate(path, os.path.getsize(path) - 100)


def lengthen(path):
    with h5py.File(path, "r+") as file:
        file["seqLengths"][3, 1] += 1


def add_classes(path):
    with h5py.File(path, "r+") as file:
        file["targets/size"].attrs["phonemes"] = [9, 1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncate, "truncated"),
        (lengthen, "'phonemes' add up to"),
        (add_classes, "9 classes under 'phonemes'.* 8 classes"),
    ],
)
def test_a_bad_file_of_a_later_epoch_is_refused_before_the_first(setup, tmp_path, damage, message):
    damage(bad := write_words(tmp_path / "bad.hdf", 9, 7))
    folder = setup(f"train['files'].append({bad!r})\ntrain['seq_ordering'] = 'default'")
    with pytest.raises(DataError, match=f"bad.hdf.*{message}"):
        run_here(folder)
    assert not (folder / "models").exists()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"class": "MetaDataset", "datasets": {}, "data_map": {"data": ("a", "data")}}, "names the dataset 'a'"),
        ({"class": "PostprocessingDataset", "dataset": {}}, "either map_seq or map_seq_stream"),
        ({"class": "MultiProcDataset", "dataset": {}}, "missing a required argument: 'num_workers'"),
        ({"class": "Task12AXDataset", "num_seqs": 5, "seq_ordering": "laplace"}, "does not know its lengths"),
        (
            {"class": "DistributeFilesDataset", "files": ["a"], "get_sub_epoch_dataset": share, "partition_epoch": 2},
            "1 files",
        ),
    ],
)
def test_options_that_cannot_work_say_why(spec, message):
    with pytest.raises(ConfigError, match=message):
        batches_of(spec)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda seq, **_: None, "must give TensorDicts, but gave None"),
        (lambda seq, **_: seq.data.pop("phonemes") and seq, "'w99-0' the function gave nothing under 'phonemes'"),
        (lambda seq: seq, r"Add \*\*kwargs"),
    ],
)
def test_what_a_function_gives_is_checked(corpus, function, message):
    with pytest.raises((ConfigError, DataError), match=message):
        batches_of({"class": "PostprocessingDataset", "dataset": hdf(corpus / "dev.hdf"), "map_seq": function})


LARGE_CORPUS = """
extern_data = {"data": {"dim": 256}}
get_model = lambda **_: torch.nn.Linear(256, 1)
def train_step(*, model, extern_data, **_):
    rf.get_run_ctx().mark_as_loss(model(extern_data["data"].raw_tensor).square().mean(), "square")
train |= {"files": %r, "partition_epoch": 20}
dev, batch_size, num_epochs = None, 1000, 20
file_cache_opts["max_bytes"] = sum(map(os.path.getsize, train["files"])) // 10
"""


def test_training_on_ten_times_the_cache_keeps_memory_flat(setup, tmp_path, caplog):
    files = [str(tmp_path / f"{number}.hdf") for number in range(40)]
    for file in files:
        with SimpleHDFWriter(file, dim=256) as writer:
            writer.insert_batch(np.ones((40, 100, 256), "float32"), [100] * 40, [f"{n:02}" for n in range(40)])
    folder, corpus_bytes, memory, cached, descriptors = (
        setup(LARGE_CORPUS % files),
        40 * os.path.getsize(file),
        [],
        [],
        [],
    )

    def look(**_):
        eventually(lambda: all(thread.name != "file-prefetch" for thread in threading.enumerate()))
        memory.append(psutil.Process().memory_info().rss)
        descriptors.append(psutil.Process().num_fds())
        cached.append(sum(copy.stat().st_size for copy in (folder / "cache").rglob("*.hdf")))

    with caplog.at_level(logging.INFO, "returnn_runtime"):
        run_here(folder, epoch_end=look)
    assert corpus_bytes / 20 <= min(cached) <= max(cached) <= corpus_bytes / 10
    assert memory[-1] - memory[3] < corpus_bytes / 10
    assert max(descriptors[10:]) < max(descriptors[:10]) + 8
    usage = re.findall(r"File cache: (\d+) hits?, (\d+) cop.*, waited", caplog.text)
    assert sum(int(copies) for _, copies in usage) >= 40
    assert sum(int(hits) for hits, _ in usage) >= 38  # all but the first epoch's were copied ahead
    assert "read in place" not in caplog.text
