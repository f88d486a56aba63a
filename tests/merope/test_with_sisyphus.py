"""Either manager continues what the other began."""

import os
import signal

import pytest
from processes import eventually
from setups import await_line, finish

GRAPH = """
steps = TwoSteps()
gate = Gate(resume="run")
gate.add_input(Write("b", Write("a", steps.out.join_right("pids")).out).out)
tk.register_output("out", Write("end", gate.add_alias("gate").out).out)
"""


@pytest.fixture
def setup(setup):
    (setup / "settings.py").unlink()
    setup.config(GRAPH)
    return setup


def kill_at_the_gate(setup, manager):
    """Returns the pids of the worker and its children, which live on."""
    line = eventually(lambda: next((line for line in setup.runs() if line.startswith("gate")), None))
    eventually((setup / "alias/gate/usage.run.1").exists)
    manager.kill()
    manager.wait()
    manager.stdout.close()
    return [int(pid) for pid in line.split()[1:]]


def names(setup):
    return [line.split()[0] for line in setup.runs()]


@pytest.mark.parametrize("first", ["merope", "sisyphus"])
def test_one_manager_finishes_what_the_other_left_in_the_middle_of_a_job(setup, sisyphus_checkout, first):
    cleaning = {"SIS_WAIT_PERIOD_JOB_CLEANUP": "0"}
    manager = setup.start("run", env=cleaning) if first == "merope" else setup.start_sis(sisyphus_checkout)
    if first == "merope":
        eventually(lambda: list((setup / "work").rglob("finished.tar.gz")))
    for group in set(map(os.getpgid, kill_at_the_gate(setup, manager))):
        os.killpg(group, signal.SIGKILL)
    for name in ("log.run.1", "usage.run.1"):
        os.utime(setup / "alias/gate" / name, (0, 0))  # or Sisyphus would count it as running for over a minute
    (setup / "open").touch()
    setup.sis(sisyphus_checkout) if first == "merope" else setup.merope("run")
    assert names(setup) == ["a", "b", "gate", "gate", "end"]
    assert setup.read("output/out") == "passedend"

    links = [(setup / name).lstat().st_ino for name in ("output/out", "alias/gate")]
    assert "No job had to run" in setup.merope("run")
    assert links == [(setup / name).lstat().st_ino for name in ("output/out", "alias/gate")]


def test_worker_that_sisyphus_left_running_is_waited_for(setup, sisyphus_checkout):
    kill_at_the_gate(setup, setup.start_sis(sisyphus_checkout))
    try:
        assert "is running" in setup.merope("retry", "gate", status=1)
        assert "is running" in setup.merope("worker", "gate", "run", status=1)
        manager = setup.start("run")
        await_line(manager, "gate, which Sisyphus runs as process")
    finally:
        (setup / "open").touch()
    finish(manager)
    assert names(setup) == ["a", "b", "gate", "end"]
