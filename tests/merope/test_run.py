"""`merope run` when all goes well."""

import ast
import os
import pty
import re
import subprocess

import pytest
from processes import eventually
from setups import MEROPE, finish


def test_chain_runs_once_and_leaves_sisyphus_layout(setup):
    setup.config("""
        first = Write("a").add_alias("über/it's first")
        second = Write("b", first.out, sis_tags={"tag"}).add_alias("second")
        tk.register_output("texts/a b", second.out)
        tk.register_output("length", second.out_length)
    """)
    assert re.search(r"output/length +2\n", setup.merope("run"))
    assert (setup.read("output/texts/a b"), setup.read("output/length")) == ("ab", "2\n")

    first, second = (setup / "alias/über/it's first").resolve(), (setup / "alias/second").resolve()
    assert set(os.listdir(second)) == {
        *("output", "work", "input", "engine", "job.save", "info", "finished"),
        *("submit_log.run", "log.run.1", "usage.run.1", "finished.run.1"),
    }
    assert (second / f"input/sample_jobs_{first.name}").readlink() == first
    assert (second / "info").read_text().splitlines() == [
        "TAG: tag",
        f"INPUT: {first}/output/out.txt",
        f"PARAMETER: inputs: (<Path {first}/output/out.txt>,)",
        "PARAMETER: rqmt: None",
        "PARAMETER: text: b",
        "ALIAS: second",
    ]
    numbers, request = ast.literal_eval((second / "submit_log.run").read_text())
    assert (numbers, request["cpu"], request["engine_name"]) == ([1], 1, "local")
    assert ast.literal_eval((second / "usage.run.1").read_text())["max"]["rss"] > 0
    assert "Finished output: output/length" in setup.read("log/finished.log")

    link = (setup / "output/length").lstat()
    assert "No job had to run" in setup.merope("run")
    assert setup.runs() == ["a", "b"]
    assert (setup / "output/length").lstat().st_ino == link.st_ino


def test_a_change_reruns_only_what_follows_it(setup):
    for middle in "bx":
        setup.config(f'tk.register_output("out", Write("c", Write("{middle}", Write("a").out).out).out)')
        setup.merope("run")
    assert setup.runs() == ["a", "b", "c", "x", "c"]
    assert setup.read("output/out") == "axc"


def test_nothing_behind_a_finished_job_is_rerun(setup):
    setup.config('tk.register_output("out", Write("b", Write("a").add_alias("a").out).out)')
    setup.merope("run")
    setup.merope("retry", "--fresh", "--keep_dependents", "a")
    assert "No job had to run" in setup.merope("run")


def test_array_task_shares_its_arguments_and_precedes_the_next_task(setup):
    setup.config('tk.register_output("out", TwoSteps().out.join_right("pids"))')
    setup.merope("run")
    a, b, c, d, e = setup.read("output/out").split()
    assert a == b == c != d == e


def test_update_and_callbacks_grow_the_graph(setup):
    setup.config("""
        count = Write("abc").out_length
        tk.register_output("grown", Growing(count).out)
        tk.register_callback(lambda count: tk.register_output("called", Write(count.get() * 2).out), count)
    """)
    setup.merope("run")
    assert (setup.read("output/grown"), setup.read("output/called")) == ("012!", "6")


def test_reports(setup):
    setup.config("""
        length = Write("abc").out_length
        tk.register_report("template", {"n": length * 2}, template="twice: {n}")
        tk.register_report("function", lambda: f"{length.get():03}")  # what it reads cannot be seen
        tk.register_report("plain", {"n": 1})
    """)
    assert "twice: 6" in setup.merope("run")
    assert [setup.read(f"output/{name}") for name in ("template", "function", "plain")] == [
        "twice: 6",
        "003",
        "{'n': 1}\n",
    ]


def test_links_go_under_each_prefix_of_the_creating_job(setup):
    setup.config("""
        for gs.ALIAS_AND_OUTPUT_SUBDIR in ("one", "two"):
            job = Write("a").add_alias("job")
        gs.ALIAS_AND_OUTPUT_SUBDIR = "ignored"
        tk.register_output("out", job.out)
    """)
    setup.merope("run")
    assert sorted(os.listdir(setup / "output")) == sorted(os.listdir(setup / "alias")) == ["one", "two"]


