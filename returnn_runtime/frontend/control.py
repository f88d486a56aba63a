"""Branches, loops and checks. They are Python's own, as everything runs eagerly."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from returnn_runtime.frontend.constants import constant
from returnn_runtime.frontend.convert import cast
from returnn_runtime.frontend.devices import copy_to_device
from returnn_runtime.frontend.nested import mask_nested
from returnn_runtime.frontend.reductions import reduce_all, reduce_any
from returnn_runtime.frontend.tensor_array import TensorArray
from returnn_runtime.frontend.trees import map_leaves
from returnn_runtime.tensor import Dim, Tensor

__all__ = ["assert_", "cond", "control_flow_ctx", "scan", "while_loop"]

_T = TypeVar("_T")


def truth(condition: Tensor | bool) -> bool:
    if not isinstance(condition, Tensor):
        return bool(condition)
    if condition.dims or condition.dtype != "bool":
        raise ValueError(f"A condition must be a single bool, but is {condition}. Reduce it, or use rf.where.")
    return bool(condition.raw)


def cond(pred: Tensor | bool, true_fn: Callable[[], _T], false_fn: Callable[[], _T]) -> _T:
    return true_fn() if truth(pred) else false_fn()


def assert_(condition: Tensor | bool, message: str, *, stop: bool = True) -> None:
    """Fail, or without `stop` warn, unless `condition` holds everywhere outside the padding."""
    if not truth(reduce_all(condition, axis=condition.dims) if isinstance(condition, Tensor) else condition):
        if stop:
            raise AssertionError(message)
        warnings.warn(message, stacklevel=2)


def control_flow_ctx(ctx: Any = None) -> AbstractContextManager[Any]:
    """Only graphs have such scopes."""
    return nullcontext(ctx)


def while_loop(cond: Callable[[_T], Tensor | bool], body: Callable[[_T], _T], initial: _T) -> _T:
    state = initial
    while truth(cond(state)):
        state = body(state)
    return state


def scan(
    *,
    spatial_dim: Dim | None = None,
    cond_dims: Sequence[Dim] | None = None,
    cond_before_body: bool = True,
    initial: Any = None,
    xs: Any = None,
    ys: Any = None,
    cond: Callable[[Any, Any], Tensor] | None = None,
    body: Callable[[Any, Any], tuple[Any, Any]],
    max_seq_len: Tensor | int | None = None,
    return_tensor_arrays: bool = False,
) -> tuple[Any, Any, Dim]:
    """Call `body(x, state) -> (y, state)` for each frame of `xs`, or while `cond` holds for any sequence.

    `ys` holds templates of `y`. Returns all `y` along the dimension of the steps, each sequence's last state, and
    that dimension.
    """
    arrays = map_leaves(lambda template: None if template is None else TensorArray(template), ys)

    def advance(x: Any, state: Any) -> Any:
        y, state = body(x, state)
        map_leaves(lambda array, value: None if array is None else array.push_back(value), arrays, y)
        return state

    if cond is None:
        if spatial_dim is None or max_seq_len is not None:
            raise ValueError("rf.scan needs either `spatial_dim`, or `cond` with `cond_dims` and maybe `max_seq_len`.")
        state = _scan_frames(advance, initial, xs, spatial_dim)
    else:
        if cond_dims is None or xs is not None:
            raise ValueError("With `cond`, rf.scan needs `cond_dims` and takes no `xs`.")
        is_running = cond(None, initial) if cond_before_body else constant(True, dims=cond_dims)
        spatial_dim = spatial_dim or Dim(None, name="steps")
        state, spatial_dim.dyn_size_ext = _scan_while(advance, initial, cond, is_running, cond_dims, max_seq_len)
    if not return_tensor_arrays:
        arrays = map_leaves(lambda array: None if array is None else array.stack(axis=spatial_dim), arrays)
    return arrays, state, spatial_dim


def _scan_frames(advance: Callable[[Any, Any], Any], state: Any, xs: Any, frames: Dim) -> Any:
    inputs = map_leaves(lambda x: None if x is None else TensorArray.unstack(x, axis=frames), xs)
    for step in range(frames.extent):
        new = advance(map_leaves(lambda array: None if array is None else array[step], inputs), state)  # noqa: B023
        if frames.need_masking():
            new = mask_nested(new, mask=frames.get_size_tensor() > step, mask_value=state, allow_dim_extension=False)
        state = new
    return state


def _scan_while(
    advance: Callable[[Any, Any], Any],
    state: Any,
    goes_on: Callable[[Any, Any], Tensor],
    is_running: Tensor,
    dims: Sequence[Dim],
    limit: Tensor | int | None,
) -> tuple[Any, Tensor]:
    step, lengths = 0, constant(0, dims=dims, device="cpu")
    while truth(reduce_any(is_running, axis=is_running.dims)) and (limit is None or truth(limit > step)):
        lengths = lengths + cast(copy_to_device(is_running, "cpu"), lengths.dtype)
        new = advance(None, state)
        still = goes_on(None, new)
        is_running = still & copy_to_device(is_running, still.device)
        state, step = mask_nested(new, mask=is_running, mask_value=state, allow_dim_extension=False), step + 1
    return state, lengths
