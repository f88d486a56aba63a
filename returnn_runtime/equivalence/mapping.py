"""Which of the reference's modules and parameters each of the candidate's stands for."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from returnn_runtime.equivalence.subject import Subject
from returnn_runtime.equivalence.verdict import NotEquivalent
from returnn_runtime.modules import Linear

Names = Mapping[str, str | Callable[[Mapping[str, torch.Tensor]], torch.Tensor]]

_SPELLINGS = [
    ("weight", "scale", "gamma", "filter"),
    ("bias", "beta"),
    ("running_var", "running_variance"),
    ("weight_ih_l0", "weight_ih", "ff_weight"),
    ("weight_hh_l0", "weight_hh", "rec_weight"),
]


def counterpart(name: str, names: Names) -> str:
    """By the longest entry of `names` that `name` lies under."""
    for prefix in sorted(names, key=len, reverse=True):
        if isinstance(other := names[prefix], str) and f"{name}.".startswith(f"{prefix}.".lstrip(".")):
            return ".".join(filter(None, (other, name.removeprefix(prefix).lstrip("."))))
    return name


def mapped_values(reference: Subject, candidate: Subject, names: Names) -> dict[str, torch.Tensor]:
    """The candidate's parameters and buffers, computed from the reference's so that gradients lead back to these."""
    if unknown := names.keys() - candidate.tensors.keys() - candidate.modules.keys():
        raise ValueError(f"`mapping` names {min(unknown)!r}, which is no module or parameter of the candidate.")
    values: dict[str, torch.Tensor] = {}
    takers: dict[int, str] = {}
    for name, own in candidate.tensors.items():
        if any(own is candidate.tensors[earlier] for earlier in values):
            continue
        if callable(formula := names.get(name)):
            value = formula(reference.tensors)
        elif (source := _source(counterpart(name, names), reference.tensors)) is not None:
            if (twin := takers.setdefault(id(source), name)) != name and source.requires_grad:
                raise NotEquivalent(f"The candidate's {twin} and {name} are one parameter in the reference. Tie them.")
            value = _laid_out(source, candidate.owner(name), reference.owner(counterpart(name, names)))
        elif isinstance(own, torch.nn.Parameter):
            raise NotEquivalent(
                f"The reference has no {counterpart(name, names)} for the candidate's {name}. Say in `mapping` "
                f"which it is among: {', '.join(reference.tensors)}.",
                name.rpartition(".")[0],
            )
        else:
            continue
        if value.squeeze().shape != own.squeeze().shape:
            shapes = f"has the shape {tuple(own.shape)}, but the reference gives {tuple(value.shape)}"
            raise NotEquivalent(f"The candidate's {name} {shapes}.", name.rpartition(".")[0])
        values[name] = value.reshape(own.shape).to(own.dtype)
    return values


def _source(name: str, tensors: Mapping[str, torch.Tensor]) -> torch.Tensor | None:
    local = name.rpartition(".")[2]
    owner = name.removesuffix(local)
    for spelling in (local, *(other for group in _SPELLINGS if local in group for other in group)):
        if owner + spelling in tensors:
            return tensors[owner + spelling]
    # Torch's LSTM has two biases that are only ever added.
    for suffix in ("_l0", ""):
        if local == "bias" and f"{owner}bias_ih{suffix}" in tensors:
            return tensors[f"{owner}bias_ih{suffix}"] + tensors[f"{owner}bias_hh{suffix}"]
        if local in (f"bias_ih{suffix}", f"bias_hh{suffix}") and f"{owner}bias" in tensors:
            return tensors[f"{owner}bias"] / 2
    return None


def _laid_out(value: torch.Tensor, taker: Any, giver: Any) -> torch.Tensor:
    """`rf.Linear` has its input first, which for a square matrix no shape would tell."""
    is_turned = value.ndim > 1 and isinstance(taker, Linear) != isinstance(giver, Linear)
    return value.transpose(0, 1) if is_turned else value
