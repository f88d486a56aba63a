"""Runs a case of `module_cases` on whichever `returnn` is on the path. As a script, it runs all on real RETURNN."""

import pickle
import sys
from pathlib import Path

import torch

import returnn.frontend as rf
from returnn.config import Config, set_global_config
from returnn.tensor import Dim, Tensor
from returnn.torch.frontend.bridge import rf_module_to_pt_module


class Probe:
    """Makes a case's inputs, and notes down all that can be seen of its modules and results."""

    def __init__(self):
        self._generator = torch.Generator().manual_seed(0)
        self._leaves, self._modules, self.seen = [], [], {}
        self.batch, self.feature = Dim(3, name="batch"), Dim(8, name="feature")
        self.time = self.ragged(11, 6, 8)

    def ragged(self, *lengths):
        sizes = torch.tensor(lengths, dtype=torch.int32)
        return Dim(Tensor("lengths", [self.batch], "int32", raw_tensor=sizes), name="time")

    def floats(self, *dims):
        """The padding is as random as the rest."""
        dims = dims or (self.batch, self.time, self.feature)
        raw = torch.randn([int(dim.get_dim_value()) for dim in dims], generator=self._generator, requires_grad=True)
        self._leaves.append(raw)
        return Tensor("x", dims, "float32", raw_tensor=raw, feature_dim=dims[-1] if dims[-1].dimension else None)

    def labels(self, vocab, *dims):
        shape = [int(dim.get_dim_value()) for dim in dims]
        raw = torch.randint(vocab.dimension, shape, generator=self._generator, dtype=torch.int32)
        return Tensor("labels", dims, "int32", raw_tensor=raw, sparse_dim=vocab)

    def watch(self, module):
        """Afterwards no parameter is all zeros or ones, which would hide mistakes."""
        self._modules.append(bridged := rf_module_to_pt_module(module))
        self._note_state(f"initial {len(self._modules)}", bridged)
        with torch.no_grad():
            for value in (*bridged.parameters(), *bridged.buffers()):
                value += 0.3 * torch.rand(value.shape, generator=self._generator) - 0.15
        return module

    def finish(self, results):
        total = torch.zeros(())
        for number, result in enumerate(results):
            raw = torch.view_as_real(result.raw_tensor).sum(-1) if "complex" in result.dtype else result.raw_tensor
            for axis, dim in enumerate(result.dims):
                if dim.dimension is None and dim.dyn_size_ext.dims:
                    self.seen[f"lengths {number} {axis}"] = dim.dyn_size_ext.raw_tensor.tolist()
                    mask = rf.compare_bc(rf.range_over_dim(dim), "<", dim.dyn_size_ext)
                    raw = torch.where(mask.copy_compatible_to_dims_raw(result.dims), raw, 0)
            self.seen[f"kind {number}"] = [result.dtype, result.feature_dim and result.feature_dim.dimension]
            self.seen[f"result {number}"] = raw.detach().float().numpy()
            total = total + (raw * torch.randn(raw.shape, generator=self._generator)).sum()
        if total.requires_grad:
            total.backward()
        for number, module in enumerate(self._modules):
            self._note_state(f"final {number}", module)
        leaves = [*self._leaves, *(value for module in self._modules for value in module.parameters())]
        for number, leaf in enumerate(leaves):
            self.seen[f"gradient {number}"] = (torch.zeros(leaf.shape) if leaf.grad is None else leaf.grad).numpy()

    def _note_state(self, moment, module):
        self.seen[f"{moment} parameters"] = [name for name, _ in module.named_parameters()]
        self.seen |= {f"{moment} {name}": value.numpy().copy() for name, value in module.state_dict().items()}


def observe(function, version, train_flag):
    set_global_config(Config({"behavior_version": version}))
    try:
        rf.set_random_seed(7)
        rf.init_train_step_run_ctx(train_flag=train_flag, step=1500, epoch=1)
        results = function(probe := Probe())
        probe.finish([results] if isinstance(results, Tensor) else results)
        return probe.seen
    finally:
        set_global_config(None)


def _on_real_returnn(file):
    from module_cases import CASES

    from returnn.frontend import attention
    from returnn.util.basic import BehaviorVersion

    torch.compile = lambda function, **_: function  # or the rotary encoding would be compiled first
    rf.select_backend_torch()
    seen = {}
    for name, (function, version, train_flag) in CASES.items():
        for cache in attention._sinusoidal_positional_encoding_cache, attention._relative_positional_encoding_cache:
            cache._lru_cache.cache_clear()  # which confuse dimensions of the same size
        BehaviorVersion._reset()
        BehaviorVersion.set(version)
        seen[name] = observe(function, version, train_flag)
    Path(file).write_bytes(pickle.dumps(seen))


if __name__ == "__main__":
    _on_real_returnn(sys.argv[1])
