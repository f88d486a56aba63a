"""Values come back from the written text as they went in, or are refused by their key path."""

import math
import re
import sys
import threading
import types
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
from sisyphus import tk
from sisyphus.delayed_ops import DelayedFormat, DelayedFunctionV2


def script_of(settings, *, dry=False, sort_dicts=False):
    script, style = Script(Mode(dry=dry)), Style.SORT_DICTS if sort_dicts else EXACT
    script.add_settings(setting._replace(style=style) for setting in settings_of(settings, {}))
    return script


def written(settings, **options):
    return script_of(settings, **options).fragment()


def loaded(settings, **options):
    exec(written(settings, **options), namespace := {})
    return namespace


def test_long_values_break_one_item_to_a_line_and_numbers_fill_lines():
    text = written({"data": {"files": ["x" * 60, "y" * 60], "shape": (1,)}, "rates": [0.125] * 100})
    assert text.startswith(
        f'data = {{\n    "files": [\n        "{"x" * 60}",\n        "{"y" * 60}",\n    ],\n    "shape": (1,),\n}}\n'
        "rates = [\n    0.125, 0.125,"
    )
    assert max(map(len, text.splitlines())) <= WIDTH


def test_sorting_leaves_the_arguments_of_users_code_in_their_order():
    layers = {"b": 1, "a": {"b": 1, "a": 2}}
    settings = {"plain": {"b": 1, "a": 2}, "also": layers, "bound": partial(subjects.echo, layers=layers)}
    namespace = loaded(settings, sort_dicts=True)
    assert list(namespace["plain"]) == ["a", "b"]
    assert namespace["also"] is namespace["bound"].keywords["layers"]
    assert list(namespace["also"]) == list(namespace["also"]["a"]) == ["b", "a"]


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


def test_a_cycle_is_closed_after_its_parts_are_made():
    parent = subjects.Node("parent")
    parent.children = {subjects.Node("child", parent)}  # hashed by its name, which it must have by then
    pair = ([], "end")
    pair[0].append(pair)
    namespace = loaded({"pair": pair, "parent": parent, "task": subjects.Task("a")})
    assert namespace["pair"][0][0] is namespace["pair"]
    assert [child.parent for child in namespace["parent"].children] == [namespace["parent"]]
    assert namespace["task"].report.__self__ is namespace["task"]


def test_an_object_that_is_its_own_argument_is_refused():
    with pytest.raises(SerializationError, match="needed to construct itself"):
        script_of({"x": Itself()}, dry=True).verify()


def test_a_dataclass_is_constructed_only_where_that_gives_the_same_object():
    settings = {"plain": subjects.Options(1), "doubled": subjects.Doubled(2), "strict": subjects.Strict(tk.Path("/a"))}
    assert "plain = _Options(value=1)\n" in written(settings)
    namespace = loaded(settings)
    assert (namespace["doubled"].size, namespace["strict"].file) == (4, "/a")


@pytest.mark.parametrize(
    ("template", "arguments", "value"),
    [
        ("{}", [{"limit": math.inf, "files": {tk.Path("/a")}}], {"limit": math.inf, "files": {"/a"}}),
        ("[{0!r}, '{0}', {1:.1f}, {2}]", [tk.Path("/a"), 0.25, "1 + 1"], ["/a", "/a", 0.2, 2]),
        ("'{}'", [[1, 2]], "[1, 2]"),
        ("{}", [DelayedFormat("{}", {"a": {tk.Path("/a")}})], {"a": {"/a"}}),
        ("{0[a]}.value", [{"a": subjects.Options(np.float32(2))}], 2),
        (
            "(lambda size: {})(3)",
            [{"size": CodeWrapper("size"), "f": [CodeWrapper("(lambda: size)()")]}],
            {"size": 3, "f": [3]},
        ),
    ],
)
def test_values_are_formatted_into_code(template, arguments, value):
    settings = {"x": CodeWrapper(DelayedFormat(template, *arguments))}
    script_of(settings, dry=True).require_defined_names()
    assert loaded(settings)["x"] == value


def test_a_dict_in_a_wrapped_lambda_is_new_at_each_call():
    dataset = {"files": []}
    namespace = loaded({"dev": dataset, "f": CodeWrapper(DelayedFormat("lambda: {}", dataset))})
    namespace["f"]()["files"].append("a")
    assert namespace["f"]() == namespace["dev"] == dataset


def test_a_dry_run_reads_no_delayed_value():
    unset = tk.Variable("not/there")
    assert written({"x": [unset + 1, CodeWrapper(DelayedFormat("f({})", unset))]}, dry=True) == "x = [..., f(...)]\n"


def local_class():
    class Local:
        pass

    return Local


class Itself:
    def __reduce__(self):
        return Itself, (self,)


def nested(depth):
    return [nested(depth - 1)] if depth else []


@pytest.mark.parametrize(
    ("value", "place", "reason"),
    [
        (sys.__stdin__, "", "an open file"),
        (threading.Lock(), "", "cannot be stored"),
        ((number for number in ()), "", "Put its items in a list"),
        (map(int, "1"), "", "Put its items in a list"),
        ({}.keys(), "", "dict_keys cannot be stored"),
        (local_class(), "", "inside a function"),
        (local_class()(), "", "inside a function"),
        (types.ModuleType("made_up"), "", "cannot be imported"),
        (tk.register_output, "", "belongs to the manager"),
        (nested(200), "[0]" * 78, "at most 80 deep"),
        (partial(subjects.echo, f=[sys.__stdin__]), '.keywords["f"][0]', "an open file"),
        (PartialImport(subjects.echo, unhashed_arguments={"f": iter(())}), '.unhashed_arguments["f"]', "only once"),
        (PartialImport(subjects.echo, hashed_arguments={1: 2}), ".hashed_arguments[1]", "must be a string"),
        (subjects.Options(threading.Lock()), ".value", "cannot be stored"),
        (subjects.Model(lock=threading.Lock()), '.options["lock"]', "cannot be stored"),
        (DelayedFunctionV2(local_class(), (), {}), "", "cannot be stored"),
        (CodeWrapper(DelayedFormat("lambda: {'a': {}}", 1)), "", "written twice"),
        (CodeWrapper(DelayedFormat("f({})", [iter(())])), ".code.args[0][0]", "only once"),
        (CodeWrapper("x = 1"), "", "not a Python expression"),
        (CodeWrapper(DelayedFormat("lambda files: f(files, {}", {})), "", "not a Python expression"),
        (CodeWrapper(tk.Path("a") + ".gz"), "", "not a Python expression"),
        (Call("f", [("a", tk.Path("a"))]), "", "not a Python expression"),
        (DelayedFormat("{} {}", tk.Path("a")), "", "cannot be computed"),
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
