"""Generated values go through a job, a pickle and a file, and come back the same, with what they share."""

import collections
import copy
import datetime
import decimal
import math
import pathlib
import pickle
import random
import re
import struct
import types
from functools import partial

import config_subjects
import numpy as np
import pytest
import serialization_subjects as subjects

from jobs.returnn import ReturnnConfig
from sisyphus.hash import short_hash, sis_hash_helper

HOLDERS = (subjects.Options, subjects.Slotted, subjects.Stateful)
NAMES = ["a", "partial", "float", "set", "Model", "_echo", "globals", "class", "a-b", "é", "np", "object", "_value"]


def returning(value):
    return lambda: value


def described(value, seen):
    """Equal only for the same types, content and sharing, with NaN equal to itself and -0.0 unlike 0.0."""
    is_closure = isinstance(value, types.FunctionType) and value is not subjects.echo
    if is_closure or isinstance(value, (list, dict, set, partial, collections.deque, np.ndarray, *HOLDERS)):
        if id(value) in seen:
            return "again", seen[id(value)]
        seen[id(value)] = len(seen)
    if is_closure:
        return "closure", described(value(), seen)
    if isinstance(value, partial):
        return "partial", value.func, described((value.args, *value.keywords.items()), seen)
    if isinstance(value, HOLDERS):
        return type(value), described(value.value, seen)
    if isinstance(value, set | frozenset):
        return type(value), sorted(repr(described(member, seen)) for member in value)
    if isinstance(value, list | tuple | dict | collections.deque):
        return type(value), [described(item, seen) for item in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, repr(value.tolist())
    return type(value), repr(value)


def random_text(rng):
    pieces = ["'", '"', '"""', "\\", "\n", "\r", "\0", "{x}", "$a", "#", "é", "\u2028", "\udc80", "😀", " ", "word" * 9]
    return "".join(rng.choices(pieces, k=rng.randrange(6)))


def hashed_by_sisyphus(rng):
    return rng.choice(
        [
            *(None, True, rng.randint(-(10**20), 10**20), random_text(rng), rng.randbytes(5)),
            *(struct.unpack("d", rng.randbytes(8))[0], math.inf, -math.inf, math.nan, -0.0, complex(-0.0, math.inf)),
            *(subjects.echo, subjects.Model, config_subjects.Model, subjects.Model.Block, math.sqrt, float),
            *(subjects.Colour.RED, subjects.Access.READ | subjects.Access.WRITE, range(3), pathlib.Path("a b")),
            *(subjects.Model.small, re.compile("a+", re.IGNORECASE), np.dtype("int16"), np.float32),
        ]
    )


def random_leaf(rng):
    others = [np.float32(rng.random()), np.int8(-3), decimal.Decimal("0.10"), datetime.date(2020, 2, rng.randint(1, 9))]
    return hashed_by_sisyphus(rng) if rng.random() < 0.8 else rng.choice(others)


def random_array(rng):
    dtype = np.dtype(rng.choice(["f2", "f4", "f8", "i1", "u8", "c8", "M8[s]", "i2,f4"]))
    shape = [rng.randrange(3) for _ in range(rng.randrange(3))]
    return np.frombuffer(rng.randbytes(math.prod(shape) * dtype.itemsize), dtype).reshape(shape).T


def random_value(rng, depth, made=None):
    """Without `made`, a value that Sisyphus hashes rightly. With it, one that may use and change earlier ones."""
    leaf = hashed_by_sisyphus if made is None else random_leaf
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(made) if made and rng.random() < 0.5 else leaf(rng)
    items = [random_value(rng, depth - 1, made) for _ in range(rng.randrange(5))]
    leaves = [leaf(rng) for _ in items]
    choices = [
        *(items, tuple(items), set(leaves), frozenset(leaves), dict(zip(leaves, items, strict=True))),
        collections.OrderedDict(enumerate(items)),
        collections.defaultdict(list, enumerate(items)),
        partial(subjects.echo, *items[:1], **{rng.choice(["a", "if", random_text(rng)]): v for v in items[1:]}),
        subjects.Span(items, None),
        rng.choice(HOLDERS)(items),
        [rng.random() * 10 ** rng.randint(-9, 9) for _ in range(rng.randrange(40))],
    ]
    if made is None:
        return rng.choice(choices)
    value = rng.choice([*choices, returning(items), collections.deque(items), subjects.Items(items), random_array(rng)])
    if (lists := [earlier for earlier in (*made, items) if isinstance(earlier, list)]) and rng.random() < 0.3:
        rng.choice(lists).append(value)  # which makes a cycle if `value` holds that list
    made.append(value)
    return value


@pytest.mark.parametrize("seed", range(8))
def test_generated_values_come_back_the_same(seed, load):
    rng = random.Random(seed)
    for _ in range(25):
        made = []
        settings = {name: random_value(rng, 3, made) for name in rng.sample(NAMES, 3)}
        config = ReturnnConfig(settings, sort_config=False)
        before, digest = described(list(settings.values()), {}), short_hash(config)
        namespace = load(config)
        assert described([namespace[name] for name in settings], {}) == before
        assert described(list(settings.values()), {}) == before
        reordered = ReturnnConfig(dict(reversed(settings.items())))
        copies = (config, reordered, copy.deepcopy(config), pickle.loads(pickle.dumps(config)))
        assert set(map(short_hash, copies)) == {digest}


@pytest.mark.parametrize("seed", range(4))
def test_what_sisyphus_can_hash_keeps_its_bytes(seed):
    rng = random.Random(seed)
    for _ in range(100):
        settings = {"x": random_value(rng, 3)}
        plain = {"returnn_config": settings, "python_prolog_hash": None, "python_epilog_hash": ""}
        assert sis_hash_helper(ReturnnConfig(settings)) == sis_hash_helper(plain)
