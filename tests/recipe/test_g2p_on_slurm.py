"""The example, shrunk, on two nodes. Only `settings.py` differs from a run on one machine."""

import pytest
from setups import Setup
from slurm_setups import slow

pytestmark = pytest.mark.xdist_group("slurm")

SETTINGS = """
from merope import EngineSelector, LocalEngine, SlurmEngine

JOB_AUTO_CLEANUP = False

def engine():
    return EngineSelector({"short": LocalEngine(cpus=2), "long": SlurmEngine(has_gpus=False)}, "long")

def check_engine_limits(rqmt, task):
    node = "n2" if "lion" in (task._job.get_one_alias() or "") else "n1"
    return {**rqmt, "sbatch_args": ["--nodelist", node]}
"""


@slow
def test_it_runs_with_a_file_cache_on_each_node(slurm, tmp_path):
    setup = Setup(tmp_path / "it's a setup")
    setup.merope("init", ".", "--example", "g2p")
    setup.write("settings.py", SETTINGS)
    (managers_tmpdir := tmp_path / "tmp").mkdir()
    printed = setup.merope("run", "g2p.experiment.py(5000)", env={"TMPDIR": str(managers_tmpdir)}, timeout=600)

    assert "g2p/lion/train (run): Slurm" in printed
    for optimizer, node in (("adamw", "n1"), ("lion", "n2")):
        per, wer = (float(setup.read(f"output/g2p/{optimizer}/{name}")) for name in ("per", "wer"))
        assert 0 < per < wer <= 100
        assert list(slurm.tmpdir(node).rglob("*.hdf*"))
    assert float(setup.read("output/g2p/adamw/per")) < 40  # guessing gives about 90
    assert not list(managers_tmpdir.rglob("*.hdf*"))
