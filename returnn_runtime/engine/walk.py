"""A training epoch as its team sees it: how far it is, and how to save it there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from returnn_runtime.distributed.team import Wish
from returnn_runtime.engine.inputs import Input
from returnn_runtime.engine.learner import Learner
from returnn_runtime.engine.passes import Pass
from returnn_runtime.training.seeding import generator_states


@dataclass
class EpochWalk:
    epoch: int
    facts: Mapping[str, Any]
    learner: Learner
    steps: Pass
    source: Input
    current_wish: Callable[[], Wish]
    save_state: Callable[[int, Wish, Mapping[str, Any]], None]
    resumed_at: Mapping[str, int] | None
    """The source of a resumed epoch is a batch ahead of this, until the first step."""

    def __post_init__(self) -> None:
        self._first_step = self.steps.steps_done

    @property
    def steps_done(self) -> int:
        return self.steps.steps_done

    @property
    def fixed_accumulation(self) -> int | None:
        if self.learner.options.custom_training_step:
            return None
        [updater] = self.learner.optimizers.updaters.values()
        return None if callable(count := updater.options.accum_grad_multiple_step) else max(count, 1)

    def position(self) -> Mapping[str, int]:
        return self.resumed_at if self.resumed_at and self.steps_done == self._first_step else self.source.state_dict()

    def wish(self, *, anywhere: bool = False) -> Wish:
        return self.current_wish() if anywhere or self.steps.is_at_boundary else Wish()

    def save(self, wish: Wish, position: Mapping[str, int]) -> None:
        generators = generator_states(self.learner.device)
        within = {"facts": self.facts, "pass": self.steps.state_dict(), "data": position, "generators": generators}
        self.save_state(self.epoch, wish, within)
