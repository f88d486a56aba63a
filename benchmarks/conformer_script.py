"""Times the Conformer of whichever `returnn` is on the path, and its twin in plain torch. Arguments: widths."""

import math
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

import returnn.frontend as rf
from returnn.frontend.encoder.conformer import ConformerEncoder
from returnn.tensor import Dim
from returnn.torch.frontend.bridge import rf_module_to_pt_module
from returnn.util.basic import BehaviorVersion

_LAYERS, _HEADS, _KERNEL, _FEATURES = 4, 4, 31, 80
_LENGTHS = {144: [100, 93, 81, 70], 16: [20, 15]}
"""By width. In the narrow model, hardly any time goes into arithmetic."""
_SECONDS = 6


class Layer(nn.Module):
    """Its parts have the names that they have in rf, with underscores for dots."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ffn1_linear_ff, self.ffn2_linear_ff = (nn.Linear(width, 4 * width) for _ in range(2))
        self.ffn1_linear_out, self.ffn2_linear_out = (nn.Linear(4 * width, width) for _ in range(2))
        self.ffn1_layer_norm, self.ffn2_layer_norm = (nn.LayerNorm(width, 1e-6) for _ in range(2))
        self.self_att_layer_norm, self.conv_layer_norm, self.final_layer_norm = (
            nn.LayerNorm(width, 1e-6) for _ in range(3)
        )
        self.self_att_qkv, self.self_att_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.self_att_linear_pos = nn.Linear(width, width, bias=False)
        self.self_att_pos_bias_u, self.self_att_pos_bias_v = (
            nn.Parameter(torch.zeros(_HEADS, width // _HEADS)) for _ in range(2)
        )
        self.conv_block_positionwise_conv1 = nn.Linear(width, 2 * width)
        self.conv_block_depthwise_conv = nn.Conv1d(width, width, _KERNEL, padding=_KERNEL // 2, groups=width)
        self.conv_block_norm = nn.BatchNorm1d(width, 1e-3)
        self.conv_block_positionwise_conv2 = nn.Linear(width, width)

    def forward(self, x: torch.Tensor, positions: torch.Tensor, padding: torch.Tensor) -> Any:
        x = x + 0.5 * self.ffn1_linear_out(F.silu(self.ffn1_linear_ff(self.ffn1_layer_norm(x))))
        x = x + self.attend(self.self_att_layer_norm(x), positions, padding)
        x = x + self.convolve(self.conv_layer_norm(x), padding)
        x = x + 0.5 * self.ffn2_linear_out(F.silu(self.ffn2_linear_ff(self.ffn2_layer_norm(x))))
        return self.final_layer_norm(x)

    def attend(self, x: torch.Tensor, positions: torch.Tensor, padding: torch.Tensor) -> Any:
        batch, frames, width = x.shape
        scale = (width // _HEADS) ** -0.5
        q, k, v = self.self_att_qkv(x).view(batch, frames, _HEADS, -1).transpose(1, 2).chunk(3, -1)
        p = self.self_att_linear_pos(positions).view(2 * frames - 1, _HEADS, -1).permute(1, 2, 0)
        bias = F.pad((q + self.self_att_pos_bias_v[:, None]) @ (p * scale), (1, 0))
        bias = bias.view(batch, _HEADS, -1, frames)[:, :, 1:].view(batch, _HEADS, frames, -1)[..., :frames]
        # On the CPU this is faster than scaled_dot_product_attention, which has no kernel for the gradient of a bias.
        energies = ((q + self.self_att_pos_bias_u[:, None]) * scale) @ k.transpose(2, 3) + bias
        x = energies.masked_fill(padding[:, None, None], -math.inf).softmax(-1) @ v
        return self.self_att_proj(x.transpose(1, 2).flatten(2))

    def convolve(self, x: torch.Tensor, padding: torch.Tensor) -> Any:
        x = F.glu(self.conv_block_positionwise_conv1(x)).masked_fill(padding[..., None], 0)
        x = self.conv_block_norm(self.conv_block_depthwise_conv(x.transpose(1, 2)))
        return self.conv_block_positionwise_conv2(F.silu(x).transpose(1, 2))


class Plain(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.input_projection = nn.Linear(_FEATURES, width, bias=False)
        self.layers = nn.ModuleList(Layer(width) for _ in range(_LAYERS))
        frames = max(_LENGTHS[width])
        angles = torch.arange(1 - frames, frames)[:, None] * 1e4 ** (-torch.arange(0, width, 2) / width)
        self.positions = torch.cat([angles.sin(), angles.cos()], -1)

    def forward(self, x: Any, lengths: torch.Tensor) -> Any:
        x, padding = self.input_projection(x), torch.arange(x.shape[1]) >= lengths[:, None]
        for layer in self.layers:
            x = layer(x, self.positions, padding)
        return x

    @torch.no_grad()
    def copy_from(self, model: nn.Module) -> None:
        own = {name.replace(".", "_"): value for name, value in self.named_parameters()}
        renamed = {"filter": "weight", "scale": "weight", "gamma": "weight", "beta": "bias"}
        for name, value in model.named_parameters():
            *path, last = name.split(".")
            own["_".join([*path, renamed.get(last, last)])].copy_(value.T if last == "weight" else value)


def _least_times(*models: tuple[nn.Module, Callable[[], torch.Tensor]]) -> list[float]:
    """Milliseconds of CPU time. They take turns, so that a slow spell of the machine hits all."""
    least, end = [math.inf] * len(models), time.process_time() + _SECONDS
    while time.process_time() < end:
        for number, (model, forward) in enumerate(models):
            model.zero_grad()
            start = time.process_time()
            torch.autograd.backward(forward().square().mean())
            least[number] = min(least[number], 1000 * (time.process_time() - start))
    return least


def compare(width: int) -> None:
    sizes = _LENGTHS[width]
    batch, features = Dim(len(sizes), name="batch"), Dim(_FEATURES, name="features")
    options: Any = {"num_layers": _LAYERS, "num_heads": _HEADS, "conv_kernel_size": _KERNEL, "input_layer": None}
    encoder = ConformerEncoder(features, Dim(width, name="model"), input_dropout=0, dropout=0, att_dropout=0, **options)
    bridged, plain = rf_module_to_pt_module(encoder), Plain(width)
    plain.copy_from(bridged)
    x, lengths = torch.randn(len(sizes), max(sizes), _FEATURES), torch.tensor(sizes, dtype=torch.int32)

    def named() -> Any:
        frames = Dim(rf.convert_to_tensor(lengths.clone(), dims=[batch]), name="frames")  # as for each new batch
        return encoder(rf.convert_to_tensor(x, dims=[batch, frames, features]), in_spatial_dim=frames)[0].raw_tensor

    torch.testing.assert_close(named(), plain(x, lengths), rtol=1e-3, atol=1e-3)
    times = _least_times((bridged, named), (plain, lambda: plain(x, lengths)))
    print(f"rf {width}: {times[0]}\ntorch {width}: {times[1]}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    BehaviorVersion.set(24)  # whose batch norm, like torch's, counts the padding
    rf.select_backend_torch()
    rf.init_train_step_run_ctx(train_flag=True, step=0, epoch=1)
    for argument in sys.argv[1:]:
        compare(int(argument))