def test_an_alias_that_becomes_a_folder_leaves_the_old_job_alone(setup):
    setup.config('tk.register_output("out", Write("a").add_alias("x").out)')
    setup.merope("run")
    old = (setup / "alias/x").resolve()
    setup.config('tk.register_output("out/new", Write("b").add_alias("x/y").out)')
    setup.merope("run")
    assert not os.path.lexists(old / "y")
    assert setup.read("alias/x/y/output/out.txt") == setup.read("output/out/new") == "b"


def test_early_output_is_used_while_its_job_runs(setup):
    setup.config("""
        gate = Gate()
        tk.register_output("gate", gate.out)
        tk.register_output("opener", Script("File(gs.BASE_DIR, 'open').touch()", gate.out_early).out)
    """)
    setup.merope("run")
    assert setup.read("output/gate") == "passed"


def test_engine_keeps_within_its_cores_and_hands_out_gpus(setup):
    setup.settings(engine='LocalEngine(cpus=3, gpus=2, available_gpus="5,7")')
    setup.config("""
        code = "note('+' + os.environ['CUDA_VISIBLE_DEVICES']); time.sleep(0.5); note('-' + os.environ['CUDA_VISIBLE_DEVICES'])"
        for n in range(3):
            tk.register_output(f"gpu{n}", Script(f"{code}  # {n}", rqmt={"gpu": 1}).out)
        tk.register_output("wide", Script(code, rqmt={"cpu": 3}).out)
    """)  # noqa: E501
    setup.merope("run")
    running = set()
    for sign, device in ((line[0], line[1:]) for line in setup.runs()):
        if sign == "+":
            assert device not in running and "" not in running and (device or not running)
            running.add(device)
        else:
            running.remove(device)
    assert {line[1:] for line in setup.runs()} == {"5", "7", ""}


def test_selector_sends_mini_tasks_to_the_short_engine(setup):
    setup.settings(engine='EngineSelector({"short": LocalEngine(cpus=4), "long": LocalEngine(cpus=1)}, "long")')
    setup.config("""
        tk.register_output("mini", Script("", rqmt={"cpu": 4}, mini_task=True).out)
        tk.register_output("long", Script("", rqmt={"cpu": 4}).out)
    """)
    assert "the local engine has cpu=1" in setup.merope("run", status=1)
    assert os.listdir(setup / "output") == ["mini"]


def test_engine_keeps_within_its_memory(setup):
    setup.settings(engine="LocalEngine(cpus=3, mem=4)")
    setup.config("""
        for n in range(3):
            tk.register_output(str(n), Script(f"note('+'); time.sleep(0.3); note('-')  # {n}", rqmt={"mem": 3}).out)
    """)
    setup.merope("run")
    assert "".join(setup.runs()) == "+-+-+-"


def test_other_settings_files_and_another_command_reach_the_worker(setup):
    setup.write("first.py", 'SIS_COMMAND = ["env", "USER=other", *SIS_COMMAND]\nTASK_INPUTS_MUST_BE_AVAILABLE = False')
    setup.write("second.py", "WAIT_PERIOD_FOR_INPUTS_AVAILABLE = 0")
    code = "note((os.environ['USER'], gs.active_engine.name))"
    setup.config(f'tk.register_output("out", Script({code!r}, Write("a").out_never).out)')
    setup.merope("run", env={"SIS_GLOBAL_SETTINGS_FILE": "first.py:second.py"})
    assert setup.runs() == ["a", "('other', 'local')"]


def test_limits_hook_may_choose_the_engine(setup):
    hook = 'check_engine_limits = lambda rqmt, task: rqmt | {"engine": "wide"}'
    setup.settings(hook, engine='EngineSelector({"wide": LocalEngine(cpus=4), "long": LocalEngine()}, "long")')
    setup.config('tk.register_output("out", Script("", rqmt={"cpu": 4}).out)')
    assert "Ran 1 job" in setup.merope("run")


