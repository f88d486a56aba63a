"""Closures and lambdas: what is written of them, and what is hashed."""
# ruff: noqa: E501

import copy
import functools
import importlib
import itertools
import logging
import operator
import os.path
import pickle
import re
import subprocess
import sys
import textwrap
import xml.sax.saxutils
from typing import TYPE_CHECKING

import pytest
import serialization_subjects as subjects

from jobs.returnn import ReturnnConfig, WriteReturnnConfigJob
from serialization import PartialImport, SerializationError
from serialization.portable.stand_ins import Closure
from sisyphus import tk
from sisyphus.delayed_ops import Delayed, DelayedFunction
from sisyphus.hash import short_hash

if TYPE_CHECKING:
    from torch import Tensor

SCALE = 3
log = logging.getLogger("closures")
_module_numbers = itertools.count()


def is_even(number):
    return number == 0 or is_odd(number - 1)


def is_odd(number):
    return number != 0 and is_even(number - 1)


@pytest.fixture
def module(tmp_path):
    """Imports source from a new file of a recipe package."""

    def make(source):
        package = tmp_path / f"recipe/closures{next(_module_numbers)}"
        package.mkdir(parents=True)
        (package / "__init__.py").touch()
        (package / "near.py").write_text("SIZE = 7")
        (package / "made.py").write_text(textwrap.dedent(source), encoding="utf-8")
        importlib.invalidate_caches()
        return importlib.import_module(f"{package.name}.made")

    return make


def hash_of(function):
    return short_hash(ReturnnConfig({"f": function}))


def test_a_closure_takes_along_all_that_it_needs(load, tmp_path):
    train, size, vocabulary = {"files": [tk.Path("/a")]}, tk.Variable(str(tmp_path / "size")), tk.Path("/v")
    size.set(40)

    def function(first, /, second=SCALE + 1, *rest, third=train, **options) -> "Tensor":
        log.debug("called")
        escaped = xml.sax.saxutils.escape(os.path.basename("a/<"))
        values = [SCALE * size for SCALE in (1, 2)], SCALE, size.get(), vocabulary.get_path(), vocabulary
        return first, second, third is train, train, values, is_even(4), escaped, eval("1"), f"{SCALE=} {size:>{SCALE}}"

    settings = load(ReturnnConfig({"f": function, "eval": None, "SCALE": 0}))
    values = [40, 80], 3, 40, "/v", "/v"
    assert settings["f"](0) == (0, 4, True, {"files": ["/a"]}, values, True, "&lt;", 1, "SCALE=3  40")
    assert "train" not in settings and "size" not in settings


def test_each_job_keeps_the_values_of_its_moment():
    jobs = [WriteReturnnConfigJob(ReturnnConfig({"f": lambda: rate})) for rate in (0.1, 0.2)]  # noqa: B023
    for job, rate in zip(jobs, (0.1, 0.2), strict=True):
        exec(pickle.loads(pickle.dumps(job)).returnn_config._serialize(), settings := {})
        assert settings["f"]() == rate


def test_a_def_in_a_loop_at_the_top_of_a_module_is_a_closure_too(module):
    made = module("""
        from jobs.returnn import ReturnnConfig, WriteReturnnConfigJob
        jobs = []
        for rate in (1, 2):
            def schedule():
                return rate
            jobs.append(WriteReturnnConfigJob(ReturnnConfig({"f": schedule})))
    """)
    assert [job.returnn_config.config["f"]() for job in made.jobs] == [1, 2]


def test_a_name_that_a_module_gives_to_a_closure_does_not_hide_its_values(module, load):
    made = module("""
        import functools
        from jobs.returnn import ReturnnConfig, WriteReturnnConfigJob
        def scaled(function, factor):
            def schedule():
                return factor * function()
            return schedule
        def rate(): return 1
        plain, jobs, schedule = rate, [], scaled(rate, 5)
        for factor in (2, 3):
            rate = functools.wraps(plain)(scaled(plain, factor))
            jobs.append(WriteReturnnConfigJob(ReturnnConfig({"f": rate})))
    """)
    assert [job.returnn_config.config["f"]() for job in made.jobs] == [2, 3]
    assert load(ReturnnConfig({"f": made.schedule}))["f"]() == 5


def test_a_librarys_own_generator_is_not_copied(module, load):
    made = module("""
        from os import environ
        from random import shuffle, random
        from numpy.random import permutation
        make = lambda: lambda: (shuffle, random, permutation, environ)
    """)
    before = hash_of(made.make())
    made.random(), made.permutation(3)
    assert hash_of(made.make()) == before
    assert all(map(operator.is_, load(ReturnnConfig({"f": made.make()}))["f"](), made.make()()))


def test_captured_paths_give_their_names_wherever_they_stand(load):
    paths, options = [tk.Path("/a")], subjects.Options({"b": tk.Path("/b")})

    def names(own=tk.Path("/c")):  # noqa: B008
        return [path.get_path() for path in paths], options.value.get("b"), options.value["b"].get(), own.get_path()

    assert load(ReturnnConfig({"f": names}))["f"]() == (["/a"], "/b", "/b", "/c")


