"""Setups that use i6_core's own jobs, run by Merope's manager and runtime: what docs/migrating.md promises."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from setups import Setup
from tiny_setup import SUPPORT, run_here, scores_of, write_config, write_corpus

from returnn_runtime.datasets import init_dataset

DATA = 'train = shard([f"{corpus}/train0.hdf"], ordering="random")\ndel file_cache_opts\n'

# The part of a setup that its owner edits.
TOOLS = """
from sisyphus import tk
tools = {{
    "returnn_python_exe": tk.Path({python!r}, hash_overwrite="PYTHON"),
    "returnn_root": tk.Path({root!r}, hash_overwrite="RETURNN"),
}}
"""

TRAINING = """
from i6_core.returnn import AverageTorchCheckpointsJob, ReturnnConfig, ReturnnForwardJobV2, ReturnnTrainingJob
from i6_core.returnn.compile import TorchOnnxExportJob
from sisyphus import tk
from own_tools import tools

EXPORT = '''
def forward_step(*, model, extern_data, **_):
    letters = extern_data["data"]
    rf.get_run_ctx().mark_as_output(model(letters.raw_tensor), "scores", dims=[*letters.dims, Dim(8)])
'''
prolog, small = open("prolog.py").read(), {"device": "cpu", "cpu_rqmt": 1, "mem_rqmt": 1}
config = ReturnnConfig({"backend": "torch"}, python_prolog=prolog)
training = ReturnnTrainingJob(config, num_epochs=2, **small, **tools)
training.add_alias("train")
average = AverageTorchCheckpointsJob(checkpoints=list(training.out_checkpoints.values()), **tools).out_checkpoint
forward = ReturnnForwardJobV2(
    model_checkpoint=average, returnn_config=config, output_files=["outputs.npz"], **small, **tools
)
exported = ReturnnConfig({"extern_data": {"data": {"dim": 12, "sparse": True}}}, python_prolog=prolog + EXPORT)
export = TorchOnnxExportJob(returnn_config=exported, checkpoint=average, **tools)
tk.register_output("outputs.npz", forward.out_files["outputs.npz"])
tk.register_output("average.pt", average.path)
tk.register_output("model.onnx", export.out_onnx_model)
"""

MIXED = """
from i6_core.corpus import CorpusToTextDictJob, SegmentCorpusJob
from i6_core.returnn import BlissToOggZipJob, SearchRemoveLabelJob
from jobs.corpus import FilterCorpusBySegmentsJob
from jobs.recognition import ErrorRateJob
from jobs.returnn import ReturnnDumpHDFJob
from sisyphus import tk
from own_tools import tools

whole = tk.Path({corpus!r})
part = FilterCorpusBySegmentsJob(whole, SegmentCorpusJob(whole, 2).out_single_segment_files[1]).out_corpus
heard = SearchRemoveLabelJob(CorpusToTextDictJob(part).out_dictionary, remove_label="cat").out_search_results
tk.register_output("deletions", ErrorRateJob(part, heard).out_deletions)
archive = BlissToOggZipJob(part, **tools).out_ogg_zip
dataset = {{"class": "OggZipDataset", "path": archive, "audio": {{"features": "raw"}}, "targets": None}}
tk.register_output("audio.hdf", ReturnnDumpHDFJob(dataset, cpu=1, mem=1).out_hdf)
"""

ROOTS = """
from i6_core.returnn import ReturnnConfig, ReturnnTrainingJob
from i6_core.tools.git import CloneGitRepositoryJob
from sisyphus import tk

clone = CloneGitRepositoryJob("/src/returnn.git", commit="abc", checkout_folder_name="returnn")
old_roots = [tk.Path("/src/returnn", hash_overwrite="RETURNN"), tk.Path("/src/returnn"), clone.out_repository]
hashes = ["RETURNN", "/src/returnn", (clone, clone.out_repository.path)]
for roots in (old_roots, [tk.Path("/new", hash_overwrite=each) for each in hashes]):
    config, python = ReturnnConfig({"backend": "torch"}), tk.Path("/python")
    print(*(ReturnnTrainingJob(config, returnn_python_exe=python, returnn_root=root).job_id() for root in roots))
