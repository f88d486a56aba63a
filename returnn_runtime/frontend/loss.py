"""One loss of one step."""

from __future__ import annotations

from dataclasses import dataclass

from returnn_runtime.frontend.masking import sum_and_count, sum_values
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Tensor, wrap

__all__ = ["Loss"]


@dataclass(kw_only=True)
class Loss:
    """The arguments of `mark_as_loss`. A score is the sum of `total` over the sum of `count`."""

    loss: Tensor
    name: str
    scale: float = 1.0
    as_error: bool = False
    use_normalized_loss: bool = False
    custom_inv_norm_factor: Tensor | None = None

    def __post_init__(self) -> None:
        self.count: torch.Tensor | int
        if (custom := self.custom_inv_norm_factor) is None:
            self.total, self.count = sum_and_count(self.loss)
        else:
            self.total, self.count = sum_values(self.loss), sum_values(custom).detach()

    @property
    def is_trained(self) -> bool:
        return not self.as_error and self.scale != 0

    def objective(self) -> torch.Tensor:
        """This loss's term of what is minimised."""
        term = self.total
        if self.use_normalized_loss:
            term = term * torch.as_tensor(self.count, dtype=term.dtype).reciprocal()
        return term if self.scale == 1 else term * self.scale

    def get_summed_loss(self) -> Tensor:
        return wrap(self.total, ())

    def get_mean_loss(self) -> Tensor:
        return wrap(self.total / self.count, ())

    def get_inv_norm_factor(self) -> Tensor | int:
        return self.count if isinstance(self.count, int) else wrap(self.count, ())

    def get_scaled_reduced_loss(self) -> Tensor:
        return wrap(self.objective(), ())
