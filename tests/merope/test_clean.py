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


def test_a_job_with_two_names_through_a_linked_folder_counts_once_and_stays_under_either(setup):
    setup.config(outputs("a", "b"))
    setup.merope("run")
    shutil.copy(setup / "recipe/sample_jobs.py", setup / "recipe/moved.py")
    (setup / "work/moved").symlink_to("sample_jobs")
    for head in ("", "from moved import Write\n"):
        setup.config(head + outputs("a"))
        assert listed(setup) == [["b"]]


def test_a_plain_path_a_file_name_or_a_link_keeps_the_very_job_that_it_leads_to(setup):
    setup.config(outputs("kept", "by path", "by text", "by link", "free"))
    setup.merope("run")
    by_path = (setup / "alias/by path").resolve()
    shutil.copytree(by_path, setup / "work/twin" / by_path.name)
    (between := by_path.with_name("Write.between")).symlink_to((setup / "alias/by link").resolve().name)
    (setup / "alias/kept/output/model").symlink_to(between / "output/out.txt")
    reader = 'Write("alias/by text/output/out.txt", tk.Path("alias/by path/output/out.txt"))'
    setup.config(outputs("kept") + f'\ntk.register_output("reader", {reader}.out)')
    jobs = json.loads(setup.merope("clean", "--delete", "--json"))["jobs"]
    assert {job["id"] for job in jobs} == {
        f"twin/{by_path.name}",
        f"sample_jobs/{(setup / 'alias/free').resolve().name}",
    }
    assert setup.read("alias/kept/output/model") == "by link"


def test_where_the_records_cannot_tell_nothing_goes(setup):
    growing = outputs("a") + '\ntk.register_callback(lambda: tk.register_output("late", Write("late").out))'
    setup.config(growing)
    setup.merope("run")
    [record] = (setup / "work/.merope/configs").iterdir()
    record.write_text("")
    assert f"{record.name} is damaged" in setup.merope("clean", "--delete", status=1)
    shutil.rmtree(setup / "work/.merope")  # as if Sisyphus had run it
    assert "Kept 1 job: perhaps used by config.py" in setup.merope("clean", "--delete")


def test_jobs_of_an_inner_work_directory_and_in_the_queue_of_sisyphus_stay(setup):
    setup.config(outputs("a"))
    for name in ("inner/.merope/x", "inner/m/A.1/finished", "m/A.2/job.save", "m/A.2/submit_log.run"):
        setup.write(f"work/{name}", "")
    text = setup.merope("clean", "--delete")
    assert "Kept 1 job: in another work directory" in text
    assert "Kept 1 job: submitted by Sisyphus" in text
    setup.write("work/m/A.2/log.run.1", "")
    assert "Deleted 1 job" in setup.merope("clean", "--delete")
