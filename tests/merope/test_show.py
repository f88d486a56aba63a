"""`merope show` and `merope logs`."""

import json
import tarfile
import zlib

from processes import eventually
from setups import await_line, finish

from merope.insight.logs import log_sizes
from merope.workdir.layout import ARCHIVE, JobDirectory

FLAKY = """
    code = "print('Restarting the trainer. Cause: SIGKILL'); print('\\x1b]0;title'); open(gs.BASE_DIR + '/fixed')"
    words = Write("four").add_alias("words")
    tk.register_output("x", Script(code, words.out).add_alias("flaky").out)
"""


def test_attempts_have_their_restarts_and_causes_also_after_the_clean_up(setup):
    setup.config(FLAKY)
    assert "flaky  (waiting)" in setup.merope("show", "flaky")
    setup.merope("run", status=1)
    assert "FileNotFoundError" in setup.merope("logs", "flak", "-n", "5")
    (setup / "fixed").touch()
    setup.merope("retry", "flaky")
    setup.merope("run")
    setup.merope("shortcut", "clean_jobs")
    assert not (setup / "alias/flaky/log.run.1").exists()

    job = json.loads(setup.merope("show", "flaky", "--json"))
    assert [(run["ending"], run["restarts"]) for run in job["attempts"]] == [
        ("failed", ["SIGKILL"]),
        ("finished", ["SIGKILL"]),
    ]
    assert job["attempts"][0]["cause"].startswith("FileNotFoundError")
    assert [(each["job_name"], each["path"]) for each in job["inputs"]] == [("words", "out.txt")]
    text = setup.merope("show", "words")
    for part in ('text = "four"', "length     4", "never.txt  not there", "config.py:", "Python 3."):
        assert part in text
    log = setup.merope("logs", "flaky")
    assert "\\x1b]0;title" in log
    assert "FileNotFoundError" not in log
    assert (
        "FileNotFoundError" in json.loads(setup.merope("logs", "flaky", "--task", "log.run.1.old.01", "--json"))["text"]
    )
    assert "It has: " in setup.merope("logs", "flaky", "--task", "../info", status=1)


def test_a_broken_recipe_hides_nothing(setup):
    setup.config('tk.register_output("x", Write("four").add_alias("words").out)')
    setup.merope("run")
    setup.config("1 / 0")
    text = setup.merope("show", "words")
    assert "ZeroDivisionError" in text
    assert "words  (finished, not in the graph)" in text
    assert 'text = "four"' in text


def test_a_directory_that_was_set_aside_is_shown_as_itself(setup):
    setup.config('tk.register_output("x", Write("four").add_alias("words").out)')
    setup.merope("run")
    old = f"{(setup / 'alias/words').resolve()}.cleared.0001"
    setup.merope("retry", "--fresh", "words")
    setup.write(f"{old}/usage.run.1", "{'used_time': None}")
    assert "words  (finished, not in the graph)" in setup.merope("show", old)


def test_a_damaged_archive_leaves_the_other_logs(tmp_path):
    (tmp_path / "log.run.2").write_text("whole")
    member, packer = tarfile.TarInfo("log.run.1"), zlib.compressobj(wbits=31)
    member.size = 200_000
    start = packer.compress(member.tobuf() + bytes(100_000)) + packer.flush(zlib.Z_FULL_FLUSH)
    (tmp_path / ARCHIVE).write_bytes(start + b"\xff" * 100)
    assert log_sizes(JobDirectory(str(tmp_path.parent), tmp_path.name)) == {"log.run.2": 5}


def test_a_log_is_followed_to_the_end_of_the_job(setup):
    setup.config("""
        code = "print('first', flush=True); wait_for('open'); print('läst')"
        tk.register_output("x", Script(code).add_alias("talk").out)
    """)
    manager = setup.start("run")
    eventually((setup / "alias/talk/job.save").exists)
    follower = setup.start("logs", "talk", "-f")
    await_line(follower, "first")
    (setup / "open").touch()
    rest = follower.stdout.read()
    assert rest.count("läst\n") == 1
    assert "first" not in rest
    finish(follower)
    finish(manager)
