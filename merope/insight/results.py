"""Experiments side by side: the arguments in which they differ, and their scores."""

from __future__ import annotations

import contextlib
import math
import numbers
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from merope.dependencies import creators, in_running_order
from merope.errors import SetupError
from merope.insight.curves import Curves, curves_of, has_curves
from merope.insight.history import History
from merope.insight.plan import Plan
from merope.insight.trees import Place, Tree, is_row, leaves, text
from merope.job import Job, label
from merope.paths import Variable
from merope.targets import Output
from merope.workdir.lookup import matches

T = TypeVar("T")

_OWN_COLUMNS = ("name", "state", "epoch")


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str
    id: str
    state: str
    epoch: int | None
    parameters: dict[str, Any]
    scores: dict[str, float]
    curves: Curves

    def cell(self, column: str) -> Any:
        return getattr(self, column) if column in _OWN_COLUMNS else self.scores.get(column, self.parameters.get(column))


@dataclass(frozen=True)
class Results:
    columns: list[str]
    rows: list[Row]

    def sorted_by(self, column: str, *, reverse: bool = False) -> Results:
        """Rows without a value come last in either direction."""
        if column not in self.columns:
            raise SetupError(f"There is no column {column!r}. Choose from: {', '.join(self.columns)}.")
        rated = [row for row in self.rows if (cell := row.cell(column)) is not None and cell == cell]
        rated.sort(key=lambda row: (isinstance(cell := row.cell(column), str), cell), reverse=reverse)
        ids = {row.id for row in rated}
        return Results(self.columns, rated + [row for row in self.rows if row.id not in ids])


def results_of(plan: Plan, pattern: str = "", best: str | None = None) -> Results:
    """Scores are the last epoch's, or with `best` those of the epoch in which that score is lowest."""
    history, figures = History(plan.workspace), _figures(plan)
    jobs = sorted({*figures, *filter(has_curves, plan.entries)}, key=label)
    jobs = [job for job in jobs if matches(pattern, label(job), job.job_id(), *(job.get_aliases() or ()))]
    curves = {job: curves_of(job) for job in jobs}
    keys = list(dict.fromkeys(key for job in jobs for key in curves[job]))
    if best and best not in keys:
        raise SetupError(f"No experiment has the score {best!r}. Choose from: {', '.join(keys) or '(none yet)'}.")
    taken = {*_OWN_COLUMNS, *keys}
    figures = {job: {"output/" * (name in taken) + name: x for name, x in figures.get(job, {}).items()} for job in jobs}
    scores = [*dict.fromkeys(name for job in jobs for name in figures[job]), *keys]

    values = {job: {place: _cell(leaf, history) for place, leaf in _leaves(history, job)} for job in jobs}
    names = _short_names(_differing(values), taken={*_OWN_COLUMNS, *scores})
    rows = []
    for job in jobs:
        epoch = _epoch(curves[job], best)
        at_epoch = {key: curve[epoch] for key, curve in curves[job].items() if epoch in curve}
        row = Row(
            name=label(job),
            id=job.job_id(),
            state=plan.entries[job].standing,
            epoch=epoch,
            parameters={names[place]: value for place, value in values[job].items() if place in names},
            scores=at_epoch | figures[job],
            curves=curves[job],
        )
        rows.append(row)
    return Results(list(dict.fromkeys(["name", "state", *names.values(), *(["epoch"] if keys else []), *scores])), rows)


def _leaves(history: History, job: Job) -> Iterable[tuple[Place, Tree]]:
    return leaves(history.of(job).hashed or {}, is_row)


def _cell(leaf: Tree, history: History) -> Any:
    return leaf if type(leaf) in (int, float, str) else text(leaf, history.name_of)


def _epoch(curves: Curves, best: str | None) -> int | None:
    if best is None:
        return max(next(iter(curves.values()), ()), default=None)  # the others may be ahead of the most telling one
    scored = {epoch: score for epoch, score in curves.get(best, {}).items() if not math.isnan(score)}
    return min(scored, key=scored.__getitem__, default=None)


