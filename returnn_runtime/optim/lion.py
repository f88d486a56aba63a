"""The Lion optimizer (Chen et al., "Symbolic Discovery of Optimization Algorithms", arXiv 2302.06675)."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

from returnn_runtime.log import logger
from returnn_runtime.optim import lion_torch
from returnn_runtime.optim.lion_fused import Kernels
from returnn_runtime.optim.lion_torch import Rule, Update
from returnn_runtime.upstream import known_as

__all__ = ["Lion"]

_OPTIONS = ("use_triton", "decoupled_wd", "_init_lr")  # under RETURNN's names, so that it can use our pickles


def _sparing_dynamo(method: Callable[..., Any]) -> Any:
    """Torch hides `method` from its compiler, and to do so imports that and Triton, which takes seconds."""
    bare = getattr(method, "__wrapped__", method)

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (method if "torch._dynamo" in sys.modules else bare)(*args, **kwargs)

    return call


@known_as("returnn.torch.optim.lion")
class Lion(Optimizer):
    """Steps by the sign of a blend of momentum and gradient. It needs a rate 3 to 10 times smaller than AdamW's."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-4,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.0,
        use_triton: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        """With `decoupled_weight_decay`, `weight_decay` is the share that a step at this `lr` removes.

        `use_triton=None` uses the GPU kernel if Triton is installed.
        """
        if not lr > 0 or len(betas) != 2 or not all(0 <= beta <= 1 for beta in betas):
            raise ValueError(f"Lion needs lr > 0 and two betas from 0 to 1, but got lr={lr} and betas={betas}.")
        self.use_triton = use_triton
        self.decoupled_wd = decoupled_weight_decay
        self._init_lr = float(lr)  # schedulers change a tensor in place
        self._kernels = Kernels()
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    add_param_group = _sparing_dynamo(Optimizer.add_param_group)
    load_state_dict = _sparing_dynamo(Optimizer.load_state_dict)
    state_dict = _sparing_dynamo(Optimizer.state_dict)
    zero_grad = _sparing_dynamo(Optimizer.zero_grad)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {name: getattr(self, name) for name in _OPTIONS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if not hasattr(self, "_kernels"):  # `load_state_dict` comes here too
            self._kernels = Kernels()
        if not hasattr(self, "decoupled_wd"):
            logger.warning(
                "RETURNN pickled this Lion without its decoupled_weight_decay, so that is off now. "
                "To have it on, make a new Lion and load this one's state_dict() into it."
            )
            self.use_triton, self.decoupled_wd, self._init_lr = None, False, float(self.defaults["lr"])

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        tables, rest = self._kernels.plan(self._updates(), self.use_triton)
        for update in rest:
            self._check(update)
        for kernel, table in tables:
            table.run(kernel)
        lion_torch.apply(rest)
        return loss

    def _updates(self) -> list[Update]:
        updates = []
        for group in self.param_groups:
            rule = self._rule(group)
            for param in group["params"]:
                if (grad := param.grad) is not None:
                    if not (state := self.state[param]):
                        state["exp_avg"] = torch.zeros_like(param)
                    updates.append((param, grad, state["exp_avg"], rule))
        return updates

    def _rule(self, group: dict[str, Any]) -> Rule:
        rate, decay, (blend, memory) = group["lr"], group["weight_decay"], map(float, group["betas"])
        if isinstance(rate, Tensor):
            rate = rate.reshape(())
        if self.decoupled_wd:
            decay = decay / self._init_lr
        return Rule(1 - rate * decay, -rate, blend, 1 - blend, memory, 1 - memory)

    def _check(self, update: Update) -> None:
        """Refuse what torch would broadcast, or fail on halfway through the step."""
        param, grad, momentum, _ = update
        if param.is_complex():
            raise TypeError(f"{self._place(param)} is complex and so has no sign. Store it with torch.view_as_real.")
        for name, other in ("gradient", grad), ("exp_avg", momentum):
            if other.shape != param.shape or other.device != param.device:
                raise ValueError(
                    f"{self._place(param)} has shape {tuple(param.shape)} on {param.device}, but its {name} has "
                    f"{tuple(other.shape)} on {other.device}. After changing a model, make a new optimizer."
                )

    def _place(self, param: Tensor) -> str:
        return next(
            f"Lion's parameter {index} in group {number}"
            for number, group in enumerate(self.param_groups)
            for index, member in enumerate(group["params"])
            if member is param
        )
