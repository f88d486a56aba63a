"""`merope run` when a recipe, a job or a setting is wrong: it says so, and exits with 1."""

import re
from pathlib import Path

import pytest


def test_raising_job_shows_exception_alias_and_log_while_others_finish(setup):
    setup.config("""
        broken = Script("print('so far, so good'); raise ValueError('bad lexicon')").add_alias("my job")
        tk.register_output("blocked", Write("after", broken.out).out)
        tk.register_output("fine", Write("c", Write("b", Write("a").out).out).out)
    """)
    output = setup.merope("run", status=1)
    log = re.search(r"FAILED  my job, task run\n  ValueError: bad lexicon\n  Log: (.*)\n", output)[1]
    assert re.search("so far, so good.*Traceback.*bad lexicon", Path(log).read_text(), re.DOTALL)
    assert "merope retry 'my job'" in output
    assert setup.read("output/fine") == "abc"

    assert "bad lexicon" in setup.merope("run", status=1)
    assert Path(log).read_text().count("so far, so good") == 1


def test_end_of_the_log_is_shown_as_the_settings_say(setup):
    setup.config("""tk.register_output("out", Script("print('clue'); 1 / 0").out)""")
    assert "  | clue" in setup.merope("run", status=1)
    assert setup.merope("run", status=1, env={"SIS_PRINT_ERROR_LINES": "1"}).count("  | ") == 1
    assert "  | " not in setup.merope("run", status=1, env={"SIS_PRINT_ERROR": "False"})


def test_retry_keeps_the_files_and_fresh_sets_them_aside(setup):
    code = "note(os.listdir()); File('kept').touch(); assert File(gs.BASE_DIR, 'fixed').exists()"
    setup.config(f'tk.register_output("out", Script({code!r}).add_alias("job").out)')
    setup.merope("run", status=1)
    (setup / "fixed").touch()
    setup.merope("retry", "job")
    setup.merope("run")
    assert "AssertionError" in setup.read("alias/job/log.run.1.old.01")

    assert "add --fresh" in setup.merope("retry", "Script", status=1)
    setup.merope("retry", "--fresh", "Script")
    setup.merope("run")
    assert setup.read("runs").splitlines() == ["[]", "['kept']", "[]"]
    assert len(list((setup / "work/sample_jobs").glob("Script.*.cleared.0001/work/kept"))) == 1


def test_retry_names_the_candidates(setup):
    setup.config('tk.register_output("out", Write("b", Write("a").out).out)')
    setup.merope("run")
    assert setup.merope("retry", "Write", status=1).count("sample_jobs/Write.") == 2
    assert "No job" in setup.merope("retry", "../..", status=1)


@pytest.mark.parametrize(("tries", "status"), [(2, 1), (3, 0)])
def test_tries(setup, tries, status):
    code = "note('try'); assert File(gs.BASE_DIR, 'runs').read_text().count('try') == 3"
    setup.config(f'tk.register_output("out", Script({code!r}, tries={tries}).add_alias("job").out)')
    setup.merope("run", status=status)
    assert setup.read("runs").count("try") == tries
    assert len(list((setup / "alias/job").glob("log.run.1.error.*"))) == tries - 1


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("raise SystemExit(0)", "SystemExit: 0"),
        ("import threading; threading.Thread(target=time.sleep, args=[600]).start(); 1 / 0", "ZeroDivisionError"),
        ("os._exit(3)", "exit status 3"),
        ("os._exit(0)", "was interrupted by a call of os._exit(0)"),
        ("os.kill(os.getpid(), 11)", "by the signal 11"),
        ("job.sh('false | true')", "CalledProcessError"),
    ],
)
def test_no_way_of_ending_early_is_success(setup, code, message):
    setup.config(f'tk.register_output("out", Script({"File(job.out).touch(); " + code!r}).out)')
    assert message in setup.merope("run", status=1)
    assert not setup.finished_jobs()


@pytest.mark.parametrize("use", ["job.out_never", "Write('b', job.out_never).out"])
def test_missing_output_is_the_error_of_its_job(setup, use):
    setup.config(f'job = Write("a").add_alias("lazy")\ntk.register_output("out", {use})')
    for _ in range(2):
        assert re.search(r"FAILED  lazy.*\n.*without writing .*never\.txt", setup.merope("run", status=1))
    assert setup.read("runs") == "a\n"
    assert not setup.finished_jobs()

    setup.config('tk.register_output("out", Write("a").out)')
    setup.merope("run")
    assert setup.runs() == ["a"]


def test_retry_for_a_missing_output_runs_the_whole_array(setup):
    job = "Script('note(args[0])', args='ab').add_alias('job')"
    setup.config(f'tk.register_output("out", {job}.out.copy_append(".typo"))')
    setup.merope("run", status=1)
    setup.merope("retry", "job")
    setup.merope("run", status=1)
    assert sorted(setup.runs()) == ["a", "a", "b", "b"]


def test_an_old_output_link_is_never_written_through_but_the_users_own_link_is(setup):
    setup.write("data/summary", "precious")
    setup.write("disk/kept", "")
    setup.config('tk.register_output("corpus", tk.Path("data"))')
    setup.merope("run")
    (setup / "output/mine").symlink_to(setup / "disk")
    setup.config('tk.register_report("corpus/summary", 1); tk.register_report("mine/summary", 2)')
    setup.merope("run")
    assert [setup.read(f"{name}/summary") for name in ("data", "output/corpus", "disk")] == ["precious", "1\n", "2\n"]


