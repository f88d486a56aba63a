"""What the manager waits for, and what people may change while it runs."""

import json
import re
import shutil

import pytest
from processes import eventually
from setups import await_line, finish

PATIENT = {"SIS_WAIT_PERIOD_JOB_FS_SYNC": "30"}


def beside_a_gate(setup, job):
    """A manager that goes on until the test opens the gate."""
    setup.config(
        f'job = {job}.add_alias("job")\ntk.register_output("out", job.out)\ntk.register_output("g", Gate().out)'
    )
    return setup.start("run")


def completes(setup, manager):
    await_line(manager, "finished  job")
    (setup / "open").touch()
    finish(manager)


def test_late_output_is_waited_for(setup):
    setup.config('tk.register_output("out", Write("b", Write("a").add_alias("job").out_never).out)')
    manager = setup.start("run", env=PATIENT)
    assert "never.txt" in await_line(manager, "waiting")
    (setup / "alias/job/output/never.txt").write_text("late ")
    finish(manager)
    assert setup.read("output/out") == "late b"


def test_late_input_is_waited_for_but_not_for_ever(setup):
    setup.config('tk.register_output("out", Write("b", tk.Path("corpus")).out)')
    assert "waiting   up to 1 s" in setup.merope("run", status=1, env={"SIS_WAIT_PERIOD_JOB_FS_SYNC": "1"})
    manager = setup.start("run", env=PATIENT)
    await_line(manager, "waiting")
    setup.write("corpus", "a")
    finish(manager)


def test_late_marker_is_waited_for(setup):
    setup.settings("""
        def worker_wrapper(job, task_name, call):
            return ["sh", "-c", '"$@" && mv alias/job/finished.run.1 on_its_way', "sh", *call]
    """)
    setup.config('tk.register_output("out", Write("a").add_alias("job").out)')
    manager = setup.start("run", env=PATIENT)
    assert "finished.run.1" in await_line(manager, "waiting")
    (setup / "on_its_way").rename(setup / "alias/job/finished.run.1")
    finish(manager)
    assert setup.runs() == ["a"]


def test_nothing_waits_when_the_files_are_there(setup):
    setup.config('tk.register_output("out", Write("b", Write("a", tk.Path("runs")).out).out)')
    assert "waiting" not in setup.merope("run", env=PATIENT)


def test_worker_waits_for_an_input_that_only_the_manager_sees(setup):
    setup.config("""
        tk.register_output("out", Write("b", tk.Path("corpus", available=bool)).add_alias("job").out)
    """)
    manager = setup.start("run")
    eventually(lambda: "Waiting for the input" in "".join(map(read, (setup / "alias/job").glob("log.run.1"))))
    setup.write("corpus", "a")
    finish(manager)


def read(file):
    return file.read_text()


def test_missing_input_that_turns_up_later_is_no_failure(setup):
    manager = beside_a_gate(setup, 'Write("b", tk.Path("corpus"))')
    await_line(manager, "Missing input")
    setup.write("corpus", "a")
    completes(setup, manager)


def test_hold_file_keeps_a_job_back_until_it_is_removed(setup):
    setup.config('job = Write("a").add_alias("job"); job.hold(); tk.register_output("out", job.out)')
    setup.merope("run", status=1)
    setup.write("alias/job/hold", "")
    manager = beside_a_gate(setup, 'Write("a")')
    await_line(manager, "on hold")
    assert "a" not in setup.runs()
    (setup / "alias/job/hold").unlink()
    completes(setup, manager)


