"""The text of a config before the jobs that it waits for have run."""

from __future__ import annotations

import io
import pickle
from dataclasses import dataclass, field
from typing import Any

from jobs.returnn.config import ReturnnConfig
from serialization.errors import KeyPath
from sisyphus import tk
from sisyphus.delayed_ops import Delayed


@dataclass
class Draft:
    text: str = ""
    guessed: list[str] = field(default_factory=list)
    """The values for which the guess stands."""
    missing_code: list[str] = field(default_factory=list)
    """The parts of prolog and epilog that are left out."""


def draft(config: ReturnnConfig, guess: int) -> Draft:
    """Each variable that is not computed yet gets the value ``guess``, so that ``size`` and ``size + 1`` still fit."""
    stand_in, variables = _with_variables_set(config, guess)
    try:
        return _written(stand_in, guess, Draft(guessed=variables))
    except Exception:
        if not variables:
            raise
    # One of them is no number, as in variable["size"]. That leaves guessing what is computed from them.
    return _written(config, guess, Draft())


def _written(config: ReturnnConfig, guess: int, result: Draft) -> Draft:
    def unknown(where: KeyPath) -> str:
        is_code = str(where).startswith(("python_prolog", "python_epilog"))
        if str(where) not in (places := result.missing_code if is_code else result.guessed):
            places.append(str(where))
        return repr(guess)

    result.text = config._serialize(unknown=unknown)
    return result


def _with_variables_set(config: ReturnnConfig, guess: int) -> tuple[ReturnnConfig, list[str]]:
    """A copy by way of pickle, which is how a worker gets the config, and which comes past every object in it."""
    paths: list[Any] = []
    names: set[str] = set()

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if isinstance(value, tk.Variable) and not value.available():
                names.add(_name(value))
                paths.append(Delayed(guess))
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
