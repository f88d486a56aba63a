"""The processes that read data: how many there are, what they load, and how they end."""

import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
from dataset_cases import hdf, with_noise
from dataset_corpus import batches_of
from processes import eventually, is_alive
from tiny_setup import parameters_of, run_here

from returnn_runtime.batching import BatchLimits, Loader, WorkerError, Workers
from returnn_runtime.errors import ConfigError, DataError


def mapped(corpus, function, **options):
    return {"class": "PostprocessingDataset", "dataset": hdf(corpus / "dev.hdf"), "map_seq": function, **options}


def data_workers(parent=None):
    children = psutil.Process(parent).children(recursive=True)
    return {child for child in children if child.status() != "zombie" and "returnn_runtime.workers" in child.cmdline()}


@pytest.mark.parametrize("count", [0, 1, 3])
def test_nested_datasets_share_a_fixed_number_of_lasting_workers_without_torch(corpus, count):
    def tag(seq, **_):
        import numpy

        seq["seq_tag"].raw_tensor = numpy.array(f"{os.getpid()} {'torch' in sys.modules}")
        return seq

    def nested(files):
        inner = mapped(corpus, with_noise, num_workers=2, seq_ordering="default")
        inner = {"class": "MultiProcDataset", "dataset": inner, "num_workers": 4, "buffer_size": 1}
        return {"class": "PostprocessingDataset", "dataset": inner, "map_seq": tag, "num_workers": 3}

    spec = {"class": "DistributeFilesDataset", "files": [corpus / "dev.hdf"] * 3, "get_sub_epoch_dataset": nested}
    before, readers, alive = data_workers(), set(), set()
    with Workers(count, has_lead=True) as workers, Loader(spec, BatchLimits(), workers=workers) as loader:
        for epoch in (1, 2, 3):
            readers |= {tag for batch in loader.epoch(epoch) for tag in batch.tags.tolist()}
            alive |= data_workers() - before
    assert len(alive) == count
    assert not count or readers <= {f"{process.pid} False" for process in alive}
    assert not psutil.wait_procs(alive, timeout=10)[1]


def failing_with(error):
    def fail(seq, *, seq_idx, **_):
        if seq_idx == 20:
            raise error()
        return seq

    return fail


@pytest.mark.parametrize("num_workers", [0, 2])
@pytest.mark.parametrize(
    ("error", "arrives_as"),
    [
        (lambda: DataError("bad"), DataError),
        (lambda: KeyError(threading.Lock()), RuntimeError),
        (SystemExit, SystemExit),
    ],
)
def test_an_error_in_a_worker_arrives_with_its_traceback(corpus, error, arrives_as, num_workers):
    with Workers(2, has_lead=True) as workers, pytest.raises(arrives_as) as caught:
        batches_of(mapped(corpus, failing_with(error), num_workers=num_workers), workers=workers)
    assert "raise error()" in "".join(caught.value.__notes__)


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_killed_worker_is_an_error_and_not_the_end_of_the_epoch(corpus, num_workers):
    spec = mapped(corpus, failing_with(lambda: os.kill(os.getpid(), signal.SIGKILL)), num_workers=num_workers)
    with Workers(2, has_lead=True) as workers, pytest.raises(WorkerError, match=r"killed by SIGKILL.*memory"):
        batches_of(spec, workers=workers)


def test_a_hanging_worker_is_ended_with_its_stacks(corpus, capfd):
    with Workers(1, has_lead=True, timeout=2) as workers, pytest.raises(WorkerError, match="gave nothing for 2 s"):
        batches_of(mapped(corpus, failing_with(lambda: time.sleep(600))), workers=workers)
    assert "in fail" in capfd.readouterr().err


def test_workers_end_with_a_killed_trainer(corpus):
    script = f"""
import time
from returnn_runtime.batching import BatchLimits, Loader, Workers
def slow(seq, *, seq_idx, **_):
    time.sleep(600 * (seq_idx > 20) + 0.02)
    return seq
spec = {mapped(corpus, None, num_workers=2)} | {{"map_seq": slow}}
next(Loader(spec, BatchLimits(max_seqs=1), workers=Workers(3, has_lead=True)).epoch(1))
print(flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as trainer:
        trainer.stdout.readline()
        workers = data_workers(trainer.pid)
        trainer.kill()
    assert len(workers) == 3
    eventually(lambda: not any(is_alive(process.pid) for process in workers))


def test_what_cannot_be_sent_is_read_here(corpus, caplog):
    lock = threading.Lock()
    spec = mapped(corpus, lambda seq, **_: lock and seq)
    with Workers(1, has_lead=True) as workers:
        assert batches_of(spec, workers=workers) == batches_of(hdf(corpus / "dev.hdf"))
    assert "without workers, as it cannot be sent" in caplog.text


AUGMENTED = """
    import sys
    import numpy as np
    from returnn.config import get_global_config

    most_noise = 3

    class Noise:
        def __call__(self, seq, *, rng, **_):
            assert ("torch" not in sys.modules) == in_worker
            noise = rng.randint(get_global_config().typed_value("most_noise")) + np.random.randint(2)
            seq["data"].raw_tensor = (seq["data"].raw_tensor + noise) % 12
            return seq

    train = {"class": "PostprocessingDataset", "dataset": train, "map_seq": Noise(), "num_workers": 2}
"""


def test_a_config_s_own_code_reaches_workers_and_trains_the_same(setup):
    here = run_here(setup(AUGMENTED + "    in_worker = False", "here"), data_workers=0)
    there = run_here(setup(AUGMENTED + "    in_worker = True", "there"), data_workers=2, torch_dataloader_opts={})
    assert parameters_of(here) == parameters_of(there)


@pytest.mark.parametrize("options", [{"worker_init_fn": print}, {"num_workers": -1}])
def test_loader_options_that_cannot_be_met_are_named(setup, options):
    with pytest.raises(ConfigError, match=rf'config\["torch_dataloader_opts"\]\["{next(iter(options))}"\]'):
        run_here(setup(), torch_dataloader_opts=options)
