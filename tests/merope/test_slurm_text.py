"""What is written for Slurm's commands and read from them. None of this needs a cluster."""

import dataclasses
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from merope import SlurmEngine
from merope.engines.queues import Batch, Cause, NoAnswer, Phase, QueueFull, Refusal
from merope.engines.slurm import answers, script
from merope.engines.slurm.commands import Answer

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)


def flags(engine=None, **rqmt):
    engine = engine or SlurmEngine()
    return engine.options(engine.fitted(rqmt))


def test_requests_become_flags():
    assert flags(cpu=2.5, mem=0.2, time=1.1, gpu=2, gpu_name="a100", multi_node_slots=3, sbatch_args="-p 'a b'") == [
        *("--cpus-per-task=3", "--mem=1G", "--gres=gpu:a100:2", "--time=66", "--signal=28@198"),
        *("--nodes=3", "--ntasks=3", "-p", "a b"),
    ]
    assert {"--time=1", "--signal=28@3"} <= set(flags(time=0.001))
    assert "--signal=28@600" in flags(time=168)
    assert "--signal=28@30" in flags(time=168, sbatch_args=["-t", 5])
    per_cpu = SlurmEngine({"mem": "3G"}, memory_allocation_type=SlurmEngine.MemoryAllocationType.PER_CPU)
    assert "--mem-per-cpu=3G" in flags(per_cpu)
    assert not any("mem" in flag for flag in flags(SlurmEngine(has_memory_resource=False)))
    assert "cannot be written for sbatch" in SlurmEngine().objection({"cpu": "many", "mem": 1, "time": 1})


def test_names_tell_workspaces_and_tasks_apart_whatever_the_mapping():
    engine = SlurmEngine(job_name_mapping=lambda name: "same")
    assert len({engine.name_for(task, workspace) for task in "ab" for workspace in ("/x", "/y")}) == 4
    assert SlurmEngine().name_for("a/B.123.run", "/work") == "a.B.123.run.17be79ad"


@seeded
@given(st.sets(st.integers(1, 30), min_size=1))
def test_ranges_name_exactly_the_numbers(numbers):
    runs = [list(map(int, run.split("-"))) for run in script.ranges(list(numbers)).split(",")]
    assert [number for run in runs for number in range(run[0], run[-1] + 1)] == sorted(numbers)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    for name, text in {"srun": 'printf "%s\\0" "$VALUE" "$@"', "scontrol": "true"}.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    return folder


@seeded
@given(words=st.lists(st.text("a $`'\"\\\n;*#%ë-!", max_size=8), min_size=1, max_size=4))
def test_text_stays_text_in_the_script(stand_ins, words):
    batch = Batch(
        name="n",
        numbers=[7],
        directory="/",
        rqmt={},
        may_rerun=True,
        command=words,
        flags=["--last"],
        environment={"VALUE": words[0]},
        log=(f"{stand_ins}/back\\slash $x.", ".log"),  # for which the script has to open the log itself
    )
    environment = {"PATH": f"{stand_ins}:{os.defpath}", "SLURM_ARRAY_TASK_ID": "7"}
    subprocess.run(["sh"], input=script.script(batch).encode(), env=environment, check=True)
    log = stand_ins / "back\\slash $x.7.log"
    value, *arguments = log.read_text().split("\0")[:-1]
    log.unlink()
    assert (value, arguments[-len(words) - 2 :]) == (words[0], [*words, "7", "--last"])
    assert "--output=/a%%j.%a.log" in script.batch_flags(dataclasses.replace(batch, log=("/a%j.", ".log")))


@pytest.mark.parametrize(
    ("errors", "kind"),
    [
        ("sbatch: error: Batch job submission failed: Invalid qos specification", Refusal),
        ("sbatch: error: QOSMaxSubmitJobPerUserLimit\nsbatch: error: Batch job submission failed: Job vio", QueueFull),
        ("sbatch: error: Batch job submission failed: Unable to contact slurm controller (connect failure)", NoAnswer),
        ("sbatch: error: Batch job submission failed: Resource temporarily unavailable", NoAnswer),
        ("user@login: Permission denied (publickey).", NoAnswer),
        ("", NoAnswer),
    ],
)
def test_only_a_plain_refusal_is_final(errors, kind):
    with pytest.raises(kind):
        answers.submitted_id(Answer("sbatch", 1, "", errors))


def test_listing():
    listed = answers.parse_listing(
        "Welcome\n5|N/A|RUNNING|0|n1|None|bash\n6|1|FAILED|35072|n[1-2]|NonZeroExitCode|a\n"
        "6|2|OUT_OF_MEMORY|0:9|n1|None|a\n7|1|PENDING|0||ReqNodeNotAvail, Reserved | soon|b\n"
        "8|1|PENDING|0||QOSMaxWallDurationPerJobLimit|c\n9|1|PENDING|0||QOSMaxJobsPerUserLimit|d\n"
        "10|1|SOMETHING_NEW|0|n1|None|e\n11|1|TIME"
    )
    assert [(each.id, each.phase, each.status, each.cause, each.is_hopeless) for each in listed] == [
        ("6_1", Phase.OVER, 137, None, False),
        ("6_2", Phase.OVER, -9, Cause.MEMORY, False),
        ("7_1", Phase.PENDING, 0, None, False),
        ("8_1", Phase.PENDING, 0, None, True),
        ("9_1", Phase.PENDING, 0, None, False),
        ("10_1", Phase.RUNNING, 0, None, False),
    ]


def test_without_slurm_the_run_says_what_to_do(setup, tmp_path):
    setup.settings(engine="SlurmEngine()")
    setup.config("tk.register_output('o', Write('a').out)")
    assert "There is no sbatch on the PATH of this machine" in setup.merope(
        "run", status=1, env={"PATH": str(tmp_path)}
    )
    setup.settings()
    setup.merope("run")
