"""Real signals to managers and workers: no task runs twice at once, and nothing hangs."""

import ast
import os
import re
import shutil
import signal

import pytest
from processes import eventually, is_alive
from setups import Setup, finish


def gate_pids(setup, attempt=1):
    """Those of the worker and its children."""
    eventually(lambda: setup.read("runs").count("\n") >= attempt)
    return [int(pid) for pid in setup.read("runs").splitlines()[attempt - 1].split()[1:]]


def test_killed_worker_is_resumed_after_its_descendants_have_ended(setup):
    setup.config('tk.register_output("out", Gate(resume="run").add_alias("job").out)')
    manager = setup.start("run")
    worker, *children = gate_pids(setup)
    os.kill(worker, signal.SIGKILL)
    gate_pids(setup, attempt=2)
    assert not any(map(is_alive, children))
    (setup / "open").touch()
    assert "resumed" in finish(manager)
    assert "Started again" in setup.read("alias/job/log.run.1")


def test_descendants_end_too_if_no_manager_saw_the_kill_and_another_setup_resumes(setup, tmp_path):
    setup.config('tk.register_output("out", Gate(resume="run").out)')
    other = Setup(shutil.copytree(setup.directory, tmp_path / "other"))
    (setup / "work").mkdir()
    (other / "work").symlink_to(setup / "work")
    manager = setup.start("run")
    worker, *children = gate_pids(setup)
    manager.kill()
    manager.communicate()
    os.kill(worker, signal.SIGKILL)
    assert all(map(is_alive, children))

    manager = other.start("run")
    gate_pids(other)
    assert not any(map(is_alive, children))
    (other / "open").touch()
    finish(manager)


def test_killed_worker_without_resume_is_not_started_again(setup):
    setup.config('tk.register_output("out", Gate().out)')
    manager = setup.start("run")
    os.kill(gate_pids(setup)[0], signal.SIGKILL)
    assert "not declared resumable" in finish(manager, status=1)
    assert setup.read("runs").count("gate") == 1


def test_retries_are_bounded_and_ask_for_more_memory_while_the_engine_has_it(setup):
    setup.settings(engine="LocalEngine(mem=4)")
    code = "note('run'); subprocess.check_call('exit 137', shell=True)"
    setup.config(
        f'tk.register_output("out", Script({code!r}, resume="run", rqmt={{"x": [File()]}}).add_alias("job").out)'
    )
    assert "again and again" in setup.merope("run", status=1)
    submissions = map(ast.literal_eval, setup.read("alias/job/submit_log.run").splitlines())
    assert [request["mem"] for _, request in submissions] == [1, 2, 4, 4]

    setup.merope("retry", "job")
    setup.merope("run", status=1)
    assert setup.read("runs").count("run") == 8


def test_progress_keeps_a_task_from_using_up_its_retries(setup):
    setup.write(
        "recipe/slow.py",
        """
        from sample_jobs import *
        class Slow(Script):
            def completed_fraction(self):
                return File(gs.BASE_DIR, "runs").read_text().count("step") / 7
        """,
    )
    code = "note('step'); job.completed_fraction() == 1 or os.kill(os.getpid(), 9)"
    setup.config(f'from slow import Slow\ntk.register_output("out", Slow({code!r}, resume="run").out)')
    setup.merope("run")
    assert setup.read("runs").count("step") == 7


def test_next_manager_adopts_the_workers_of_a_killed_one(setup):
    setup.settings(engine="LocalEngine(cpus=1)")
    setup.config('tk.register_output("a", Gate().add_alias("job").out)\ntk.register_output("b", Write("next").out)')
    first = setup.start("run")
    worker, *_ = gate_pids(setup)
    first.kill()
    first.communicate()
    (setup / "alias/job/error.run.1").touch()  # as if left by an earlier attempt

    second = setup.start("run")
    assert "adopted" in second.stdout.readline()
    assert f"running already, as process {worker}" in setup.merope("worker", "job", "run", status=1)
    assert f"running, as process {worker}" in setup.merope("retry", "--fresh", "job", status=1)
    assert "next" not in setup.read("runs")  # the one core is taken
    (setup / "open").touch()
    finish(second)
    assert setup.read("runs").count("gate") == 1


