"""Jobs on a real Slurm cluster that works as it should."""

import ast
import re

import pytest
from processes import eventually
from setups import await_line, finish

pytestmark = pytest.mark.xdist_group("slurm")


def test_requests_arrays_mini_tasks_and_text_that_stays_text(site, slurm):
    site.settings(
        """
        from sisyphus.simple_linux_utility_for_resource_management_engine import *
        def worker_wrapper(job, task_name, call):
            return ["env", "ODD=$(touch x); 'a\\n b' `c`", *call]
        DEFAULT_ENVIRONMENT_KEEP.add("ODD")
        """,
        engine="""EngineSelector({"short": LocalEngine(), "long": SimpleLinuxUtilityForResourceManagementEngine(
            default_rqmt={"cpu": 1, "mem": "2G", "gpu": 0, "time": 1}, job_name_mapping=lambda name: "my $(name)"
        )}, "long")""",
    )
    site.config("""
        rqmt = {"cpu": 3, "gpu": 2, "time": 0.05, "sbatch_args": ["-p", "short", "--comment=a; b"]}
        code = "note((dict(os.environ), gs.active_engine.get_job_node_hostnames()))"
        tk.register_output("big", Script(code, rqmt=rqmt).add_alias("it's $(big)").out)
        tk.register_output("steps", TwoSteps().add_alias("steps").out)
    """)
    printed = site.merope("run", env={"TMPDIR": str(site.directory), "SLURM_MEM_PER_CPU": "1", "SLURM_NTASKS": "7"})

    environment, hosts = ast.literal_eval(*site.runs())
    node, job = environment["SLURMD_NODENAME"], site.slurm_id("it's $(big)")
    assert (hosts, environment["TMPDIR"]) == ([node], str(slurm.tmpdir(node)))
    assert environment["ODD"] == "$(touch x); 'a\n b' `c`"
    assert [environment[name] for name in ("CUDA_VISIBLE_DEVICES", "SLURM_NTASKS")] == ["0,1", "1"]
    details = slurm.call("scontrol", "show", "job", job)
    for part in ("NumCPUs=3", "MinMemoryNode=2G", "TimeLimit=00:03:00", "Partition=short", "Comment=a; b", "Requeue=0"):
        assert part in details
    assert re.search(r"JobName=my___name_\.[0-9a-f]{8}\s", details)
    assert f"it's $(big) (run): Slurm {job}" in printed

    assert sorted(re.search(r"--array=(\S+)", call)[1] for call in site.calls("sbatch")) == ["1", "1-2"]
    assert "started   steps (join)" in printed
    assert len(set(site.read("output/steps/pids").split())) == 2


def test_only_the_parts_of_an_array_that_failed_are_submitted_again(site):
    site.config("""
        code = "note(args[0]); assert args[0] in (2, 3) or File(gs.BASE_DIR, 'open').exists()"
        tk.register_output("o", Script(code, args=range(1, 6)).add_alias("array").out)
    """)
    assert "AssertionError" in site.merope("run", status=1)
    (site / "open").touch()
    site.merope("retry", "array")
    site.merope("run")
    assert [re.search(r"--array=(\S+)", call)[1] for call in site.calls("sbatch")] == ["1-5", "1,4-5"]
    assert sorted(site.runs()) == list("11234455")


def test_a_new_manager_finds_its_tasks_and_shows_where_they_are(site, slurm):
    site.config("""
        tk.register_output("gate", Gate().add_alias("gate").out)
        tk.register_output("late", Write("late", rqmt={"sbatch_args": "--hold"}).add_alias("late").out)
    """)
    first = site.start("run")
    await_line(first, "pending: JobHeldUser")
    eventually(site.runs)
    first.kill()
    assert "queue: late\nrunning: gate" in site.merope("manager", typed="n\n")
    assert "in the cluster's queue" in site.merope("retry", "--fresh", "late", status=1)

    second = site.start("run")
    assert re.search(rf"running +gate \(run\): Slurm {site.slurm_id('gate')} on n[12]", await_line(second, " on n"))
    (site / "open").touch()
    slurm.call("scontrol", "release", site.slurm_id("late"))
    finish(second)
    assert (len(site.calls("sbatch")), len(site.runs())) == (2, 2)


