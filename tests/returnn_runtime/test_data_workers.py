"""The processes that read data: how many there are, what they load, and how they end."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import psutil
import pytest
from dataset_cases import Numbering, hdf, with_noise
from dataset_corpus import batches_of, tags_of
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
        seq["seq_tag"].raw_tensor = np.array(f"{os.getpid()} {'torch' in sys.modules}")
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


@pytest.mark.parametrize("count", [0, 1, 2])
def test_replicas_share_no_state_however_few_processes_they_have(corpus, count):
    function = Numbering()
    if count:  # as a global of the config
        function = eval("lambda seq, **_: numbering(seq)", {"numbering": function})
    with Workers(count, has_lead=True) as workers:
        tags = tags_of(batches_of(mapped(corpus, function, num_workers=2), workers=workers))
    assert tags == [str(1 + number // 2) for number in range(25)]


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


@pytest.mark.parametrize("num_workers", [0, 1])
def test_a_hanging_worker_is_ended_with_its_stacks(corpus, capfd, num_workers):
    spec = mapped(corpus, failing_with(lambda: time.sleep(600)), num_workers=num_workers)
    with Workers(1 + num_workers, has_lead=True, timeout=3) as workers, pytest.raises(WorkerError, match="for 3 s"):
        batches_of(spec, workers=workers)
    assert "in fail" in capfd.readouterr().err


def test_a_replay_may_take_longer_than_the_timeout(corpus):
    spec = mapped(corpus, lambda seq, **_: time.sleep(0.15) or seq)
    with Loader(spec["dataset"], BatchLimits(max_seqs=1)) as loader:
        states = [loader.state_dict() for _ in loader.epoch(1)]
    limits = BatchLimits(max_seqs=1)
    with Workers(1, has_lead=True, timeout=3) as workers, Loader(spec, limits, workers=workers) as loader:
        loader.load_state_dict(states[-2])
        assert len(list(loader.epoch(1))) == 1


def test_who_waits_for_an_abandoned_lane_leaves_the_worker_alone():
    def slowly(_):
        yield os.getpid()
        time.sleep(0.02)
        yield "a parcel is full"
        while True:
            time.sleep(0.5)
            yield

    with Workers(1, timeout=5) as workers, ThreadPoolExecutor() as threads:
        replica = workers.host(0, lambda _: "open")
        pid = next(old := replica.run(slowly, seed=0))
        waiter = threads.submit(list, old)
        time.sleep(0.1)
        new = replica.run(slowly, seed=0)
        assert "another has begun" in str(waiter.exception())
        assert next(new) == pid


def test_signals_to_the_whole_job_are_left_to_the_trainer(corpus):
    before, limits = data_workers(), BatchLimits(max_seqs=1)
    spec = mapped(corpus, with_noise, num_workers=1)
    with Workers(2, has_lead=True) as workers, Loader(spec, limits, workers=workers) as loader:
        for epoch, count in (1, 1), (2, 2):  # the first time, the lead has barely started
            eventually(lambda count=count: len(data_workers() - before) == count)
            for process in data_workers() - before:
                for number in signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2:
                    process.send_signal(number)
            assert len(list(loader.epoch(epoch))) == 25
    assert not signal.pthread_sigmask(signal.SIG_BLOCK, ())


def test_workers_end_with_a_killed_trainer_even_in_native_code(corpus, tmp_path):
    script = f"""
import ctypes, time
from returnn_runtime.batching import BatchLimits, Loader, Workers
def slow(seq, *, seq_idx, **_):
    time.sleep(0.02)
    if seq_idx > 8:
        open({str(tmp_path / "stuck")!r}, "w").close()
        ctypes.PyDLL(None).sleep(600)  # which keeps the GIL
    return seq
spec = {mapped(corpus, None, num_workers=2)} | {{"map_seq": slow}}
next(Loader(spec, BatchLimits(max_seqs=1), workers=Workers(3, has_lead=True)).epoch(1))
print(flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as trainer:
        trainer.stdout.readline()
        eventually((tmp_path / "stuck").exists)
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
    import functools, sys
    import numpy as np
    from returnn.config import get_global_config

    most_noise = 3

    @functools.cache
    def triangular(number):
        return number and number + triangular(number - 1)

    class Noise:
        def __call__(self, seq, *, rng, **_):
            assert ("torch" not in sys.modules) == in_worker
            noise = rng.randint(get_global_config().typed_value("most_noise")) + np.random.randint(2)
            seq["data"].raw_tensor = (seq["data"].raw_tensor + noise) % 12
            assert triangular(3) == 6
            return seq

    train = {"class": "PostprocessingDataset", "dataset": train, "map_seq": Noise(), "num_workers": 2}
"""


def test_a_config_s_own_code_reaches_workers_and_trains_the_same(setup):
    here = run_here(setup(AUGMENTED + "    in_worker = False", "here"), data_workers=0)
    there = run_here(setup(AUGMENTED + "    in_worker = True", "there"), data_workers=2, torch_dataloader_opts={})
    assert parameters_of(here) == parameters_of(there)


def test_a_function_that_looks_into_globals_is_not_sent_without_them(setup, caplog):
    changes = """
        def looking(seq, **_):
            assert globals().get("max_seqs") == 10
            return seq

        train = {"class": "PostprocessingDataset", "dataset": train, "map_seq": looking}
    """
    folder = run_here(setup(changes), torch_dataloader_opts={}, num_epochs=1)
    assert (folder / "models/epoch.001.pt").exists()
    assert "looking uses globals()" in caplog.text


def test_torch_is_seeded_in_a_worker_that_imports_it_late(corpus):
    def drawing(seq, **_):
        import torch

        seq["seq_tag"].raw_tensor = np.array(f"{torch.rand(()).item()} {np.random.rand()}")
        return seq

    import_module("torch")  # here it is there from the start
    spec = mapped(corpus, drawing, num_workers=2)
    with Workers(1, has_lead=True) as workers:
        assert batches_of(spec, workers=workers) == batches_of(spec)


@pytest.mark.parametrize("options", [{"worker_init_fn": print}, {"num_workers": -1}])
def test_loader_options_that_cannot_be_met_are_named(setup, options):
    with pytest.raises(ConfigError, match=rf'config\["torch_dataloader_opts"\]\["{next(iter(options))}"\]'):
        run_here(setup(), torch_dataloader_opts=options)
