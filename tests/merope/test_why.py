"""`merope why` and `merope diff`, and the comparison under them."""

import json
import shutil
from collections import OrderedDict
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from processes import eventually
from setups import finish

from merope.insight.changes import changes_between
from merope.objects.decoding import decode
from merope.objects.hashing import encode
from merope.views.explanation import change_text
from sisyphus import tk

SWEEP = """
    data = Write(%r).add_alias("data")
    for name, rate in %r.items():
        train = Learn({"rate": rate, "optimizer": {"class": "adamw", "weight_decay": %r}}, data.out)
        score = Write("score", Write("decode", train.out).out).add_alias(f"{name}/score")
        tk.register_output(name, score.out)
        train.add_alias(f"{name}/train")
"""


class Predictor(SimpleNamespace):
    """Its name holds "dict"."""


def differences(old, new):
    return [change_text(each) for each in changes_between(*({"x": decode(encode(x), {})} for x in (old, new)))]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            {"a": {"b": 1, "c": 2}},
            {"a": {"b": 1, "d": 2}},
            ['x["a"]["c"]: 2 -> (absent)', 'x["a"]["d"]: (absent) -> 2'],
        ),
        (1, 1.0, ["x: 1 -> 1.0  (in form only)"]),
        ([1, 2], (1, 3), ["x: list -> tuple  (in form only)", "x[1]: 2 -> 3"]),
        ({"a": 1}, OrderedDict(a=1), ["x: dict -> OrderedDict  (in form only)"]),
        ([1, 2, 3], [1, 9, 2, 3], ["x[1]: (absent) -> 9"]),
        ({3: "a"}, {3: "b"}, ['x[3]: "a" -> "b"']),
        (SimpleNamespace(size=1), SimpleNamespace(size=None), ["x.size: 1 -> None"]),
        ("def f():\n  return 1\n", "def f():\n  return 2\n", ['x, line 2: "  return 1" -> "  return 2"']),
        ("/a", tk.Path("/a"), ['x: "/a" -> </a>  (in form only)']),
        ("a" * 200 + "b", "a" * 200 + "c", [f'x: ...{"a" * 30}b" -> ...{"a" * 30}c"']),
        (Predictor(size=1), Predictor(size=2), ["x.size: 1 -> 2"]),
        ({"size": 1}, Predictor(size=1), ['x: {"size": 1} -> Predictor(size=1)']),
        ([2, 1], {1, 2}, ["x: [2, 1] -> {1, 2}"]),
        (json.dumps, json.loads, ["x: json.dumps -> json.loads"]),
        (float("nan"), float("nan"), []),
    ],
)
def test_differences_are_named_by_key_path(old, new, expected):
    assert differences(old, new) == expected


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from([0.0, 1.0, "", "x", "$type", "a\n", "a\nb"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=2).map(tuple)
        | st.dictionaries(st.sampled_from(["a", "x", "$items", 1]), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(VALUES, VALUES)
def test_there_is_a_difference_exactly_if_the_hash_differs(old, new):
    assert bool(differences(old, new)) == (encode(old) != encode(new))
    assert not differences(old, old)


def test_the_nearest_job_is_found_and_the_chain_followed_before_and_after_the_run(setup):
    rates = {"slow": 0.1, "fast": 0.9}
    setup.config(SWEEP % ("words", rates, 0.01))
    assert "No job of its class was started here before it." in setup.merope("why", "data")
    setup.merope("run")
    old = (setup / "alias/fast/train").resolve().name
    setup.config(SWEEP % ("words", rates, 0.1))
    for _ in ("before", "after"):
        text = setup.merope("why", "fast/train")
        assert old in text
        assert text.endswith('\n  config["optimizer"]["weight_decay"]: 0.01 -> 0.1\n')
        why = json.loads(setup.merope("why", "fast/score", "--json"))
        [cause] = why["causes"]
        assert cause["chain"][::2] == ["fast/score", "fast/train"]
        assert cause["earlier_id"].endswith(old)
        # It has no alias, and is as far from its sibling's predecessor as from its own.
        assert old in setup.merope("why", cause["chain"][1])
        setup.merope("run")
    assert 'config["rate"]: 0.1 -> 0.9' in setup.merope("diff", "slow/score", "fast/score")
    assert "0.1 -> 0.01" in setup.merope("diff", "fast/train", old)
    assert "Both name the same job" in setup.merope("diff", "data", "alias/data/")


def test_a_new_experiment_is_compared_with_its_sibling_and_form_is_pointed_out(setup):
    setup.config(SWEEP % ("words", {"a": 1}, 0))
    setup.merope("run")
    setup.config(SWEEP % ("words", {"a": 1, "b": 1.0}, 0))
    text = setup.merope("why", "b/train")
    assert "The nearest earlier job is a/train" in text
    assert "Only the form differs" in text


def test_records_outlast_directories(setup):
    setup.config(SWEEP % ("words", {"a": 1}, 0))
    setup.merope("run")
    shutil.rmtree(setup / "work/sample_jobs")
    assert "its directory was removed or set aside" in setup.merope("why", "a/train")
    setup.config(SWEEP % ("more words", {"a": 1}, 0))
    assert 'text: "words" -> "more words"' in setup.merope("why", "a/score")


def test_a_class_that_has_moved_is_named_as_the_cause(setup):
    setup.config(SWEEP % ("words", {"a": 1}, 0))
    setup.merope("run")
    shutil.copy(setup / "recipe/sample_jobs.py", setup / "recipe/moved.py")
    setup.config("\n    from moved import Learn" + SWEEP % ("words", {"a": 1}, 0))
    assert setup.merope("why", "a/score").endswith("\n  (class): sample_jobs.Learn -> moved.Learn\n")
    assert "changed: (class): sample_jobs.Learn -> moved.Learn" in setup.merope("run", "--dry-run")


def test_names_that_fit_no_job_or_several_are_errors(setup):
    setup.config(SWEEP % ("words", {"a": 1, "b": 2}, 0))
    assert "2 jobs match 'Learn'" in setup.merope("why", "Learn", status=1)
    assert "2 jobs match '/tr'. Name one of them:\n  a/train\n  b/train" in setup.merope("why", "/tr", status=1)
    assert setup.merope("why", "b/tr").startswith("b/train (")
    assert "No job in" in setup.merope("show", "nothing", status=1)


def test_the_views_work_on_what_sisyphus_has_made(setup, sisyphus_checkout):
    setup.write("settings.py", "def engine():\n  from sisyphus.localengine import LocalEngine\n  return LocalEngine(2)")
    failing = '    tk.register_output("bad", Script("print(7 * 6); {}[3]").add_alias("bad").out)'
    setup.config(SWEEP % ("words", {"a": 1, "b": 3}, 0.01))
    setup.sis(sisyphus_checkout)
    setup.config(SWEEP % ("words", {"a": 1, "b": 3}, 0.01) + failing)
    manager = setup.start_sis(sisyphus_checkout, "-io")
    try:
        eventually((setup / "alias/bad/error.run.1").exists)
    finally:
        manager.kill()
        finish(manager, manager.wait())
    assert "FAILED  bad, task run\n  KeyError: 3\n" in setup.merope("status")
    assert "\n42\n" in setup.merope("logs", "bad")
    assert "run.1" in setup.merope("show", "a/train").partition("Attempts")[2]
    assert "0.2" in setup.merope("results", "a/")
    setup.config(SWEEP % ("words", {"a": 1, "b": 3}, 0.1))
    assert setup.merope("why", "b/score").endswith('\n  config["optimizer"]["weight_decay"]: 0.01 -> 0.1\n')
    assert "Merope did not run 7 of them" in setup.merope("clean")
    assert not (setup / "work/.merope").exists()
    for path in [*(setup / "work").glob("*/*/job.save"), *(setup / "work").glob("*/*/finished.tar.gz")]:
        path.write_text("damaged")
    assert "Compared by the text in `info`" in setup.merope("why", "b/train")
