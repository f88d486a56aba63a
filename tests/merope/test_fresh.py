"""A job that starts anew takes with it all that was made from the files it loses."""

import shutil

import pytest
from processes import eventually
from setups import await_line, finish

from merope.workdir.uses import uses_among

DRAFT = """
from sample_jobs import *

class Draft(Job):
    '''Releases the text of the setup's file `source` at once, and fails afterwards if that is "bad".'''

    def __init__(self):
        self.out_early = self.output_path("early")
        self.out = self.output_path("out")

    def path_available(self, path):
        return super().path_available(path) or (path == self.out_early and os.path.exists(path))

    def run(self):
        text = File(gs.BASE_DIR, "source").read_text()
        File("draft").write_text(text)
        os.rename("draft", self.out_early)
        if text == "bad":
            wait_for("output/final")
            raise ValueError(text)
        File(self.out).touch()
"""

GRAPH = """
from draft import Draft
draft = Draft().add_alias("draft")
middle = Write("m", draft.out_early).add_alias("middle")
tk.register_output("draft", draft.out)
tk.register_output("final", Write("f", middle.out).add_alias("final").out)
"""


@pytest.fixture
def setup(setup):
    setup.write("recipe/draft.py", DRAFT)
    setup.write("source", "bad")
    setup.config(GRAPH)
    return setup


@pytest.fixture
def failed(setup):
    """The draft has failed after other jobs used it, and would now go well."""
    setup.merope("run", status=1)
    setup.write("source", "good")
    return setup


def set_aside(setup):
    return sorted(path.name.partition(".")[0] for path in (setup / "work").glob("*/*.cleared.*"))


@pytest.mark.parametrize("command", ["retry --fresh draft middle", "manager -r -co"])
def test_stale_jobs_are_named_set_aside_and_run_again(failed, command):
    assert "  finished  final\n" in failed.merope(*command.split())
    if command.startswith("retry"):
        failed.merope("run")
    assert failed.read("output/final") == "goodmf"
    assert set_aside(failed) == ["Draft", "Write", "Write"]
    assert {path.read_text() for path in (failed / "work").glob("*/*.cleared.*/output/out.txt")} == {"badm", "badmf"}


def test_a_removed_job_does_not_hide_those_after_it(failed):
    shutil.rmtree((failed / "alias/middle").resolve())
    assert "1 job stale, to be set aside and run again:\n  finished  final\n" in failed.merope(
        "retry", "--fresh", "draft"
    )


def test_keeping_dependents_needs_fresh(setup):
    assert "add --fresh" in setup.merope("retry", "--keep_dependents", "draft", status=1)


def test_clear_error_leaves_a_job_that_others_have_built_upon(setup):
    setup.settings("CLEAR_ERROR = True")
    assert setup.merope("run", status=1).count("merope retry --fresh draft") == 1
    assert set_aside(setup) == []


def test_nothing_is_set_aside_while_a_stale_job_runs(failed):
    failed.config(GRAPH + 'tk.register_output("gate", Script("note(1); wait_for(\'open\')", middle.out).out)')
    manager = failed.start("run")
    eventually(lambda: "1" in failed.runs())
    assert "is running, as process" in failed.merope("retry", "--fresh", "draft", status=1)
    assert "draft stays as it is" in failed.merope("manager", "-co", "-io", typed="n\n")
    assert set_aside(failed) == []
    failed.write("open", "")
    finish(manager, status=1)


def test_a_run_does_not_succeed_with_a_result_that_was_set_aside_meanwhile(failed):
    failed.config(GRAPH + 'tk.register_output("gate", Gate().out)')
    manager = failed.start("run")
    await_line(manager, "FAILED")
    failed.merope("retry", "--fresh", "draft")
    await_line(manager, "finished  draft")
    failed.write("open", "")
    assert "was set aside or removed after" in finish(manager, status=1)
    failed.merope("run")
    assert failed.read("output/final") == "goodmf"


def test_an_alias_whose_job_is_gone_is_no_part_of_another(setup):
    setup.config("for name in 'train', 'pretrain': tk.register_output(name, Write(name).add_alias(name).out)")
    setup.merope("run")
    setup.merope("retry", "--fresh", "train")
    assert "has no directory" in setup.merope("retry", "--fresh", "train", status=1)
    assert setup.read("output/pretrain")


def test_jobs_with_one_hash_in_two_modules_keep_their_own_users():
    inputs = {"old/Job.1": [], "new/Job.1": [], "a/User.2": ["/work/old/Job.1/output/text"]}
    assert list(uses_among(inputs)) == [("a/User.2", "old/Job.1", "output/text")]
