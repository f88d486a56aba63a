"""Which of Lion's updates a fused kernel takes. A kernel is loaded, and checked against torch, when first needed."""

from collections.abc import Sequence
from importlib.util import find_spec

import torch

from returnn_runtime.log import logger
from returnn_runtime.optim import lion_torch
from returnn_runtime.optim.lion_table import BLOCK, Kernel, Kind, Table, tabulate
from returnn_runtime.optim.lion_torch import Rule, Update

LARGE = 2_000_000
"""From this many elements on the CPU, a hundred steps or so repay the start of numba."""

_DTYPES = {"cpu": (torch.float32, torch.float64), "cuda": (torch.float32, torch.bfloat16, torch.float16)}


class Kernels:
    """The kernels that one optimizer has tried."""

    def __init__(self) -> None:
        self._tried: dict[Kind, Kernel | None] = {}

    def plan(self, updates: list[Update], use_triton: bool | None) -> tuple[list[tuple[Kernel, Table]], list[Update]]:
        """The launches of a step, and the updates that remain for torch."""
        devices = _worth_fusing(updates, use_triton)
        if not devices:
            return [], updates

        def has_kernel(kind: Kind) -> bool:
            device, dtype = kind
            if device.type not in devices or dtype not in _DTYPES[device.type]:
                return False
            if kind not in self._tried:
                self._tried[kind] = _checked_kernel(*kind, is_demanded=bool(use_triton) and device.type == "cuda")
            return self._tried[kind] is not None

        tables, rest = tabulate(updates, has_kernel)
        return [(kernel, table) for table in tables if (kernel := self._tried[table.device, table.dtype])], rest


def _worth_fusing(updates: Sequence[Update], use_triton: bool | None) -> list[str]:
    """Types of device. Neither the compiler nor a CUDA graph could replay a table of addresses."""
    if torch.compiler.is_compiling():
        return []
    on_cpu = sum(param.numel() for param, _, _, _ in updates if param.is_cpu)
    devices = ["cpu"] if on_cpu >= LARGE else []
    may_use_gpu = (use_triton is None or use_triton) and any(param.is_cuda for param, _, _, _ in updates)
    return [*devices, "cuda"] if may_use_gpu and not torch.cuda.is_current_stream_capturing() else devices


def _checked_kernel(device: torch.device, dtype: torch.dtype, *, is_demanded: bool) -> Kernel | None:
    try:
        if not is_demanded and not find_spec("numba" if device.type == "cpu" else "triton"):
            return None
        kernel, tolerance = _load(device, dtype)
        self_check(kernel, device, dtype, tolerance)
    except Exception as error:  # compilers and drivers fail in many ways, and none of them should end a training
        logger.warning(
            f"Lion's fused kernel for {dtype} on {device} cannot be used, so torch's slower operations are. "
            f"{type(error).__name__}: {error}"
        )
        return None
    return kernel


def _load(device: torch.device, dtype: torch.dtype) -> tuple[Kernel, float]:
    """The kernel, and how far it may be from torch: on a CPU not at all, so that no result depends on the path."""
    if device.type == "cpu":
        from returnn_runtime.optim import lion_cpu

        return lion_cpu.kernel(dtype), 0.0
    from returnn_runtime.optim import lion_gpu

    return lion_gpu.launch, 2 * torch.finfo(dtype).eps


def self_check(kernel: Kernel, device: torch.device, dtype: torch.dtype, tolerance: float) -> None:
    """Raise unless `kernel` does what torch does to tensors of its own, and leaves the memory between them alone."""
    generator = torch.Generator().manual_seed(0)  # the training's random numbers must not depend on this check
    memory = torch.randn(3, 6 * BLOCK, generator=generator, dtype=torch.float64, device="cpu")
    _, grads, momenta = memory
    grads[:8] = momenta[:8] = 0
    grads[8], grads[9] = torch.nan, torch.inf
    memory = memory.to(device, dtype)
    expected = memory.to(torch.promote_types(dtype, torch.float32), copy=True)

    def updates(tensors: torch.Tensor) -> list[Update]:
        decaying, plain = Rule(0.7, -0.3, 0.9, 0.1, 0.6, 0.4), Rule(1.0, -0.2, 0.3, 0.7, 0.8, 0.2)
        aligned, unaligned, short = (
            tensors[:, : 2 * BLOCK + 5],
            tensors[:, 3 * BLOCK + 1 : 5 * BLOCK],
            tensors[:, -4:-1],
        )
        pieces = (aligned, decaying), (unaligned, plain), (short, decaying)
        return [(piece[0], piece[1], piece[2], rule) for piece, rule in pieces]

    [table], _ = tabulate(updates(memory), lambda _: True)
    kernel(table)
    lion_torch.apply(updates(expected))
    if not torch.allclose(memory.to(expected.dtype), expected, tolerance, tolerance, equal_nan=True):
        raise ArithmeticError("Its results differ from torch's.")
