"""A real Slurm behind commands that fail, hang and leave things out. Each task must still run exactly once."""

import random
import subprocess
import time

import pytest
from processes import eventually
from setups import await_line, finish
from slurm_setups import slow

pytestmark = pytest.mark.xdist_group("slurm")

TIMED_OUT = 'echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation" >&2; exit 1'
UNREACHABLE = 'echo "slurm_load_jobs error: Unable to contact slurm controller (connect failure)" >&2; exit 1'


def await_listings(site, count):
    wanted = len(site.calls("squeue")) + count
    eventually(lambda: len(site.calls("squeue")) >= wanted)


def test_sbatch_that_says_too_little_or_too_much(site):
    site.use_slurm(command_seconds=3)
    site.wrap(
        "sbatch",
        f"""
        case $call in
        1) real "$@" >/dev/null; sleep 600;;
        2) echo "sbatch: error: invalid account, so the default is used" >&2; real "$@";;
        3) real "$@" >/dev/null; {TIMED_OUT};;
        4) echo Maintenance on Monday; real "$@"; exit 1;;
        5) {TIMED_OUT};;
        *) real "$@";;
        esac
        """,
    )
    site.config("for n in range(5): tk.register_output(str(n), Write(n).out)")
    assert "sbatch did not end within 3 s" in site.merope("run")
    assert sorted(site.runs()) == list("01234")
    assert len(site.calls("sbatch")) == 6


def test_a_copy_that_arrives_after_it_was_given_up_does_not_run(site, slurm):
    site.wrap(
        "sbatch",
        f"""
        [[ $call == 1 ]] || {{ real "$@"; exit; }}
        cat >script
        (until [[ -s runs ]]; do sleep 0.1; done; real "$@" script) >/dev/null 2>&1 &
        {TIMED_OUT}
        """,
    )
    site.config("""tk.register_output("o", Script("note('a'); wait_for('go')").add_alias("job").out)""")
    manager = site.start("run")
    eventually(lambda: site.runs() and "Another worker has taken this task" in site.read("alias/job/engine/run.1.log"))
    (site / "go").touch()
    finish(manager)
    assert site.runs() == ["a"]


@pytest.mark.parametrize("restart", [False, pytest.param(True, marks=slow)])
def test_nothing_is_submitted_again_while_the_queue_cannot_be_seen(site, slurm, restart):
    site.use_slurm(command_seconds=2)
    site.config("""
        for n in range(3):
            tk.register_output(str(n), Script(f"note({n})", resume="run", rqmt={"sbatch_args": "--hold"}).out)
    """)
    manager = site.start("run")
    await_line(manager, "JobHeldUser")
    for fault, listings in ((UNREACHABLE, 4), ("sleep 600", 2), ('real "$@" | head -c 60', 4), ("echo '\xff|?'", 4)):
        site.wrap("squeue", fault)
        await_listings(site, listings)
    site.wrap("squeue")
    if restart:
        slurm.stop_controller()
        try:
            await_listings(site, 2)
        finally:
            slurm.start_controller()
    slurm.call("scontrol", "release", ",".join(slurm.jobs("PENDING")))
    assert "Slurm does not answer" in finish(manager)
    assert (sorted(site.runs()), len(site.calls("sbatch"))) == (list("012"), 3)


def test_a_run_gives_up_on_a_slurm_that_never_answers_and_the_next_one_goes_on(site, slurm):
    site.use_slurm(outage_seconds=1)
    site.wrap("squeue", UNREACHABLE)
    site.config("""tk.register_output("o", Write("a", rqmt={"sbatch_args": "--hold"}).add_alias("a").out)""")
    assert "Slurm has not answered for 1 s: slurm_load_jobs error" in site.merope("run", status=1)
    site.wrap("squeue")
    slurm.call("scontrol", "release", site.slurm_id("a"))
    site.merope("run")
    assert (site.runs(), len(site.calls("sbatch"))) == (["a"], 1)


