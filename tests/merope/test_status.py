"""`merope status` and `merope run --dry-run`."""

import json
import shutil

from processes import eventually
from setups import finish


def ask(setup, *command):
    return json.loads(setup.merope(*command, "--json"))


def test_each_failure_is_shown_with_its_root_error_and_what_it_blocks(setup):
    setup.config("""
        good = Write("good").add_alias("good")
        bad = Script("raise KeyError('no such \\x1b[2Jspeaker')", good.out).add_alias("bad")
        tk.register_output("end", Write("end", Write("middle", bad.out).add_alias("middle").out).add_alias("end").out)
        tk.register_output("lost", Write("lost", tk.Path("absent.txt")).add_alias("lost").out)
        held = Write("held").add_alias("held")
        held.hold()
        tk.register_output("held", held.out)
    """)
    assert ask(setup, "status")["counts"] == {"held": 1, "blocked": 1, "ready": 1, "waiting": 3}
    assert not (setup / "work").exists()
    setup.merope("run", status=1)
    text = setup.merope("status")
    assert text.startswith("6 jobs: 1 failed, 1 held, 3 blocked, 1 finished\n")
    assert "FAILED  bad, task run\n  KeyError: 'no such \\x1b[2Jspeaker'" in text
    assert "It blocks end, middle." in text
    found = {each["state"]: each["blocked"] for each in ask(setup, "status")["problems"]}
    assert found == {"failed": ["end", "middle"], "missing": ["lost"], "held": []}
    assert "5 jobs would not" in setup.merope("run", "--dry-run")


def test_a_running_job_has_its_epoch_score_and_time_left_without_a_manager(setup):
    setup.config('tk.register_output("x", Learn({"rate": 1}, pause_after=1).add_alias("train").out)')
    manager = setup.start("run")
    eventually(
        lambda: "pausing" in setup.read("alias/train/log.run.1") if (setup / "alias/train/log.run.1").exists() else 0
    )
    manager.kill()
    [running] = ask(setup, "status")["running"]
    assert (running["name"], running["epoch"], running["scores"]) == ("train", 1, {"dev_loss": 0.5})
    assert running["seconds_left"] == 3 * running["seconds"] > 0
    assert "epoch 1, dev_loss 0.5" in setup.merope("status")
    assert "already running" in setup.merope("run", "--dry-run")
    finish(manager, -9)


def test_a_lost_output_is_no_success_and_a_removed_job_behind_finished_ones_no_work(setup):
    setup.config('tk.register_output("x", Write("b", Write("a").add_alias("a").out).add_alias("b").out)')
    setup.merope("run")
    shutil.rmtree((setup / "alias/a").resolve())
    assert setup.merope("status") == "2 jobs: 1 finished, 1 unneeded\n"
    assert setup.merope("run", "--dry-run") == "No job would run.\n"
    (setup / "alias/b/output/out.txt").unlink()
    assert "MISSING  b\n  The job is finished, but" in setup.merope("status")


def test_an_outdated_job_blocks_what_was_made_from_it(setup):
    setup.write(
        "recipe/aging.py",
        """
        import os
        from sample_jobs import Write
        class Aging(Write):
            def outdated_because(self):
                return "It is too short." if os.path.exists("more") else None
    """,
    )
    setup.config("""
        from aging import Aging
        tk.register_output("x", Write("b", Aging("a").add_alias("a").out).add_alias("b").out)
    """)
    setup.merope("run")
    (setup / "more").touch()
    text = setup.merope("status")
    assert "2 jobs: 1 outdated, 1 blocked" in text
    assert "OUTDATED  a\n  It is too short." in text


def test_a_dry_run_gives_reasons_and_hours_and_writes_nothing(setup):
    recipe = """
        print("chatter")
        train = Learn({"rate": %s}).add_alias("train")
        tk.register_output("x", Write("score", train.out, rqmt={"gpu": %s, "cpu": 2, "time": 3}).add_alias("score").out)
    """
    setup.config(recipe % (0.1, 0))
    setup.merope("run")
    setup.config(
        (recipe % (0.2, 0))
        + '    tk.register_output("y", Script("", args=range(4), rqmt={"gpu": 2, "time": "0:30:00"}).out)'
    )
    before = sorted((setup / "work").rglob("*"))
    text = setup.merope("run", "--dry-run")
    assert 'changed: config["rate"]: 0.1 -> 0.2' in text
    assert "follows train" in text
    assert "3 jobs would run, asking for 10 CPU hours and 4 GPU hours." in text
    assert sorted((setup / "work").rglob("*")) == before
    assert json.loads(setup.merope("run", "--dry-run", "--json").removeprefix("chatter\n"))["gpu_hours"] == 4


def test_without_a_default_config_the_last_run_is_meant(setup):
    setup.write(
        "recipe/one.py",
        "from sample_jobs import *\nfrom sisyphus import tk\ndef py(n): tk.register_output('x', Write(n).out)",
    )
    assert "Name a config" in setup.merope("status", status=1)
    assert "To go on: merope run 'one.py(3)'" in setup.merope("status", "one.py(3)")
    setup.merope("run", "one.py(3)")
    assert ask(setup, "status")["configs"] == ["one.py(3)"]
    setup.merope("run", "one.py(4)")
    assert "this is about one.py(4). Not shown: one.py(3)." in setup.merope("status")
    setup.config("tk.register_output('y', Write(5).out)")
    assert "this is about config.py. Not shown: one.py(4), one.py(3)." in setup.merope("status")
    assert "Not shown" not in setup.merope("status", "config.py")


def test_a_job_whose_tasks_raise_has_failed_and_a_growing_graph_says_so(setup):
    setup.config("""
        tk.register_output("x", Growing(Write("abc").out_length).out)
        tk.register_output("y", Script("", tries="x", parallel=-1).add_alias("odd").out)
    """)
    assert "a run may add jobs" in setup.merope("status")
    assert "without 1 job whose tasks cannot be listed" in setup.merope("run", "--dry-run")
    setup.merope("run", status=1)
    assert "a run may add jobs" not in setup.merope("status")
