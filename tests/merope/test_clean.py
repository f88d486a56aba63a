"""`merope clean`"""

import json
import os
import shutil

from processes import eventually
from setups import finish


def listed(setup, *flags):
    return [job["aliases"] for job in json.loads(setup.merope("clean", "--json", *flags))["jobs"]]


def outputs(*texts):
    return "\n".join(f'tk.register_output("{text}", Write("{text}").add_alias("{text}").out)' for text in texts)


def test_it_lists_and_filters_and_deletes_only_when_told(setup):
    setup.config(outputs("kept", "old", "big"))
    setup.merope("run")
    (setup / "alias/big/output/model").write_bytes(bytes(2_000_000))
    (setup / "precious").write_text("mine")
    (setup / "alias/big/output/link").symlink_to(setup / "precious")
    for path in [*(setup / "alias/old").resolve().rglob("*"), setup / "alias/old"]:
        os.utime(path, (0, 0))
    setup.config(outputs("kept"))
    assert listed(setup) == [["big"], ["old"]]
    assert listed(setup, "--larger-than", "1M") == listed(setup, "--match", "b?g") == [["big"]]
    assert listed(setup, "--older-than", "30") == [["old"]]
    assert "2 jobs with 2 MB. Nothing was deleted" in setup.merope("clean").replace("2.01", "2")
    assert len(setup.finished_jobs()) == 3
    setup.merope("retry", "--fresh", "kept")
    setup.merope("run")
    assert "Deleted 3 jobs" in setup.merope("clean", "--delete")
    assert os.listdir(setup / "work/sample_jobs") == [(setup / "alias/kept").resolve().name]
    assert setup.read("precious") == "mine"


def test_another_configs_jobs_are_protected_unless_it_is_given(setup):
    head = "from sisyphus import *\nfrom sample_jobs import *\n"
    setup.write("recipe/other.py", head + outputs("theirs"))
    setup.merope("run", "recipe/other.py")
    setup.write("recipe/other.py", head + outputs("newer"))
    setup.config(outputs("mine"))
    assert "Kept 1 job: used by the config other.py" in setup.merope("clean", "--delete")
    assert listed(setup, "config.py", "recipe/other.py") == [["theirs"]]


def test_a_running_job_and_its_inputs_stay(setup):
    setup.config('tk.register_output("x", Script("note(1); wait_for(\'open\')", Write("input").out).out)')
    manager = setup.start("run")
    eventually(lambda: "1" in setup.runs())
    setup.config(outputs("other"))
    text = setup.merope("clean", "--delete")
    assert "Kept 1 job: running or queued" in text
    assert "Kept 1 job: read by a job that stays" in text
    (setup / "open").touch()
    finish(manager)


def test_what_the_graph_cannot_see_yet_or_reads_by_a_plain_path_stays(setup):
    setup.config(outputs("a", "b") + '\ntk.register_callback(lambda: tk.register_output("late", Write("late").out))')
    setup.merope("run")
    assert "whose graph grows as it runs" in setup.merope("clean", "--delete")
    assert len(setup.finished_jobs()) == 3
    setup.config('tk.register_output("x", Write("c", tk.Path("alias/a/output/out.txt")).out)')
    assert sorted(listed(setup)) == [[], ["b"]]


def test_nothing_outside_the_work_directory_is_deleted(setup, tmp_path):
    setup.config(outputs("a"))
    setup.merope("run")
    setup.config(outputs("b"))
    job = (setup / "alias/a").resolve()
    shutil.move(job.parent, tmp_path / "disk")
    job.parent.symlink_to(tmp_path / "disk")
    assert "outside the work directory" in setup.merope("clean", "--delete")
    job.parent.unlink()
    job.parent.mkdir()
    job.symlink_to(tmp_path / "disk" / job.name)
    assert "Deleted 1 job" in setup.merope("clean", "--delete")
    assert not job.is_symlink()
    assert (tmp_path / "disk" / job.name / "output/out.txt").read_text() == "a"
