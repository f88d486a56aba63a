"""ReturnnConfig: its methods, its file, and what it refuses."""

import collections
import os
import pickle
import re
import runpy
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
import serialization_subjects as subjects

from jobs.returnn import (
    CodeWrapper,
    PtCheckpoint,
    ReturnnConfig,
    ReturnnTrainingJob,
    WriteReturnnConfigJob,
    unparse_python,
)
from returnn.tensor import Dim, batch_dim
from returnn.util.file_cache import CachedFile
from serialization import Collection, Import, NonhashedCode, PartialImport, SerializationError
from sisyphus import tk
from sisyphus.hash import short_hash

LOCK = threading.Lock()


def test_writing_and_hashing_change_nothing(tmp_path):
    bound = PartialImport(subjects.echo, hashed_arguments={"files": [tk.Path("a")]})
    config = ReturnnConfig({"a": {"b": [tk.Path("b")]}, "f": bound}, {"c": [tk.Path("c")]}, python_epilog=[bound])
    before = pickle.dumps(config)
    digest = short_hash(config)
    for name in ("first", "second"):
        config.write(tmp_path / name)
    assert (pickle.dumps(config), short_hash(config)) == (before, digest)
    assert (tmp_path / "first").read_text() == (tmp_path / "second").read_text()


def test_the_file_does_not_depend_on_the_hash_seed(tmp_path):
    code = "from jobs.returnn import *; ReturnnConfig({'x': {*'abcdef', ('a', 1), None, 2.5, int, dict}}).write('c')"
    texts = set()
    for seed in ("1", "2"):
        subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}, check=True
        )
        texts.add((tmp_path / "c").read_text())
    assert len(texts) == 1


def test_prolog_settings_and_epilog_run_in_this_order(load):
    config = ReturnnConfig({"a": CodeWrapper("base + 1")}, {"b": 1}, python_prolog="base = 1", python_epilog="b += a")
    assert load(config)["b"] == 3


@pytest.mark.parametrize(("sort", "order"), [(True, ["a", "b"]), (False, ["b", "a"])])
def test_sorting_can_be_turned_off(load, sort, order):
    settings = load(ReturnnConfig({"b": {"b": 1, "a": 2}, "a": 0}, sort_config=sort))
    assert [name for name in settings if name in order] == list(settings["b"]) == order


def test_a_dim_is_shared_between_settings_and_epilog(load):
    time, classes = Dim(None, name="time"), Dim(5, name="class")
    model = PartialImport(subjects.Model, hashed_arguments={"out": classes}, import_as="get_model")
    extern_data = {"a": [batch_dim, time, classes], "b": [time, Dim(None, name="time")]}
    settings = load(ReturnnConfig({"extern_data": extern_data, "time_dim": time}, python_epilog=[model]))
    a, b = settings["extern_data"].values()
    assert a[0] is batch_dim
    assert a[1] is b[0] is settings["time_dim"] is not b[1]
    assert a[2] is settings["get_model"].keywords["out"]


def test_checkpoints_and_cached_files_hold_plain_names(load):
    settings = load(ReturnnConfig({"f": partial(dict, a=PtCheckpoint(tk.Path("/a")), b=CachedFile(tk.Path("/b")))}))
    assert settings["f"]() == {"a": "/a", "b": CachedFile("/b")}


def test_a_cached_path_in_a_dataset_leads_to_the_file_cache(load, tmp_path):
    def config(cached):
        path = tk.Path("/a", cached=cached)
        train = {"files": [(path, tk.Path("/b"))], "marked": CachedFile(path), "f": partial(dict, a=[path])}
        train["folder"] = tk.Path(str(tmp_path), cached=cached)
        return ReturnnConfig({"train": train, "eval_datasets": {"x": {"files": [path]}}, "vocabulary": path})

    settings = load(config(True))
    assert settings["train"]["files"] == [(CachedFile("/a"), "/b")]
    assert settings["eval_datasets"]["x"]["files"] == [settings["train"]["marked"]] == [CachedFile("/a")]
    assert settings["train"]["f"]()["a"] == [settings["vocabulary"]] == ["/a"]
    assert settings["train"]["folder"] == str(tmp_path)
    assert short_hash(config(True)) == short_hash(config(False))


def test_update_merges_and_joins():
    config = ReturnnConfig({"a": 1, "b": 1}, python_prolog="x = 1", python_epilog="y = 1")
    step = Import(subjects.echo)
    config.update(ReturnnConfig({"b": 2}, {"c": 3}, python_prolog="x = 2", python_epilog=step))
    same = ReturnnConfig({"a": 1, "b": 2}, python_prolog="x = 1\nx = 2", python_epilog=["y = 1", step])
    assert short_hash(config) == short_hash(same)
    assert [config.get("b"), config.get("c"), config.get("d", 4), config.python_prolog] == [2, 3, 4, "x = 1\nx = 2"]


