"""An rf Conformer's forward and backward pass, beside RETURNN's and beside the same model in plain torch."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import BUNDLED_RETURNN, REAL_RETURNN, Comparison, measure, printed

_SCRIPT = Path(__file__).with_name("conformer_script.py")
_WIDTHS = ("144", "16")


def passes(directory: Path) -> Iterator[Comparison]:
    ours, theirs = (
        measure(directory, sys.executable, _SCRIPT, *_WIDTHS, typed="", status=0, **runtime)
        for runtime in (BUNDLED_RETURNN, REAL_RETURNN)
    )
    for width in _WIDTHS:
        shares = (printed(cost, f"rf {width}") / printed(cost, f"torch {width}") for cost in (ours, theirs))
        work = f"A Conformer of width {width}, whose plain torch takes {printed(ours, f'torch {width}'):.1f} ms"
        yield Comparison(work, next(shares), next(shares), "times that", limit=1)
