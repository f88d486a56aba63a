"""The lower-level entry that i6_core has in `serialization_v2`."""

import sys

import pytest
import serialization_subjects as subjects

from serialization import NonhashedCode
from serialization.serialization_v2 import (
    SerializationError,
    get_base_sys_path_list,
    in_serialize_config,
    serialize_config,
)


class Asking:
    def __reduce__(self):
        return bool, (in_serialize_config(),)


def test_settings_keep_their_order():
    assert serialize_config({"b": {"z": [1], "a": 2}}, {"a": None}) == 'b = {"z": [1], "a": 2}\na = None\n'
    assert serialize_config({"b": {"z": [1]}}, inlining=False) == '_z = [1]\nb = {"z": _z}\n'


def test_the_search_path_can_be_steered():
    assert "tests/support" in serialize_config({"f": subjects.echo})
    text = serialize_config({"f": subjects.echo}, known_modules=[subjects.__name__], extra_sys_paths=["/a", "/b"])
    assert text.split("\n\n")[1] == 'sys.path.insert(0, "/b")\nsys.path.insert(0, "/a")'
    assert set(get_base_sys_path_list()) - {""} < set(sys.path)


def test_an_object_can_tell_that_it_is_being_written():
    assert serialize_config({"x": Asking()}) == "x = bool(True)\n"
    assert not in_serialize_config()


def test_statements_are_no_values():
    with pytest.raises(SerializationError, match="stands for statements"):
        serialize_config({"x": NonhashedCode("")})
