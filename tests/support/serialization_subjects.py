"""Importable things for the serializer's tests to put into configs."""

import enum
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
