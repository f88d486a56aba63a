"""How a comparison ends."""

from dataclasses import dataclass


class NotEquivalent(AssertionError):
    """`module` is the candidate's first one that differs, if that can be told. The whole model is ""."""

    def __init__(self, message: str, module: str | None = None) -> None:
        super().__init__(message)
        self.module = module


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """How much was compared, and the largest difference of an output."""

    parameters: int
    outputs: int
    gradients: int
    draws: int
    difference: float
