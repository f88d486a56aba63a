"""The loader: resuming, sharding, and batches that do not depend on where they are read."""

import functools
import itertools
import random
import subprocess
import sys
import time

import numpy as np
import pytest
from dataset_cases import KINDS, Ordered, Plain, by_epoch, case, hdf, only_some, share, with_noise
from dataset_corpus import batches_of, plain, tags_of
from processes import eventually
from tiny_setup import SUPPORT, write_words

from returnn_runtime.batching import BatchLimits, Loader, Workers, plan_batches, stream_batches
from returnn_runtime.datasets import Context, HDFDataset, Shard, init_dataset
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.hdf_set import HdfSet


@pytest.fixture(scope="module")
def workers():
    with Workers(2, has_lead=True) as workers:
        yield workers


def words(corpus, **options):
    return hdf(*sorted(corpus.glob("train*.hdf")), **{"seq_ordering": "random", **options})


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_loader_goes_on_where_another_stopped(kind, dataset_corpus, workers):
    for seed in range(4):
        spec, epoch, limits = case(kind, seed, dataset_corpus)
        limits = BatchLimits(**limits, online_shuffle_batches=3 * (seed % 2))
        with Loader(spec, limits, workers=workers if seed < 2 else None) as first:
            if epoch > 1:
                next(first.epoch(epoch - 1))
            seen = [(plain(batch), first.state_dict()) for batch in first.epoch(epoch)]
            following = list(map(plain, first.epoch(epoch + 1)))
        stop = random.Random(seed).randrange(len(seen))
        with Loader(spec, limits, workers=workers if seed % 3 == 0 else None) as second:
            second.load_state_dict(seen[stop][1])
            assert second.state_dict() == seen[stop][1]
            assert [(plain(batch), second.state_dict()) for batch in second.epoch(epoch)] == seen[stop + 1 :]
            assert list(map(plain, second.epoch(epoch + 1))) == following


@pytest.mark.parametrize("lanes", [1, 3])
def test_a_planned_epoch_jumps_to_its_position(corpus, monkeypatch, lanes):
    with Loader(words(corpus), BatchLimits(max_seqs=1), lanes=lanes) as loader:
        states = [loader.state_dict() for _ in loader.epoch(1)]
        gather, read = HdfSet.gather, []
        monkeypatch.setattr(HdfSet, "gather", lambda self, key, *rest: read.append(key) or gather(self, key, *rest))
        loader.load_state_dict(states[-4])
        assert len(list(loader.epoch(1))) == 3
    assert read.count("data") == 4  # with the one that shows the position to be right


@pytest.mark.parametrize("change", [{"random_seed_offset": 1}, {"partition_epoch": 20}])
def test_a_position_in_other_batches_is_refused(corpus, change):
    with Loader(words(corpus), BatchLimits(max_seqs=4)) as loader:
        list(itertools.islice(loader.epoch(1), 9))
        state = loader.state_dict()
    with Loader(words(corpus, **change), BatchLimits(max_seqs=4)) as loader:
        loader.load_state_dict(state)
        with pytest.raises(DataError, match="cannot go on after batch 9"):
            next(loader.epoch(1))
        with pytest.raises(DataError, match="version 2"):
            loader.load_state_dict(state | {"version": 2})


def with_global_noise(seq, **_):
    seq["data"].raw_tensor[0] = np.random.randint(6) + random.randrange(6)
    return seq


@pytest.mark.parametrize("num_workers", [0, 3])
def test_global_generators_give_the_same_data_anywhere_and_are_left_alone(corpus, workers, num_workers):
    spec = {"class": "PostprocessingDataset", "dataset": words(corpus), "map_seq": with_global_noise}
    spec["num_workers"] = num_workers
    np.random.seed(1)
    here = batches_of(spec, 2, {"max_seqs": 5})
    assert np.random.random() == np.random.RandomState(1).random()
    with Workers(2) as without_lead:
        assert here == batches_of(spec, 2, {"max_seqs": 5}, workers=without_lead)
    assert here == batches_of(spec, 2, {"max_seqs": 5}, workers=workers)
    assert here != batches_of(spec, 2, {"max_seqs": 5}, seed=1)


