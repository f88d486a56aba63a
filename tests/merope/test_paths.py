"""Paths, variables and delayed values."""

import math
import operator
import os
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sample_jobs import Write

from merope.literals import parse_literal
from sisyphus import tk
from sisyphus.delayed_ops import DelayedFormat, DelayedJoin, DelayedSlice
from sisyphus.job_path import VariableNotSet

KEYS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
VALUES = st.recursive(
    KEYS | st.complex_numbers(allow_nan=False, allow_infinity=False) | st.sets(KEYS) | st.frozensets(KEYS),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner),
    max_leaves=10,
)


def stored(value, name="value", **options):
    variable = tk.Variable(name, **options)
    variable.set(value)
    return variable


def test_paths_start_at_the_setup(tmp_path):
    job = Write("a")
    assert os.fspath(tk.Path("data/x")) == f"{tmp_path}/data/x"
    assert job.out.join_right("y").get_path() == f"{tmp_path}/work/{job.job_id()}/output/out.txt/y"
    assert (job.out + ".gz").get() == f"{job.out}.gz"


def test_setup_path_is_hashed_by_its_place_in_the_package(tmp_path):
    (tmp_path / "recipe/lab_tools").mkdir(parents=True)
    (tmp_path / "recipe/lab_tools/__init__.py").touch()
    path = tk.setup_path("lab_tools")("run.sh")
    del sys.modules["lab_tools"]
    assert (path.path, path.hash_overwrite) == ("recipe/lab_tools/run.sh", (None, "lab_tools/run.sh"))


@settings(derandomize=True, deadline=None)
@given(VALUES)
def test_what_repr_writes_is_read_back(value):
    assert parse_literal(repr(value)) == value


def test_variables():
    assert math.isnan(stored(math.nan).get())
    assert stored([np.float32(0.5), np.int64(-3), np.True_]).get() == [0.5, -3, True]
    assert stored(np.arange(2), pickle=True).get().tolist() == [0, 1]
    assert tk.Variable("unset", backup=7).get() == 7
    with pytest.raises(VariableNotSet):
        tk.Variable("unset").get()


@pytest.mark.parametrize(
    "text",
    [
        "open('made', 'w')",
        "().__class__",
        "[" * 10_000,
        "-" * 100_000 + "1",
        "set(range(10**12))",
        "{[]: 1}",
        "",
        "1,5 x",
    ],
    ids=lambda text: text[:20],
)
def test_variable_files_are_never_run(tmp_path, text):
    (tmp_path / "value").write_text(text)
    with pytest.raises(ValueError, match=r"Cannot read the variable .*/value"):
        tk.Variable("value").get()


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "pow"])
def test_arithmetic_in_both_orders(name):
    apply = getattr(operator, name)
    assert (apply(stored(7), 2).get(), apply(2, stored(7)).get()) == (apply(7, 2), apply(2, 7))


def test_other_delayed_values():
    number, words = stored(2.345, "number"), stored(["a", "b", "c"], "words")
    assert (round(number, 1).get(), round(number).get(), pow(round(number), 5, 7).get()) == (2.3, 2, 4)
    assert DelayedFormat("{:.1f} {w}", number, w=words[0]).get() == "2.3 a"
    assert DelayedJoin([words[2], "x"], "+").replace("x", "y").get() == "c+y"
    assert DelayedSlice(words, 1).get() == ["b"]
    assert number.function(max, 9).get() == tk.Delayed(max)(number, 9).get() == 9


def test_fallback_holds_until_every_part_is_set():
    variable = tk.Variable("later")
    values = [(variable + 1).fallback("none"), tk.Delayed(abs)(variable).fallback("none")]
    assert [value.get() for value in values] == ["none", "none"]
    variable.set(-3)
    assert [value.get() for value in values] == [-2, 3]


def test_looping_over_a_delayed_value_fails_instead_of_hanging():
    with pytest.raises(TypeError):
        list(tk.Path("/file"))
