"""Properties of the hash, and a comparison with real Sisyphus on generated values."""

import collections
import copy
import datetime
import decimal
import fractions
import functools
import json
import os
import pathlib
import pickle
import re
import subprocess
import sys
import types

import hash_subjects as subjects
from hypothesis import given, settings
from hypothesis import strategies as st

from merope.objects.copying import deep_copy
from merope.objects.decoding import decode
from merope.objects.hashing import Transcript, encode, transcribe
from sisyphus import tk
from sisyphus.hash import short_hash

KEYS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
ODD_ONES = [
    *(subjects.Colour.GREEN, subjects.Level.LOW, subjects.scale, subjects.Plain, "x" * 5000, range(2, 9), slice(1)),
    *(pathlib.PurePosixPath("a"), len, "a".join, fractions.Fraction(1, 3), datetime.timedelta(1), re.IGNORECASE),
    *(decimal.Decimal(1), datetime.date(2020, 1, 1), re.compile("a"), collections.deque([1]), bytearray(b"a")),
]


def containers(inner):
    named = st.dictionaries(st.from_regex("_?[a-z]", fullmatch=True), inner, max_size=3)
    return st.one_of(
        st.lists(inner, max_size=4),
        st.tuples(inner, inner),
        st.dictionaries(KEYS, inner, max_size=4),
        named.map(collections.OrderedDict),
        named.map(lambda names: subjects.Plain(**names)),
        named.map(lambda names: types.SimpleNamespace(**names)),
        named.map(lambda names: functools.partial(subjects.scale, **names)),
        st.builds(subjects.Point, inner, inner),
        st.builds(subjects.SlottedChild, inner, inner),
        st.builds(subjects.FrozenSlots, inner),
        st.builds(lambda a, b: tk.Delayed(a) + b, inner, inner),
    )


PLAIN = st.recursive(
    KEYS | st.frozensets(KEYS) | st.text().map(lambda name: tk.Path(f"/{name}")), containers, max_leaves=8
)

HASH_EACH = """
import pickle, sys
from sisyphus.hash import short_hash
for value in pickle.load(sys.stdin.buffer):
    try:
        print(short_hash(value))
    except (AssertionError, TypeError):
        print("refused")
"""


def generated(strategy, count):
    values = []
    settings(derandomize=True, deadline=None, max_examples=count)(given(strategy)(lambda value: values.append(value)))()
    return values


def hashes_in_new_process(values, directory, *path, seed="0"):
    search = os.pathsep.join(map(str, [*path, os.path.dirname(subjects.__file__)]))
    environment = {**os.environ, "PYTHONPATH": search, "PYTHONHASHSEED": seed}
    command = [sys.executable, "-c", HASH_EACH]
    return subprocess.check_output(command, input=pickle.dumps(values), env=environment, cwd=directory).decode().split()


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(KEYS, PLAIN, max_size=5))
def test_hash_ignores_dict_order_and_copying(value):
    assert short_hash(dict(reversed(value.items()))) == short_hash(copy.deepcopy(value)) == short_hash(value)


def test_hash_is_the_same_in_another_directory_with_another_hash_seed(tmp_path):
    values = generated(PLAIN, 100)
    (tmp_path / "other").mkdir()
    assert hashes_in_new_process(values, tmp_path / "other", seed="123") == list(map(short_hash, values))


def test_real_sisyphus_gives_the_same_hashes_and_refusals(sisyphus_checkout, tmp_path):
    values = [*ODD_ONES, *generated(st.recursive(PLAIN | st.sampled_from(ODD_ONES), containers, max_leaves=4), 400)]
    ours = hashes_in_new_process(values, tmp_path)
    assert hashes_in_new_process(values, tmp_path, sisyphus_checkout) == ours
    assert "refused" in ours and len(set(ours)) > 200


def shape(value, numbers):
    """The value's content, with a number for each object that tells which are shared."""
    if isinstance(value, (str, bytes, int, float, type(None), frozenset, type, types.FunctionType)):
        return value
    if id(value) in numbers:
        return numbers[id(value)][0]
    numbers[id(value)] = (len(numbers), value)
    if isinstance(value, dict):
        return type(value), [(key, shape(item, numbers)) for key, item in value.items()]
    parts = value if isinstance(value, list | tuple) else [value.__reduce_ex__(4)[1:3]]
    return type(value), [shape(part, numbers) for part in parts]


@settings(derandomize=True, deadline=None)
@given(PLAIN, PLAIN)
def test_deep_copy_agrees_with_the_standard_one_on_shared_and_circular_values(shared, other):
    inner = [shared]
    value = {"a": inner, "b": (inner, other), "c": subjects.Plain(inner=inner), subjects.Point(1, 2): shared}
    inner.append(value)
    clone = deep_copy(value, {})
    assert shape(clone, {}) == shape(copy.deepcopy(value), {})
    assert clone["a"] is clone["c"].inner is clone["a"][1]["b"][0] is not inner


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text().filter(lambda key: key[:1] != "$"), inner),
    max_leaves=10,
)


def tree_of(value):
    transcript = Transcript({}, [])
    return decode(transcribe(encode, value, transcript), transcript.long_parts)


@settings(derandomize=True, deadline=None)
@given(JSON)
def test_plain_data_is_decoded_to_itself_however_long(value):
    whole = {"value": value, "long": [value, "x" * 5000], "y" * 5000: value}
    assert json.dumps(tree_of(whole), sort_keys=True) == json.dumps(whole, sort_keys=True)


def test_values_that_hash_apart_are_decoded_apart():
    values = {short_hash(value): value for value in generated(PLAIN, 300)}
    assert len({json.dumps(tree_of(value)) for value in values.values()}) == len(values)
