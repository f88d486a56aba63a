"""What is recorded about jobs, and the warnings where a job no longer does what its id says."""

import json
import subprocess

import pytest
from sample_jobs import Write

from merope.provenance.source import Sources
from sisyphus import Job, tk


def records(setup, pattern):
    return [json.loads(path.read_text()) for path in sorted((setup / "work/.merope").rglob(pattern))]


def git(setup, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.check_output(command, cwd=setup.directory, text=True).strip()


def test_job_record(setup):
    setup.write(
        "config/asr.py",
        """\
        from sisyphus import tk
        from sample_jobs import *
        def shared():
            with tk.block("features"):
                return Write({"lr": 0.1, "step": note, "sizes": (1, 2)}, tk.Path("runs")).add_alias("job")
        def one():
            tk.register_output("one", shared().out)
        def two():
            tk.register_output("two", shared().out)
        def three():
            tk.register_output("three", tk.Path("runs"))
        """,
    )
    setup.merope("run", "config/asr.one", "config.asr.two", "config.asr.three")
    (record,) = records(setup, "job.json")
    assert (record["version"], record["aliases"], record["blocks"]) == (1, ["job"], ["features"])
    assert record["configs"] == ["config.asr.one", "config.asr.two"]
    assert [(call["line"], call["function"]) for call in record["made_at"][:2]] == [(5, "shared"), (7, "one")]
    assert record["hashed"] == {
        "inputs": {"$type": "tuple", "$items": [{"$type": "Path", "creator": None, "path": "runs"}]},
        "rqmt": None,
        "text": {
            "lr": 0.1,
            "sizes": {"$type": "tuple", "$items": [1, 2]},
            "step": {"$type": "function", "$name": "sample_jobs.note"},
        },
    }
    names = {"Write", "Write.__init__", "Write.tasks", "Write.run", "note"}
    assert record["source"].keys() == {f"sample_jobs:{name}" for name in names}


def test_config_record_lists_finished_jobs_too_and_forgets_only_after_a_whole_run(setup):
    def jobs_after(config, status=0):
        setup.config(config)
        setup.merope("run", status=status)
        (record,) = records(setup, "configs/*.json")
        assert (record["version"], record["config"], record["setup"]) == (1, "config.py", str(setup.directory))
        return set(record["jobs"])

    assert jobs_after('tk.register_output("o", Write("b", Write("a").out).out)') == setup.finished_jobs()
    assert len(jobs_after('tk.register_output("o", Script("1 / 0").out)', status=1)) == 3
    assert jobs_after('tk.register_output("o", Write("a").out)') == {Write("a").job_id()}


def test_each_attempt_has_its_software_times_and_peak_memory(setup):
    code = "held = b'x' * 200_000_000; del held; assert File('first').exists() or File('first').touch()"
    setup.config(f'tk.register_output("out", Script({code!r}, tries=2).out)')
    git(setup, "init", "-q")
    git(setup, "add", "recipe", "config.py")
    git(setup, "commit", "-qm", "Start")
    setup.merope("run")
    first, second = records(setup, "attempt.*")
    assert (first["ending"], second["ending"]) == ("failed", "finished")
    assert first["started"] < first["ended"] < second["started"] and 0.18 < first["peak_memory_gb"] < 0.4
    assert first["software"]["git"] == {
        str(setup.directory): {"commit": git(setup, "rev-parse", "HEAD"), "dirty": False}
    }
    assert first["software"]["packages"]["pytest"] == pytest.__version__

    setup.config('tk.register_output("out", Write("a").out)')
    setup.merope("run")
    assert records(setup, "Write.*/attempt.*")[0]["software"]["git"][str(setup.directory)]["dirty"]


@pytest.mark.parametrize(
    ("source", "is_same"),
    [
        ("import os\n\n# why\ndef step(\n    a, b\n):  # how\n\n  return f'{a} {b}'\ndef other(): pass", True),
        ("def step(a, b):\n    return f'{a}  {b}'", False),
        ("@staticmethod\ndef step(a, b):\n    return f'{a} {b}'", False),
    ],
)
def test_fingerprint_follows_the_code_and_not_its_layout(tmp_path, monkeypatch, source, is_same):
    (tmp_path / "before.py").write_text("def step(a, b):\n    return f'{a} {b}'\n")
    (tmp_path / "after.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    before, after = (Sources().find(module, "step").fingerprint for module in ("before", "after"))
    assert (before == after) == is_same


def test_changed_input_and_changed_hashed_attribute_are_warned_of(setup):
    setup.config("""
        first = Write(["a"]).add_alias("first")
        first.text.append("b")
        tk.register_output("out", Script("File(job.inputs[0]).write_text('!')", first.out).add_alias("vandal").out)
        usual = Script("", Gate().out_early)
        usual.code = "File(job.inputs[0]).write_text('released early, so it may change'); File(gs.BASE_DIR, 'open').touch()"
        tk.register_output("usual", usual.add_alias("usual").out)
    """)  # noqa: E501
    warnings = sorted(line for line in setup.merope("run").splitlines() if line.startswith("WARNING"))
    assert len(warnings) == 3
    assert "attribute code of usual" in warnings[0]
    assert (
        "attribute text of first was changed after the job was made at" in warnings[1] and "config.py:4" in warnings[1]
    )
    assert "out.txt changed while vandal ran" in warnings[2]


class Training(Job):
    def __init__(self, config, num_epochs=1):
        config["seen"] = True
        self.rqmt = {"time": 1}

    @classmethod
    def hash(cls, parsed_args):
        return super().hash({"lr": parsed_args["config"]["lr"]})


@pytest.mark.parametrize(
    ("make", "first", "second", "difference"),
    [
        (lambda epochs: Training({"lr": 1}, epochs), 5, 8, "num_epochs: 5 and 8"),
        (lambda files: Training({"lr": 1, "files": files}), ["a"], ["b"], "config['files'][0]: 'a' and 'b'"),
        (lambda name: Write(tk.Path(name, hash_overwrite="x")), "/a", "/b", "text: <Path /a> and <Path /b>"),
    ],
)
def test_same_id_with_other_arguments_gets_one_warning_with_both_places(caplog, make, first, second, difference):
    job = make(first)
    assert make(first) is job and not caplog.messages
    assert make(second) is job is make(second)
    (message,) = caplog.messages
    assert difference in message
    line = test_same_id_with_other_arguments_gets_one_warning_with_both_places.__code__.co_firstlineno
    assert f"{__file__}:{line + 9} and again at {__file__}:{line + 11}," in message


def test_helper_job_that_jobs_share_gets_no_warning(caplog):
    class Search(Job):
        def __init__(self, epochs):
            self.helper = Training({"lr": 1}, epochs)

    assert Search(1).helper is Search(2).helper and not caplog.messages