"""

LIST_JOBS = "import config; from sisyphus import tk; print(*(job.job_id() for job in tk.sis_graph.jobs()))"


@pytest.fixture
def i6_setup(tmp_path, i6_core_checkout, originals_packages, monkeypatch):
    setup = Setup(tmp_path / "a set, up")  # i6_core cannot write a checkpoint's path that has a quote
    monkeypatch.setenv("PYTHONPATH", str(originals_packages))
    monkeypatch.setenv("PATH", str(originals_packages / "bin"), prepend=":")  # for black
    setup.settings(f"DEFAULT_ENVIRONMENT_SET['PYTHONPATH'] = {str(originals_packages)!r}")
    root = python(setup, "-m", "returnn_runtime", "--print-root").removesuffix("\n")
    setup.write("recipe/own_tools.py", TOOLS.format(python=sys.executable, root=root))
    (setup / "recipe/i6_core").symlink_to(i6_core_checkout)
    yield setup
    setup.end_workers()


def python(setup, *arguments):
    return subprocess.check_output([sys.executable, *arguments], cwd=setup.directory, text=True)


def under_sisyphus(setup, checkout, code):
    return python(setup, "-c", f"import sys; sys.path.insert(0, {str(checkout)!r}); import sisyphus\n{code}")


def test_an_unmodified_setup_runs_and_keeps_its_ids(i6_setup, tmp_path, sisyphus_checkout):
    import onnxruntime

    corpus = write_corpus(tmp_path)
    tiny = (SUPPORT / "tiny_config.py").read_text().replace('globals()["corpus"]', repr(str(corpus)))
    i6_setup.write("prolog.py", tiny + DATA)
    i6_setup.write("config.py", TRAINING)
    i6_setup.merope("run", env={"TMPDIR": str(tmp_path)}, timeout=400)

    assert "Trainer started" in i6_setup.read("alias/train/log.run.1")
    unbroken = scores_of(run_here(write_config(tmp_path / "by hand", corpus, DATA), num_epochs=2))
    expected = {epoch: pytest.approx(scores, rel=1e-4) for epoch, scores in unbroken.items()}
    assert scores_of(i6_setup / "alias/train/output") == expected
    curves = json.loads(i6_setup.merope("show", "train", "--json"))["curves"]
    assert set(curves["dev_loss_ctc"]) == {"1", "2"}
    files = ["alias/train/output/models/epoch.001.pt", "alias/train/output/models/epoch.002.pt", "output/average.pt"]
    first, second, average = (torch.load(i6_setup / file)["model"]["out.bias"] for file in files)
    assert average.tolist() == ((first + second) / 2).tolist()
    tag, letters = next(iter(sequences(corpus / "dev.hdf").items()))
    feed = {"data": letters[None], "data:size1": np.int32([len(letters)])}
    session = onnxruntime.InferenceSession(i6_setup / "output/model.onnx")
    (scores,) = session.run(["scores"], {each.name: feed[each.name] for each in session.get_inputs()})
    assert np.load(i6_setup / "output/outputs.npz")[f"{tag} first"] == pytest.approx(scores[0, 0, 0], rel=1e-4)

    i6_setup.write("recipe/own_tools.py", TOOLS.format(python="/usr/bin/python3", root="/src/returnn"))
    assert set(under_sisyphus(i6_setup, sisyphus_checkout, LIST_JOBS).split()) == i6_setup.finished_jobs()


def test_each_kind_of_root_can_keep_its_hash(i6_setup, sisyphus_checkout):
    before, _ = under_sisyphus(i6_setup, sisyphus_checkout, ROOTS).splitlines()
    i6_setup.write("recipe/roots.py", ROOTS)
    printed = i6_setup.merope("console", "--skip_config", "--script", "-c", "import roots")
    assert len(set(before.split())) == 3
    assert re.findall("^i6_core/.*", printed, re.MULTILINE) == [before, before]


def test_both_kinds_of_jobs_mix_in_one_graph(i6_setup, corpus):
    i6_setup.write("config.py", MIXED.format(corpus=corpus.get_path()))
    i6_setup.merope("run", timeout=400)
    assert int(i6_setup.read("output/deletions")) == 1
    lengths = {tag: len(samples) for tag, samples in sequences(i6_setup / "output/audio.hdf").items()}
    assert lengths == {"c/a/1": 4000, "c/a/2": 5004, "c/a/quiet": 400}
    assert {name.partition("/")[0] for name in i6_setup.finished_jobs()} == {"i6_core", "jobs"}


def sequences(file):
    with init_dataset({"class": "HDFDataset", "files": [str(file)]}) as dataset:
        dataset.init_seq_order(epoch=1)
        dataset.load_seqs(0, dataset.num_seqs)
        return {dataset.get_tag(index): dataset.get_data(index, "data") for index in range(dataset.num_seqs)}
