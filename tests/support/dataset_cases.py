"""Datasets with seeded random options, and users' code for them. Either runtime imports this as its own."""

import functools
import random

import numpy as np

from returnn.datasets.basic import Dataset, DatasetSeq
from returnn.datasets.cached2 import CachedDataset2
from returnn.datasets.map import FromListDataset, MapDatasetBase
from returnn.datasets.postprocessing import LaplaceOrdering, Sequential
from returnn.tensor import Dim, Tensor, TensorDict

BLIND_ORDERINGS = ["default", "reverse", "random", "random:2"]
ORDERINGS = [*BLIND_ORDERINGS, "sorted", "sorted_reverse", "laplace", "laplace:.7", "laplace:5:2", "sort_bin_shuffle"]
ORDERINGS += ["sort_bin_shuffle:.9", "sort_bin_shuffle_x2:4"]


def hdf(*files, **options):
    return {"class": "HDFDataset", "files": list(map(str, files)), **options}


def case(kind, seed, folder):
    """A dataset, an epoch and the batching options. `folder` is what `dataset_corpus` wrote."""
    pick = random.Random(f"{kind} {seed}")
    spec = KINDS[kind](pick, folder)
    limits = {"batch_size": pick.choice([None, 15, 90, {"data": 40}]), "max_seqs": pick.choice([None, 1, 6])}
    limits |= pick.choice([{}, {}, {"max_seq_length": 40}, {"min_seq_length": {"data": 5}}])
    if kind in ("hdf", "meta", "own", "static", "task12ax") and pick.random() < 0.4:
        limits["chunking"] = pick.choice([({"data": 6}, {"data": 3}), ({"data": 5}, {"data": 5})])
        limits["min_chunk_size"] = pick.choice([0, 3])
    return spec, pick.randint(1, 8), limits


def _order(pick, orderings=ORDERINGS):
    options = {"seq_ordering": pick.choice(orderings)}
    options |= pick.choice([{}, {"partition_epoch": 3}, {"repeat_epoch": 2}])
    return options | pick.choice([{}, {"fixed_random_seed": 5}, {"random_seed_offset": 11}])


def _words(pick, folder):
    return hdf(*(f"{folder}/train{number}.hdf" for number in pick.sample(range(5), pick.randint(1, 3))), **_order(pick))


def _hdf(pick, folder):
    files = [f"{folder}/train{number}.hdf" for number in pick.choices(range(5), k=pick.randint(1, 3))]
    spec = hdf(*files, **_order(pick, [*ORDERINGS, "random_sample", "default_every_n:3"]))
    return spec | pick.choice(
        [
            {},
            {"seq_list_filter_file": f"{folder}/even.txt"},
            {"unique_seq_tags": True},
            {"seq_order_seq_lens_file": f"{folder}/made_up_lengths.py"},
        ]
    )


def _meta(pick, folder):
    words = hdf(f"{folder}/train0.hdf", f"{folder}/train2.hdf")
    features = pick.choice([hdf(f"{folder}/features.hdf"), {"class": Tagged}])
    spec = {
        "class": "MetaDataset",
        "datasets": {"words": words, "features": features},
        "data_map": {"data": ("words", "data"), "phonemes": ("words", "phonemes"), "x": ("features", "data")},
    }
    if pick.random() < 0.5:
        words |= _order(pick) | pick.choice([{}, {"seq_list_filter_file": f"{folder}/even.txt"}])
        return spec | {"seq_order_control_dataset": "words"}
    spec |= pick.choice([{}, {"seq_list_file": f"{folder}/listed.txt"}])
    return spec | _order(pick) | {"seq_lens_file": f"{folder}/lengths_by_key.py"}


