"""The run context, where a step function leaves its losses or outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from returnn_runtime.errors import ConfigError
from returnn_runtime.frontend.convert import convert_to_tensor
from returnn_runtime.frontend.loss import Loss
from returnn_runtime.lazy import torch
from returnn_runtime.tensor import Dim, Tensor, TensorDict, batch_dim, wrap

__all__ = ["RunCtx", "get_run_ctx", "get_run_ctx_step", "init_forward_step_run_ctx", "init_train_step_run_ctx"]

_Function = Callable[..., Any]


@dataclass(kw_only=True)
class RunCtx:
    """One step. `stage` is "train_step" (on dev sets too), "forward_step" or, outside a step, "init"."""

    stage: str
    train_flag: bool = False
    step: int = 0
    epoch: int = 1
    expected_outputs: TensorDict | None = None
    losses: dict[str, Loss] = field(default_factory=dict)
    outputs: TensorDict = field(default_factory=TensorDict)
    _train_flags: dict[_Function | None, Any] = field(default_factory=dict, repr=False)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Be what `get_run_ctx` returns."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def train_flag_ctx(self, train_flag: Any, *, func: _Function | Sequence[_Function] | None = None) -> Iterator[None]:
        """Switch training on or off for a while: for everything, or only for `func`, such as `rf.dropout`."""
        before = self.train_flag, self._train_flags
        if func is None:
            self.train_flag = train_flag
        else:
            self._train_flags = before[1] | dict.fromkeys(func if isinstance(func, Sequence) else [func], train_flag)
        try:
            yield
        finally:
            self.train_flag, self._train_flags = before

    def is_train_flag_enabled(self, *, func: _Function | None) -> Any:
        return self._train_flags.get(func, self.train_flag)

    def get_step_tensor(self) -> Tensor:
        return convert_to_tensor(self.step)

    def get_epoch_tensor(self) -> Tensor:
        return convert_to_tensor(self.epoch)

    def mark_as_loss(
        self,
        loss: Tensor | torch.Tensor,
        name: str,
        *,
        dims: Sequence[Dim] | None = None,
        scale: float = 1.0,
        as_error: bool = False,
        use_normalized_loss: bool = False,
        use_flatten_frames: bool = True,
        custom_inv_norm_factor: Any = None,
    ) -> None:
        """Train on the sum of `loss` without its padding, divided by its count if `use_normalized_loss`.

        The count is the sum of `custom_inv_norm_factor`, or else the number of values. Errors are only reported.
        """
        self._expect("train_step", "mark_as_loss", name, is_taken=name in self.losses)
        tensor = convert_to_tensor(loss, dims=dims, name=name)
        if not tensor.raw_tensor.is_floating_point():
            tensor = convert_to_tensor(tensor, dtype="float32")
        self.losses[name] = Loss(
            loss=tensor,
            name=name,
            scale=scale,
            as_error=as_error,
            use_normalized_loss=use_normalized_loss,
            custom_inv_norm_factor=None
            if custom_inv_norm_factor is None
            else convert_to_tensor(custom_inv_norm_factor),
        )

    def mark_as_output(self, tensor: Tensor | torch.Tensor, name: str, *, dims: Sequence[Dim] | None = None) -> None:
        """Hand `tensor` to the forward callback, with its axes in the order of `dims` or of `model_outputs`."""
        self._expect("forward_step", "mark_as_output", name, is_taken=name in self.outputs)
        expected = self._expected_output(name)
        if dims is None and expected is not None:
            dims = expected.dims
        if isinstance(tensor, Tensor):
            output = tensor.copy_transpose(dims or _default_order(tensor))
        else:
            if dims is None and tensor.ndim:
                dims = [batch_dim, *(Dim(size, name=f"{name}_dim{i}") for i, size in enumerate(tensor.shape[1:], 1))]
            output = convert_to_tensor(tensor, dims=dims, name=name)
            output.sparse_dim = None if expected is None else expected.sparse_dim
        if expected is not None and _signature(output) != _signature(expected):
            raise ConfigError(f'mark_as_output got {output}, but config["model_outputs"] announces {expected}.')
        self.outputs.data[name] = output.copy(name)

    def mark_as_default_output(self, tensor: Tensor | torch.Tensor, *, shape: Sequence[Dim] | None = None) -> None:
        self.mark_as_output(tensor, "output", dims=shape)

    def objective(self, first: int = 0) -> torch.Tensor:
        """The sum of the scaled losses, from the `first` on."""
        terms = [loss.objective() for loss in list(self.losses.values())[first:] if loss.is_trained]
        if not terms:
            raise ConfigError("The step marked nothing to train on. Call rf.get_run_ctx().mark_as_loss(loss, name).")
        return sum(terms[1:], terms[0])

    def total_loss(self) -> Tensor:
        return wrap(self.objective(), ())

    def check_outputs_complete(self) -> None:
        for name in self.expected_outputs.data if self.expected_outputs else ():
            if name not in self.outputs:
                raise ConfigError(f'forward_step did not mark {name!r}, which config["model_outputs"] announces.')

    def _expected_output(self, name: str) -> Tensor | None:
        if self.expected_outputs is None:
            return None
        if name not in self.expected_outputs:
            announced = list(self.expected_outputs.data)
            raise ConfigError(f'mark_as_output got {name!r}, but config["model_outputs"] has only {announced}.')
        return self.expected_outputs[name]

    def _expect(self, stage: str, call: str, name: str, *, is_taken: bool) -> None:
        if self.stage != stage:
            raise ConfigError(f"{call} belongs in {stage}, but was called in the stage {self.stage!r}.")
        if is_taken:
            raise ConfigError(f"{call} was called twice with the name {name!r} in one step.")


_current: ContextVar[RunCtx | None] = ContextVar("run_ctx", default=None)
_outside_steps = RunCtx(stage="init")


def get_run_ctx() -> RunCtx:
    return _current.get() or _outside_steps


def get_run_ctx_step() -> Tensor:
    return get_run_ctx().get_step_tensor()


def reset_run_ctx() -> None:
    _current.set(None)


def init_train_step_run_ctx(*, train_flag: bool = True, step: int = 0, epoch: int = 1) -> None:
    """Prepare to call a `train_step` by hand."""
    _current.set(RunCtx(stage="train_step", train_flag=train_flag, step=step, epoch=epoch))


def init_forward_step_run_ctx(*, expected_outputs: TensorDict | None = None, step: int = 0, epoch: int = 1) -> None:
    """Prepare to call a `forward_step` by hand."""
    _current.set(RunCtx(stage="forward_step", expected_outputs=expected_outputs, step=step, epoch=epoch))


def _signature(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.dims, tensor.dtype, tensor.sparse_dim and tensor.sparse_dim.dimension


def _default_order(tensor: Tensor) -> list[Dim]:
    """Batch, then time, then features."""
    return sorted(tensor.dims, key=lambda dim: (not dim.is_batch_dim(), dim.is_static()))