def test_a_getter_of_another_object_is_still_called(load):
    folder, cache = subjects.Folder(tk.Path("/a")), subjects.Folder("/b")
    options = subjects.Options(folder)

    def names():
        shadowing = [cache.get_path() for cache in [folder.root]]
        return folder.get_path(), cache.get_path(), options.value.get_path(), folder.root.get_path(), shadowing

    assert load(ReturnnConfig({"f": names}))["f"]() == names() == ("/a/file", "/b/file", "/a/file", "/a", ["/a"])


def test_lambdas_on_one_line_are_told_apart(load):
    functions = [lambda: 1, lambda: 2, lambda: lambda: 3, (lambda: lambda: 4)(), lambda f=lambda: 5: f() + 1]
    first, second, outer, inner, with_default = load(ReturnnConfig({"all": functions}))["all"]
    assert [first(), second(), outer()(), inner(), with_default()] == [1, 2, 3, 4, 6]


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("def make(k):\n\tdef f():\n\t\tif k:\n\t\t\treturn k\n\treturn f", 2),
        ("def make(k):\n  def f(): x = k; return x\n  return f", 2),
        ("def make(k):\n  def f():\n    return '''é\n  a''' * k\n  return f", "é\n  aé\n  a"),
        ("def make(k):\n  def f():\n    return f'''{k}\n {k!r:>{k}}''' f'{k}'\n  return f", "2\n  22"),
        ("def make(k):\n  return [lambda: k +\n    1, 'é', lambda: 0][0]", 3),
        ("def make(k):\n  return ('é', lambda: (j := k) * j)[1]", 4),
        ("def make(k):\n  def f():\n    from .near import SIZE\n    return SIZE * k\n  return f", 14),
        ("def make(k):\n  def f(n=3):\n    return n and k + f(n - 1)\n  return f", 6),
        ("def make(k):\n  def f():\n    class C:\n      j = k\n      def g(s): return k\n    return C.j + C().g()\n  return f", 4),
        ("def make(k):\n  def f():\n    n = 0\n    def g():\n      nonlocal n\n      n += k\n    g()\n    return n\n  return f", 2),
        ("def make(k):\n  def f():\n    _k = 5\n    return (lambda k: k)(_k) + k\n  return f", 7),
        ("from __future__ import annotations\ndef make(k):\n  def f(x: No = 1) -> No:\n    def g(y: No): return k\n    z: No = g(x)\n    return z\n  return f", 2),
        ("def make(k):\n  def f():\n    match {'a': k}:\n      case {'a': j, **more}: return j\n  return f", 2),
        ("def make(k):\n  table = {'k': k}\n  table['f'] = lambda: table['k']\n  return table['f']", 2),
        ("def make(k):\n  def f(): return f.extra\n  f.extra = k\n  return f", 2),
        ("import contextlib\ndef make(k):\n  @contextlib.contextmanager\n  def g(): yield k\n  def f():\n    with g() as j: return j\n  return f", 2),
    ],
)  # fmt: skip
def test_any_layout_is_understood(module, load, source, result):
    make = module(source).make
    assert load(ReturnnConfig({"f": make(2)}))["f"]() == make(2)() == result
    assert hash_of(make(2)) == hash_of(make(2)) != hash_of(make(3))


def test_a_decorated_closure_stays_decorated(load):
    def doubling(function):
        @functools.wraps(function)
        def wrapper(*args):
            return 2 * function(*args)

        return wrapper

    @doubling
    def add(number):
        return number + SCALE

    assert load(ReturnnConfig({"f": add}))["f"](1) == 8


BASE = "K = 2\ndef helper(x): return x + 1\ndef make(a):\n  def f(x, y=1):\n    return helper(x) * a * K, f'{x}!'\n  return f"


@pytest.mark.parametrize(
    "source",
    [
        BASE.replace("    return helper", "    # why\n\n    '''Doc.'''\n    return helper"),
        BASE.replace("helper(x) * a * K, f'{x}!'", '(\n helper( x )*(a)*K,\n f"{x}" "!",\n)'),
        BASE.replace("def f(x, y=1)", "def g(x: int, y: float = 2 - 1) -> tuple").replace("return f", "return g"),
        "\n\nUNUSED = 1\nK = 2\nhelper = lambda x: x + 1\nmake = lambda a: lambda x, y=1: (helper(x) * a * K, f'{x}!')",
    ],
    ids=["comments", "layout", "name and annotations", "lambda"],
)
def test_what_leaves_the_hash_alone(module, source):
    assert hash_of(module(source).make(1)) == hash_of(module(BASE).make(1))


def test_what_changes_the_hash(module):
    edits = [("", ""), ("K = 2", "K = 2.0"), ("x + 1", "x - 1"), ("y=1", "y=2"), ("y=1", "*, y=1"), ("!", "?")]
    functions = [module(BASE.replace(*edit)).make(1) for edit in edits] + [module(BASE).make(tk.Path("a"))]
    assert len(set(map(hash_of, functions))) == len(functions)


