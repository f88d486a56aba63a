"""`merope check` as a command: which jobs it tries, in what surroundings, and what it leaves behind."""

import json
import shutil
import signal
import textwrap

import pytest
from processes import eventually, is_alive
from setups import REPOSITORY, finish

TRIED = """
import os, subprocess, sys, tempfile, time
from sisyphus import Job, gs, tk

class Plain(Job):
    def __init__(self, code="", needs=None):
        self.code, self.needs = code, needs
        self.out = self.output_path("out")

    def run(self):
        open(self.out, "w").close()

class Tried(Plain):
    def preflight(self, folder):
        notes = []
        exec(self.code)
        yield from notes

class Growing(Plain):
    def update(self):
        self.add_input(Tried(self.code).add_alias(f"added by {self.code}").out)

def want(name, job):
    tk.register_output(name, job.add_alias(name).out)
"""

# Leaves a child in a session of its own, and a temporary file.
STUCK = """
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
tempfile.mkstemp()
print("last words")
open(gs.BASE_DIR + "/pids", "w").write(f"{os.getpid()} {child.pid} ")
time.sleep(600)
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def declare(setup, temporary):
    setup.write("recipe/tried.py", TRIED)
    return lambda body: setup.write("config.py", "from tried import *\n" + textwrap.dedent(body))


def as_json(setup, *arguments, status=0, **options):
    content = json.loads(setup.merope("check", "--json", *arguments, status=status, **options))
    return content | {"jobs": {job["name"]: job for job in content["jobs"]}}


def stuck_pids(setup):
    eventually(lambda: (setup / "pids").exists() and setup.read("pids").endswith(" "))
    return [int(pid) for pid in setup.read("pids").split()]


def test_verdicts_and_notes(setup, declare):
    declare("""
        want("good\\x1b[2J", Tried("notes.append('No [b]data[/b].')"))
        want("bad", Tried("print('so far'); 1 / 0", Plain().out))
        want("quits", Tried("os._exit(0)"))
    """)
    output = setup.merope("check", status=1)
    assert "ok      good\\x1b[2J\n        - No [b]data[/b].\n" in output
    assert "FAILED  bad\n        ZeroDivisionError: division by zero\n" in output
    assert "tried.py, line 16, in preflight\n            exec(self.code)\n" in output
    assert "| so far" in output
    assert "FAILED  quits\n        Its process ended with status 0" in output
    assert "Not checked, as their classes offer no check: 1 Plain." in output
    assert output.endswith("1 ok, 2 failed.\n")


def test_finished_jobs_and_what_only_they_need_are_skipped(setup, declare):
    declare("want('done', Tried('1 / 0', Tried('2 / 0').add_alias('behind').out))")
    setup.merope("run")
    shutil.rmtree((setup / "alias/behind").resolve())
    assert setup.merope("check") == "No job was checked: none is unfinished.\n"


def test_an_input_that_nobody_makes_fails_any_job(setup, declare):
    declare("""
        want("lost", Plain(needs=tk.Path("corpus.txt")))
        want("by name", Tried(needs=tk.Path(Plain().out.get_path())))
        want("maker", Plain())
    """)
    jobs = as_json(setup, status=1)["jobs"]
    assert {name: job["verdict"] for name, job in jobs.items()} == {"lost": "failed", "by name": "ok"}
    assert "corpus.txt, which lost needs, does not exist" in jobs["lost"]["error"]


def test_an_output_that_nobody_makes_fails(setup, declare):
    declare("want('done', Plain())")
    setup.merope("run")
    declare("""
        tk.register_output("more", Plain().output_path("more"))
        tk.register_output("corpus", tk.Path("corpus.txt"))
    """)
    found = as_json(setup, status=1)["jobs"]
    assert "The job is finished, but" in found["output more"]["error"]
    assert "corpus.txt, which output corpus needs, does not exist" in found["output corpus"]["error"]
    assert "Checked 2 targets" in setup.merope("check", status=1)


def test_an_outdated_job_fails_even_behind_a_finished_one(setup, declare):
    declare("""
        class Short(Plain):
            def outdated_because(self):
                return os.environ.get("REASON")

        short = Short().add_alias("short")
        want("behind", Plain(needs=short.out))
        if "REASON" in os.environ:
            tk.register_output("later", Plain("2", short.output_path("later")).out)
    """)
    setup.merope("run")
    assert not as_json(setup)["jobs"]
    found = as_json(setup, status=1, env={"REASON": "It stopped early."})["jobs"]
    assert list(found) == ["short"]
    assert found["short"]["error"].startswith("It stopped early.")
    assert "merope continue short" in found["short"]["error"]


def test_a_graph_that_may_grow(setup, declare):
    declare("""
        async def py():
            want("ready", Growing("1"))
            want("waiting", Growing("2", Plain().out))
            await tk.async_run(Plain().out)
    """)
    found = as_json(setup)
    assert list(found["jobs"]) == ["added by 1"]
    assert any(end.startswith("waiting may add jobs in update()") for end in found["open_ends"])
    assert any("async config config.py" in end for end in found["open_ends"])


def test_jobs_are_tried_side_by_side(setup, declare):
    declare("""
        meet = "open(gs.BASE_DIR + '/{}', 'w')\\nwhile not os.path.exists(gs.BASE_DIR + '/{}'): time.sleep(0.01)"
        want("a", Tried(meet.format("a", "b")))
        want("b", Tried(meet.format("b", "a")))
    """)
    assert setup.merope("check", "--parallel", "2", "--time-limit", "60").endswith("2 ok.\n")
    assert "must be above 0" in setup.merope("check", "--parallel", "0", status=1)


def test_the_time_limit(setup, declare, temporary):
    declare(f"want('stuck', Tried({STUCK!r}))")
    assert "raise --time-limit.\n        | last words" in setup.merope("check", "--time-limit", "2", status=1)
    eventually(lambda: not any(map(is_alive, stuck_pids(setup))))
    assert not list(temporary.iterdir())


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_signal_leaves_nothing(setup, declare, temporary, number, status):
    declare(f"want('stuck', Tried({STUCK!r}))")
    process = setup.start("check")
    pids = stuck_pids(setup)
    process.send_signal(number)
    finish(process, status)
    eventually(lambda: not any(map(is_alive, pids)))
    assert not list(temporary.iterdir())


def test_a_training_runs_as_in_a_worker_and_leaves_no_trace(setup, temporary):
    for name in ("checked_jobs.py", "checked_model.py"):
        shutil.copy(REPOSITORY / "tests/support" / name, setup / "recipe")
    setup.settings("DELAYED_CHECK_FOR_WORKER = True")
    setup.config("""
        from checked_jobs import *

        job = training(job={"device": "gpu"}, epilog='''
        import os, sys, tempfile
        assert device == "cpu" and os.environ["CUDA_VISIBLE_DEVICES"] == ""
        assert os.environ["OF_THE_JOB"] == "yes" and "OF_THE_SHELL" not in os.environ
        assert not {"merope.job", "sisyphus", "checked_jobs"} & set(sys.modules)
        open("litter", "w"), tempfile.mkstemp()
        ''')
        job.set_env("OF_THE_JOB", "yes")
        tk.register_output("good", job.add_alias("good").out_learning_rates)
        job = training(get_model=bound("Model", expects=32))
        tk.register_output("bad", job.add_alias("bad").out_learning_rates)
    """)
    before = sorted(setup.directory.rglob("*"))
    found = as_json(setup, status=1, env={"OF_THE_SHELL": "yes", "CUDA_VISIBLE_DEVICES": "0"})
    assert found["jobs"]["good"]["verdict"] == "ok", found
    assert found["jobs"]["bad"]["error"].startswith("RuntimeError: mat1 and mat2")
    assert found["not_checked"] == {"Prepare": 1}
    assert sorted(setup.directory.rglob("*")) == before
    assert not list(temporary.iterdir())
