"""Choosing parameters by their results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

from jobs.lib.mini_job import MiniJob
from serialization.snippets import resolved
from sisyphus import tk

__all__ = ["GetOptimalParametersAsVariableJob"]


class GetOptimalParametersAsVariableJob(MiniJob):
    """``out_optimal_value`` is the best of ``values``, and ``out_optimal_parameters[i]`` are the parameters behind it.

    Of equal values the first wins. NaN never does.
    """

    def __init__(
        self,
        *,
        parameters: Sequence[Sequence[Any]],
        values: Sequence[tk.Variable],
        mode: Literal["minimize", "maximize"],
    ) -> None:
        if mode not in ("minimize", "maximize"):
            raise ValueError(f'mode must be "minimize" or "maximize", not {mode!r}.')
        if len(parameters) != len(values) or len(set(map(len, parameters))) != 1:
            raise ValueError(
                "parameters must have a tuple for each of the values: at least one, and all of one length."
            )
        self.parameters = parameters
        self.values = values
        self.mode = mode
        self.num_parameters = len(parameters[0])
        self.out_optimal_parameters = [self.output_var(f"param_{i}", pickle=True) for i in range(self.num_parameters)]
        self.out_optimal_value = self.output_var("best_value")

    def run(self) -> None:
        values = [resolved(value) for value in self.values]
        if not all(isinstance(value, Real) for value in values) or all(map(math.isnan, values)):
            raise ValueError(f"The values must be numbers, and not all NaN, but are {values!r:.300}.")
        places = [place for place, value in enumerate(values) if not math.isnan(value)]
        best = (min if self.mode == "minimize" else max)(places, key=values.__getitem__)
        for output, parameter in zip(self.out_optimal_parameters, self.parameters[best], strict=True):
            output.set(resolved(parameter))
        self.out_optimal_value.set(values[best])
