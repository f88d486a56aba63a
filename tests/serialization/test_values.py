"""Values come back from the written text as they went in, or are refused by their key path."""

import collections
import math
import pathlib
import random
import re
import struct
from functools import partial

import config_subjects
import numpy as np
import pytest
import serialization_subjects as subjects

from serialization import (
    Call,
    CallImport,
    CodeWrapper,
    Collection,
    Import,
    NonhashedCode,
    PartialImport,
    SerializationError,
)
from serialization.converter import EXACT, Mode, Style
from serialization.printing.layout import WIDTH
from serialization.script import Script, settings_of
from serialization.tree import Atom
from sisyphus import tk
from sisyphus.delayed_ops import DelayedFormat, DelayedFunctionV2


def script_of(settings, *, dry=False, sort_dicts=False, rules=()):
    script, style = Script(rules, Mode(dry=dry)), Style.SORT_DICTS if sort_dicts else EXACT
    script.add_settings(setting._replace(style=style) for setting in settings_of(settings, {}))
    return script


def written(settings, **options):
    return script_of(settings, **options).fragment()


def loaded(settings, **options):
    exec(written(settings, **options), namespace := {})
    return namespace


def described(value):
    """Equal only for values of the same types, with NaN equal to itself and -0.0 unlike 0.0."""
    if isinstance(value, partial):
        return "partial", value.func, described(value.args), described(value.keywords)
    if isinstance(value, subjects.Options):
        return "options", described(value.value)
    if isinstance(value, dict):
        return type(value), described(list(value.items()))
    if isinstance(value, set | frozenset):
        return type(value), sorted(repr(described(member)) for member in value)
    if isinstance(value, list | tuple):
        return type(value), [described(item) for item in value]
    return type(value), repr(value)


def random_text(rng):
    pieces = ["'", '"', '"""', "\\", "\n", "\r", "\0", "{x}", "$a", "#", "é", "\u2028", "\udc80", "😀", " ", "word" * 9]
    return "".join(rng.choices(pieces, k=rng.randrange(6)))


def random_leaf(rng):
    return rng.choice(
        [
            *(None, True, rng.randint(-(10**20), 10**20), random_text(rng), rng.randbytes(5)),
            *(struct.unpack("d", rng.randbytes(8))[0], math.inf, -math.inf, math.nan, -0.0, complex(-0.0, math.inf)),
            *(subjects.echo, subjects.Model, config_subjects.Model, subjects.Model.Block, math.sqrt, float),
            *(subjects.Colour.RED, subjects.Access.READ | subjects.Access.WRITE, range(3), pathlib.Path("a b")),
        ]
    )