def _combined(pick, folder):
    def ordered():
        return {"class": Ordered, "count": pick.randint(9, 30), **_order(pick)}

    words, other = _words(pick, folder), pick.choice([_words(pick, folder), ordered()])
    sampling = {"seq_ordering": pick.choice(BLIND_ORDERINGS), "sampling_sizes": pick.choice([7, {"a": 30, "b": 4}])}
    a, b, options = pick.choice(
        [
            (words, other, {"seq_ordering": "interleave"}),
            (words, other, {"seq_ordering": "interleave", "interleave_gumbel_scale": pick.choice([0.5, "remaining"])}),
            (words, other, {"seq_ordering": "random_dataset"}),
            (words, other, _order(pick, BLIND_ORDERINGS)),
            (words, _words(pick, folder), _order(pick)),
            (words, _unsized(pick, folder), {"seq_ordering": pick.choice(["default", "reversed"])}),
            (ordered(), ordered(), sampling),  # RETURNN cannot sample from HDF files
        ]
    )
    keys = [("a", "data"), ("b", "data"), *[("a", "phonemes")] * (a is words)]
    return {"class": "CombinedDataset", "datasets": {"a": a, "b": b}, "data_map": {k: k[1] for k in keys}, **options}


def _concat(pick, folder):
    spec = {
        "class": "ConcatSeqsDataset",
        "dataset": hdf(f"{folder}/train0.hdf", f"{folder}/train2.hdf"),
        "seq_list_file": f"{folder}/groups.txt",
        "seq_len_file": f"{folder}/made_up_lengths.py",
        **_order(pick),
    }
    return spec | pick.choice(
        [
            {},
            {"repeat_in_between_last_frame_up_to_multiple_of": {"data": 4}},
            {"pad_narrow_data_to_multiple_of_target_len": {"data": ("phonemes", 3)}},
            {"epoch_wise_filter": {(1, 5): {"max_mean_len": 70}}},
        ]
    )


def _chained(pick, folder):
    def ordered():
        return {"class": Ordered, "count": pick.randint(9, 30), **_order(pick)}

    parts = pick.choice([[ordered(), ordered()], [_words(pick, folder) for _ in range(pick.randint(1, 3))]])
    return {"class": "ConcatDataset", "datasets": parts}


def _dummy(pick, folder):
    spec = {"input_dim": pick.randint(1, 3), "output_dim": 4, "num_seqs": 9, **_order(pick, BLIND_ORDERINGS)}
    spec |= pick.choice([{}, {"input_max_value": 7.0}, {"input_shift": 1, "input_scale": 0.3}])
    multiple = {"class": "DummyDatasetMultipleSequenceLength"}
    lengths = {"seq_len": {"data": 6, "classes": 2}}
    return spec | pick.choice([{"class": "DummyDataset", "seq_len": 6}, multiple, multiple | lengths])


def _text_dict(pick, folder):
    name, item_format = pick.choice([("best.py", "single"), ("n_best.py", "list_with_scores")])
    options = {"filename": f"{folder}/{name}", "item_format": item_format, "vocab": {"class": "Utf8ByteTargets"}}
    return {"class": "TextDictDataset", **options, **_order(pick)}


def _anything(pick, folder):
    keys = {"data": {"dim": 2, "shape": pick.choice([(None,), (None, 2)]), "dtype": "float32"}}
    zeros = {"class": "AnythingDataset", "data_keys": keys}
    zeros = pick.choice([zeros, {"class": "VariableDataset", "get_dataset": functools.partial(by_epoch, [zeros])}])
    return {
        "class": "MetaDataset",
        "datasets": {"words": _words(pick, folder), "zeros": zeros},
        "data_map": {"data": ("words", "data"), "x": ("zeros", "data")},
        "seq_order_control_dataset": "words",
    }


def _task12ax(pick, folder):
    seeds = pick.choice([{}, {"fixed_random_seed": 5}, {"random_seed_offset": 11}])
    return {"class": "Task12AXDataset", "num_seqs": pick.randint(8, 20), **seeds}


def _seqs(count):
    return [{"data": np.arange(7 + n * 5 % 13, dtype="int32"), "classes": np.int32([n, 1])} for n in range(count)]