def test_ctrl_c_leaves_the_workers_and_says_how_to_end_them(setup):
    setup.config('tk.register_output("out", Gate().out)')
    manager = setup.start("run")
    worker, *_ = gate_pids(setup)
    manager.send_signal(signal.SIGINT)
    assert re.search(rf"kill -TERM -{worker}$", finish(manager, status=130))
    assert is_alive(worker)


def test_three_managers_run_each_task_once(setup):
    setup.config("""
        for chain in range(6):
            tk.register_output(f"out{chain}", Write(f"b{chain}", Write(f"a{chain}").out).out)
    """)
    for manager in [setup.start("run") for _ in range(3)]:
        finish(manager)
    assert sorted(setup.read("runs").split()) == [f"{step}{chain}" for step in "ab" for chain in range(6)]


def test_worker_started_by_hand_runs_a_failed_task_on_the_terminal(setup):
    code = "print('hello'); assert File(gs.BASE_DIR, 'fixed').exists()"
    setup.config(f'tk.register_output("out", Script({code!r}).add_alias("job").out)')
    setup.merope("run", status=1)
    (setup / "fixed").touch()
    assert "hello" in setup.merope("worker", "alias/job", "run")
    assert "started" not in setup.merope("run")


def test_task_ends_with_its_threads_also_for_a_manager_that_adopts_it(setup):
    code = """
import threading
def finish():
    note("thread"); wait_for("open"); time.sleep(0.5); File(job.out).write_text("whole")
threading.Thread(target=finish).start()
"""
    setup.config(f'tk.register_output("out", Write("!", Script({code!r}).out).out)')
    first = setup.start("run")
    eventually(setup.runs)
    first.kill()
    first.communicate()
    second = setup.start("run")
    assert "adopted" in second.stdout.readline()
    (setup / "open").touch()
    finish(second)
    assert setup.read("output/out") == "whole!"


def test_idle_thread_does_not_hold_up_the_run_for_ever(setup):
    setup.settings("import merope.worker.aftermath\nmerope.worker.aftermath._IDLE_SECONDS = 0.2")
    code = "import threading; threading.Thread(target=time.sleep, args=[600]).start()"
    setup.config(f'tk.register_output("out", Script({code!r}).add_alias("job").out)')
    setup.merope("run", timeout=60)
    assert "have done nothing" in setup.read("alias/job/log.run.1")


def test_descendants_end_before_their_job_is_set_aside(setup):
    setup.config('tk.register_output("out", Gate().add_alias("job").out)')
    manager = setup.start("run")
    worker, *children = gate_pids(setup)
    manager.kill()
    manager.communicate()
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: not is_alive(worker))
    setup.merope("retry", "--fresh", "job")
    assert not any(map(is_alive, children))


def test_managers_with_different_configs_share_jobs_and_workers_outlive_sigterm(setup):
    head = "from sisyphus import tk\nfrom sample_jobs import *\n"
    for name in "ab":
        setup.write(f"config/{name}.py", f"{head}tk.register_output('{name}', Write('{name}', Gate().out).out)")
    ended = setup.start("run", "config/a.py")
    worker, *_ = gate_pids(setup)
    ended.terminate()
    finish(ended, status=-signal.SIGTERM)
    managers = [setup.start("run", f"config/{name}.py") for name in "ab"]
    assert all("adopted" in manager.stdout.readline() for manager in managers) and is_alive(worker)
    (setup / "open").touch()
    for manager in managers:
        finish(manager)
    assert sorted(line.split()[0] for line in setup.runs()) == ["a", "b", "gate"]


@pytest.mark.parametrize("own", [False, True])
def test_hooks_change_the_request_after_an_interruption(setup, own):
    hook = "def {}(last_rqmt, last_usage):\n    return last_rqmt | {{'time': last_rqmt['time'] + {}}}\n"
    setup.settings("MAX_SUBMIT_RETRIES = 2\n" + hook.format("update_engine_rqmt", 1))
    setup.write("recipe/hooks.py", hook.format("own", 10))
    job = f"Script('os.kill(os.getpid(), 9)', resume='run', update_rqmt={'hooks.own' if own else None})"
    setup.config(f'import hooks\ntk.register_output("out", {job}.add_alias("job").out)')
    setup.merope("run", status=1)
    submissions = map(ast.literal_eval, setup.read("alias/job/submit_log.run").splitlines())
    assert [request["time"] for _, request in submissions] == ([1, 11, 21] if own else [1, 2, 3])