def test_requests_that_can_never_be_met(site, slurm):
    site.config("""
        tk.register_output("a", Script("", args=range(3), rqmt={"gpu": 9}).add_alias("refused").out)
        tk.register_output("b", Write("b", rqmt={"time": 1, "sbatch_args": "-p short"}).add_alias("stuck").out)
        tk.register_output("c", Write("c", rqmt={"sbatch_args": ["--no-such"]}).add_alias("typo").out)
        tk.register_output("d", Write("d").out)
    """)
    progress, _, summary = site.merope("run", status=1).partition("\n\n")
    assert progress.count("FAILED") == 3
    assert re.search(r"FAILED  refused\n.*Slurm says: .*Requested node configuration is not available", summary)
    assert re.search(r"FAILED  stuck\n.*for the reason Partition(TimeLimit|Config)", summary)
    assert re.search(r"FAILED  typo\n.*unrecognized option '--no-such'", summary)
    assert (len(site.calls("sbatch")), site.runs(), slurm.jobs("PENDING")) == (4, ["d"], [])


def test_cancel_ends_running_and_pending_tasks_until_they_are_retried(site, slurm):
    site.config("""
        tk.register_output("gate", Gate(resume="run").add_alias("gate").out)
        held = {} if os.path.exists("open") else {"sbatch_args": "--hold"}
        tk.register_output("late", Write("late").update_rqmt("run", held).add_alias("late").out)
    """)
    manager = site.start("run")
    eventually(site.runs)
    printed = site.merope("cancel", "gate", "late")
    assert f"Ending {site.slurm_id('gate')} in the cluster's queue" in printed
    assert slurm.jobs("PENDING,RUNNING,COMPLETING") == []
    assert finish(manager, status=1).count("The job was cancelled.\n  To let it run again: merope retry") == 2
    (site / "open").touch()
    site.merope("retry", "gate", "late")
    site.merope("run")
    assert (len(site.calls("sbatch")), len(site.runs())) == (4, 3)


def test_a_hold_in_the_middle_of_an_array_loses_no_worker(site, slurm):
    site.config("""
        code = "note(args[0]); wait_for('open')"
        tk.register_output("o", Script(code, args=[1, 2], resume="run").add_alias("array").out)
    """)
    manager = site.start("run")
    eventually(lambda: len(site.runs()) == 2)
    (site / "alias/array/hold").touch()
    slurm.call("scancel", site.slurm_id("array"))
    await_line(manager, "The job is on hold")
    (site / "alias/array/hold").unlink()
    eventually(lambda: len(site.runs()) == 3)
    (site / "open").touch()
    finish(manager)
    assert sorted(site.runs()) == list("122")


def test_a_gateway_gets_the_commands_quoted(site):
    # Stands in for ssh, which hands its last word to a shell elsewhere.
    site.wrap("ssh", '[[ ${*:1:4} == "-x -o BatchMode=yes login" ]] && cd / && echo Welcome && TMPDIR=/ sh -c "$5"')
    site.use_slurm(gateway="login")
    site.config("""tk.register_output("o", Write("a", rqmt={"sbatch_args": ["--comment=it's; $x"]}).out)""")
    site.merope("run")
    assert "--comment=it's; $x" in site.calls("sbatch")[0]
    assert len(site.calls("ssh")) == len(site.calls("sbatch")) + len(site.calls("squeue"))


def test_a_task_on_two_nodes_succeeds_only_if_both_do(site, slurm):
    site.config("""
        def on_two_nodes(name, first, second):
            code = f"if os.environ['SLURM_PROCID'] == '0':\\n {first}\\nelse:\\n {second}"
            tk.register_output(name, Script(code, rqmt={"multi_node_slots": 2}).add_alias(name).out)

        names = "SLURM_PROCID SLURM_NTASKS SLURM_RESTART_COUNT SLURMD_NODENAME TMPDIR".split()
        tell = f"note([*map(os.getenv, {names}), gs.active_engine.get_job_node_hostnames()]); print('said')"
        on_two_nodes("good", tell, f"time.sleep(1); {tell}")
        on_two_nodes("late", "pass", "time.sleep(1); 1 / 0")
        on_two_nodes("second", "time.sleep(600)", "raise KeyError('second')")
        on_two_nodes("first", "raise KeyError('first')", "time.sleep(600)")
        on_two_nodes("killed", "pass", "time.sleep(1); os.kill(os.getpid(), 9)")
    """)
    summary = site.merope("run", status=1).partition("\n\n")[2]
    assert [ast.literal_eval(line) for line in sorted(site.runs())] == [
        [str(number), "2", "0", node, str(slurm.tmpdir(node)), ["n1", "n2"]] for number, node in enumerate(("n1", "n2"))
    ]
    assert [site.read(f"alias/good/{log}").count("said") for log in ("log.run.1", "log.run.1.1")] == [1, 1]
    assert [path.name for path in (site / "output").iterdir()] == ["good"]
    for problem in (
        "late, task run\n  On node 1: ZeroDivisionError",
        "second, task run\n  On node 1: KeyError: 'second'",
        "first, task run\n  KeyError: 'first'",
        "killed, task run\n  The task was interrupted by",
    ):
        assert problem in summary
    eventually(lambda: not slurm.jobs(), seconds=60)