def _static(pick, folder):
    return {
        "class": "StaticDataset",
        "data": _seqs(pick.randint(9, 20)),
        "output_dim": {"data": (20, 1), "classes": 20},
    }


def _own(pick, folder):
    if pick.random() < 0.5:
        return {"class": Ordered, "count": pick.randint(9, 30), **_order(pick)}
    return {"class": Plain, "count": pick.randint(9, 30)}


def _unsized(pick, folder):
    return {"class": Unsized, "count": pick.randint(9, 30), "estimated_num_seqs": 20}


def _map_style(pick, folder):
    types = {key: {"shape": (None,), "dim": 20, "sparse": True, "dtype": "int32"} for key in ("data", "classes")}
    inner = pick.choice([FromListDataset(_seqs(17), sort_data_key="data", data_types=types), Squares])
    return {"class": "MapDatasetWrapper", "map_dataset": inner, **_order(pick)}


def share(files, *, ordering):
    return hdf(*(entry["words"] if isinstance(entry, dict) else entry for entry in files), seq_ordering=ordering)


def _distribute_files(pick, folder):
    files = [f"{folder}/train{number}.hdf" for number in range(5)]
    return {
        "class": "DistributeFilesDataset",
        "files": pick.choice([files, [{"words": file, "more": [files[0]]} for file in files]]),
        "get_sub_epoch_dataset": functools.partial(share, ordering=pick.choice(ORDERINGS)),
        "seq_ordering": pick.choice(["default", "random"]),
        "partition_epoch": pick.randint(1, 4),
    } | pick.choice([{}, {"random_seed_offset": 11}])


def by_epoch(specs, *, epoch, **_):
    return specs[epoch % len(specs)]


def _variable(pick, folder):
    specs = [_words(pick, folder) for _ in range(3)]
    return {"class": "VariableDataset", "get_dataset": functools.partial(by_epoch, specs)}


def _multi_proc(pick, folder):
    inner = pick.choice([_words(pick, folder), {"class": Ordered, "count": 20, **_order(pick)}])
    return {"class": "MultiProcDataset", "dataset": inner, "num_workers": pick.randint(1, 3), "buffer_size": 4}


def with_noise(seq, *, rng, epoch, seq_idx, **_):
    seq["data"].raw_tensor = (seq["data"].raw_tensor + rng.randint(12) + epoch + seq_idx).astype("int32") % 12
    return seq


class Numbering:
    def __init__(self):
        self.count = 0

    def __call__(self, seq, **_):
        self.count += 1
        seq["seq_tag"].raw_tensor = np.array(str(self.count))
        return seq


def with_length(seq, **_):
    out = TensorDict()
    out.data["data"] = seq["data"]
    out.data["length"] = Tensor("length", (), "int64", raw_tensor=np.array(len(seq["data"].raw_tensor)))
    return out


def some_twice(seqs, *, rng, **_):
    for seq in seqs:
        yield from [seq] * rng.randint(3)


def only_some(seqs, *, rng, **_):
    return (seq for seq in seqs if rng.randint(3))


def _postprocessing(pick, folder):
    letters = {"dims": [Dim(None)], "sparse_dim": Dim(12), "dtype": "int32"}
    return {"class": "PostprocessingDataset", "dataset": _words(pick, folder)} | pick.choice(
        [
            {"map_seq": with_noise},
            {"map_seq": Sequential(with_noise, with_noise), "random_seed_offset": 3},
            {"map_seq": with_length, "map_outputs": {"data": letters, "length": {"dims": (), "dtype": "int64"}}},
            {"map_seq_stream": some_twice},
            {"map_seq_stream": LaplaceOrdering(pick.randint(2, 9))},
            {"map_seq_stream": Sequential(only_some, LaplaceOrdering(5, "phonemes"))},
        ]
    )


