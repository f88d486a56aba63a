"""A setting may use a name from the prolog, the epilog or another setting. One that nothing defines is refused."""

import re

import pytest
import serialization_subjects as subjects

from jobs.returnn import CodeWrapper, ReturnnConfig, ReturnnTrainingJob, WriteReturnnConfigJob
from serialization import (
    CodeFromFile,
    Collection,
    Import,
    NonhashedCode,
    PartialImport,
    SerializationError,
)
from sisyphus import tk
from sisyphus.delayed_ops import DelayedFormat

BOUND = PartialImport(subjects.echo, hashed_arguments={"a": 1}, import_as="f")
USES_F = {"train": {"get": CodeWrapper("f")}}


@pytest.mark.parametrize(
    "epilog",
    [
        BOUND,
        [Collection([NonhashedCode("import os"), BOUND]), "train['extra'] = 1"],
        ["train['extra'] = 1", BOUND],
        "def f():\n    return (), {'a': 1}",
        ["def f():\n    return g()", "def g():\n    return h", "h = (), {'a': 1}"],
    ],
    ids=["alone", "before a change", "after a change", "as text", "by way of others"],
)
def test_a_name_from_the_epilog(load, epilog):
    settings = load(ReturnnConfig({**USES_F, "a": CodeWrapper("train['get']()")}, python_epilog=epilog))
    assert settings["train"]["get"]() == settings["a"] == ((), {"a": 1})


def test_an_import_in_the_epilog_stays_behind_the_code_that_prepares_it(load, tmp_path):
    (tmp_path / "late_module.py").write_text("f = 1")
    epilog = [f"import sys; sys.path.append({str(tmp_path)!r})", Import("late_module.f")]
    assert load(ReturnnConfig(USES_F, python_epilog=epilog))["train"] == {"get": 1}


def test_the_epilog_changes_only_the_setting_that_it_names(load):
    audio = {"features": "raw"}
    audio["itself"] = audio
    settings = {name: {"audio": audio} for name in ("train", "dev", "eval")}
    loaded = load(ReturnnConfig(settings, python_epilog="train['audio']['speed'] = 1.1"))
    assert loaded["train"]["audio"]["itself"]["speed"] == 1.1
    assert loaded["dev"]["audio"] is loaded["eval"]["audio"] and "speed" not in loaded["dev"]["audio"]


def test_an_object_whose_repr_names_something_of_the_prolog_stands_for_that(load):
    values = [subjects.Proxy("2 * size"), subjects.Proxy("other"), subjects.Proxy("Proxy(size)"), subjects.Proxy("1")]
    prolog = ["size = 4", Import(subjects.Proxy)]
    doubled, *objects = load(ReturnnConfig({"x": values, "other": 0}, python_prolog=prolog))["x"]
    assert doubled == 8
    assert [each.text for each in objects] == ["other", "Proxy(size)", "1"]


def test_the_epilog_still_overrides(load):
    shared = [1]
    keeping = PartialImport("builtins.dict", hashed_arguments={"old": shared}, import_as="g")
    config = ReturnnConfig(
        {**USES_F, "f2": CodeWrapper("f2"), "x": shared, "y": CodeWrapper("z")},
        python_prolog="z = 'prolog'",
        python_epilog=["x = 2", keeping, BOUND, Import("math.pi", import_as="f2"), "train = z = None"],
    )
    settings = load(config)
    assert [settings[name] for name in ("train", "x", "y")] == [None, 2, "prolog"]
    assert (int(settings["f2"]), settings["g"]()) == (3, {"old": [1]})


@pytest.mark.parametrize(
    ("settings", "code", "message"),
    [
        (USES_F, {}, 'config["train"]["get"]: nothing defines the name f.'),
        ({"a": CodeWrapper("get_modle")}, {"python_epilog": "def get_model(): pass"}, "Did you mean get_model?"),
        ({"a": CodeWrapper("a")}, {}, 'config["a"]: the name a is used before it is defined'),
        ({"a": CodeWrapper("b"), "b": CodeWrapper("a")}, {}, "defined only after this setting is needed"),
        ({"a": CodeWrapper("lambda files: f(files)")}, {}, 'config["a"]: nothing defines the name f.'),
        ({"a": CodeWrapper(DelayedFormat("f({}, {})", [1], tk.Variable("v")))}, {}, "nothing defines the name f."),
        ({"a": CodeWrapper(DelayedFormat("f('{}')", tk.Path("a") + ".gz"))}, {}, "nothing defines the name f."),
        ({"a": CodeWrapper(DelayedFormat("[{}]", [CodeWrapper("f")]))}, {}, "nothing defines the name f."),
        (USES_F, {"python_epilog": ["train['x'] = 1", "f = 1"]}, "defined only after this setting is needed"),
        ({"a": 1}, {"python_prolog": ["", "b = a"]}, "python_prolog[1]: the name a is used before it is defined"),
        ({}, {"python_epilog": {"dev": "HDFDataset"}}, 'python_epilog["dev"]: nothing defines the name HDFDataset'),
    ],
)
def test_refused_when_the_job_is_made(settings, code, message):
    with pytest.raises(SerializationError, match=re.escape(message)):
        WriteReturnnConfigJob(ReturnnConfig(settings, **code))


@pytest.mark.parametrize(
    "prolog",
    [
        "from somewhere import *",
        "globals()['f'] = 1",
        "config.set('f', 1)",
        "def define():\n    global f\n    f = 1\ndefine()",
        ["try:", "    from somewhere import f", "except ImportError:", "    f = unknown"],
        "f = lambda: never_called()",
        CodeFromFile(tk.Path("not/written/yet.py")),
    ],
)
def test_what_cannot_be_proved_is_let_through(prolog):
    assert WriteReturnnConfigJob(ReturnnConfig(USES_F, python_prolog=prolog)).job_id()


def test_a_training_may_use_the_settings_that_its_job_adds():
    epilog = "where = model, num_epochs, device"
    assert ReturnnTrainingJob(ReturnnConfig({"backend": "torch"}, python_epilog=epilog)).job_id()
    with pytest.raises(SerializationError, match="nothing defines the name f"):
        ReturnnTrainingJob(ReturnnConfig({"backend": "torch", **USES_F}))
