"""RETURNN's `returnn.util.math`."""

from returnn_runtime.modules.curves import PiecewiseLinear, StepFunction

__all__ = ["PiecewiseLinear", "StepFunction", "ceil_div", "next_power_of_two"]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def next_power_of_two(n: int) -> int:
    return 1 << int(n - 1).bit_length()
