"""What Slurm does to running tasks: limits, preemption, lost nodes, and the signals that come before."""

import contextlib

import pytest
from processes import eventually
from setups import finish
from slurm_setups import slow

pytestmark = pytest.mark.xdist_group("slurm")

# Stands in for a training: it takes a while to save when it is told to stop, and longer on the second node.
TRAINER = """
import os, pathlib, signal, sys, time
def note(text):
    with open(pathlib.Path(sys.argv[1], "runs"), "a") as file:
        file.write(f"{sys.argv[2]} {text}\\n")
def save(number, _):
    signal.signal(number, signal.SIG_IGN)
    time.sleep(0.5 + 2 * int(os.environ["SLURM_PROCID"]))
    with open("saved", "a") as file:
        file.write("x")
    note(f"saved for {signal.Signals(number).name}")
    sys.exit(128 + number)
if sys.argv[2] != "deaf":
    signal.signal(signal.SIGUSR1, save)
    signal.signal(signal.SIGTERM, save)
note("began")
while not pathlib.Path(sys.argv[1], "open").exists():
    time.sleep(0.05)
"""

TRAINING = """
import os, sys, types
from jobs.returnn.process import run_runtime
from sisyphus import Job, Task, gs, tk

class Training(Job):
    def __init__(self, name, **rqmt):
        self.name, self.rqmt = name, rqmt
        self.add_alias(name)
        tk.register_output(name, self.output_path("folder", directory=True))

    def tasks(self):
        yield Task("run", resume="run", rqmt=self.rqmt)

    def progress_mark(self):
        saved = os.path.join(self.work_path(), "saved")
        return {"bytes": os.path.getsize(saved)} if os.path.exists(saved) else None

    def run(self):
        arguments = [sys.executable, "-S", os.path.join(gs.BASE_DIR, "trainer.py"), gs.BASE_DIR, self.name]
        run_runtime(types.SimpleNamespace(arguments=arguments, environment={}, takes_warning=self.name != "deaf"))
"""


@pytest.fixture
def site(site):
    site.write("trainer.py", TRAINER)
    site.write("recipe/training.py", TRAINING)
    return site


def await_runs(site, line, count=1):
    eventually(lambda: site.runs().count(line) >= count)


def causes(site, alias):
    return [ticket["cause"] for ticket in site.records(alias, "ticket")]


def test_time_limit_and_its_warning(site, slurm):
    """One test for all, since Slurm looks at the limits only every 30 seconds."""
    site.use_slurm("MAX_SUBMIT_RETRIES = 1")
    site.config("""
        from training import Training
        Training("warned", multi_node_slots=2)
        Training("late", multi_node_slots=2)
        Training("deaf")
        code = "note('plain began'); subprocess.check_call(['sh', '-c', 'until [ -e \\"$0\\" ]; do sleep 0.1; done', "
        code += "File(gs.BASE_DIR, 'open')])"
        tk.register_output("plain", Script(code).add_alias("plain").out)
        for name, rqmt in {"longer": {}, "at most": {"time": 0.05, "sbatch_args": "-p short"}}.items():
            job = Script(f"note('{name} began'); wait_for('open')", resume="run", rqmt=rqmt).add_alias(name)
            tk.register_output(name, job.out)
    """)
    manager = site.start("run")
    eventually(lambda: len(site.runs()) == 8)
    for alias in ("warned", "deaf", "plain"):  # within the lead of their warning, which is 3 minutes
        slurm.call("scontrol", "update", f"JobId={site.slurm_id(alias)}", "EndTime=now+150")
    for alias in ("late", "longer", "at most"):
        slurm.expire(site.slurm_id(alias))
    for name, count in {"warned": 4, "late": 4, "longer": 2, "at most": 2}.items():
        await_runs(site, f"{name} began", count)
    (site / "open").touch()
    printed = finish(manager)

    assert site.runs().count("warned saved for SIGUSR1") == 2
    assert sum(line.startswith("late saved") for line in site.runs()) == 2
    assert site.runs().count("deaf began") == site.runs().count("plain began") == 1
    for alias in ("warned", "late", "longer", "at most"):
        assert causes(site, alias)[0] == "its time limit"
        assert f"{alias} (run): interrupted by its time limit" in printed
        assert set(site.requests(alias, "mem")) == {1}
    assert site.records("late", "ticket")[0]["state"] == "TIMEOUT"
    assert site.requests("warned", "time") == site.requests("late", "time") == [1, 1]
    assert site.requests("longer", "time") == [1, 2]
    assert site.requests("at most", "time") == [0.05, 0.1, 0.05]  # the partition does not allow more


