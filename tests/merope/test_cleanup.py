"""`JOB_AUTO_CLEANUP`, and sharing finished jobs with a team."""

import os
import tarfile

import pytest
from processes import eventually
from setups import finish

AT_ONCE = "JOB_AUTO_CLEANUP = True\nWAIT_PERIOD_JOB_CLEANUP = 0\n"
LITTERS = 'tk.register_output("out", Script("File(\'scratch\').touch()").add_alias("job").out)\n'


@pytest.mark.parametrize(
    ("more", "kept"),
    [("", {"input"}), ("JOB_CLEANUP_KEEP_WORK = True\nJOB_CLEANUP_KEEP_INPUT = False", {"work"})],
)
def test_finished_job_is_archived_and_stays_finished(setup, more, kept):
    setup.settings(AT_ONCE + more)
    setup.config(LITTERS)
    setup.merope("run")
    assert set(os.listdir(setup / "alias/job")) == {"finished.tar.gz", "info", "output", *kept}
    with tarfile.open(setup / "alias/job/finished.tar.gz") as archive:
        assert {"finished", "job.save", "log.run.1"} <= set(archive.getnames())
        assert "work/scratch" not in archive.getnames()
    assert "No job had to run" in setup.merope("run")


def test_failed_job_and_what_an_output_links_to_are_kept(setup):
    setup.settings(AT_ONCE)
    setup.config("""
        tk.register_output("failed", Script("File('clue').touch(); 1 / 0").add_alias("failed").out)
        code = "File('model').write_text('m'); File(job.out).symlink_to('../work/model')"
        tk.register_output("out", Script(code).out)
    """)
    setup.merope("run", status=1)
    assert (setup / "alias/failed/work/clue").exists()
    assert setup.read("output/out") == "m"
    assert len(list((setup / "work").rglob("finished.tar.gz"))) == 1


def test_jobs_of_earlier_runs_are_archived_once_a_run_has_lasted(setup):
    setup.config(LITTERS)
    setup.merope("run")
    setup.settings(AT_ONCE)
    setup.merope("run")
    assert (setup / "alias/job/work/scratch").exists()

    setup.config(LITTERS + 'tk.register_output("gate", Gate().out)')
    manager = setup.start("run", env={"SIS_JOB_CLEANER_INTERVAL": "0.2"})
    eventually(lambda: not (setup / "alias/job/work").exists())
    (setup / "open").touch()
    finish(manager)


def test_finished_jobs_are_linked_into_the_teams_directory(setup):
    setup.settings('TEAM_SHARE_DIR = "team"')
    setup.config(LITTERS)
    setup.merope("run")
    (shared,) = (setup / "team/sample_jobs").iterdir()
    assert shared.resolve() == (setup / "alias/job").resolve()
