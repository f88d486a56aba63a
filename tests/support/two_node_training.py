"""Trains twice on two Slurm nodes. One training meets a real TIMEOUT and a requeue. Runs as a script, in a folder."""

import os
import sys
import tempfile
from pathlib import Path

from processes import eventually
from setups import Setup, finish
from slurm_cluster import slurm_cluster
from tiny_setup import SUPPORT, write_corpus

# While the file `slow` exists, the disturbed training takes its time, so that a signal finds it within an epoch.
CHANGES = """
import time
dropout, accum_grad_multiple_step, batch_size, torch_distributed = 0.2, 2, 25, {"dataset_distribution": "shard"}
del file_cache_opts
plain_step = train_step
def train_step(**kwargs):
    plain_step(**kwargs)
    if (run := rf.get_run_ctx()).train_flag:
        with open(f"{folder}/{name} {os.environ['SLURMD_NODENAME']}", "a") as steps:
            print(run.step, file=steps)
        time.sleep(1.5 if name == "disturbed" and os.path.exists(f"{folder}/slow") else 0)
"""
EXPERIMENT = """
import os
from jobs.returnn import *
from sisyphus import tk

for name in "undisturbed", "disturbed":
    settings = {"backend": "torch", "name": name, "folder": os.getcwd()}
    config = ReturnnConfig(settings, python_prolog=open("prolog.py").read())
    training = ReturnnTrainingJob(config, num_epochs=4, cpu_rqmt=1, device="cpu", ranks=(2, 1)).add_alias(name)
    tk.register_output(name, training.out_learning_rates)
"""


def main(setup, cluster):
    model = (
        (SUPPORT / "tiny_config.py")
        .read_text()
        .replace('globals()["corpus"]', repr(str(write_corpus(setup.directory))))
    )
    setup.write("prolog.py", model + CHANGES)
    setup.write("config.py", EXPERIMENT)
    setup.write(
        "settings.py", "from merope import *\ndef engine():\n    return SlurmEngine(dict(cpu=1, mem=2, time=1))"
    )
    setup.write("slow", "")
    os.environ.update(cluster.environment)
    manager = setup.start("run")

    def steps():
        assert manager.poll() is None, manager.stdout.read()
        return len(setup.read("disturbed n1").split()) if (setup / "disturbed n1").exists() else 0

    def job_after_more_steps():
        before = steps()
        eventually(lambda: steps() >= before + 2 and len(cluster.jobs()) == 1, 300)
        return cluster.jobs()[0]

    try:
        cluster.expire(first := job_after_more_steps())
        eventually(lambda: first in cluster.jobs("TIMEOUT"))
        cluster.call("scontrol", "requeue", second := job_after_more_steps())
        eventually(lambda: second in cluster.jobs("PENDING"))
        (setup / "slow").unlink()
        print(finish(manager, timeout=300))
    finally:
        manager.kill()
    for node in "n1", "n2":
        assert list(cluster.tmpdir(node).rglob("train*.hdf")), f"{node} has no file cache of its own"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, slurm_cluster(folder) as cluster:
        main(Setup(Path(sys.argv[1])), cluster)
