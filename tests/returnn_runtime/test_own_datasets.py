"""Users' own datasets and functions that draw at random, misbehave, or are given in unusual forms."""

import functools

import numpy as np
import pytest
from dataset_cases import Ordered, Tagged, by_epoch, hdf
from dataset_corpus import batches_of, plain, tags_of
from tiny_setup import run_here

from returnn.datasets.cached2 import CachedDataset2, DatasetSeq
from returnn.datasets.map import MapDatasetBase
from returnn.util.basic import NumbersDict
from returnn_runtime.batching import BatchLimits, Loader, Workers
from returnn_runtime.datasets import HDFDataset, init_dataset
from returnn_runtime.errors import DataError


def unchanged(dataset):
    return {"class": "PostprocessingDataset", "dataset": dataset, "map_seq": lambda seq, **_: seq}


def joined(lead, other, **options):
    data_map = {"data": ("lead", "data"), "other": ("other", "data")}
    return {"class": "MetaDataset", "datasets": {"lead": lead, "other": other}, "data_map": data_map, **options}


def led(lead, other):
    return joined(lead, other, seq_order_control_dataset="lead")


def each_epoch(*specs, **options):
    return {"class": "VariableDataset", "get_dataset": functools.partial(by_epoch, specs), **options}


class Noisy(MapDatasetBase):
    def __len__(self):
        return 6

    def __getitem__(self, number):
        return {"data": np.random.rand(1 + number)}


def drawn_once():
    np.random.rand()
    return Noisy()


NOISY = {"class": "MapDatasetWrapper", "map_dataset": drawn_once}
DRAWING = {
    "postprocessing": unchanged(NOISY),
    "combined": {"class": "CombinedDataset", "datasets": {"a": NOISY}, "data_map": {("a", "data"): "data"}},
    "variable": each_epoch(NOISY, NOISY | {"seq_ordering": "reverse"}, dataset_lru_cache_size=2),
    "meta": joined(NOISY, NOISY, seq_ordering="sorted"),
}


@pytest.mark.parametrize("kind", DRAWING)
def test_an_epoch_draws_the_same_in_a_run_that_begins_with_it(kind):
    with Loader(DRAWING[kind], BatchLimits()) as loader:
        epochs = [list(map(plain, loader.epoch(number))) for number in range(1, 5)]
    assert epochs[3] == batches_of(DRAWING[kind], 4) != epochs[1]


class Shuffling(CachedDataset2):
    def init_seq_order(self, epoch=None, **_):
        self.unread = np.random.permutation(30).tolist()
        return super().init_seq_order(epoch)

    def _collect_single_seq(self, seq_idx):
        if not self.unread:
            return None
        number = self.unread.pop(np.random.randint(len(self.unread)))
        return DatasetSeq(seq_idx, np.zeros(2), seq_tag=str(number))


def test_shards_of_a_dataset_that_shuffles_with_the_global_generator_have_each_sequence_once():
    assert sorted(map(int, tags_of(batches_of({"class": Shuffling}, lanes=3)))) == list(range(30))


def test_a_stop_iteration_in_a_dataset_does_not_end_the_epoch():
    class Exhausted(Noisy):
        def __getitem__(self, number):
            return super().__getitem__(number) if number < 4 else next(iter(()))

    with pytest.raises(RuntimeError, match="StopIteration"):
        batches_of({"class": "MapDatasetWrapper", "map_dataset": Exhausted})


def test_a_control_dataset_whose_tags_move_is_not_joined_with_the_wrong_sequences(corpus):
    files = [corpus / "train0.hdf", corpus / "train1.hdf"]
    spec = led(each_epoch(hdf(*files[::-1]), hdf(*files), always_same_tags=True), hdf(*files))
    assert len(tags_of(batches_of(spec, 1))) == 42
    with pytest.raises(DataError, match="the same in every epoch"):
        batches_of(spec, 2)


def test_a_control_dataset_that_misnumbers_its_sequences_is_named():
    class Misnumbered(Ordered):
        def get_all_tags(self):
            return [f"own{number}" for number in reversed(range(self.count))]

    with pytest.raises(DataError, match="'own0' where 'own4' was due"):
        batches_of(led({"class": Misnumbered, "count": 5}, {"class": Tagged}))


