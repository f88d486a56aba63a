"""The worked example of docs/configs.md."""

import re
import subprocess
import sys

from setups import REPOSITORY

TRY_ALL = """
import pickle
from asr.experiment import *
from sisyphus.hash import short_hash

with_lambda(True).write("shown.config")
assert len(training._sis_inputs) == 3
jobs = [ReturnnTrainingJob(config) for caching in (True, False) for config in spellings(caching)]
assert len(set(jobs)) == len(jobs) and jobs[1] is training
for number, job in enumerate(jobs):
    pickle.loads(pickle.dumps(job)).returnn_config.write(f"{number:02}.config")
"""

LOAD_ALL = """
import glob, runpy, sys
for file in sorted(glob.glob("[0-9]*.config")):
    print(runpy.run_path(file)["train"]["get_sub_epoch_dataset"](["a"]))
assert "sisyphus" not in sys.modules and "merope" not in sys.modules
"""


def test_each_spelling_gives_the_same_dataset_and_another_job(setup):
    page = (REPOSITORY / "docs/configs.md").read_text()
    data, experiment, shown, spellings = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    setup.write("recipe/asr/data.py", data)
    setup.write("recipe/asr/model.py", "Model = train_step = dict")
    setup.write("recipe/asr/experiment.py", experiment + spellings)
    setup.write("try_all.py", TRY_ALL)
    setup.merope("console", "--skip_config", "--script", "-c", "exec(open('try_all.py').read(), {})")
    assert (
        setup.read("shown.config").replace(repr(str(setup / "recipe"))[1:-1], "/setup/recipe").replace("'", '"')
        == shown
    )
    printed = subprocess.check_output([sys.executable, "-c", LOAD_ALL], cwd=setup.directory, text=True)
    dataset = (
        "{'class': 'HDFDataset', 'seq_ordering': 'random', 'seq_list_filter_file': '/data/tags.txt', 'files': [%s]}"
    )
    assert printed.splitlines() == [dataset % "CachedFile(filename='a')"] * 7 + [dataset % "'a'"] * 7
