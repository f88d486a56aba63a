"""The jobs beside i6_core's own, given the same arguments."""

import json
import os
import subprocess
import sys

CALLS = """
import inspect, json, sys
from sisyphus import tk

module = __import__(sys.argv[1], fromlist=["*"])
globals().update(vars(module))
tools = {"returnn_python_exe": tk.Path("/p"), "returnn_root": tk.Path("/r")}
a, b = tk.Path("/a.pt"), PtCheckpoint(tk.Path("/b.pt"))
config = ReturnnConfig({"x": 1, "allow_random_model_init": False}, {"y": 2}, python_epilog="z = 3")
torch_config = ReturnnConfig({"backend": "torch"})
training = ReturnnTrainingJob(torch_config, num_epochs=5, save_interval=2, keep_epochs=[2, 3], device="cpu", **tools)
made = [
    training,
    GetBestEpochJob(a, a, "dev", 1),
    GetBestPtCheckpointJob(a, a, "dev"),
    WriteReturnnConfigJob(config),
    AverageTorchCheckpointsJob(checkpoints=[a, b], **tools),
    AverageTorchCheckpointsJob(checkpoints=(b,), returnn_python_exe=None, returnn_root=None),
    ReturnnForwardJob(b, config, *tools.values(), ["more.hdf"], device="gpu", mem_rqmt=7),
    ReturnnForwardJob(a, config, *tools.values(), eval_mode=True, device="cpu"),
    ReturnnForwardJob(None, config, *tools.values(), device="cpu"),
    ReturnnForwardJob(None, torch_config, *tools.values(), device="cpu"),
    ReturnnForwardJobV2(model_checkpoint=b, returnn_config=config, output_files=["f"], device="cpu", **tools),
]
facts = [
    {
        "id": job.job_id().partition("/")[2],
        "outputs": sorted(path.path for path in job._sis_outputs.values()),
        "rqmt": getattr(job, "rqmt", None),
        "parameters": [(each.name, each.kind) for each in inspect.signature(job.__init__).parameters.values()],
        "attributes": [name for name in dir(job) if not name.startswith("_")],
    }
    for job in made
]
print(json.dumps(facts))
"""


def test_ids_outputs_requests_signatures_and_attributes(tmp_path, i6_core_checkout, originals_packages):
    (tmp_path / "i6_core").symlink_to(i6_core_checkout)

    def facts(package):
        environment = os.environ | {"PYTHONPATH": str(originals_packages)}
        return json.loads(
            subprocess.check_output([sys.executable, "-c", CALLS, package], cwd=tmp_path, env=environment)
        )

    for ours, theirs in zip(facts("jobs.returnn"), facts("i6_core.returnn"), strict=True):
        assert set(theirs.pop("attributes")) - set(ours.pop("attributes")) == set(), ours["id"]
        ours["parameters"] = [each for each in ours["parameters"] if each[0] != "ranks"]  # Merope's own short form
        assert ours == theirs
