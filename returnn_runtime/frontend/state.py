"""What a module carries from one step to the next."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from returnn_runtime.frontend.trees import leaves
from returnn_runtime.tensor import Tensor

__all__ = ["State"]


class State(dict[str, Any]):
    """A dict whose keys are attributes too. A single value that is no collection goes under "state"."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if len(args) == 1 and not isinstance(args[0], Iterable):
            args = ({"state": args[0]},)
        super().__init__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"This {type(self).__name__} has no {name!r}, only {list(self)}.") from None

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self.items())})"

    def flatten_tensors(self) -> list[Tensor]:
        return self.cls_flatten_tensors(self)

    @classmethod
    def cls_flatten_tensors(cls, obj: Any) -> list[Tensor]:
        """Each tensor once, the last first."""
        return list({id(leaf): leaf for leaf in reversed(list(leaves(obj))) if isinstance(leaf, Tensor)}.values())
