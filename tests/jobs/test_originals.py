"""Agreement with i6_core's hashes, and life among the originals' objects."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from i6_core_vectors import VECTORS, actual_and_recorded

TESTS = Path(__file__).parents[1]


@pytest.fixture
def python(tmp_path):
    def run(*arguments, folders):
        path = os.pathsep.join(map(str, [*folders, TESTS / "vectors"]))
        environment = os.environ | {"PYTHONPATH": path}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, stdout=subprocess.PIPE).stdout

    return run


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["short_hash"])
def test_recorded_hash(vector):
    actual, recorded = actual_and_recorded(vector)
    assert actual == recorded


def test_recorded_hashes_under_real_sisyphus(python, sisyphus_checkout):
    result = json.loads(python(TESTS / "support/i6_core_vectors.py", folders=[sisyphus_checkout]))
    assert Path(result["toolkit"]).is_relative_to(sisyphus_checkout)
    assert len(result["pairs"]) == len(VECTORS)
    assert [pair for pair in result["pairs"] if pair[0] != pair[1]] == []


MIXED = """
import sys, types
# The package's __init__ would pull in RASR's jobs, and Flask with them.
sys.modules["i6_core.returnn"] = package = types.ModuleType("i6_core.returnn")
package.__path__, package.__file__ = ["i6_core/returnn"], "i6_core/returnn/__init__.py"
from i6_core.returnn import training as theirs
from i6_core.returnn.config import CodeWrapper
import i6_core.serialization as their_code
import jobs.returnn as ours
from sisyphus import tk

config = theirs.ReturnnConfig(
    {"backend": "torch", "x": CodeWrapper("step(1)"), "y": theirs.PtCheckpoint(tk.Path("/a.pt"))},
    python_prolog=[their_code.Collection([their_code.Import("operator.neg", import_as="step")])],
)
for options in [{}, {"horovod_num_processes": 2}, {"horovod_num_processes": 4, "multi_node_slots": 2}]:
    options |= {"returnn_root": tk.Path("/r"), "returnn_python_exe": tk.Path("/p"), "distributed_launch_cmd": "mpirun"}
    a, b = (module.ReturnnTrainingJob(config, device="gpu", **options) for module in (ours, theirs))
    assert a.job_id() == b.job_id().replace("i6_core/", "jobs/") and a.rqmt == b.rqmt
a.returnn_config.write("returnn.config")
exec(open("returnn.config").read())
print(x, y)
"""


def test_i6_cores_objects_work_in_our_jobs(python, tmp_path, sisyphus_checkout, i6_core_checkout):
    (tmp_path / "i6_core").symlink_to(i6_core_checkout)
    assert python("-c", MIXED, folders=[sisyphus_checkout]) == b"-1 /a.pt\n"


RETURNN_OBJECTS = """
from returnn.config import Config
from returnn.tensor import Dim, batch_dim
from returnn.util.file_cache import CachedFile
from jobs.returnn import ReturnnConfig
from sisyphus import tk
from sisyphus.hash import short_hash

time, feature = Dim(None, name="time"), Dim(80, name="f", kind=Dim.Types.Feature)
config = ReturnnConfig({"dims": [batch_dim, time, feature, time, 2 * time + 1, feature - 1, CachedFile(tk.Path("/a"))]})
config.write("returnn.config")
loaded = Config()
loaded.load_file("returnn.config")
batch, time, feature, again, longer, smaller, file = dims = loaded.typed_value("dims")
assert batch is batch_dim and time is again and longer == 2 * time + 1 and smaller.dimension == 79
assert feature.is_feature_dim() and file == CachedFile("/a")
assert short_hash(dims[:-1]) == short_hash(config.config["dims"][:-1])
print(sys.modules["returnn"].__file__)
"""


def test_real_returnns_objects_are_written_and_load_there(python, real_returnn):
    assert python("-c", f"import sys{RETURNN_OBJECTS}", folders=[real_returnn]).decode().startswith(str(real_returnn))


def test_the_bundled_runtimes_objects_are_written_and_load_there(python):
    assert b"returnn_runtime" in python("-c", f"import sys{RETURNN_OBJECTS}", folders=[])


def test_building_a_graph_imports_nothing_heavy(python):
    code = (
        "import sys; from jobs.returnn import *; from returnn.tensor import Dim\n"
        "job = ReturnnTrainingJob(ReturnnConfig({'backend': 'torch', 'dim': Dim(1)})); job.info()\n"
        "PlotScoresJob({'a': job.out_learning_rates})\n"
        "print(sys.modules.keys() & {'torch', 'numpy', 'h5py', 'matplotlib'})"
    )
    assert python("-c", code, folders=[]) == b"set()\n"