def wrapped(inner, how):
    match how:
        case "MetaDataset":
            keys = {"data": ("a", "data")}
            return {"class": how, "datasets": {"a": inner}, "data_map": keys, "seq_order_control_dataset": "a"}
        case "CombinedDataset":
            return {"class": how, "datasets": {"a": inner}, "data_map": {("a", "data"): "data"}}
        case "VariableDataset":
            return {"class": how, "get_dataset": functools.partial(by_epoch, [inner]), "always_same_tags": True}
        case "seq_order" | "dedicated":
            return {"class": "MultiProcDataset", "dataset": inner, "num_workers": 2, "sharding_method": how}
        case _:
            return {"class": "PostprocessingDataset", "dataset": inner, "map_seq": with_noise, "num_workers": how}


def wrapped_share(files, *, hows):
    return functools.reduce(wrapped, hows, share(files, ordering="random"))


def nesting(seed, files):
    """A dataset of `partition_epoch` 2, and whether it divides itself among the ranks."""
    pick = random.Random(seed)
    numbered = pick.choices(["MetaDataset", "VariableDataset", "seq_order", 0, 2], k=pick.randint(0, 2))
    others = pick.choices(["CombinedDataset", "VariableDataset", "dedicated", 0, 2], k=pick.randint(0, 2))
    others = [how for place, how in enumerate(others) if how != "dedicated" or how not in others[:place]]
    if seed % 2:
        inner = hdf(*files, seq_ordering="laplace:.9", partition_epoch=2)
        return functools.reduce(wrapped, numbered + others, inner), False
    inner = {"class": "DistributeFilesDataset", "files": files, "partition_epoch": 2, "seq_ordering": "random"}
    inner |= {"distrib_shard_files": True, "get_sub_epoch_dataset": functools.partial(wrapped_share, hows=numbered)}
    return functools.reduce(wrapped, others, inner), True


@pytest.fixture(scope="module")
def many_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many_files")
    return [write_words(folder / f"{number}.hdf", 2 + number % 3, number) for number in range(33)]


@pytest.mark.parametrize(("ranks", "lanes"), list(itertools.product([1, 2, 4], [0, 1, 2])))
def test_ranks_and_workers_together_read_each_sequence_once(many_files, workers, ranks, lanes):
    everything = sorted(tags_of(batches_of(hdf(*many_files))))
    for seed in range(6):
        spec, divides_itself = nesting(seed + 6 * (3 * ranks + lanes), many_files)
        seen = []
        for rank in range(ranks):
            context = Context(rank=Shard(rank, ranks))
            context = context if divides_itself and seed % 4 else context.split_over_ranks()
            options = {"context": context, "lanes": max(lanes, 1), "workers": workers if lanes else None}
            with Loader(spec, BatchLimits(max_seqs=5), **options) as loader:
                seen += [tag for epoch in (3, 4) for batch in loader.epoch(epoch) for tag in batch.tags.tolist()]
        assert sorted(seen) == everything, spec


@pytest.mark.parametrize("spec", [{"class": Plain, "count": 23}, {"class": Ordered, "count": 23}])
def test_users_datasets_are_divided_too(spec):
    shares = [batches_of(spec, context=Context(shard=Shard(index, 2)), lanes=2) for index in range(2)]
    assert sorted(tags_of(shares[0] + shares[1])) == sorted(tags_of(batches_of(spec)))


def test_ranks_that_are_not_sharded_see_all_data_in_orders_of_their_own(corpus):
    orders = [tags_of(batches_of(words(corpus), context=Context(rank=Shard(rank, 2)))) for rank in range(2)]
    assert orders == [tags_of(batches_of(words(corpus, random_seed_offset=offset))) for offset in (0, 16127)]


def test_an_open_dataset_is_read_once_and_left_open(corpus):
    with init_dataset(words(corpus)) as dataset:
        assert batches_of(dataset, lanes=2) == batches_of(dataset) == batches_of(words(corpus))
        with pytest.raises(ConfigError, match="open already, so it cannot be divided"):
            batches_of(wrapped(dataset, "MetaDataset"), lanes=2)


