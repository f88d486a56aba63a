"""The originals' own graphs and tests, on Merope's manager."""

import json
import os
import re
import shutil
import sys

import pytest
from setups import REPOSITORY, Setup, finish

GRAPHS = {
    "baselines.librispeech.ls100.gmm.baseline_config.run_librispeech_100_common_baseline()": 599,
    "baselines.librispeech.ls960.gmm.baseline_config.run_librispeech_960_common_baseline()": 612,
    "baselines.tedlium2.gmm.baseline_config.run_tedlium2_common_baseline()": 551,
    "baselines.tedlium2.lm.ngram_config.run_tedlium2_ngram_lm()": 142,
    "datasets.librispeech.export.export_all('datasets')": 80,
    "datasets.tedlium2.export.export_all()": 23,
    "datasets.switchboard.export.export_all()": 21,
    "datasets.ljspeech.export('datasets')": 6,
}

LIST_GRAPH = """
from sisyphus import tk
import i6_experiments.common.{module}
i6_experiments.common.{call}
for job in sorted(tk.sis_graph.jobs()):
    inputs = sorted(path.rel_path() for path in job._sis_inputs)
    print("JOB", job.job_id(), inputs, sorted(job.get_aliases() or ()), sorted(job._sis_alias_prefixes))
"""


def python(setup, *arguments, folders, **environment):
    environment["PYTHONPATH"] = os.pathsep.join(map(str, folders))
    return finish(setup.start(*arguments, program=[sys.executable], env=environment), timeout=600)


@pytest.fixture
def i6_setup(tmp_path, i6_core_checkout, i6_experiments_checkout):
    setup = Setup(tmp_path)
    setup.write("settings.py", 'RETURNN_PYTHON_EXE = RETURNN_ROOT = ""\nMAIL_ADDRESS = None')
    (setup / "recipe").mkdir()
    (setup / "recipe/i6_core").symlink_to(i6_core_checkout)
    (setup / "recipe/i6_experiments").symlink_to(i6_experiments_checkout)
    return setup


@pytest.mark.parametrize("call", GRAPHS)
def test_common_graph_has_the_same_jobs(i6_setup, call, sisyphus_checkout, originals_packages):
    script = LIST_GRAPH.format(module=call.rpartition(".")[0], call=call)
    ours, theirs = (
        re.findall("^JOB .*", python(i6_setup, "-c", script, folders=[*first, originals_packages]), re.MULTILINE)
        for first in ([], [sisyphus_checkout])
    )
    assert len(ours) == GRAPHS[call]
    assert ours == theirs


def test_fake_job_of_i6_experiments_makes_way_for_the_real_one(i6_setup):
    code = """
import pickle, sisyphus
from i6_experiments.common.utils.fake_job import make_path
path = make_path("i6_core/audio/encoding/BlissChangeEncodingJob.vUdgDkgc97ZK/output/corpus.xml.gz")
copy = pickle.loads(pickle.dumps(path.creator))
print(sisyphus.hash.short_hash(path), sisyphus.job.created_jobs, copy == path.creator)
"""
    assert python(i6_setup, "-c", code, folders=[]) == "6nofT6iiMd7G {} True\n"


def test_classes_and_functions_that_a_job_may_be_given_hash_alike(tmp_path, sisyphus_checkout):
    script = REPOSITORY / "tests/support/public_hashes.py"
    ours, theirs = (
        json.loads(python(Setup(tmp_path), script, folders=folders).splitlines()[-1])
        for folders in ([], [sisyphus_checkout])
    )
    functions = "tools.try_get|toolkit.(uncached_path|input_path|is_path|zipped|load_file)"
    wanted = re.compile(rf"job_path\..*|\w+\.[A-Z]\w+|delayed_ops\.DelayedBase\..*|{functions}")
    names = [name for name in ours if wanted.fullmatch(name) and name in theirs and "'sisyphus." in theirs[name]]
    assert len(names) > 90
    assert {name: ours[name] for name in names} == {name: theirs[name] for name in names}


def test_less_common_settings_and_names_act_alike(setup, sisyphus_checkout):
    setup.config('tk.register_output("out", Write("a").out)')
    shutil.copy(REPOSITORY / "tests/support/contract_probe.py", setup.directory)
    places = [Setup(shutil.copytree(setup.directory, setup.directory.with_name(name))) for name in ("ours", "theirs")]
    ours, theirs = (
        json.loads(python(place, "contract_probe.py", folders=folders, SIS_GLOBAL_SETTINGS_FILE="").splitlines()[-1])
        for place, folders in zip(places, ([], [sisyphus_checkout]), strict=True)
    )
    assert ours == theirs
    assert {name for name in ours if ours[name].endswith(("Error", "NotSet"))} == {"get outside a task", "unset"}


def test_i6_cores_own_tests(tmp_path, i6_core_checkout, returnn_checkout, originals_packages, real_returnn):
    shutil.copytree(i6_core_checkout, tmp_path / "i6_core", ignore=shutil.ignore_patterns(".git"))
    (tmp_path / "returnn").symlink_to(returnn_checkout)  # for its tools/, which the package lacks
    that_clone = ["recognition/test_scoring.py", "lexicon/test_bpe.py"]
    output = python(
        Setup(tmp_path),
        *("-m", "pytest", "-q", "i6_core/tests", *(f"--ignore=i6_core/tests/job_tests/{name}" for name in that_clone)),
        folders=[originals_packages, real_returnn],
        PATH=os.pathsep.join([os.path.dirname(sys.executable), str(originals_packages / "bin"), os.environ["PATH"]]),
    )
    assert "55 passed" in output


def test_sisyphus_own_tests(tmp_path, sisyphus_checkout):
    shutil.copytree(sisyphus_checkout / "tests", tmp_path / "tests")
    # It expects a job's directory to follow `chdir`, although the job's outputs stay where they were.
    options = ["-o", "python_files=*_unittest.py", "--deselect", "tests/job_unittest.py::JobTest::test_run"]
    assert "37 passed" in python(Setup(tmp_path), "-m", "pytest", "-q", *options, "tests", folders=[])