def test_a_part_may_have_only_the_sequences_that_it_is_asked_for(corpus):
    class OnDemand(Tagged):
        def init_seq_order(self, epoch=None, seq_list=None, seq_order=None):
            return super().init_seq_order(epoch, seq_list or [])

    with init_dataset(led(hdf(corpus / "train0.hdf"), {"class": OnDemand})) as dataset:
        assert dataset.get_data_shape("other") == [2]
        assert len(list(dataset.select(1))) == 30


def test_a_postprocessed_part_need_not_list_its_tags(corpus):
    words, part = hdf(corpus / "train0.hdf", seq_ordering="random"), {"class": Tagged}
    assert batches_of(led(words, unchanged(part))) == batches_of(led(words, part))


def test_an_open_dataset_inside_a_dict_stays_open(corpus):
    with HDFDataset([corpus / "dev.hdf"]) as words, Workers(1, has_lead=True) as workers:
        for _ in range(2):
            assert batches_of(unchanged(words), workers=workers) == batches_of(hdf(corpus / "dev.hdf"))


def test_an_epoch_cannot_be_read_on_once_the_next_has_begun():
    with Loader({"class": Ordered, "count": 20_000}, BatchLimits(max_seqs=1)) as loader:
        next(first := loader.epoch(1))
        next(loader.epoch(2))
        with pytest.raises(RuntimeError, match="another has begun"):
            list(first)


@pytest.mark.parametrize("wrap", [dict, unchanged])
@pytest.mark.parametrize("limits", [{"max_seqs": 4}, {"torch_batching": lambda seqs: ([seq] for seq in seqs)}])
def test_seq_idx_is_the_place_in_the_epoch(corpus, wrap, limits):
    words = hdf(corpus / "dev.hdf", seq_ordering="random")
    tags = tags_of(batches_of(words))
    batches = batches_of(wrap(words), limits=limits | {"min_seq_length": {"data": 9}}, keys=["seq_idx"])
    assert [tags[place] for batch in batches for place in batch["seq_idx"]] == tags_of(batches) != tags


def test_seq_idx_in_extern_data_and_none_as_an_ordering(setup, corpus):
    changes = """
        extern_data["seq_idx"] = {"shape": (), "dtype": "int64"}
        train, dev, batching, usual_step = dev | {"seq_ordering": None}, None, "reverse", train_step

        def train_step(*, model, extern_data, **_):
            for place, tag in zip(extern_data["seq_idx"].raw_tensor.tolist(), extern_data["seq_tag"].raw_tensor):
                seen.append((place, tag))
            usual_step(model=model, extern_data=extern_data)
    """
    run_here(setup(changes), num_epochs=1, seen=(seen := []))
    assert seen == [(place, f"w99-{24 - place}") for place in range(25)]


def test_what_scripts_ask_of_a_dataset(dataset_corpus):
    spec = {"class": "TextDictDataset", "filename": dataset_corpus / "n_best.py", "vocab": {"class": "Utf8ByteTargets"}}
    with init_dataset(spec) as dataset:
        dataset.init_seq_order(epoch=1)
        lengths = dataset.get_seq_length(0)
        assert (lengths.min_value(), lengths.max_value()) == (2, len(dataset.get_data(0, "data_flat")))
        assert dataset.len_info() == "TextDictDataset, sequences: 20"
        assert (dataset.can_serialize_data("data_flat"), dataset.can_serialize_data("scores")) == (True, False)
        assert dataset.serialize_data("data_flat", np.array([104, 105])).replace(" ", "") == "hi"
    assert NumbersDict(3)["any"] == NumbersDict(3).max_value() == 3


@pytest.mark.parametrize("text", ["[]", "{}", "{'a': 'one text'}", "{'a': [(0.5, 'b')], 'c': []}", "{'a': [('b', 1)]}"])
def test_malformed_search_results_are_named(tmp_path, text):
    (tmp_path / "out.py").write_text(text)
    with pytest.raises(DataError, match=r"out\.py"):
        init_dataset(
            {"class": "TextDictDataset", "filename": tmp_path / "out.py", "vocab": {"class": "Utf8ByteTargets"}}
        )
