"""The forms of NumPy's and torch's objects, whose content Sisyphus does not see. Job ids depend on them."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from typing import Any

from serialization.errors import KeyPath, lineage, refusal

_NORMS = tuple(f"torch.nn.modules.{name}" for name in ("batchnorm", "instancenorm", "normalization"))
_INITIAL = {"weight": 1.0, "bias": 0.0, "running_var": 1.0, "running_mean": 0.0, "num_batches_tracked": 0}


def form_of(value: Any, where: KeyPath, form_of_items: Callable[[Any, KeyPath], Any]) -> tuple[Any, ...] | None:
    kinds = lineage(type(value))
    if "torch.Tensor" in kinds:
        content = _digest(_bytes_of(value, where))
        return "tensor 1", type(value).__name__, str(value.dtype), tuple(value.shape), value.requires_grad, content
    if type(value).__module__ == "numpy" and "numpy.ndarray" in kinds:
        dtype = value.dtype.newbyteorder("<")
        content = form_of_items(value.tolist(), where) if dtype.hasobject else _digest(value.astype(dtype).tobytes())
        return "array 1", str(dtype.descr), value.shape, content
    if "numpy.generic" in kinds and not hasattr(value, "__getnewargs__"):
        return "scalar 1", form_of(sys.modules["numpy"].asarray(value), where, form_of_items)
    if "numpy.dtype" in kinds and value.kind in "VMm":  # Sisyphus sees neither fields nor units
        return "dtype 1", str(value.descr)
    return None


def implied_tensors(value: Any) -> list[Any]:
    """Those of a new `LayerNorm` or its like. They follow from its other attributes, so Sisyphus's hash is right."""
    if not any(base.__module__ in _NORMS for base in type(value).__mro__):
        return []
    torch = sys.modules["torch"]
    return [
        tensor
        for name, tensor in value.state_dict(keep_vars=True).items()
        if name in _INITIAL
        and tensor.dtype in (torch.float32, torch.int64)
        and tensor.requires_grad == isinstance(tensor, torch.nn.Parameter)
        and not tensor.is_meta
        and (tensor == _INITIAL[name]).all()
    ]


def _bytes_of(tensor: Any, where: KeyPath) -> bytes:
    if tensor.is_meta or str(tensor.layout) != "torch.strided" or tensor.is_quantized:
        raise refusal(where, "only a dense tensor that holds its values can stand in a config.")
    flat = tensor.detach().cpu().resolve_conj().reshape(-1).contiguous()
    return flat.view(sys.modules["torch"].uint8).numpy().tobytes() if len(flat) else b""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