def _postprocessing_workers(pick, folder):
    function = pick.choice([{"map_seq": with_noise}, {"map_seq_stream": LaplaceOrdering(4)}])
    spec = {"class": "PostprocessingDataset", "dataset": _words(pick, folder), **function}
    return spec | {"num_workers": pick.randint(1, 3), "buf_size": 4}


KINDS = {
    function.__name__[1:]: function
    for function in (
        *(_hdf, _meta, _combined, _concat, _task12ax, _static, _own, _unsized, _map_style, _distribute_files),
        *(_variable, _multi_proc, _postprocessing, _postprocessing_workers),
        *(_chained, _dummy, _text_dict, _anything),
    )
}


def _letters(number):
    return np.arange(number, number + 4 + number * 7 % 11, dtype="int32") % 12


class _Letters(CachedDataset2):
    def __init__(self, count, **kwargs):
        super().__init__(**kwargs)
        self.count, self.num_inputs, self.num_outputs = count, 12, {"data": (12, 1)}


class Unsized(_Letters):
    @property
    def num_seqs(self):
        raise ValueError("not known")

    def _collect_single_seq(self, seq_idx):
        return DatasetSeq(seq_idx, {"data": _letters(seq_idx + (self.epoch or 1))}) if seq_idx < self.count else None


class Ordered(_Letters):
    """Takes its order from the base class."""

    def init_seq_order(self, epoch=None, seq_list=None, seq_order=None):
        super().init_seq_order(epoch=epoch, seq_list=seq_list, seq_order=seq_order)
        if seq_order is None:
            seq_order = self.get_seq_order_for_epoch(epoch or 1, self.count, lambda n: len(_letters(n)))
        self.order, self._num_seqs = seq_order, len(seq_order)
        return True

    def supports_sharding(self):
        return True

    def have_corpus_seq_idx(self):
        return True

    def get_corpus_seq_idx(self, seq_idx):
        return self.order[seq_idx]

    def get_current_seq_order(self):
        return self.order

    def get_total_num_seqs(self, *, fast=False):
        return self.count

    def _collect_single_seq(self, seq_idx):
        if seq_idx >= len(self.order):
            return None
        return DatasetSeq(seq_idx, {"data": _letters(self.order[seq_idx])}, seq_tag=f"own{self.order[seq_idx]}")


class Tagged(CachedDataset2):
    """Makes something up for any tag."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.num_inputs, self.num_outputs = 2, {"data": (2, 2)}

    def init_seq_order(self, epoch=None, seq_list=None, seq_order=None):
        super().init_seq_order(epoch=epoch)
        self.tags = ["w0-0"] if seq_list is None else list(seq_list)
        self._num_seqs = len(self.tags)
        return True

    def _collect_single_seq(self, seq_idx):
        tag = self.tags[seq_idx]
        return DatasetSeq(seq_idx, {"data": np.full((len(tag), 2), int(tag[3:]), "float32")}, seq_tag=tag)


class Plain(Dataset):
    """Written against the base class itself."""

    def __init__(self, count, **kwargs):
        super().__init__(**kwargs)
        self.count, self.num_inputs, self.num_outputs = count, 12, {"data": (12, 1)}

    @property
    def num_seqs(self):
        return self.count

    def _load_seqs(self, start, end):
        pass

    def get_data_keys(self):
        return ["data"]

    def get_data(self, seq_idx, key):
        return _letters(seq_idx)

    def get_seq_length(self, seq_idx):
        return {"data": len(_letters(seq_idx))}


class Squares(MapDatasetBase):
    def __init__(self):
        super().__init__(data_types={"data": {"shape": (None, 2), "dim": 2, "dtype": "float32"}})

    def __len__(self):
        return 23

    def __getitem__(self, seq_idx):
        return {"data": np.full((self.get_seq_len(seq_idx), 2), seq_idx**2, "float32")}

    def get_seq_len(self, seq_idx):
        return 3 + seq_idx * 5 % 9

    def get_seq_tag(self, seq_idx):
        return f"square{seq_idx}"
