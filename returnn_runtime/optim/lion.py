"""The Lion optimizer (Chen et al., "Symbolic Discovery of Optimization Algorithms", arXiv 2302.06675)."""

from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import Optimizer, ParamsT

from returnn_runtime.upstream import known_as


@known_as("returnn.torch.optim.lion")
class Lion(Optimizer):
    """Steps by the sign of a blend of momentum and gradient. It needs a rate 3 to 10 times smaller than AdamW's."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-4,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.0,
        use_triton: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        """With `decoupled_weight_decay`, `weight_decay` is the share that a step at the initial `lr` removes."""
        if lr <= 0 or len(betas) != 2 or not all(0 <= beta <= 1 for beta in betas):
            raise ValueError(f"Lion needs lr > 0 and two betas from 0 to 1, but got lr={lr} and betas={betas}.")
        if use_triton:
            raise ValueError("Lion's use_triton=True is not supported. Leave it out to use torch's own operations.")
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})
        self._decay_divisor = lr if decoupled_weight_decay else 1.0

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            params = [param for param in group["params"] if param.grad is not None]
            for param in params:
                if not self.state[param]:
                    self.state[param]["exp_avg"] = torch.zeros_like(param)
            if params:
                momenta = [self.state[param]["exp_avg"] for param in params]
                _update(params, momenta, group["lr"], group["weight_decay"] / self._decay_divisor, *group["betas"])
        return loss


def _update(
    params: list[Any], momenta: list[torch.Tensor], rate: float, decay: float, blend: float, memory: float
) -> None:
    grads = [param.grad for param in params]
    directions = torch._foreach_mul(momenta, blend)
    torch._foreach_add_(directions, grads, alpha=1 - blend)
    torch._foreach_sign_(directions)
    if decay:
        torch._foreach_mul_(params, 1 - rate * decay)
    torch._foreach_add_(params, directions, alpha=-rate)
    torch._foreach_mul_(momenta, memory)
    torch._foreach_add_(momenta, grads, alpha=1 - memory)
