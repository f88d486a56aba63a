"""What the training loop needs of its ranks, and what that comes to for a single one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol, TypeVar

import torch

from returnn_runtime.batching import Padded
from returnn_runtime.datasets import Context

_Value = TypeVar("_Value")


class Wish(NamedTuple):
    """To save the state, and then to stop if there is a `signal`."""

    signal: int = 0
    is_time: bool = False

    def __bool__(self) -> bool:
        return bool(self.signal or self.is_time)


class Walk(Protocol):
    """A training epoch that is under way."""

    @property
    def steps_done(self) -> int: ...

    @property
    def fixed_accumulation(self) -> int | None:
        """The steps to each update, if that is known beforehand."""

    def position(self) -> Mapping[str, int]: ...

    def wish(self, *, anywhere: bool = False) -> Wish:
        """Empty unless this is an update's boundary, or `anywhere` is set."""

    def save(self, wish: Wish, position: Mapping[str, int]) -> None: ...


class Team:
    """One process on its own. Every rank must call the methods of `Ranks` in the same order."""

    rank, size = 0, 1
    description: str | None = None
    has_own_parameters = False
    """Whether the ranks' parameters and optimizers differ between steps."""

    def context(self, context: Context, *, is_for_training: bool) -> Context:
        return context

    def share(self, value: _Value) -> list[_Value]:
        """Each rank's `value`. This waits for as long as the others take."""
        return [value]

    def collect(self, value: _Value) -> list[_Value]:
        """Like `share`, but only rank 0 gets anything."""
        return [value]

    def paced(self, batches: Iterable[Padded], walk: Walk) -> Iterator[Padded]:
        """The batches to train on, with the saves in between."""
        for batch in batches:
            yield batch
            if wish := walk.wish():
                walk.save(wish, walk.position())

    def wrapped(self, model: torch.nn.Module) -> Any:
        """A `DistributedDataParallel` for an ordinary step, if that is how gradients are averaged."""
        return None

    def average_gradients(self, parameters: Sequence[torch.Tensor]) -> None:
        pass

    def after_update(self, count: int, model: torch.nn.Module, optimizers: Iterable[torch.optim.Optimizer]) -> None:
        """`count` is that of the epoch's updates so far."""

    def after_epoch(self, step: int, model: torch.nn.Module, optimizers: Iterable[torch.optim.Optimizer]) -> int:
        """Returns the step to go on from."""
        return step

    def adopt_first_rank_s(self, model: torch.nn.Module) -> None:
        pass

    def as_first_rank(self, model: torch.nn.Module) -> AbstractContextManager[None]:
        """Within the block, `model` is the one that checkpoints hold."""
        return nullcontext()

    def first_does(self, work: Callable[[], _Value]) -> _Value:
        """The result of `work` on rank 0, for all."""
        result: _Value = self.share(work() if self.rank == 0 else None)[0]  # type: ignore[assignment]
        return result
