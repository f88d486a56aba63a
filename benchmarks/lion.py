"""Lion's step, beside RETURNN's and beside the time that its memory traffic takes."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import BUNDLED_RETURNN, REAL_RETURNN, Comparison, Cost, measure, printed

_SCRIPT = Path(__file__).with_name("lion_script.py")
_WIDE = 6  # so wide that the GPU takes longer over a step than the host does


def steps(directory: Path) -> Iterator[Comparison]:
    def both(device: str, dtype: str = "float32", width: int = 1) -> tuple[Cost, Cost]:
        def run(runtime: dict[str, str]) -> Cost:
            command = (sys.executable, _SCRIPT, device, dtype, str(width))
            return measure(directory, *command, typed="", status=0, **runtime)

        return run(BUNDLED_RETURNN), run(REAL_RETURNN)

    ours, theirs = both("cpu")
    yield _times(f"Lion on one CPU thread, {_size(ours)}", ours, theirs)
    if not printed(ours, "gpus"):
        return
    for dtype, width in ("float32", 1), ("float32", _WIDE), ("bfloat16", _WIDE):
        ours, theirs = both("cuda", dtype, width)
        yield _times(f"Lion on the GPU, {_size(ours)}, {dtype}", ours, theirs)
        for work, figure in ("The same, against a copy", "step"), ("The same, the GPU's time alone", "queued"):
            ours_share, their_share = (
                100 * printed(cost, "traffic") / printed(cost, figure) for cost in (ours, theirs)
            )
            yield Comparison(work, ours_share, their_share, "% of its bytes/s", limit=100)


def _times(work: str, ours: Cost, theirs: Cost) -> Comparison:
    return Comparison(work, printed(ours, "step"), printed(theirs, "step"), "ms", limit=printed(ours, "traffic"))


def _size(cost: Cost) -> str:
    return f"{printed(cost, 'parameters') / 1e6:.0f}M parameters in {printed(cost, 'tensors'):.0f} tensors"