def test_deleted_output_of_a_finished_job(setup):
    setup.config('tk.register_output("out", Write("a").add_alias("job").out)')
    setup.merope("run")
    (setup / "alias/job/output/out.txt").unlink()
    assert re.search(r"finished, but .*out\.txt.*\n.*merope retry --fresh job", setup.merope("run", status=1))


def test_an_old_result_does_not_stand_in_for_a_failed_one(setup):
    setup.config('tk.register_output("out", Write("a").out)')
    setup.merope("run")
    old = (setup / "output/out").resolve()
    setup.config('tk.register_output("out", Script("1 / 0").out)')
    setup.merope("run", status=1)
    assert not (setup / "output/out").exists()
    assert old.exists() and str(old) in setup.read("log/finished.log")


def test_a_half_written_file_does_not_stand_in_for_the_result(setup):
    code = "File(job.out).write_text('half'); assert not File(gs.BASE_DIR, 'broken').exists()"
    setup.config(f'tk.register_output("out", Script({code!r}).add_alias("job").out)')
    setup.merope("run")
    (setup / "broken").touch()
    setup.merope("retry", "--fresh", "job")
    setup.merope("run", status=1)
    assert not (setup / "output/out").exists()


def test_users_own_file_under_output_is_kept(setup):
    setup.write("output/out", "mine")
    setup.config('tk.register_output("out", Write("a").out)')
    assert "is in the way" in setup.merope("run", status=1)
    assert setup.read("output/out") == "mine"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('tk.register_output("o", Write("a", tk.Path("corpus.txt")).out)', r"corpus\.txt, which .*Write.* needs"),
        ('tk.register_output("o", Write("a", rqmt={"gpu": 1}).out)', "asks for gpu=1, but the local engine has gpu=0"),
        ('tk.register_output("o", Write("a", rqmt={"mem": "lots"}).out)', "mem='lots' is no amount"),
        ('j = Write("a"); j.hold(); tk.register_output("o", j.out)', "on hold"),
        ('j = Write("a"); j.f = lambda: 0; tk.register_output("o", j.out)', "have to be picklable"),
        ('j = Write("a"); tk.register_output("o", j.add_input(Write("b", j.out).out))', "in a circle"),
        ('tk.register_output("o", Script("", resume="typo").out)', "names the method 'typo'"),
        ('tk.register_report("r", lambda: 1 / 0)', "report r\n  ZeroDivisionError"),
        ('Write("a").add_alias("../../x")', r'config\.py", line 3.*(\n    .*)+\nValueError: The alias name'),
        ("import no_such_module", r'config\.py", line 3.*(\n    .*)+\nModuleNotFoundError'),
        ("def broken(:", r"config\.py.*line 3(.|\n)*SyntaxError"),
        ("raise SystemExit(0)", "SystemExit: 0"),
        ("import sys; tk.register_callback(sys.exit)", "callback exit\n  SystemExit"),
        ('tk.register_report("r", 1); tk.register_output("r", Write("a").out)', "both have the name 'r'"),
        ('Write("a")', "asks for nothing"),
        ("async def py(): 1 / 0", r'config\.py", line 3.*(\n    .*)+\nZeroDivisionError'),
    ],
)
def test_mistakes_in_the_recipe(setup, config, message):
    setup.config(config)
    assert re.search(message, setup.merope("run", status=1))
    assert setup.read("runs") == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "neither config.py nor config/"),
        (["config/gone.py"], "Cannot find the config config/gone.py"),
        (["sample_jobs.gone"], "has no function gone"),
        (["/etc/other.py"], "does not name a config"),
        (["sample_jobs.note(open('x'))"], "plain Python values"),
    ],
)
def test_mistakes_in_the_command(setup, arguments, message):
    assert message in setup.merope("run", *arguments, status=1)


def test_recipe_package_hidden_by_one_of_ours(setup):
    setup.write("recipe/jobs/__init__.py", "")
    output = setup.merope("run", status=1)
    assert str(setup / "recipe/jobs") in output and re.search(r"gives /\S*/jobs,", output)


def test_worker_that_cannot_start(setup):
    setup.settings('assert "worker" not in sys.argv, "no module on this node"')
    setup.config('tk.register_output("out", Write("a").add_alias("job").out)')
    assert "AssertionError: no module on this node" in setup.merope("run", status=1)
    setup.settings()
    setup.merope("retry", "job")
    setup.merope("run")


def test_misspelt_setting_is_pointed_out_and_own_keys_are_not(setup):
    setup.settings('MAX_SUBMIT_RETRYS = 1\nRETURNN_ROOT = "x"\nWAIT_PERIOD_CACHE = 1\nengines = {}\nOUTPUT_DIR_2 = 1')
    setup.config('tk.register_output("out", Write("a").out)')
    warnings = [line for line in setup.merope("run").splitlines() if line.startswith("WARNING")]
    assert warnings == [
        "WARNING: The setting MAX_SUBMIT_RETRYS means nothing to Merope. Did you mean MAX_SUBMIT_RETRIES?"
    ]