def test_file_left_open_in_an_attribute_is_written_out(setup):
    setup.config("""tk.register_output("out", Script("job.f = open(job.out, 'w'); job.f.write('data')").out)""")
    setup.merope("run")
    assert setup.read("output/out") == "data"


def test_task_sees_a_clean_environment_and_the_settings_hooks(setup):
    setup.settings("""
        MY_KEY = os.path.basename(__file__)
        DEFAULT_ENVIRONMENT_SET["GREETING"] = "$SECRET!"
        def file_caching(path):
            return "/cache" + path
        def worker_wrapper(job, task_name, call):
            return ["env", "USER=wrapped", *call]
    """)
    setup.config("""
        code = '''
        from sisyphus import tk
        note([os.environ.get(name) for name in ("SECRET", "GREETING", "OWN", "USER")])
        note([gs.MY_KEY, gs.NUMBER, str(job.inputs[0]), tk.running_in_worker(), os.path.basename(os.getcwd())])
        note(job.sh("echo {task[resume]}", capture_output=True).strip())
        '''
        job = Script(code, tk.Path("/dev/null", cached=True), resume="run")
        job.set_env("OWN", "$literal")
        tk.register_output("out", job.out)
    """)
    setup.merope("run", env={"SECRET": "hello", "SIS_NUMBER": "3"})
    assert setup.runs() == [
        "[None, 'hello!', '$literal', 'wrapped']",
        "['settings.py', 3, '/cache/dev/null', True, 'work']",
        "run",
    ]


def test_task_may_start_processes_by_spawning_and_by_forking(setup):
    code = """
import multiprocessing, sys
with multiprocessing.get_context("spawn").Pool(1) as pool:
    pool.map(wait_for, [os.path.join(gs.BASE_DIR, "runs")])
if (child := os.fork()) == 0:
    sys.exit(7)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
"""
    setup.config(f'tk.register_output("out", Script({code!r}).add_alias("job").out)')
    setup.merope("run", timeout=60)
    assert not (setup / "alias/job/error.run.1").exists()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("config/asr.py", "file"),
        ("./config/asr.py", "file"),
        ("config.asr.py", "file"),
        ("config.asr.named('a.b/c', 2)", "a.b/c2"),
        ("recipe/inside.py", "inside"),
        ("recipe.inside.py", "inside"),
        (None, "main"),
    ],
)
def test_config_names(setup, name, expected):
    head = "from sisyphus import tk\nfrom sample_jobs import Write\n"
    head += "def out(text): tk.register_output('out', Write(text).out)\n"
    setup.write("config/__init__.py", head + "def main(): out('main')")
    setup.write("config/asr.py", head + "def py(): out('file')\ndef named(a, b): out(f'{a}{b}')")
    setup.write("recipe/inside.py", head + "out('inside')")
    setup.merope("run", *filter(None, [name]))
    assert setup.read("output/out") == expected


def test_plain_progress_shows_what_the_job_says(setup):
    setup.config('tk.register_output("out", Gate().add_alias("red\\x1b[31m").out)')
    manager = setup.start("run")
    assert "started   red\\x1b[31m (run)" in manager.stdout.readline()
    assert "at the [bold]gate" in manager.stdout.readline()
    (setup / "open").touch()
    finish(manager)


def test_terminal_gets_a_live_table(setup):
    setup.config('tk.register_output("out", Gate().add_alias("[red]name").out)')
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    manager = subprocess.Popen([MEROPE, "run"], cwd=setup.directory, stdout=terminal, stderr=terminal, env=environment)
    shown = bytearray()

    def shows(text):
        with open(screen, "rb", buffering=0, closefd=False) as file:
            shown.extend(file.read() or b"")
        return text.encode() in shown

    eventually(lambda: shows("0 of 1 jobs done, 1 running"))
    assert shows("[red]name") and shows("at the [bold]gate")
    (setup / "open").touch()
    eventually(lambda: shows("Ran 1 job"))
    assert manager.wait() == 0
    os.close(screen)
    os.close(terminal)