def test_the_job_waits_for_paths_anywhere_and_writes_the_file(run_tasks):
    paths = [tk.Path(name) for name in ("/a", "/b", "/c")]
    epilog = Collection([PartialImport("builtins.dict", unhashed_arguments={"c": paths[2]}, import_as="g")])
    job = WriteReturnnConfigJob(
        ReturnnConfig({"f": partial(dict, a={paths[0]})}, {"b": paths[1]}, python_epilog=epilog)
    )
    assert job._sis_inputs == set(paths)
    run_tasks(job)
    assert runpy.run_path(job.out_returnn_config_file.get_path())["g"]() == {"c": "/c"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"config": {"train": {"files": [0, sys.stdin]}}}, 'config["train"]["files"][1]: '),
        ({"config": {}, "post_config": {"f": lambda: LOCK}}, 'post_config["f"] -> LOCK: this _thread.lock cannot'),
        ({"config": {"a": [ReturnnConfig({})]}}, 'config["a"][0]: a ReturnnConfig belongs to the manager'),
        ({"config": {1: 2}}, "config[1]: the name"),
        ({"config": {"a": 1}, "post_config": {"a": 2}}, 'config["a"]: this key is also in post_config'),
        ({"config": {"log_verbosity": 5}}, 'config["log_verbosity"]: this must not be hashed'),
        ({"config": {}, "staged_network_dict": {1: {"a": iter(())}}}, 'staged_network_dict[1]["a"]: a tuple_it'),
        ({"config": {}, "python_epilog": ["", NonhashedCode("")]}, "python_epilog[1]: this serialization.code.Nonh"),
        ({"config": {}, "python_prolog_hash": [LOCK]}, "python_prolog_hash[0]: this _thread.lock cannot be stored"),
        ({"config": {}, "python_prolog": [Import("a.b")], "hash_full_python_code": True}, "python_prolog[0]: hash_f"),
    ],
)
def test_refused_when_the_job_is_made(arguments, message):
    with pytest.raises(SerializationError, match=f"^{re.escape(message)}"):
        WriteReturnnConfigJob(ReturnnConfig(**arguments))


def test_a_failed_write_leaves_no_file(tmp_path):
    with pytest.raises(Exception, match="unset"):
        ReturnnConfig({"x": tk.Variable("unset")}).write(tmp_path / "returnn.config")
    assert not (tmp_path / "returnn.config").exists()


def test_staged_networks_become_a_package(tmp_path):
    stages = {1: {"output": {"file": tk.Path("/a")}}, 5: "network = {'output': 5}"}
    ReturnnConfig({}, staged_network_dict=stages).write(tmp_path / "returnn.config")
    code = "import runpy; get = runpy.run_path('returnn.config')['get_network']; print(get(epoch=4), get(epoch=5))"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed == "{'output': {'file': '/a'}} {'output': 5}\n"
    with pytest.raises(SerializationError, match="staged networks need TensorFlow"):
        ReturnnTrainingJob(ReturnnConfig({"backend": "torch"}, staged_network_dict=stages))


def test_paths_that_sisyphus_would_pass_over_are_inputs(load):
    paths = [tk.Path(f"/{number}") for number in range(6)]
    values = [{paths[0]: 1}, {"_sis_x": paths[1]}, collections.deque([paths[2]]), np.array([paths[3]], dtype=object)]
    config = ReturnnConfig({"values": values, "f": lambda first=paths[4]: paths[5:]})
    assert WriteReturnnConfigJob(config)._sis_inputs == set(paths)
    keyed, hidden, queue, array = load(config)["values"]
    assert [*keyed, *hidden.values(), *queue, *array] == ["/0", "/1", "/2", "/3"]


def test_unparse_python_gives_plain_text():
    assert unparse_python(["a = 1", {"b": Import("a.b")}], allow_delayed_objects=True) == "a = 1\nfrom a import b\n"


def test_the_command_shows_the_recipes_line_and_starts_nothing(setup):
    line = 'job = ReturnnTrainingJob(ReturnnConfig({"backend": "torch", "train": {"files": [open(__file__)]}}))'
    setup.write("config.py", f"from jobs.returnn import *\n{line}")
    output = setup.merope("run", status=1)
    assert re.findall(r'File ".*/(.*)", line (\d+)', output) == [("config.py", "2")]
    assert 'config["train"]["files"][0]: an open file' in output
    assert not (setup / "work").exists()
