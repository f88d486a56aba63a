"""Answer questions about a learning-rate file: how far is the training, and which epoch is best?"""

from __future__ import annotations

import functools
import math
import os
import shutil
from collections.abc import Collection
from typing import Any, NamedTuple

from returnn_runtime.formats.atomic import atomic_path
from returnn_runtime.formats.learning_rates import read_learning_rates, write_learning_rates


class Progress(NamedTuple):
    """The last epoch that has the most telling score, and that score as text."""

    epoch: int
    score: str | None


def read_curves(path: str) -> dict[str, dict[int, float]]:
    """Each score by epoch."""
    curves: dict[str, dict[int, float]] = {}
    for epoch, data in read_learning_rates(path).items():
        for key, score in data.scores.items():
            curves.setdefault(key, {})[epoch] = score
    return dict(sorted(curves.items()))


def most_telling_first(curves: dict[str, dict[int, float]], preferred_key: object) -> dict[str, dict[int, float]]:
    keys = sorted(curves, key=lambda key: (key != preferred_key, not key.startswith("dev_"), "grad_norm" in key, key))
    return {key: curves[key] for key in keys}


def curves_of_training(job: Any) -> dict[str, dict[int, float]]:
    """Of our training job or of i6_core's. The clean-up of a finished job deletes the runtime's own file."""
    setting = job.returnn_config.get
    own = os.path.join(job._sis_path("work", abspath=True), setting("learning_rate_file") or "learning_rates")
    path = next(filter(os.path.exists, (job.out_learning_rates.get_path(), own)), None)
    return most_telling_first(read_curves(path), setting("learning_rate_control_error_measure")) if path else {}


def last_epoch(path: str) -> int | None:
    """The last that has a score. None also if the file cannot be read."""
    try:
        return max((epoch for epoch, data in read_learning_rates(path).items() if data.scores), default=None)
    except (OSError, ValueError):
        return None


def copy_up_to(epoch: int, source: str, target: str) -> None:
    """Leave out the scores of later epochs, which a training has if `num_epochs` was lowered."""
    if (last_epoch(source) or 0) > epoch:
        write_learning_rates(target, {n: data for n, data in read_learning_rates(source).items() if n <= epoch})
    else:
        with atomic_path(target) as partial:
            shutil.copyfile(source, partial)


def ranked_epoch(path: str, key: str, index: int, *, stored: Collection[int] = (), up_to: float = math.inf) -> int:
    """The epoch at ``index`` when sorted by score, lowest first, ties to the stored and earlier. NaN has no rank."""
    curves = read_curves(path)
    if key not in curves:
        raise KeyError(f"{path} has no score {key}. Choose one of: {', '.join(curves) or '(it has none)'}.")
    scored = {epoch: score for epoch, score in curves[key].items() if epoch <= up_to and not math.isnan(score)}
    # Once a score stands still, both runtimes' cleanups ignore it, and may delete the earliest of the best.
    preferred = stored if index >= 0 else ()
    ranking = sorted(scored, key=lambda epoch: (scored[epoch], epoch not in preferred, epoch))
    if not ranking:
        raise ValueError(f"{key} is NaN in every epoch of {path}: the training diverged, so no epoch is best.")
    if not -len(ranking) <= index < len(ranking):
        raise IndexError(f"index={index} is out of range: {len(ranking)} epochs of {path} have a score {key}.")
    return ranking[index]


def progress(path: str, preferred_key: str | None) -> Progress | None:
    """None if the file cannot be read just now. Costs one ``stat`` while it stays as it is."""
    try:
        status = os.stat(path)
        return _progress(path, preferred_key, (status.st_mtime_ns, status.st_size, status.st_ino))
    except OSError:
        return None


@functools.lru_cache(maxsize=4096)
def _progress(path: str, preferred_key: str | None, _version: object) -> Progress | None:
    try:
        curves = read_curves(path)
    except ValueError:
        return None
    if not curves:
        return Progress(0, None)
    key = next(iter(most_telling_first(curves, preferred_key)))
    epoch = max(curves[key])
    return Progress(epoch, f"{key} {curves[key][epoch]:.3g}")
