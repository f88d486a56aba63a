"""Records the random draws of one run, and replays them in another.

Each draw is computed from recorded uniform numbers. So torch's dropout and `rf.dropout`, which use different
operations, drop the same values, while a wrong rate or spread still shows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from returnn_runtime.equivalence.values import layout_for
from returnn_runtime.equivalence.verdict import NotEquivalent

_GRID = 1 << 16  # coarse, so that no number lies within rounding of a threshold such as 0.1


def _scaled(u: torch.Tensor, low: Any, high: Any) -> torch.Tensor:
    scaled: torch.Tensor = low + u * (high - low)
    return scaled


def _multinomial(u: torch.Tensor, given: Mapping[str, Any]) -> torch.Tensor:
    weights = given["self"].double()
    picks = []
    for column in u.unbind(-1):
        sums = weights.cumsum(-1)
        picks.append(pick := torch.searchsorted(sums, column.unsqueeze(-1) * sums[..., -1:]))
        weights = weights if given["replacement"] else weights.scatter(-1, pick, 0)
    return torch.cat(picks, -1)


_FORMULAS: dict[str, Callable[[torch.Tensor, Mapping[str, Any]], torch.Tensor]] = {
    "rand": lambda u, _: u,
    "uniform": lambda u, given: _scaled(u, given["from"], given["to"]),
    "randn": lambda u, _: torch.special.ndtri(u),
    "normal": lambda u, given: given["mean"] + given["std"] * torch.special.ndtri(u),
    "bernoulli": lambda u, given: u >= 1 - given.get("p", given["self"]),
    "native_dropout": lambda u, given: u >= given["p"],
    "randint": lambda u, given: _scaled(u, given.get("low", 0), given["high"]).floor(),
    "random": lambda u, given: _scaled(u, given.get("from", 0), given.get("to") or _GRID).floor(),
    "randperm": lambda u, _: u.argsort(stable=True),
    "exponential": lambda u, given: -u.log() / given["lambd"],
    "multinomial": _multinomial,
}


@dataclass(frozen=True)
class Draw:
    numbers: torch.Tensor
    operation: str
    module: str

    def __str__(self) -> str:
        return f"{self.operation} of shape {tuple(self.numbers.shape)} in {self.module or 'the model itself'}"


class Draws(TorchDispatchMode):
    """Records, or with `recorded` replays. `locate` names the module that is running.

    A draw is known by a ticket from torch's generator. Both runs begin with one seed and so get the same tickets, and
    so does the part of a run that activation checkpointing repeats.
    """

    def __init__(self, locate: Callable[[], str], recorded: "Draws | None" = None, *, any_order: bool = False) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.made: dict[int, Draw] = {}
        self._locate, self._recorded, self._any_order = locate, recorded, any_order

    def require_all_used(self) -> None:
        assert self._recorded
        if unused := [draw for ticket, draw in self._recorded.made.items() if ticket not in self.made]:
            raise NotEquivalent(
                f"The candidate makes {len(self.made)} random draws, and leaves {len(unused)} of the reference's "
                f"unused. The first is {unused[0]}."
            )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **kwargs or {})
        before = _generator_states()
        result = func(*args, **kwargs or {})
        has_drawn = not all(map(torch.equal, before, _generator_states()))
        torch.set_rng_state(before[0])
        name = func.overloadpacket.__name__
        if formula := _FORMULAS.get(name.removesuffix("_").removesuffix("_like")):
            parameters = func._schema.arguments
            given = {each.name: each.default_value for each in parameters if each.has_default_value()}
            given |= dict(zip((each.name for each in parameters), args, strict=False)) | (kwargs or {})
            target = result[1] if name == "native_dropout" else result
            target.copy_(formula(self._numbers(name, target.shape).to(target.device), given))
            if name == "native_dropout":
                result[0].copy_(given["input"] * target / (1 - given["p"]))
        elif has_drawn:
            raise NotEquivalent(f"The draws of {name} cannot be recorded. Compare on the CPU, or with train=False.")
        return result

    def _numbers(self, operation: str, shape: torch.Size) -> torch.Tensor:
        ticket = int(torch.randint(1 << 62, ()))
        if ticket not in self.made:
            if self._recorded:
                numbers = self._replayed(ticket, Draw(torch.empty(shape), operation, self._locate()))
            else:
                steps = torch.randint(_GRID, shape, generator=torch.Generator().manual_seed(ticket))
                numbers = (steps.double() + 0.5) / _GRID
            self.made[ticket] = Draw(numbers, operation, self._locate())
        return self.made[ticket].numbers

    def _replayed(self, ticket: int, wanted: Draw) -> torch.Tensor:
        assert self._recorded
        opening = f"The candidate's random draw number {len(self.made) + 1} is {wanted}"
        if (recorded := self._recorded.made.get(ticket)) is None:
            raise NotEquivalent(f"{opening}, which is missing in the reference.", wanted.module)
        if not (arrange := layout_for(recorded.numbers.shape, wanted.numbers.shape, any_order=self._any_order)):
            raise NotEquivalent(f"{opening}, but the reference's is {recorded}.", wanted.module)
        return arrange(recorded.numbers)


def _generator_states() -> list[torch.Tensor]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else [])]  # type: ignore[no-untyped-call]
