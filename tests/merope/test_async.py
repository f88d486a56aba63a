"""Configs that wait for results, and graphs that grow in other ways."""

import os
import re

import pytest
from processes import eventually
from setups import await_line, finish

SEARCH = """
async def branch(name):
    length = Write(name).out_length
    await tk.async_run({"nested": [length]})
    longer = Write("x" * (length.get() + 1)).add_alias(f"after/{name}")
    await tk.async_run(longer.out_length)
    return longer.out_length.get()

async def py():
    lengths = await tk.async_gather(branch("a"), branch("bb"))
    tk.register_output("sum", Write(sum(lengths)).out)
"""


def test_async_config_goes_on_with_results_and_a_restart_sees_the_whole_graph(setup):
    setup.config(SEARCH)
    setup.merope("run")
    assert setup.read("output/sum") == "5"
    assert sorted(os.listdir(setup / "alias/after")) == ["a", "bb"]
    assert "No job had to run" in setup.merope("run")
    assert setup.merope("console", "-s", "-c", "print(len(tk.sis_graph.jobs()))") == "5\n"
    assert sorted(setup.runs()) == ["5", "a", "bb", "xx", "xxx"]


def test_async_config_may_sleep_poll_and_use_threads(setup):
    setup.config("""
        import asyncio
        async def py():
            await asyncio.sleep(0.3)
            tk.register_output("first", first := Write(await asyncio.to_thread(lambda: time.sleep(0.3) or "a")).out)
            while not first.available():
                await asyncio.sleep(0)
            tk.register_output("second", Write("b", first).out)
    """)
    setup.merope("run")
    assert setup.read("output/second") == "ab"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "await tk.async_run(Write('a').out); 1 / 0",
            r"config config\.py\n  ZeroDivisionError(.|\n)*config\.py\", line",
        ),
        ("await tk.async_run(Write('a').out); raise SystemExit(0)", "SystemExit"),
        ("await tk.async_run(Script('1 / 0').out)", "ZeroDivisionError"),
        (
            "await tk.async_run(Write('c', Write('b').out).out); await asyncio.sleep(0.3); "
            "tk.register_output('o', tk.Path('nowhere'))",
            "nowhere, which output o needs",
        ),
        ("await tk.async_run(tk.Path('nowhere'))", "nowhere, which callback async_run needs"),
        ("tk.register_output('o', Script('1 / 0').out); await asyncio.sleep(600)", "ZeroDivisionError"),
    ],
)
def test_async_config_that_cannot_end_fails_the_run_and_lets_the_rest_finish(setup, body, message):
    setup.config(f"import asyncio\ntk.register_output('fine', Write('c', Write('b').out).out)\nasync def py(): {body}")
    assert re.search(message, setup.merope("run", status=1))
    assert setup.read("output/fine") == "bc"


def test_async_run_outside_an_async_config_is_refused(setup):
    setup.config("import asyncio\nasyncio.run(tk.async_run(Write('a').out))")
    assert "Call tk.run here" in setup.merope("run", status=1)


def test_update_of_a_finished_job_still_brings_its_aliases_and_outputs(setup):
    setup.write(
        "recipe/search.py",
        """
        from sample_jobs import *
        from sisyphus import tk
        class Search(Growing):
            def update(self):
                super().update()
                tk.register_output("last", self.inputs[-1].creator.add_alias("last").out)
        """,
    )
    setup.config('from search import Search\ntk.register_output("out", Search(Write("ab").out_length).out)')
    assert "WARNING" not in setup.merope("run")
    (setup / "output/last").unlink()
    (setup / "alias/last").unlink()
    setup.merope("run")
    assert setup.read("output/last") == setup.read("alias/last/output/out.txt") == "1"


def test_input_that_a_callback_adds_to_a_waiting_job_is_waited_for(setup):
    setup.config("""
        first = Write("a")
        last = Write("c", Write("b", first.out).out)
        tk.register_output("out", last.out)
        tk.register_callback(lambda _: last.add_input(Script("time.sleep(0.5); note('added')").out), first.out)
    """)
    setup.merope("run")
    assert setup.runs()[-1] == "c" and "added" in setup.runs()


def test_report_is_drafted_while_its_values_are_missing(setup):
    setup.config("""
        gate, length = Gate(), Write("abc").out_length
        tk.register_report("r", {"n": length, "g": gate.out}, template="n={n}", update_frequency=0.1)
    """)
    manager = setup.start("run")
    await_line(manager, "finished")
    eventually(lambda: (setup / "output/r").exists() and setup.read("output/r") == "n=3")
    (setup / "open").touch()
    finish(manager)


def test_continuable_task_runs_again_only_when_more_is_wanted(setup):
    setup.write(
        "recipe/epochs.py",
        """
        from sample_jobs import *
        class Epochs(Job):
            def __init__(self, count):
                self.out = [self.output_path(str(number)) for number in range(count)]
            @classmethod
            def hash(cls, parsed_args):
                return "same"
            def tasks(self):
                yield Task("run", resume="run", continuable=True)
            def path_available(self, path):
                return os.path.exists(path)
            def run(self):
                for path in self.out:
                    os.path.exists(path) or note(File(path).name) or File(path).touch()
        """,
    )
    for count in (2, 2, 3):
        setup.config(f'from epochs import Epochs\ntk.register_output("out", Epochs({count}).out[-1])')
        setup.merope("run")
    assert setup.runs() == ["0", "1", "2"]
    assert setup.read("work/epochs/Epochs.same/submit_log.run").count("\n") == 2
    assert not setup.finished_jobs()
