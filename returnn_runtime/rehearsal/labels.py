"""Holds labels against the number of classes, in the torch functions that take both.

torch's CTC loss does not: for a label that is too high it reads other memory, and returns a number. The other
functions raise, but do not name both numbers, which tell an off-by-one from a wrong guess.
"""

from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from returnn_runtime.errors import UserError


class LabelError(UserError, IndexError):
    def __init__(self, function: str, what: str, label: int, classes: int) -> None:
        super().__init__(
            f"In {function}, {what} {label} is out of range for {classes} classes. "
            "Make the layer larger, or correct the labels."
        )


def with_labels_checked(step: Callable[..., None]) -> Callable[..., None]:
    def checked_step(*, extern_data: Any, **keywords: Any) -> None:
        __tracebackhide__ = True
        with _LabelCheck(extern_data.data):
            step(extern_data=extern_data, **keywords)

    return checked_step


class _LabelCheck(TorchFunctionMode):
    def __init__(self, inputs: Mapping[str, Any]) -> None:
        super().__init__()
        self._labels = {key: tensor for key, tensor in inputs.items() if tensor.sparse and tensor.dim}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        kwargs = kwargs or {}
        if function in (functional.ctc_loss, torch.ctc_loss):
            given = signature(functional.ctc_loss).bind(*args, **kwargs)
            given.apply_defaults()
            self._check_ctc(**given.arguments)
        try:
            return function(*args, **kwargs)
        except IndexError as error:
            if clearer := _with_both_numbers(function, args):
                raise clearer.with_traceback(error.__traceback__) from None
            raise

    def _check_ctc(self, log_probs: Any, targets: Any, target_lengths: Any, blank: int, **_: Any) -> None:
        classes, lengths = log_probs.shape[-1], torch.as_tensor(target_lengths).reshape(-1, 1)
        if blank >= classes:
            raise LabelError("ctc_loss", "the blank", blank, classes)
        if targets.ndim == 2 and len(targets) == len(lengths):
            used = targets[torch.arange(targets.shape[1]) < lengths]
        else:
            used = targets.reshape(-1)[: int(lengths.sum())]
        for label in used[(used < 0) | (used >= classes)].unique().tolist()[-1:]:
            raise LabelError("ctc_loss", "the label", int(label), classes)
        # Three real sequences seldom hold the highest label.
        for key, labels in self._labels.items():
            if labels.dim > classes and _are_equal(targets, labels.raw_tensor):
                raise LabelError("ctc_loss", f'config["extern_data"]["{key}"]\'s label', labels.dim - 1, classes)


def _with_both_numbers(function: Any, args: Sequence[Any]) -> LabelError | None:
    if function is functional.embedding:
        labels, classes = args[0], len(args[1])
    elif function in (functional.cross_entropy, functional.nll_loss):
        labels, classes = args[1], args[0].shape[min(1, args[0].ndim - 1)]
    else:
        return None
    highest = int(labels.max())
    return LabelError(function.__name__, "the label", highest, classes) if highest >= classes else None


def _are_equal(targets: torch.Tensor, raw: Any) -> bool:
    return isinstance(raw, torch.Tensor) and torch.equal(targets.long(), raw.long())
