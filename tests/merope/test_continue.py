"""Finished jobs that a recipe asks more of: what a run then refuses, and `merope continue`."""

import os
import shutil

import pytest
from processes import eventually
from setups import Setup, finish

COUNTING = """
from sample_jobs import *

class Count(Job):
    '''Writes a file for each number up to `limit`, which is not hashed, and then the total.'''

    def __init__(self, limit):
        self.limit = limit
        self.out = {number: self.output_path(str(number)) for number in range(1, limit + 1)}
        self.out_total = self.output_path("total")

    @classmethod
    def hash(cls, parsed_args):
        return super().hash({})

    def run(self):
        for number, path in self.out.items():
            if not os.path.exists(path):
                note(f"count {number}")
                File(path).write_text(str(number))
        with open("notes", "a") as file:
            file.write(f"to {self.limit};")
        File(self.out_total).write_text(f"{self.limit}\\n")

    def outdated_because(self):
        total = int(File(self.out_total).read_text())
        return None if total == self.limit else f"It got to {total}, not {self.limit}."

    def files_to_resume_from(self):
        written = [f"output/{number}" for number, path in self.out.items() if os.path.exists(path)]
        return {name: name for name in ["work/notes", *written]}
"""

GRAPH = """
from counting import Count
count = Count({limit}).add_alias("my count")
total = Write("t", count.out_total).add_alias("total")
tk.register_output("early", Write("e", count.out[1]).add_alias("early").out)
tk.register_output("final", (final := Write("f", total.out).add_alias("final")).out)
tk.register_report("report", {{"length": final.out_length}})
"""


def ask_for(setup, limit, more=""):
    setup.write("recipe/counting.py", COUNTING)
    setup.config(GRAPH.format(limit=limit) + more)
    (setup / "runs").write_text("")


@pytest.fixture
def raised(setup):
    ask_for(setup, 2)
    setup.merope("run")
    ask_for(setup, 3)
    return setup


