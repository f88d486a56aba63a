"""The text of a config before the jobs that it waits for have run."""

from __future__ import annotations

import io
import pickle
import tokenize
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from jobs.returnn.config import ReturnnConfig
from returnn_runtime.rehearsal.exchange import Guess
from serialization.errors import KeyPath
from sisyphus import tk
from sisyphus.delayed_ops import Delayed

_Values = Callable[[str], int]
"""Gives the guess for the variable or the place of that name."""


@dataclass
class Draft:
    text: str = ""
    guessed: list[str] = field(default_factory=list)
    """The values for which the guess stands."""
    missing_code: list[str] = field(default_factory=list)
    """The parts of prolog and epilog that are left out."""


def draft(config: ReturnnConfig, guess: int) -> Draft:
    """Each variable that is not computed yet gets the value ``guess``, so that ``size`` and ``size + 1`` still fit."""
    return _draft(config, lambda name: guess)


def telltale_text(config: ReturnnConfig, first: int, step: int) -> str:
    """Each variable gets a value of its own, which is a ``Guess`` wherever it is used as it is."""
    values: dict[str, int] = {}
    text = _draft(config, lambda name: values.setdefault(name, first + step * len(values))).text
    return _with_marks(text, set(map(str, values.values())))


def _draft(config: ReturnnConfig, guess: _Values) -> Draft:
    stand_in, variables = _with_variables_set(config, guess)
    try:
        return _written(stand_in, guess, Draft(guessed=variables))
    except Exception:
        if not variables:
            raise
    # One of them is no number, as in variable["size"]. That leaves guessing what is computed from them.
    return _written(config, guess, Draft())


def _with_marks(text: str, numbers: Collection[str]) -> str:
    mark = f"__import__('importlib').import_module({Guess.__module__!r}).{Guess.__name__}"
    lines = io.StringIO(text).readlines()
    for token in reversed(list(tokenize.generate_tokens(iter(lines).__next__))):
        if token.type == tokenize.NUMBER and token.string in numbers:
            (row, start), (_, end) = token.start, token.end
            line = lines[row - 1]
            lines[row - 1] = f"{line[:start]}{mark}({token.string}){line[end:]}"
    return "".join(lines)


def _written(config: ReturnnConfig, guess: _Values, result: Draft) -> Draft:
    def unknown(where: KeyPath) -> str:
        is_code = str(where).startswith(("python_prolog", "python_epilog"))
        if str(where) not in (places := result.missing_code if is_code else result.guessed):
            places.append(str(where))
        return repr(guess(str(where)))

    result.text = config._serialize(unknown=unknown)
    return result


def _with_variables_set(config: ReturnnConfig, guess: _Values) -> tuple[ReturnnConfig, list[str]]:
    """A copy by way of pickle, which is how a worker gets the config, and which comes past every object in it."""
    paths: list[Any] = []
    names: set[str] = set()

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if isinstance(value, tk.Variable) and not value.available():
                names.add(_name(value))
                paths.append(Delayed(guess(value.get_path())))
            elif isinstance(value, tk.AbstractPath):
                paths.append(value)
            else:
                return None
            return len(paths) - 1

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return paths[index]

    Pickler(stream := io.BytesIO()).dump(config)
    return Unpickler(io.BytesIO(stream.getvalue())).load(), sorted(names)


def _name(variable: tk.Variable) -> str:
    job = variable.creator
    return variable.path if job is None else f"{variable.path} of {job.get_one_alias() or type(job).__name__}"
