"""`merope manager` and `merope console`, with Sisyphus's flags."""

import os
import sys

import pytest
from setups import finish

CHAIN = 'tk.register_output("out", Write("b", Write("a").add_alias("first").out).add_alias("second").out)'
NEEDS_FIX = "note('try'); assert File(gs.BASE_DIR, 'fixed').exists()"


@pytest.mark.parametrize(
    "arguments",
    [
        ["manager", "-r"],
        ["m", "config.py", "-r", "--ui", "--http", "0", "--fs", "mount"],
        ["--log_level", "10", "--config", "config.py", "m", "-r", "-io"],
    ],
)
def test_manager_with_r_never_asks(setup, arguments):
    setup.config(CHAIN)
    for _ in range(2):
        assert "?" not in setup.merope(*arguments)
    assert setup.runs() == ["a", "b"]


def test_python_m_sisyphus_is_the_same_command(setup):
    setup.config(CHAIN)
    output = finish(setup.start("--log_level", "30", "m", "-r", program=[sys.executable, "-m", "sisyphus"]))
    assert "started" not in output and setup.read("output/out") == "ab"


def test_menu(setup):
    setup.config(CHAIN)
    assert "add -r" in setup.merope("m", status=1)
    assert "runnable: first\nrunnable(1) waiting(1)\n" in setup.merope("m", typed="n\n")
    assert not any((setup / name).exists() for name in ("work", "alias", "output"))

    assert "waiting: second" in setup.merope("m", typed="what\nv\nu\ns\nn\n")
    assert (setup / "alias/first/job.save").exists() and (setup / "alias/second").is_symlink()
    assert setup.runs() == []

    setup.merope("m", typed="y\n")
    (setup / "output/out").unlink()
    assert "All jobs are finished" in setup.merope("m", typed="u\nn\n")
    assert setup.read("output/out") == "ab"


@pytest.mark.parametrize(
    ("code", "flags", "typed", "status"),
    [
        (NEEDS_FIX, ["-r"], "", 1),
        (NEEDS_FIX, ["-r", "-cio"], "", 1),
        (NEEDS_FIX, ["-r", "-co"], "", 0),
        (NEEDS_FIX, ["-io"], "y\n", 1),
        (NEEDS_FIX, [], "y\ny\n", 0),
        (NEEDS_FIX, [], "\ny\n", 1),
        ("note('try'); File(gs.BASE_DIR, 'fixed').exists() or os.kill(os.getpid(), 9)", ["-r", "-co"], "", 1),
        ("note('try'); File(gs.BASE_DIR, 'fixed').exists() or os.kill(os.getpid(), 9)", ["-r", "-cio"], "", 0),
    ],
)
def test_stopped_jobs_are_set_aside_only_when_told(setup, code, flags, typed, status):
    setup.config(f'tk.register_output("out", Script({code!r}).out)')
    setup.merope("run", status=1)
    setup.write("fixed", "")
    setup.merope("m", *flags, typed=typed, status=status)
    assert len(setup.runs()) - 1 == len(list((setup / "work").rglob("*.cleared.0001"))) == 1 - status


def test_interactive_asks_for_each_job(setup):
    setup.config(CHAIN)
    output = setup.merope("m", "-r", "-i", typed="\nn\n", status=1)
    assert "Start first?" in output and "second\n  You chose not to start" in output
    assert setup.runs() == ["a"]


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("son_of_grid_engine", "SonOfGridEngine"),
        ("load_sharing_facility_engine", "LoadSharingFacilityEngine"),
        ("aws_batch_engine", "AWSBatchEngine"),
    ],
)
def test_engine_that_merope_lacks_is_refused_by_name(setup, module, name):
    engine = f'EngineSelector({{"short": LocalEngine(), "long": {name}(default_rqmt={{}})}}, "long")'
    setup.settings(f"from sisyphus.{module} import {name}", engine=engine)
    setup.config(CHAIN)
    assert setup.merope("run", status=1).startswith(f"merope: Merope has no engine {name}.")


def test_engine_written_for_sisyphus_is_refused_by_name(setup):
    setup.settings("from sisyphus.engine import EngineBase\nclass Mine(EngineBase): pass", engine="Mine()")
    setup.config(CHAIN)
    assert "no engine Mine" in setup.merope("run", status=1)


def test_console_runs_code_then_reads_more(setup):
    setup.config(CHAIN)
    output = setup.merope("c", "-c", "job, = tk.find_job('first')", typed="tk.job_info(job)\ntk.run_job(job)\n")
    assert "Arguments:\n  text: 'a'" in output
    assert "started   second" in setup.merope("run")
    assert setup.runs() == ["a", "b"]


def test_console_script_has_an_exit_status(setup):
    assert "ZeroDivisionError" in setup.merope("console", "--skip_config", "--script", "-c", "1 / 0", status=1)
    setup.merope("console", "--skip_config", "--script", "-c", "exit(3)", status=3)


def test_console_loads_a_job_that_was_cleaned_up(setup):
    setup.config(CHAIN)
    setup.merope("run")
    setup.merope("c", "-s", "-c", "tk.cleaner.cleanup_jobs()")
    assert sorted(os.listdir(setup / "alias/first")) == ["finished.tar.gz", "info", "input", "output"]
    assert setup.merope("c", "--load", "alias/first", "-s", "-c", "print(jobs[0].text)").endswith("\na\n")


def test_shortcuts(setup):
    setup.config(CHAIN)
    setup.merope("run")
    setup.merope("shortcut", "clean_jobs", "config.py")
    (setup / "work").rename(setup / "theirs")
    setup.merope("s", "import_from_dir", "--dir", "theirs")
    setup.merope("s", "remove_job_and_descendants", "--path", "out.txt", typed="y\n")
    assert len(list((setup / "theirs").rglob("finished.tar.gz"))) == 2
    setup.merope("run")
    assert setup.runs() == ["a", "b", "b"]


def test_worker_takes_sisyphus_flags(setup):
    setup.config(CHAIN)
    setup.merope("m", typed="u\ns\nn\n")
    setup.merope("worker", "--engine", "short", "alias/first", "run", "1", "--force_resume", "--redirect_output")
    assert "Finished" in setup.read("alias/first/log.run.1")


@pytest.mark.parametrize("mode", ["symlink", "copy", "hardlink", "dryrun"])
def test_import_from_another_work_directory(setup, mode):
    setup.config(CHAIN)
    setup.merope("run")
    (setup / "work").rename(setup / "theirs")
    assert setup.merope("c", "-s", "-c", f"tk.import_work_directory('theirs', {mode!r})").count(f"{mode}:") == 2
    setup.merope("run")
    assert len(setup.runs()) == (4 if mode == "dryrun" else 2)
    assert setup.read("output/out") == "ab"


@pytest.mark.parametrize(("mode", "typed", "left"), [("remove", "y\n", 1), ("remove", "", 3), ("dryrun", "y\n", 3)])
def test_remove_job_and_descendants(setup, mode, typed, left):
    setup.config('tk.register_output("out", Write("c", Write("b", Write("a").out).add_alias("middle").out).out)')
    setup.merope("run")
    setup.merope("c", "-s", "-c", f"tk.remove_job_and_descendants(tk.find_job('middle'), {mode!r})", typed=typed)
    assert len(setup.finished_jobs()) == len(os.listdir(setup / "work/sample_jobs")) == left
