"""Importable things for the serializer's tests to put into configs."""

import enum
import functools
import os
from dataclasses import dataclass
from typing import NamedTuple


def echo(*args, **kwargs):
    return args, kwargs


def train(files):
    return files


def banner():
    return """two
    lines"""


class Model:
    def __init__(self, **options):
        self.options = options

    @classmethod
    def small(cls):
        return cls(hidden=1)

    class Block:
        pass


class Colour(enum.Enum):
    RED = 1


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Span(NamedTuple):
    start: object
    stop: object


@dataclass
class Options:
    value: object


@dataclass
class Doubled:
    size: int

    def __post_init__(self):
        self.size *= 2


@dataclass
class Strict:
    file: object

    def __post_init__(self):
        assert isinstance(self.file, os.PathLike)


@dataclass
class Task:
    name: str
    report: object = None

    def __post_init__(self):
        self.report = self.report or self.describe

    def describe(self):
        return self.name


class Node:
    def __init__(self, name, parent=None):
        self.name, self.parent = name, parent

    def __hash__(self):
        return hash(self.name)


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


class Stateful:
    def __init__(self, value):
        self.value = value

    def __getstate__(self):
        return [self.value]

    def __setstate__(self, state):
        [self.value] = state


class Items(list):
    pass


class Tags(set):
    pass


@functools.cache
def cached():
    return 1


class Proxy:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return self.text


class Folder:
    def __init__(self, root):
        self.root = root

    def get_path(self):
        return f"{self.root}/file"
