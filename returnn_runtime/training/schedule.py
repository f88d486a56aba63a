"""The learning rate of each epoch: given in advance, or lowered when the scores stop improving (Newbob)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from returnn_runtime.config import require
from returnn_runtime.formats.learning_rates import EpochData
from returnn_runtime.log import logger

__all__ = ["Schedule", "ScheduleOptions"]

_CONTROLS = ("constant", "newbob", "newbob_rel", "newbob_relative", "newbob_abs", "newbob_multi_epoch")

Change = float | Callable[[float], float]


@dataclass(frozen=True, kw_only=True)
class ScheduleOptions:
    learning_rate: float = 1.0
    learning_rates: list[float] | dict[int, float] | None = None
    min_learning_rate: float = 0.0
    learning_rate_control: str = "constant"
    learning_rate_control_error_measure: str | list[str] | None = None
    learning_rate_control_min_num_epochs_per_new_lr: int = 0
    learning_rate_control_relative_error_relative_lr: bool = False
    learning_rate_decay: Change | None = None
    learning_rate_growth: Change | None = None
    newbob_learning_rate_decay: Change = 0.5
    newbob_learning_rate_growth: Change = 1.0
    newbob_error_threshold: float = -0.01
    newbob_relative_error_threshold: float = -0.01
    newbob_relative_error_grow_threshold: float | None = None
    newbob_relative_error_div_by_old: bool = False
    newbob_multi_num_epochs: int = 5
    newbob_multi_update_interval: int | None = None

    def __post_init__(self) -> None:
        require(self.learning_rate_control in _CONTROLS, "learning_rate_control", f"one of {', '.join(_CONTROLS)}")
        require(0 <= self.learning_rate < math.inf, "learning_rate", "a finite number, not below 0")
        require(self.newbob_multi_num_epochs >= 1, "newbob_multi_num_epochs", "at least 1")
        rates = self.planned_rates.items()
        is_sound = all(isinstance(e, int) and hasattr(r, "__float__") and 0 <= r < math.inf for e, r in rates)
        require(is_sound, "learning_rates", "a list of rates, or a dict from epoch to rate")

    @property
    def planned_rates(self) -> dict[int, float]:
        rates = self.learning_rates or {}
        return rates if isinstance(rates, dict) else dict(enumerate(rates, 1))

    @property
    def needs_scores(self) -> bool:
        return self.learning_rate_control != "constant"


class Schedule:
    """Decides rates from the scores in `epochs`, and enters them there. A rate that is already there stands."""

    def __init__(self, options: ScheduleOptions, epochs: dict[int, EpochData]) -> None:
        self.options, self.epochs = options, epochs
        self._has_warned = False
        planned = options.planned_rates
        for epoch, rate in planned.items():
            epochs.setdefault(epoch, EpochData(float(rate)))
        if overruled := [e for e, rate in planned.items() if epochs[e].learning_rate != rate and not epochs[e].error]:
            logger.warning(
                'The learning-rate file and config["learning_rates"] differ in the epochs %s. The file\'s rates are '
                "used; delete these entries there to use the config's.",
                overruled,
            )

    def rate_for(self, epoch: int, fixed: float | None = None) -> float:
        """`fixed` overrules all else. The control goes on from there."""
        if fixed is not None:
            self.epochs[epoch] = EpochData(fixed)
        elif epoch not in self.epochs:
            self.epochs[epoch] = EpochData(self._decide(epoch))
        return self.epochs[epoch].learning_rate

    def _decide(self, epoch: int) -> float:
        options = self.options
        past = sorted(number for number in self.epochs if number < epoch)
        if not past:
            return options.learning_rate
        rate = self.epochs[past[-1]].learning_rate
        hold = options.learning_rate_control_min_num_epochs_per_new_lr
        if hold > 1 and [self.epochs[number].learning_rate for number in past[-hold:]] != [rate] * hold:
            return rate
        trend = self._trend(epoch, past)
        if trend is None:
            return rate
        is_absolute = options.learning_rate_control == "newbob_abs"
        threshold = options.newbob_error_threshold if is_absolute else options.newbob_relative_error_threshold
        if trend > threshold:
            lowered = _changed(rate, options.learning_rate_decay, options.newbob_learning_rate_decay)
            return max(lowered, options.min_learning_rate)
        if options.learning_rate_control == "newbob_multi_epoch":
            grow_below = options.newbob_relative_error_grow_threshold
            if not trend < (threshold if grow_below is None else grow_below):
                return rate
        return _changed(rate, options.learning_rate_growth, options.newbob_learning_rate_growth)

    def _trend(self, epoch: int, past: list[int]) -> float | None:
        """The mean change of the score of late, or None if this is no time to act on it."""
        options, span = self.options, 1
        if not options.needs_scores:
            return None
        if options.learning_rate_control == "newbob_multi_epoch":
            span = options.newbob_multi_num_epochs
            interval = options.newbob_multi_update_interval or span
            if interval > 1 and epoch % interval != 1:
                return None
        changes = [self._change(old, new) for old, new in pairwise(past[-span - 1 :])]
        known = [change for change in changes if change is not None]
        return fmean(known) if known and len(known) == len(changes) else None

    def _change(self, old_epoch: int, new_epoch: int) -> float | None:
        options, old, new = self.options, self.epochs[old_epoch], self.epochs[new_epoch]
        key = self._measure(new)
        if key is None or key != self._measure(old):
            return None
        change: float = new.error[key] - old.error[key]
        if options.learning_rate_control == "newbob_abs" or not change:
            return change
        base = abs((old if options.newbob_relative_error_div_by_old else new).error[key])
        change = change / base if base else math.copysign(math.inf, change)
        if options.learning_rate_control_relative_error_relative_lr and new.learning_rate > 0:
            change /= new.learning_rate / options.learning_rate
        return change

    def _measure(self, data: EpochData) -> str | None:
        """The score that the control follows: the one named, else the first of a dev set, else the first."""
        keys = sorted(data.scores)
        named = self.options.learning_rate_control_error_measure or []
        wanted = [named] if isinstance(named, str) else named
        ranked = [key for key in wanted if key in keys] + [key for key in keys if key.startswith("dev_")] + keys
        if wanted and ranked and ranked[0] not in wanted and not self._has_warned:
            self._has_warned = True
            logger.warning("There is no score %r. The learning-rate control follows %r instead.", named, ranked[0])
        return ranked[0] if ranked else None


def _changed(rate: float, preferred: Change | None, fallback: Change) -> float:
    change = fallback if preferred is None else preferred
    return float(change(rate)) if callable(change) else rate * change