def test_sbatch_that_never_works_is_not_tried_for_ever(site):
    site.use_slurm(poll_seconds=0)
    site.wrap("sbatch", "echo Segmentation fault >&2; exit 139")
    site.config("tk.register_output('o', Write('a').out)")
    assert "did not take the task run in 10 tries. The last time: Segmentation fault" in site.merope("run", status=1)


def test_a_full_queue_is_waited_for_and_arrays_are_split_to_fit(site):
    site.wrap(
        "sbatch",
        """
        if [[ $* == *--array=1-4* || $call == [34] ]]; then
            echo "sbatch: error: AssocMaxSubmitJobLimit" >&2
            echo "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy" >&2
            exit 1
        fi
        real "$@"
        """,
    )
    site.config("tk.register_output('o', Script('note(args[0])', args=range(4)).add_alias('array').out)")
    assert "Slurm takes no more of your jobs for now" in site.merope("run")
    assert (sorted(site.runs()), len(site.records("array", "ticket"))) == (list("0123"), 4)


def test_the_cause_is_found_when_slurm_has_forgotten_the_job(site, slurm):
    site.config("""
        code = "if not File('again').exists(): File('again').touch(); note(1); wait_for('open'); b = b'x' * 10**8 * 2"
        job = Script(code + "; time.sleep(600)", resume="run", rqmt={"sbatch_args": "--mem=100M"})
        tk.register_output("o", job.add_alias("big").out)
    """)
    site.use_slurm("import merope.workdir.attempts\nmerope.workdir.attempts.LEASE_SECONDS = 1")
    first = site.start("run")
    eventually(site.runs)
    first.kill()
    (site / "open").touch()
    eventually(lambda: not slurm.jobs("RUNNING,COMPLETING"))
    site.wrap("squeue", f'real "$@" | grep -v "^{site.slurm_id("big").partition("_")[0]}|"; true')
    site.wrap("scontrol", "real show job 999999")
    assert "interrupted by its memory limit" in site.merope("run")


def test_two_managers_submit_each_task_once_and_list_once_for_all(site):
    site.use_slurm(poll_seconds=1)
    site.config("for n in range(12): tk.register_output(str(n), Write(n).out)")
    start = time.monotonic()
    for manager in [site.start("run"), site.start("run")]:
        finish(manager)
    assert sorted(map(int, site.runs())) == list(range(12))
    assert len(site.calls("sbatch")) == 12
    assert len(site.calls("squeue")) <= 2 * (time.monotonic() - start + 1)


@pytest.mark.parametrize("count", [16, pytest.param(200, marks=slow)])
def test_each_job_runs_once_with_managers_killed_and_commands_failing(site, count):
    site.use_slurm(command_seconds=4)
    # A fifth of the calls go wrong: half of those before Slurm has heard of them, and half after.
    draw = 'RANDOM=$call; : $RANDOM; case $((RANDOM % 10)) in 0) {0};; 1) real "$@" {1};; *) real "$@";; esac'
    site.wrap("sbatch", draw.format(TIMED_OUT, f">/dev/null; {TIMED_OUT}"))
    site.wrap("squeue", draw.format(UNREACHABLE, "| head -n 3"))
    site.config(f"""
        for n in range(0, {count}, 2):
            first = Script(f"note({{n}})", resume="run" if n % 4 else None)
            tk.register_output(str(n), Script(f"note({{n + 1}})", first.out).out)
    """)
    pick, kills = random.Random(0), 0
    while len(site.finished_jobs()) < count and kills < count // 2:
        manager = site.start("run")
        try:
            assert manager.wait(pick.uniform(0.3, 2)) == 0, manager.stdout.read()
        except subprocess.TimeoutExpired:
            manager.kill()
            kills += 1
    site.merope("run", timeout=600)
    print(f"{kills} kills, {len(site.calls('sbatch'))} calls of sbatch, {len(site.calls('squeue'))} of squeue")
    assert kills >= 2
    assert sorted(map(int, site.runs())) == list(range(count))