def _figures(plan: Plan) -> dict[Job, dict[str, float]]:
    """The numbers among the outputs. Each counts for the one job with curves that it comes from, else for its maker."""
    sources: dict[Job, set[Job]] = {}
    for job in in_running_order(plan.entries) if any(map(has_curves, plan.entries)) else ():
        behind = {job} if has_curves(job) else set().union(*(sources[each] for each in creators(job._sis_inputs)))
        sources[job] = behind if len(behind) <= 2 else set(list(behind)[:2])  # only "more than one" matters
    outputs: defaultdict[Job, dict[str, Variable]] = defaultdict(dict)
    for target in plan.workspace.targets:
        if isinstance(target, Output) and isinstance(target.path, Variable) and (maker := target.path.creator):
            behind = sources.get(maker, set())
            outputs[next(iter(behind)) if len(behind) == 1 else maker][target.name] = target.path
    found: defaultdict[Job, dict[str, float]] = defaultdict(dict)
    for owner, variables in outputs.items():
        # Named whether or not they are there yet, or a test score would stand in for a missing dev score.
        for name, column in _score_names(owner, variables).items():
            if (number := _number(variables[name], plan)) is not None:
                found[owner][column] = number
    return found


def _score_names(owner: Job, outputs: Iterable[str]) -> dict[str, str]:
    """What is left of an output's name without the experiment's, or else its shortest end that is unique."""
    own = label(owner).split("/")
    choices = {}
    for output in outputs:
        parts = output.split("/")
        rest = [part for part in parts if part not in own] if owner.get_aliases() else []
        ends = (parts[start:] for start in reversed(range(len(parts))))
        choices[output] = ["/".join(each) for each in ([rest] if rest else ends)]
    return _first_unique(choices, taken=(), otherwise=lambda output: f"output/{output}")


def _number(variable: Variable, plan: Plan) -> float | None:
    """Not one that is being written, or that was made from outdated results."""
    assert variable.creator
    if variable.pickle or plan.entries[variable.creator].problem or not variable.available():
        return None
    with contextlib.suppress(OSError, ValueError):
        value = variable._read()
        if isinstance(value, numbers.Real) and not isinstance(value, bool):
            return value if isinstance(value, int) else float(value)
    return None


def _differing(values: dict[Job, dict[Place, Any]]) -> list[Place]:
    """Among jobs of one class: those of two classes differ in all."""
    sizes = Counter(map(type, values))
    seen: defaultdict[tuple[type, Place], list[str]] = defaultdict(list)
    for job, cells in values.items():
        for place, cell in cells.items():
            seen[type(job), place].append(repr(cell))
    found = (place for (kind, place), cells in seen.items() if len(cells) < sizes[kind] or len(set(cells)) > 1)
    return list(dict.fromkeys(found))


def _short_names(places: list[Place], taken: set[str]) -> dict[Place, str]:
    """As in optimizer.class: the first and the last key within the argument, or as many as it takes to be unique."""
    choices = {}
    for place in places:
        words = [re.sub(r'^\["|"\]$|^[.\[]|\]$', "", step) for step in place]
        keys = words[1:] if words[1:] and not words[1].isdigit() else words
        choices[place] = [
            ".".join(keys if len(keys) < 3 or keys[-1].isdigit() else [keys[0], keys[-1]]),
            ".".join(keys),
        ]
    return _first_unique(choices, taken, otherwise=lambda place: f"argument {''.join(place)}")


def _first_unique(choices: dict[T, list[str]], taken: Iterable[str], otherwise: Callable[[T], str]) -> dict[T, str]:
    uses = Counter([*taken, *(name for names in choices.values() for name in set(names))])
    return {key: next((name for name in names if uses[name] == 1), otherwise(key)) for key, names in choices.items()}