def test_progress_uses_up_no_retries_and_scancel_raises_nothing(site, slurm):
    site.use_slurm("MAX_SUBMIT_RETRIES = 1")
    site.config("""
        from training import Training
        Training("saving", time=0.05)
        Training("deaf", time=0.05)
    """)
    manager = site.start("run")
    for count in (1, 2, 3):
        for alias in ("saving", "deaf")[: 1 + (count < 3)]:
            await_runs(site, f"{alias} began", count)
            slurm.call("scancel", site.slurm_id(alias))
    await_runs(site, "saving began", 4)
    (site / "open").touch()
    assert "interrupted again and again by a cancellation, without making progress" in finish(manager, status=1)
    assert site.runs().count("saving saved for SIGTERM") == 3
    assert (site / "output/saving").exists()
    assert (site.requests("deaf", "time"), site.requests("deaf", "mem")) == ([0.05] * 2, [1] * 2)


def test_memory_limit(site):
    site.config("""
        code = "if not File('again').exists(): File('again').touch(); ballast = b'x' * 150_000_000; time.sleep(600)"
        rqmt = {"time": 0.05, "sbatch_args": "--mem=100M"}
        tk.register_output("o", Script(code, resume="run", rqmt=rqmt).add_alias("big").out)
    """)
    assert "big (run): interrupted by its memory limit" in site.merope("run")
    assert (site.requests("big", "mem"), site.requests("big", "time")) == ([1, 2], [0.05, 0.05])


def test_preemption_requeues_what_can_resume(site, slurm):
    site.config("""
        from training import Training
        Training("pair", multi_node_slots=2)
        tk.register_output("once", Script("note('once began'); wait_for('open')").add_alias("once").out)
    """)
    manager = site.start("run")
    eventually(lambda: len(site.runs()) == 3)
    slurm.call("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true")
    await_runs(site, "pair began", 4)
    (site / "open").touch()
    assert "The task was interrupted by preemption, and is not declared resumable" in finish(manager, status=1)
    assert (site.runs().count("pair saved for SIGTERM"), site.runs().count("once began")) == (2, 1)
    assert len(site.calls("sbatch")) == 2
    attempts = [(each["restarts"], each["ending"]) for each in site.records("pair", "attempt")]
    assert attempts == [(0, "interrupted")] * 2 + [(1, "finished")] * 2


def test_a_lost_node_is_named_and_its_worker_is_not_taken_for_dead_at_once(site, slurm):
    site.use_slurm("import merope.workdir.attempts\nmerope.workdir.attempts.LEASE_SECONDS = 6")
    site.config("""tk.register_output("o", Script("note('a'); time.sleep(600)", rqmt={"sbatch_args": "-w n2"}).out)""")
    manager = site.start("run")
    eventually(site.runs)
    slurm.call("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")
    with contextlib.suppress(AssertionError):  # it may have come back by itself
        slurm.call("scontrol", "update", "NodeName=n2", "State=RESUME")
    printed = finish(manager, status=1)
    assert "adopted" in printed.partition("interrupted by the failure of a node")[2]
    assert "The task was interrupted by the failure of a node, and is not declared resumable" in printed


@slow
def test_a_requeued_worker_lets_the_old_one_fall_silent_first(site, slurm):
    site.use_slurm("socket.gethostname = lambda name=f'node{os.getenv(\"SLURM_RESTART_COUNT\")}': name")
    site.config("""
        code = "note(time.time()); time.sleep(600 if os.environ['SLURM_RESTART_COUNT'] == '0' else 0)"
        tk.register_output("o", Script(code, resume="run").add_alias("job").out)
    """)
    manager = site.start("run")
    eventually(site.runs)
    slurm.call("scontrol", "requeue", site.slurm_id("job"))
    finish(manager)
    first, second = map(float, site.runs())
    assert second - first > 24
    assert [attempt["cause"] for attempt in site.records("job", "attempt")] == ["a requeue", None]
    assert len(site.calls("sbatch")) == 1


def test_a_worker_that_cannot_start_fails_its_job(site):
    site.use_slurm("worker_wrapper = lambda job, task_name, call: ['sh', '-c', 'echo no such image; exit 3']")
    site.config("tk.register_output('o', Write('a').out)")
    printed = site.merope("run", status=1)
    assert "The worker ended with exit status 3 before it began the task" in printed
    assert "no such image" in printed
    assert len(site.calls("sbatch")) == 1