def test_training_ends_when_the_first_rank_runs_dry(corpus, tmp_path):
    command = [sys.executable, SUPPORT / "dry_ranks.py", tmp_path / "rendezvous", corpus / "dev.hdf"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert sorted(done.stdout.splitlines()) == [
        "Another rank has run out of data. Rank 0 leaves 60.0% of its epoch unread.",
        "rank 0 took 5 steps",
        "rank 1 took 5 steps",
    ], done.stderr


def test_an_epoch_may_turn_from_a_plan_into_a_stream(corpus, workers):
    stream = {"class": "PostprocessingDataset", "dataset": words(corpus), "map_seq_stream": only_some}
    spec = {"class": "VariableDataset", "get_dataset": functools.partial(by_epoch, [stream, words(corpus)])}
    for own in (None, workers):
        with Loader(spec, BatchLimits(), workers=own) as loader:
            found = [list(map(plain, loader.epoch(epoch))) for epoch in (1, 2, 3)]
        assert found == [batches_of(words(corpus), 1), batches_of(stream, 2), batches_of(words(corpus), 3)]


def test_planned_and_streamed_batches_are_the_same(dataset_corpus):
    for seed in range(60):
        spec, epoch, limits = case("hdf", seed, dataset_corpus)
        with init_dataset(spec) as dataset:
            both = [cut(dataset.select(epoch), BatchLimits(**limits)) for cut in (plan_batches, stream_batches)]
            planned, streamed = ([plain(batch.read()) for batch in batches] for batches in both)
        assert planned == streamed, seed


@pytest.mark.parametrize("max_seqs", [3, lambda **_: 3])
def test_shuffled_batches_are_the_same_batches_with_rising_progress(corpus, max_seqs):
    straight = batches_of(words(corpus), 1, {"max_seqs": 3})
    shuffled = batches_of(words(corpus), 1, {"max_seqs": max_seqs, "online_shuffle_batches": 10})
    assert [batch.pop("complete_frac") for batch in shuffled] == [batch.pop("complete_frac") for batch in straight]
    assert shuffled != straight
    assert sorted(shuffled[:10], key=str) == sorted(straight[:10], key=str)
    assert sorted(shuffled, key=str) == sorted(straight, key=str)


@pytest.mark.parametrize(
    ("options", "limits", "cause"),
    [
        ({"partition_epoch": 200}, {}, "its share is empty"),
        ({}, {"max_seq_length": 1}, "all 135 are outside"),
        ({}, {"chunking": "50:50", "min_chunk_size": 40}, "chunking, .* leaves none"),
    ],
)
def test_an_empty_epoch_is_named(corpus, options, limits, cause):
    with pytest.raises(DataError, match=f"Epoch 200 of dataset 'few' has no sequences: {cause}"):
        batches_of(words(corpus, name="few", **options), 200, limits)


def test_a_file_that_is_cut_short_during_an_epoch_is_named(corpus, tmp_path):
    path = tmp_path / "a.hdf"
    path.write_bytes((corpus / "dev.hdf").read_bytes())
    with HDFDataset([path]) as dataset:
        dataset.get_all_tags()
        path.write_bytes(b"")
        with pytest.raises(DataError, match=r"a\.hdf"):
            batches_of(dataset)


@pytest.mark.parametrize("is_stream", [False, True])
def test_batches_are_prepared_during_a_step_but_only_a_few(corpus, workers, is_stream):
    spec, prepared = wrapped(words(corpus), 0) if is_stream else words(corpus), []
    options = {"workers": workers, "prepare": lambda batch: prepared.append(batch) or batch}
    with Loader(spec, BatchLimits(max_seqs=10), **options) as loader:
        for step, _ in enumerate(loader.epoch(1), 1):
            time.sleep(0.005)
            eventually(lambda step=step: len(prepared) == min(step + 4, 14), 10)
            assert loader.state_dict()["batches"] == step
