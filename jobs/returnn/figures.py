"""Draw training curves. Only tasks import this, since it imports matplotlib."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

Curve: TypeAlias = Mapping[int, float]

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6A3D9A", "#333333")  # colour-blind safe
_DASHES: dict[str, Any] = {"": "-", "dev": "-", "train": (0, (4, 2))}
_MORE_DASHES: tuple[Any, ...] = ((0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)))
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#999999",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "figure.constrained_layout.h_pad": 0.12,
    "figure.constrained_layout.w_pad": 0.12,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "text.parse_math": False,  # a name with dollar signs stays text
}
_SCORE_KEY = re.compile(r"(.+?)_((?:loss|score|error)(?:_.*)?)")


def draw_scores(trainings: Mapping[str, Mapping[str, Curve]], path: str) -> None:
    """One panel for each measure, one kind of line for each dataset, one colour for each training."""
    keys = sorted({key for curves in trainings.values() for key in curves})
    measures = sorted({_split(key)[1] for key in keys})
    datasets = sorted({_split(key)[0] for key in keys}, key=lambda name: (name not in _DASHES, name))
    spare = itertools.cycle(_MORE_DASHES)
    dashes = {name: _DASHES.get(name) or next(spare) for name in datasets}
    colours = dict(zip(sorted(trainings), _palette(len(trainings)), strict=True))
    with matplotlib.rc_context(_STYLE):
        figure, panels = _panels(measures or ["no scores"])
        for name in colours:
            for key, curve in trainings[name].items():
                dataset, measure = _split(key)
                _draw(panels[measure], curve, colours[name], dashes[dataset], faint=dataset == "train")
        legend = [(name, Line2D([], [], color=colour, linewidth=3)) for name, colour in colours.items() if name]
        ink = "#555555" if legend else _COLOURS[0]
        legend += [(name, Line2D([], [], color=ink, linestyle=dash)) for name, dash in dashes.items() if name]
        if legend:
            labels, handles = zip(*legend, strict=True)
            figure.legend(handles, labels, loc="outside right upper", handlelength=2.6)
        _save(figure, path)


def draw_learning_rates(rates: Curve, path: str) -> None:
    with matplotlib.rc_context(_STYLE):
        figure, panels = _panels(["learning rate"])
        _draw(panels["learning rate"], rates, _COLOURS[0], "-")
        _save(figure, path)


def _split(key: str) -> tuple[str, str]:
    """``dev_loss_ctc`` is the measure ``loss_ctc`` on the dataset ``dev``."""
    match = _SCORE_KEY.fullmatch(key)
    return (match[1], match[2]) if match else ("", key)


def _palette(size: int) -> list[Any]:
    if size <= len(_COLOURS):
        return list(_COLOURS[:size])
    return [matplotlib.colormaps["turbo"](0.05 + 0.9 * index / (size - 1)) for index in range(size)]


def _panels(titles: list[str]) -> tuple[Figure, dict[str, Axes]]:
    columns = min(len(titles), 2 if len(titles) <= 4 else 3)
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(2.5 + 5 * columns, 0.5 + 3.8 * rows), dpi=150, layout="constrained")
    panels = {title: figure.add_subplot(rows, columns, index) for index, title in enumerate(titles, 1)}
    for title, panel in panels.items():
        panel.set(title=title, xlabel="epoch", axisbelow=True)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panel.grid()
    return figure, panels


def _draw(panel: Axes, curve: Curve, colour: Any, dash: Any, *, faint: bool = False) -> None:
    values = [value if math.isfinite(value) else math.nan for value in curve.values()]
    marked = len(curve) == 1 or (len(curve) <= 30 and not faint)
    panel.plot(
        list(curve),
        values,
        color=colour,
        linestyle=dash,
        linewidth=1.3 if faint else 2,
        alpha=0.75 if faint else 1,
        marker="o" if marked else "",
        markersize=4,
    )


def _save(figure: Figure, path: str) -> None:
    for panel in figure.axes:
        low, high = panel.dataLim.intervaly
        if low > 0 and high > 5 * low:  # else the first epoch flattens all the others
            ticks = (1, 1.5, 2, 3, 5, 7) if high < 40 * low else (1, 2, 5) if high < 1000 * low else (1,)
            panel.set(yscale="log", ylabel="log scale")
            panel.yaxis.set_major_locator(LogLocator(subs=ticks))
            panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            panel.yaxis.set_minor_locator(NullLocator())
    figure.savefig(path, format="png")
