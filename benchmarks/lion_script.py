"""Times the Lion of whichever `returnn` is on the path, in milliseconds. Arguments: device, dtype, relative width."""

import statistics
import sys
import time
from collections.abc import Callable

import torch

from returnn.torch.optim.lion import Lion

_ACCESSES = 5  # parameter, gradient and momentum are read, and two of them written


def _shapes(width: int) -> list[tuple[int, ...]]:
    """Like a Transformer of 30 layers: a few matrices among many vectors."""
    dim = 256 * width
    matrices = [(dim, dim)] * 4 + [(4 * dim, dim), (dim, 4 * dim)]
    layer: list[tuple[int, ...]] = [*matrices, (4 * dim,), *[(dim,)] * 9]
    return [*layer * 30, (1031, dim), (dim, dim, 1), (1031,), *[(dim,)] * 12]


def _on_cpu(*works: Callable[[], object]) -> list[float]:
    """The least CPU time of each. They take turns, so that a slow spell of the machine hits all."""

    def once(work: Callable[[], object]) -> float:
        start = time.process_time()
        work()
        return 1000 * (time.process_time() - start)

    return [min(times) for times in zip(*([once(work) for work in works] for _ in range(20)), strict=True)]


def _on_gpu(work: Callable[[], object], repeats: int, head_start: int = 0) -> float:
    """The median. With a head start, in the GPU's cycles, the host has queued all work before the clock runs."""

    def once() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
        torch.cuda._sleep(head_start)  # type: ignore[no-untyped-call]
        start.record()
        for _ in range(repeats):
            work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / repeats

    return statistics.median(once() for _ in range(9))


def main(device: str, dtype: torch.dtype, width: int) -> None:
    torch.set_num_threads(1)
    params = [torch.randn(shape, device=device, dtype=dtype) for shape in _shapes(width)]
    for param in params:
        param.grad = torch.randn_like(param)
    optimizer = Lion(params, weight_decay=0.01)
    optimizer.step()
    count = sum(param.numel() for param in params)
    figures: dict[str, float] = {"parameters": count, "tensors": len(params), "gpus": torch.cuda.device_count()}
    if device == "cpu":
        # Two sums in place move six arrays, of which a step moves five.
        a, b, c, d = (torch.randn(count, dtype=dtype) for _ in range(4))
        figures["step"], sums = _on_cpu(optimizer.step, lambda: (a.add_(b), c.add_(d)))
        figures["traffic"] = sums * _ACCESSES / 6
    else:
        source, target = copied = torch.randn(2, 1 << 28, device=device, dtype=dtype)
        figures["traffic"] = _on_gpu(lambda: target.copy_(source), repeats=10) * count * _ACCESSES / copied.numel()
        figures["step"] = _on_gpu(optimizer.step, repeats=10)
        figures["queued"] = _on_gpu(optimizer.step, repeats=1, head_start=200_000_000)
    for name, figure in figures.items():
        print(f"{name}: {figure}")


if __name__ == "__main__":
    main(sys.argv[1], getattr(torch, sys.argv[2]), int(sys.argv[3]))