@pytest.mark.parametrize(
    ("remedy", "runs"), [("retry", ["one", "two", "two"]), ("fresh", ["one", "two"] * 2), ("rm", ["one", "two"] * 2)]
)
def test_failed_job_is_taken_up_again_by_the_running_manager(setup, remedy, runs):
    setup.write(
        "recipe/steps.py",
        """
        from sample_jobs import *
        class Steps(Job):
            def __init__(self):
                self.out = self.output_path("out")
            def tasks(self):
                return [Task("one"), Task("two")]
            def one(self):
                note("one")
            def two(self):
                note("two")
                File(self.out).write_text(File(gs.BASE_DIR, "fixed").read_text())
        """,
    )
    manager = beside_a_gate(setup, '__import__("steps").Steps()')
    await_line(manager, "FAILED")
    setup.write("fixed", "")
    if remedy == "rm":
        shutil.rmtree((setup / "alias/job").resolve().rename(setup / "trash"))
    else:
        setup.merope("retry", "job", *["--fresh"][: remedy == "fresh"])
    completes(setup, manager)
    assert [line for line in setup.runs() if not line.startswith("gate")] == runs


FAILS_TWICE = "note('try'); assert File(gs.BASE_DIR, 'runs').read_text().count('try') > 2"


def test_failure_hook_may_clear_the_error(setup):
    setup.settings("""
        def on_job_failure(job):
            os.remove(job._sis_path("error.run", 1))
        def on_job_finished(job):
            print("hook:", job.get_one_alias())
    """)
    setup.config(f'tk.register_output("out", Script({FAILS_TWICE!r}, resume="run").add_alias("job").out)')
    assert setup.merope("run").count("hook: job") == 1


@pytest.mark.parametrize(("code", "status", "cleared"), [(FAILS_TWICE, 0, 2), ("1 / 0", 1, 3)])
def test_clear_error_starts_afresh_a_bounded_number_of_times(setup, code, status, cleared):
    setup.settings("CLEAR_ERROR = True")
    setup.config(f'tk.register_output("out", Script({code!r}).out)')
    setup.merope("run", status=status)
    assert len(list((setup / "work").rglob("*.cleared.*"))) == cleared


def test_wrapper_that_never_starts_the_worker_does_not_loop(setup):
    setup.settings('worker_wrapper = lambda job, task_name, call: ["true"]')
    setup.config('tk.register_output("out", Write("a").out)')
    assert "status 0 before it began the task" in setup.merope("run", status=1)


def test_impossible_request_of_a_later_task_fails_before_the_first_runs(setup):
    setup.config('tk.register_output("out", TwoSteps().update_rqmt("join", {"mem": 1e6}).out)')
    output = setup.merope("run", status=1)
    assert "asks for mem=1e+06" in output and "started" not in output


def test_test_of_availability_that_raises_is_reported_and_stops_nothing_else(setup):
    setup.config("""
        tk.register_output("bad", Write("a", tk.Path("x", available=len)).out)
        tk.register_output("fine", Write("b").out)
    """)
    assert re.search("Whether .*x is available\n  TypeError", setup.merope("run", status=1))
    assert setup.runs() == ["b"]


COUNT_CALLS = """
import atexit, collections, json, os, sys
calls = collections.Counter()
def counting(name):
    function = getattr(os, name)
    setattr(os, name, lambda *args, **kwargs: calls.update([is_running]) or function(*args, **kwargs))
is_running = False
if "run" in sys.argv[:2]:
    for name in ("stat", "lstat", "access", "readlink", "listdir", "scandir"):
        counting(name)
    atexit.register(lambda: print(json.dumps(calls[True])))
def on_job_finished(job):
    global is_running
    is_running = job.text != "stop"
"""


def test_calls_to_the_file_system_do_not_grow_with_the_waiting_jobs(setup):
    setup.settings(COUNT_CALLS)
    calls = []
    for size in (1, 2000):
        setup.config(f"""
            link = Write("start", Write({size}).out).out
            for text in ["a", "b", "c", "stop"]:
                link = Write(text, link).out
            blocker = Script("1 / 0", link).out
            for number in range({size}):
                tk.register_output(str(number), Write(number, blocker).out)
        """)
        calls.append(json.loads(setup.merope("run", status=1).splitlines()[-1]))
    assert 100 < calls[1] < calls[0] + 1000
