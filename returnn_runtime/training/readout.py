"""The numbers of each step, on their way from the device. Waiting for them would leave a GPU idle between steps."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from returnn_runtime.training.position import Position
from returnn_runtime.training.scores import Measure


@dataclass(slots=True)
class StepReport:
    position: Position
    tags: Any
    lengths: dict[str, Any]
    rate: float | None = None
    """None in an evaluation."""
    measures: dict[str, Measure] = field(default_factory=dict)
    gradient_norms: dict[str, Any] = field(default_factory=dict)
    """For each optimizer that was updated, and whose gradient is to be finite."""

    def add(self, name: str, measure: Measure) -> None:
        if before := self.measures.get(name):
            measure = measure._replace(total=before.total + measure.total, count=before.count + measure.count)
        self.measures[name] = measure

    def add_gradient_norm(self, name: str, norm: torch.Tensor) -> None:
        self.gradient_norms[name] = self.gradient_norms[name] + norm if name in self.gradient_norms else norm

    def values(self) -> dict[str, float]:
        return {name: measure.value for name, measure in self.measures.items()}

    def convert(self, change: Callable[[Any], Any]) -> None:
        self.measures = {name: Measure(change(m[0]), change(m[1]), *m[2:]) for name, m in self.measures.items()}
        self.gradient_norms = {name: change(norm) for name, norm in self.gradient_norms.items()}


class Readout:
    """Hands each report to `receive` with plain numbers, in order: from a GPU some steps late, otherwise at once."""

    def __init__(self, device: torch.device, receive: Callable[[StepReport], object]) -> None:
        self._is_late, self._receive = device.type == "cuda", receive
        self._under_way: deque[tuple[StepReport, Any]] = deque()

    def push(self, report: StepReport) -> None:
        if not self._is_late:
            return self._deliver(report)
        report.convert(_towards_host)
        (arrival := torch.cuda.Event()).record()  # type: ignore[no-untyped-call]
        self._under_way.append((report, arrival))
        while self._under_way and self._under_way[0][1].query():
            self._deliver(self._under_way.popleft()[0])
        return None

    def drain(self) -> None:
        while self._under_way:
            report, arrival = self._under_way.popleft()
            arrival.synchronize()
            self._deliver(report)

    def _deliver(self, report: StepReport) -> None:
        report.convert(_number)
        self._receive(report)


def _towards_host(value: Any) -> Any:
    return value.detach().to("cpu", non_blocking=True) if isinstance(value, torch.Tensor) else value


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) else value
