"""`tk.sis_graph`, `tk.run` and the other tools for scripts."""

import os
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_jobs import Growing, Script, Write

from merope import open_workspace
from merope.manager.loop import Manager
from merope.manager.observer import Observer
from sisyphus import gs, tk
from sisyphus.http_server import object_to_html


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sets(st.integers(0, 20), max_size=3), min_size=1, max_size=12))
def test_sorted_jobs_come_once_and_after_their_inputs(needs):
    with open_workspace(gs.BASE_DIR):
        jobs = []
        for number, earlier in enumerate(needs):
            jobs.append(Write(number, *(jobs[index % number].out for index in earlier if number)))
            tk.register_output(str(number), jobs[-1].out)
        order = list(tk.sis_graph.jobs_sorted())
    assert sorted(order) == sorted(jobs)
    assert all(order.index(path.creator) < order.index(job) for job in jobs for path in job.inputs)


def test_chain_deeper_than_the_stack(workspace):
    gs.WAIT_PERIOD_JOB_FS_SYNC = 0
    link, depth = tk.Path("missing"), 3 * sys.getrecursionlimit()
    for number in range(depth):
        link = Write(number, link).out
    tk.register_output("out", link)
    assert len(list(tk.sis_graph.jobs_sorted())) == len(tk.sis_graph.get_jobs_by_status()["waiting"]) == depth
    assert Manager(workspace, Observer()).run().jobs_left == depth


def test_walk_stops_where_the_function_says_false():
    first = Write("a", tk.Path("/data/corpus"))
    second = Write("b", first.out).add_alias("second")
    tk.register_output("out", Write("c", second.out).out)
    assert first.job_id() not in tk.sis_graph.for_all_nodes(lambda job: None if job is not second else False)
    assert tk.sis_graph.find("second") == [second] and tk.find_path("corpus") == [tk.Path("/data/corpus")]


def test_run_computes_only_what_it_is_given_whatever_it_asks_for(tmp_path, capsys):
    tk.register_output("other", Write("other").out)
    grown = Growing(Write("ab", rqmt={"gpu": 8, "mem": 1e6}).add_alias("job").out_length)
    tk.run({"nested": [grown.out]}, quiet=True)
    assert (tmp_path / grown.out.rel_path()).read_text() == "01!"
    assert sorted(os.listdir(tmp_path)) == ["runs", "work"] and not capsys.readouterr().out
    states = tk.sis_graph.get_jobs_by_status([grown, Write("other")])
    assert (len(states[gs.STATE_FINISHED]), states[gs.STATE_RUNNABLE]) == (4, {Write("other")})


def test_run_follows_a_work_directory_that_the_script_sets(tmp_path):
    gs.WORK_DIR = str(tmp_path / "elsewhere")
    job = Script("note(job._sis_path())")
    tk.run(job.out)
    assert (tmp_path / "runs").read_text() == f"{tmp_path}/elsewhere/{job.job_id()}\n"


def test_run_raises_with_the_cause():
    with pytest.raises(tk.BlockedWorkflow, match="ZeroDivisionError"):
        tk.run(Write("a", Script("1 / 0").out).out)


def test_block_with_cache_runs_once_for_equal_arguments():
    calls = []
    build = tk.block("part", cache=True)(lambda options: calls.append(options) or Write(options))
    assert build({"a": 1}) is build({"a": 1}) is not build({"a": 2})
    assert len(calls) == 2


def test_export_graph_and_temporary_files(tmp_path):
    tk.register_output("a", Write("a").out, export_graph=True)
    assert tk.load_file(tmp_path / "output/.a.sis").get_path() == Write("a").out.get_path()
    with tk.mktemp() as name:
        tk.dump([1], f"{name}/inside")
        assert tk.zipped(f"{name}/inside")
    assert not os.path.exists(name)


def test_text_stays_text_in_html():
    assert "<script>" not in object_to_html({"<script>": ["<script>", tk.Path("<script>"), Exception("<script>")]})