def test_the_hash_is_the_same_under_every_python_version_and_seed(module):
    made = module("""
        import functools, typing
        from pathlib import Path
        from serialization_subjects import Tags, cached, echo
        OTHERS = Tags("abcdef"), cached, functools.update_wrapper(functools.partial(echo, 1), echo), typing.Optional
        def make():
            async def f(x, /, *, y=1.5):
                return Path(f"{x=!r:>{y}} " f"{{a}}" "b"), OTHERS, [z async for z in x if z is not ...], f"{x:}", b"", 1j
            return f
    """)
    assert hash_of(made.make()) == "r20AmbrVbKHf"


def test_a_closure_counts_inside_an_object_with_a_hash_of_its_own():
    def holders(value):
        return Delayed(lambda: value), PartialImport(subjects.echo, hashed_arguments={"f": lambda: value})

    assert len({hash_of(holder) for value in (1, 2) for holder in holders(value)}) == 4
    assert hash_of(holders(1)) == short_hash(copy.deepcopy(ReturnnConfig({"f": holders(1)})))


def test_a_delayed_value_calls_a_closure_in_the_worker(load):
    suffix = ".gz"

    def packed(name):
        return os.path.basename(name) + suffix

    assert load(ReturnnConfig({"name": DelayedFunction(tk.Path("/a/b"), packed)}))["name"] == "b.gz"


def test_a_closure_in_the_prolog_is_defined_under_its_name(load):
    def scaled():
        return SCALE * size  # noqa: F821

    settings = load(ReturnnConfig({"size": 2}, python_prolog=[scaled, {"twice": lambda: 2 * SCALE}]))
    assert (settings["scaled"](), settings["twice"]()) == (6, 6)
    digest = short_hash(ReturnnConfig({}, python_prolog=[scaled]))
    scaled.__name__ = "other"
    assert short_hash(ReturnnConfig({}, python_prolog=[scaled])) != digest


def test_a_function_of_the_recipe_is_written_out_so_that_the_run_needs_no_manager(module, tmp_path):
    made = module("""
        from sisyphus import tk
        from .near import SIZE
        class Model: pass
        def shard(): return SIZE
        def build(): return Model
    """)
    ReturnnConfig({"f": made.shard}).write(tmp_path / "returnn.config")
    code = "exec(open('returnn.config').read()); import sys; print(f(), {'sisyphus', 'merope'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "7 set()\n"
    # Its class can only be imported, and then the module's own functions are too.
    assert (
        f"from {made.__name__} import build as g, shard as f"
        in ReturnnConfig({"f": made.shard, "g": made.build})._serialize()
    )
    plain = {"returnn_config": {"f": made.shard}, "python_prolog_hash": None, "python_epilog_hash": ""}
    assert hash_of(made.shard) == short_hash(plain)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def make(k):\n  def f():\n    nonlocal k\n    k += 1\n  return f", ": the function make.<locals>.f has the statement `nonlocal k`"),
        ("def make(k):\n  def f():\n    global n\n    n = k\n  return f", ": the function make.<locals>.f has the statement `global n`"),
        ("def make(k):\n  return lambda: later\n  later = 1", ": the function make.<locals>.<lambda> uses later, which has no value yet"),
        ("make = lambda k: lambda: globals()['a']", ": the function <lambda>.<locals>.<lambda> calls globals()"),
        ("make = lambda k: eval('lambda: 1')", ": the function <lambda> comes from <string>, whose source cannot be read"),
        ("class C:\n  def m(s): return lambda: s.__k\nmake = lambda k: C().m()", ": the function C.m.<locals>.<lambda> uses __k"),
        ("from jobs.returnn import *\nOUT = WriteReturnnConfigJob(ReturnnConfig({})).out_returnn_config_file\ndef f(a=OUT): pass\nmake = lambda k: f", ": f has the job output returnn.config among"),
        ("make = lambda k: lambda: [nowhere]", ": nothing defines the name nowhere"),
        ("FILES = {'log': open(__file__)}\nFILES['log'].close()\nmake = lambda k: lambda: FILES", ' -> FILES["log"]: an open file'),
        ("from sisyphus import tk\nmake = lambda k: lambda: tk.Path('a')", " -> tk: sisyphus.toolkit belongs to the manager"),
        ("from sisyphus import tk\nP = tk.Path('a')\nmake = lambda k: lambda: P.join_right('b')", " -> P: this path will be a string, which has no join_right"),
    ],
)  # fmt: skip
def test_what_could_not_run_is_refused(module, source, message):
    with pytest.raises(SerializationError, match="^" + re.escape(f'config["f"]{message}')):
        WriteReturnnConfigJob(ReturnnConfig({"f": module(source).make(1)}))


def test_a_file_that_was_edited_since_it_was_loaded_is_noticed(module):
    made = module("make = lambda k: lambda x: k")
    with open(made.__file__, "w") as file:
        file.write("make = lambda k: lambda y: k + y\n")
    with pytest.raises(SerializationError, match="edited since it was loaded"):
        hash_of(made.make(1))


def test_a_closure_of_a_newer_format_is_refused():
    with pytest.raises(SerializationError, match="newer Merope"):
        object.__new__(Closure).__setstate__({"version": 2})