def random_value(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return random_leaf(rng)
    items = [random_value(rng, depth - 1) for _ in range(rng.randrange(5))]
    leaves = [random_leaf(rng) for _ in items]
    return rng.choice(
        [
            *(items, tuple(items), set(leaves), frozenset(leaves), dict(zip(leaves, items, strict=True))),
            collections.OrderedDict(enumerate(items)),
            collections.defaultdict(list, enumerate(items)),
            partial(subjects.echo, *items[:1], **{rng.choice(["a", "if", random_text(rng)]): v for v in items[1:]}),
            subjects.Span(items, None),
            subjects.Options(items),
            [rng.random() * 10 ** rng.randint(-9, 9) for _ in range(rng.randrange(40))],
        ]
    )


@pytest.mark.parametrize("seed", range(5))
def test_generated_values_come_back_equal(seed):
    rng = random.Random(seed)
    names = ["a", "partial", "float", "set", "Model", "_echo", "globals", "class", "a-b", "é"]
    for _ in range(60):
        settings = {name: random_value(rng, 3) for name in rng.sample(names, 4)}
        namespace = loaded(settings)
        assert {name: described(namespace[name]) for name in settings} == {
            name: described(value) for name, value in settings.items()
        }


def test_long_values_break_one_item_to_a_line_and_numbers_fill_lines():
    text = written({"data": {"files": ["x" * 60, "y" * 60], "shape": (1,)}, "rates": [0.125] * 100})
    assert text.startswith(
        f'data = {{\n    "files": [\n        "{"x" * 60}",\n        "{"y" * 60}",\n    ],\n    "shape": (1,),\n}}\n'
        "rates = [\n    0.125, 0.125,"
    )
    assert max(map(len, text.splitlines())) <= WIDTH


def test_sorting_leaves_the_arguments_of_users_code_in_their_order():
    layers = {"b": 1, "a": 2}
    namespace = loaded({"plain": layers, "bound": partial(subjects.echo, layers=layers)}, sort_dicts=True)
    assert list(namespace["plain"]) == ["a", "b"]
    assert list(namespace["bound"].keywords["layers"]) == ["b", "a"]


def test_paths_and_variables_arrive_plain_at_any_depth(tmp_path):
    path, size = tk.Path("data/a.hdf"), tk.Variable(str(tmp_path / "size"))
    size.set(40)
    file = str(tmp_path / "data/a.hdf")
    namespace = loaded(
        {
            "nested": [{path}, subjects.Options((size + 1, path + ".gz")), subjects.Span(path, size)],
            "bound": partial(subjects.echo, path, options={"size": size}),
            "code": CodeWrapper(DelayedFormat("lambda: {}", {"files": [path]})),
        }
    )
    assert namespace["nested"] == [{file}, subjects.Options((41, f"{file}.gz")), (file, 40)]
    assert namespace["bound"]() == ((file,), {"options": {"size": 40}})
    assert namespace["code"]() == {"files": [file]}


def test_imports_as_values():
    namespace = loaded(
        {
            "step": Import("serialization_subjects.echo", import_as="ignored"),
            "both": [Import("config_subjects.Model"), Import("serialization_subjects.Model")],
            "bound": PartialImport(subjects.echo, hashed_arguments={"a": 1}, unhashed_arguments={"a": 2, "b": 3}),
            "built": CallImport(code_object_path="serialization_subjects.Model", hashed_arguments={"hidden": 4}),
            "called": Call("dict", [("a", "1 + 1")]),
            "method": subjects.Model.small,
            "wrapped": partial(CodeWrapper("max"), 3),
        }
    )
    assert namespace["step"] is subjects.echo
    assert namespace["both"] == [config_subjects.Model, subjects.Model]
    assert namespace["bound"]() == ((), {"a": 1, "b": 3})
    assert namespace["built"].options == {"hidden": 4}
    assert namespace["called"] == {"a": 2}
    assert namespace["method"]().options == {"hidden": 1}
    assert namespace["wrapped"](2) == 3


def test_an_imported_function_does_not_become_a_setting():
    text = script_of({"dev": {"get_files": subjects.train}}).text()
    assert "from serialization_subjects import train as _train\n" in text


def test_an_object_used_twice_stays_one_object():
    options = subjects.Options(1)
    namespace = loaded({"a": [options], "b": options, "c": options, "d": subjects.Options(1)})
    assert namespace["a"][0] is namespace["b"] is namespace["c"] is not namespace["d"]


@pytest.mark.parametrize(
    ("code", "value"), [("1, 2", (1, 2)), ("1  # one", 1), ("'''a\n b'''", "a\n b"), ("1 +\n2", 3), (" (1) ", 1)]
)
def test_wrapped_code_stays_one_value(code, value):
    assert loaded({"x": [[CodeWrapper(code), 0]]})["x"] == [[value, 0]]


def test_numpy_scalars_arrive_as_python_numbers():
    assert described(loaded({"x": np.float64(0.1)})["x"]) == described(0.1)


def test_a_rule_from_outside_comes_first():
    def rule(cls):
        return (lambda value, converter, where: Atom("'mine'")) if cls is float else None

    assert loaded({"x": [1.5]}, rules=[rule])["x"] == ["mine"]


def test_a_dry_run_reads_no_delayed_value():
    unset = tk.Variable("not/there")
    assert written({"x": [unset + 1, CodeWrapper(DelayedFormat("{}", unset))]}, dry=True) == "x = [..., ...]\n"


def closure():
    size = 1

    def inner():
        return size

    return inner


def cycle():
    items = []
    items.append(items)
    return items


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    ("value", "place", "reason"),
    [
        (lambda: 0, "", "a lambda"),
        (closure(), "", "inside a function"),
        (object(), "", "type object"),
        (math, "", "type module"),
        (np.zeros(2), "", "numpy.ndarray"),
        (np.float32(1), "", "numpy.float32"),
        (collections.Counter("a"), "", "Counter"),
        (cycle(), "[0]", "cannot contain itself"),
        (nested(200), "[0]" * 78, "at most 80 deep"),
        (partial(subjects.echo, f=[closure()]), '.keywords["f"][0]', "inside a function"),
        (PartialImport(subjects.echo, unhashed_arguments={"f": object()}), '.unhashed_arguments["f"]', "type object"),
        (PartialImport(subjects.echo, hashed_arguments={1: 2}), ".hashed_arguments[1]", "must be a string"),
        (subjects.Options(object()), ".value", "type object"),
        (subjects.Doubled(2), "", "different object"),
        ({tk.Path("a"): 1}, "", "used as a key"),
        (DelayedFunctionV2(closure(), (), {}), "", "cannot be stored"),
        (CodeWrapper("x = 1"), "", "not a Python expression"),
        (CodeWrapper(""), "", "not a Python expression"),
        (CodeWrapper(3), "", "must be a string"),
        (NonhashedCode("x = 1"), "", "python_prolog"),
        (Collection([]), "", "python_prolog"),
        (Call("f", return_assign_variables="x"), "", "python_prolog"),
    ],
    ids=lambda parameter: parameter[:24] if isinstance(parameter, str) else type(parameter).__name__,
)
def test_refusals_name_the_place_and_the_reason(value, place, reason):
    where = re.escape(f'config["train"]["files"][1]{place}: ')
    with pytest.raises(SerializationError, match=f"^{where}.*{reason}"):
        script_of({"train": {"files": ["fine", value]}}, dry=True)
