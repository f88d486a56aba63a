"""Serializer objects in a prolog or epilog."""

import gzip
import pickle
import subprocess
import sys

import config_subjects
import pytest
import serialization_subjects as subjects

from serialization import (
    Call,
    CallImport,
    CodeFromFile,
    CodeFromFunction,
    Collection,
    ExplicitHash,
    ExternalImport,
    Import,
    NonhashedCode,
    NonhashedCodeFromFile,
    PartialImport,
    PythonCacheManagerFunctionNonhashedCode,
    PythonEnlargeStackWorkaroundNonhashedCode,
    SerializationError,
    SerializerObject,
)
from serialization.converter import Mode
from serialization.errors import KeyPath
from serialization.script import Script
from sisyphus import tk
from sisyphus.delayed_ops import DelayedFormat
from sisyphus.hash import short_hash


def script_of(code, dry=False):
    script = Script(mode=Mode(dry=dry))
    script.add_code(code, KeyPath("python_prolog"))
    return script


def run(text):
    exec(text, namespace := {})
    return namespace


def test_get_gives_the_text():
    assert Import("a.b.C").get() == "from a.b import C\n"
    assert Import(subjects.echo, import_as="f").get() == "from serialization_subjects import echo as f\n"
    assert Call("f", [("a", Call("g"))], [("b", 2)], ["x", "y"]).get() == "x, y = f(a=g(), b=2)"
    assert NonhashedCode("x = 1").get() == "x = 1"
    assert ExplicitHash(1).get() == ""
    assert ExternalImport(tk.Path('/a "b"')).get() == "import sys\n\nsys.path.insert(0, '/a \"b\"')\n"


def test_texts_that_another_config_class_joins_do_not_clash():
    parts = [Import(config_subjects.Model), PartialImport(subjects.Model, import_as="get_model")]
    namespace = run("".join(part.get() for part in parts))
    assert namespace["Model"] is config_subjects.Model
    assert namespace["get_model"].func is subjects.Model


def test_a_collection_runs_in_order():
    code = Collection(
        [
            NonhashedCode("size = 1"),
            Call("dict", [("size", "size")], return_assign_variables="first"),
            Call("dict", [("first", "first")], return_assign_variables="second"),
            Collection([PartialImport(subjects.Model, hashed_arguments={"hidden": 2})]),
            CallImport(subjects.echo, hashed_arguments={"a": 1}, import_as="result"),
            Import(subjects.echo, import_as="f"),
            Import(subjects.train, import_as="f"),
        ]
    )
    namespace = run(pickle.loads(pickle.dumps(code)).get())
    assert namespace["second"] == {"first": {"size": 1}}
    assert namespace["Model"]().options == {"hidden": 2}
    assert namespace["result"] == ((), {"a": 1})
    assert namespace["f"] is subjects.train


def test_a_nested_collection_is_hashed():
    assert len({short_hash(Collection([Collection([ExplicitHash(number)])])) for number in (1, 2)}) == 2


def test_generated_names_leave_the_users_alone():
    namespace = run(script_of(["partial = Model = 'mine'", PartialImport(subjects.Model, import_as="f")]).fragment())
    assert (namespace["partial"], namespace["Model"], namespace["f"].func) == ("mine", "mine", subjects.Model)


def test_functions_and_classes_are_pasted_as_source():
    namespace = run(script_of({"a": subjects.echo, "b": [None, subjects.Model]}).fragment())
    assert namespace["echo"](1) == ((1,), {})
    assert namespace["Model"] is not subjects.Model


def test_a_renamed_function_keeps_its_strings_and_hides_its_name():
    namespace = run(CodeFromFunction("title", subjects.banner).get())
    assert namespace["title"]() == subjects.banner()
    assert "banner" not in namespace


def test_a_local_function_is_pasted_unless_it_captures():
    def alone():
        return 1

    def capturing():
        return alone()

    assert run(pickle.loads(pickle.dumps(CodeFromFunction("alone", alone))).get())["alone"]() == 1
    with pytest.raises(SerializationError, match="uses alone of the function around it"):
        CodeFromFunction("f", capturing)


def test_files_are_read_only_when_written(tmp_path):
    plain, packed = tk.Path(str(tmp_path / "a.py")), tk.Path(str(tmp_path / "b.py.gz"))
    code = Collection([CodeFromFile(plain), NonhashedCodeFromFile(packed)])
    script_of(code, dry=True)
    assert repr(code) == "<Collection>"
    (tmp_path / "a.py").write_bytes("\ufeffa = 'é'\r\n".encode())
    (tmp_path / "b.py.gz").write_bytes(gzip.compress(b"b = a * 2"))
    assert run(code.get())["b"] == "éé"


def test_users_subclasses_keep_their_own_text():
    class Constant(SerializerObject):
        def get(self):
            return "x = 1\n"

    class Doubling(Import):
        def get(self):
            return super().get() + "x *= 2\n"

    namespace = run(Collection([Constant(), Doubling(subjects.echo)]).get())
    assert (namespace["x"], namespace["echo"]) == (2, subjects.echo)


def test_a_future_import_stays_first():
    text = script_of([ExternalImport(tk.Path("/x")), "from __future__ import annotations\nx: Nowhere = 1"]).text()
    assert text.startswith("from __future__ import annotations\n\nimport sys\n")
    quoted = 'x = """\nfrom __future__ import annotations\n"""'
    assert script_of(quoted).text() == f"{quoted}\n"


def test_ready_made_code_runs():
    text = Collection([PythonEnlargeStackWorkaroundNonhashedCode, PythonCacheManagerFunctionNonhashedCode]).get()
    subprocess.run([sys.executable, "-c", f"{text}assert callable(cf) and sys.getrecursionlimit() > 10**5"], check=True)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ({"train": {"partition_epoch": 4}}, r'python_prolog\["train"\]\["partition_epoch"\]: .* is not code'),
        (["x = 1", "def f(:"], r"python_prolog: 'def f\(:' is not valid Python"),
        (Collection([NonhashedCode("x =")]), "'x =' is not valid Python"),
        (DelayedFormat("x = {}", tk.Path("/a")), "'x = /a' is not valid Python"),
        ([lambda: 0], r"python_prolog\[0\]: a lambda"),
        ([{"class": "HDFDataset", "files": "a"}], r"python_prolog\[0\]: this dict describes a dataset"),
        ({"files": [tk.Path("a")]}, r'python_prolog\["files"\]\[0\]: the name of a file is not code'),
    ],
    ids=["values", "syntax", "nonhashed syntax", "delayed syntax", "lambda", "dataset", "path"],
)
def test_bad_code_is_refused_early(code, message):
    with pytest.raises(SerializationError, match=message):
        script_of(code, dry=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"code_object_path": "Model"}, "not a dotted name"),
        ({"code_object_path": "a/b.Model"}, "not a dotted name"),
        ({"code_object_path": subjects.Model()}, "not a Model"),
        ({"code_object_path": subjects.Model.Block}, "top level"),
        ({"code_object_path": "a.Model", "import_as": "x; y"}, "not a Python name"),
        ({"code_object_path": "a.Model", "unhashed_package_root": "b"}, "not a prefix"),
    ],
)
def test_bad_imports_are_refused(arguments, message):
    with pytest.raises(SerializationError, match=message):
        Import(**arguments)
