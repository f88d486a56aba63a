"""`merope results --plot`: a panel for each score, a line for each experiment."""

from __future__ import annotations

import math

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from merope.errors import SetupError
from merope.insight.results import Results
from merope.views.text import printable

_STYLES = ("-", "--", ":", "-.")
_COLORS = 10


def plot_curves(results: Results, path: str) -> None:
    rows = [row for row in results.rows if row.curves]
    if not (keys := list(dict.fromkeys(key for row in rows for key in row.curves))):
        raise SetupError("None of these experiments has a score yet, so there is nothing to plot.")
    across = min(3, len(keys))
    down = math.ceil(len(keys) / across)
    figure = Figure(figsize=(4.8 * across, 3.4 * down + 0.25 * math.ceil(len(rows) / across)), layout="constrained")
    lines = {}
    for index, key in enumerate(keys, 1):
        panel = figure.add_subplot(down, across, index, title=_literal(key), xlabel="epoch")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.grid(alpha=0.3)
        for number, row in enumerate(rows):
            if curve := row.curves.get(key):
                look = f"C{number % _COLORS}.{_STYLES[number // _COLORS % len(_STYLES)]}"
                [lines[number]] = panel.plot(list(curve), list(curve.values()), look)
    names = [_literal(rows[number].name) for number in lines]
    figure.legend(lines.values(), names, loc="outside lower center", ncols=across, frameon=False)
    try:
        figure.savefig(path, dpi=120)
    except (OSError, ValueError) as error:
        raise SetupError(f"Cannot write the plot to {path}: {error}") from None


def _literal(text: str) -> str:
    return printable(text).replace("$", r"\$")
