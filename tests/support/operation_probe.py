"""Runs a case of `operation_cases` on whichever `returnn` is on the path. As a script, it runs all on real RETURNN."""

import pickle
import sys
import traceback
from pathlib import Path

import torch

import returnn.frontend as rf
from returnn.config import Config, set_global_config
from returnn.tensor import Dim, Tensor


class Inputs:
    """A ragged batch, whose padding is as random as the rest."""

    def __init__(self, device="cpu"):
        self._device = device
        self._generator = torch.Generator().manual_seed(0)
        self.leaves = []
        self.B, self.F, self.V, self.K = Dim(3, name="B"), Dim(4, name="F"), Dim(6, name="V"), Dim(2, name="K")
        self.T, self.S = self.ragged(7, 3, 5), self.ragged(2, 1, 3)
        self.named = {name: getattr(self, name) for name in "BFVKTS"}
        self.x, self.y = self.floats(self.B, self.T, self.F), self.floats(self.F, self.S, self.B)
        self.logits, self.row = self.floats(self.B, self.T, self.V), self.floats(self.B, self.F)
        self.path, self.labels = self.indices(self.V, self.B, self.T), self.indices(self.V, self.B, self.S)
        self.mask = Tensor("mask", [self.B, self.T], "bool", raw_tensor=self.path.raw_tensor % 3 > 0)

    def ints(self, values, *dims, **options):
        return Tensor("ints", dims, "int32", raw_tensor=torch.tensor(values).int().to(self._device), **options)

    def ragged(self, *lengths):
        return Dim(rf.copy_to_device(self.ints(lengths, self.B), "cpu"), name="ragged")

    def floats(self, *dims):
        raw = torch.randn([int(dim.get_dim_value()) for dim in dims], generator=self._generator, requires_grad=True)
        self.leaves.append(raw)
        feature_dim = dims[-1] if dims and dims[-1] in (self.F, self.V) and dims.count(dims[-1]) == 1 else None
        return Tensor("x", dims, "float32", raw_tensor=raw.to(self._device), feature_dim=feature_dim)

    def indices(self, classes, *dims):
        shape = [int(dim.get_dim_value()) for dim in dims]
        raw = torch.randint(classes.dimension, shape, generator=self._generator, dtype=torch.int32)
        return Tensor("indices", dims, "int32", raw_tensor=raw.to(self._device), sparse_dim=classes)


class _Notes:
    """All that can be seen of a case's results, as plain values."""

    def __init__(self, inputs):
        self._named, self.total = inputs.named, torch.zeros(())
        self._generator = torch.Generator().manual_seed(1)

    def of(self, value):
        if isinstance(value, dict):
            return {key: self.of(value[key]) for key in sorted(value)}
        if isinstance(value, list | tuple):
            return [self.of(item) for item in value]
        if isinstance(value, Dim):
            return self._of_dim(value)
        if isinstance(value, Tensor):
            return self._of_tensor(value)
        return value.numpy(force=True) if torch.is_tensor(value) else value

    def _of_dim(self, dim):
        if name := next((name for name, known in self._named.items() if known == dim), None):
            return name
        if dim.dimension is not None:
            return dim.dimension
        sizes = dim.get_size_tensor()
        return {"over": self.of(sizes.dims), "sizes": sizes.raw_tensor.tolist()}

    def _of_tensor(self, tensor):
        raw = torch.as_tensor(tensor.raw_tensor).cpu()
        for axis, dim in enumerate(tensor.dims):
            sizes = dim.dyn_size_ext
            if sizes is not None and sizes.dims and sizes.dims_set <= tensor.dims_set:
                places = torch.arange(raw.shape[axis]).view(-1, *[1] * (raw.ndim - axis - 1))
                raw = torch.where(
                    places < torch.as_tensor(sizes.copy_compatible_to_dims_raw(tensor.dims)).cpu(), raw, False
                )
        if raw.requires_grad:
            self.total = (
                self.total + (raw.nan_to_num(0, 0, 0) * torch.randn(raw.shape, generator=self._generator)).sum()
            )
        roles = {"dims": tensor.dims, "sparse": tensor.sparse_dim, "feature": tensor.feature_dim, "type": tensor.dtype}
        return self.of(roles) | {"values": raw.detach().double().numpy()}


def observe(function, version, device="cpu"):
    set_global_config(Config({"behavior_version": version}))
    try:
        rf.set_random_seed(7)
        rf.init_train_step_run_ctx(train_flag=True, step=12, epoch=2)
        notes = _Notes(inputs := Inputs(device))
        with rf.set_default_device_ctx(device):
            results = notes.of(function(inputs))
        if notes.total.requires_grad:
            notes.total.backward()
        gradients = [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in inputs.leaves]
        return {"results": results, "gradients": notes.of(gradients)}
    finally:
        rf.run_ctx.reset_run_ctx()
        set_global_config(None)


def _on_real_returnn(file):
    from operation_cases import CASES

    from returnn.util.basic import BehaviorVersion

    rf.select_backend_torch()
    seen = {"is compiled": type(rf.combine) is not type(observe)}
    for name, (function, version) in CASES.items():
        BehaviorVersion._reset()
        BehaviorVersion.set(version)
        try:
            seen[name] = observe(function, version)
        except Exception:
            seen[name] = traceback.format_exc()
    Path(file).write_bytes(pickle.dumps(seen))


if __name__ == "__main__":
    _on_real_returnn(sys.argv[1])