def set_aside(setup):
    return sorted(path.name.partition(".")[0] for path in (setup / "work").glob("*/*.cleared.0*"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_uses_no_stale_result_until_the_change_is_taken_back(raised):
    new_jobs = """
for name, path in [("on stale", final.out), ("on lasting", count.out[2]), ("on absent", count.out[3])]:
    tk.register_output(name, Write(name, path).out)
"""
    ask_for(raised, 3, new_jobs)
    output = raised.merope("run", status=1)
    assert "It got to 2, not 3." in output and "merope continue 'my count' config.py" in output
    assert "Stopped with 1 problem" in output
    assert raised.runs() == ["on lasting"]
    assert sorted(os.listdir(raised / "output")) == ["early", "on lasting", "report"]
    assert "not ready" in raised.read("output/report")
    assert "outdated: my count: It got to 2" in raised.merope("manager", typed="n\n")

    ask_for(raised, 2)
    assert "No job had to run" in raised.merope("run")
    assert raised.read("output/final") == "2\ntf"


def test_continue_names_the_stale_jobs_asks_and_keeps_all_files(raised):
    before = contents(raised / "work")
    for answer in ("", "n\n"):
        output = raised.merope("continue", "my count", typed=answer, status=1)
        assert "2 jobs stale, to be set aside and run again:\n  finished  total\n  finished  final\n" in output
    assert contents(raised / "work") == before

    raised.merope("continue", "my count", typed="y\n")
    assert set_aside(raised) == ["Count", "Write", "Write"]
    assert set(before.values()) <= set(contents(raised / "work").values())
    assert "is not finished" in raised.merope("continue", "my count")
    raised.merope("run")
    assert raised.runs() == ["count 3", "t", "f"]
    assert raised.read("output/final") == "3\ntf"
    assert "has all that the recipe asks" in raised.merope("continue", "my count", status=1)


def test_jobs_of_other_setups_are_found_also_when_archived_or_failed(setup, tmp_path):
    ask_for(setup, 2)
    setup.merope("run")
    other = Setup(tmp_path / "other")
    shutil.copytree(setup / "recipe", other / "recipe")
    (other / "work").symlink_to(setup / "work")
    other.settings()
    more = """
tk.register_output("lasting", Write("l", count.out[2]).out)
tk.register_output("failed", Script("1 / 0", Write("o", final.out).out).out)
tk.register_output("by name", Gate(tk.Path("output/final")).out)
"""
    ask_for(other, 2)
    other.merope("run")
    ask_for(other, 2, more)
    other.write("open", "")
    other.merope("run", status=1)
    setup.settings("JOB_CLEANUP_KEEP_INPUT = False")
    other.settings("JOB_CLEANUP_KEEP_INPUT = False")
    other.merope("shortcut", "clean_jobs")

    ask_for(setup, 3)
    output = setup.merope("continue", "my count", "--yes")
    assert output.count("(not in this config)") == 3 and "begun     sample_jobs/Script." in output
    assert set_aside(setup) == ["Count", "Gate", "Script", "Write", "Write", "Write"]
    assert "does not make" in setup.merope("continue", next((setup / "work").glob("*/Gate.*0001")), status=1)


def test_nothing_changes_while_a_stale_job_runs(setup):
    gate = 'tk.register_output("gate", Script("note(1); wait_for(\'open\')", total.out).out)'
    ask_for(setup, 2, gate)
    manager = setup.start("run")
    eventually(lambda: "1" in setup.runs())
    ask_for(setup, 3)
    assert "is running, as process" in setup.merope("continue", "my count", "-y", status=1)
    assert set_aside(setup) == []
    setup.write("open", "")
    finish(manager)


def test_an_imported_job_is_continued_in_this_work_directory(raised, tmp_path):
    mine = Setup(tmp_path / "mine")
    shutil.copytree(raised / "recipe", mine / "recipe")
    mine.settings()
    ask_for(mine, 3, f"tk.import_work_directory({str(raised / 'work')!r}, 'symlink')")
    theirs = contents(raised / "work")
    mine.merope("run", status=1)
    mine.merope("continue", "my count", "-y")
    mine.merope("run")
    assert (mine.runs(), mine.read("output/final")) == (["count 3", "t", "f"], "3\ntf")
    assert mine.read("alias/my count/work/notes") == "to 2;to 3;"
    assert contents(raised / "work") == theirs


KILL_AT_RENAME = """
import os, sys
if "continue" in sys.argv:
    left, rename = [{count}], os.rename
    def counted_rename(*names):
        left[0] -= 1
        return rename(*names) if left[0] else os._exit(9)
    os.rename = counted_rename
"""


@pytest.mark.parametrize("count", [3, 5, 8, 9])  # each of the three directories takes three
def test_a_kill_half_way_loses_nothing_and_passes_nothing_stale(raised, count):
    raised.settings(KILL_AT_RENAME.format(count=count))
    raised.merope("continue", "my count", "-y", status=9)
    raised.settings()
    if count < 9:
        assert "It got to 2" in raised.merope("run", status=1)
        raised.merope("continue", "my count", "-y")
    raised.merope("run")
    assert (raised.runs(), raised.read("output/final")) == (["count 3", "t", "f"], "3\ntf")


def test_a_job_that_cannot_tell_is_a_problem_and_its_results_are_not_used(raised):
    (raised / "alias/my count/output/total").write_text("(")
    assert "ValueError: invalid literal" in raised.merope("run", status=1)
    assert os.listdir(raised / "output") == ["report"]


def test_progress_that_drops_as_more_is_asked_does_not_use_up_the_retries(setup):
    recipe = """
        from sample_jobs import *
        class Slow(Script):
            def completed_fraction(self):
                steps = File(gs.BASE_DIR, "runs").read_text().count("step")
                return steps / (10 if steps < 6 else 100)
    """
    setup.write("recipe/slow.py", recipe)
    code = "note('step'); job.completed_fraction() == 0.07 or os.kill(os.getpid(), 9)"
    setup.config(f'from slow import Slow\ntk.register_output("out", Slow({code!r}, resume="run").out)')
    setup.merope("run")
    assert len(setup.runs()) == 7
