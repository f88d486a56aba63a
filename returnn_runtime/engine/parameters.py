"""A model's parameters, while they are put together from a checkpoint and from preloaded files."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from returnn_runtime.errors import DataError
from returnn_runtime.log import logger

_SHOWN = 8


class Parameters:
    """What is loaded and what is still owed, by the names in the model's state dict. A later file overwrites."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        self.values: dict[str, Any] = module.state_dict(keep_vars=True)
        self.restored: set[str] = set()
        """What came from the checkpoint."""
        self.excused: set[str] = set()
        """What may keep its initial value."""
        self.to_freeze: set[str] = set()
        self._loaded: set[str] = set()
        self._owed: dict[str, list[str]] = {}

    def restore(self, state: Mapping[str, Any], file: Path) -> None:
        """Load a checkpoint. Parameters that it lacks are an error unless they are preloaded.

        Extra ones are not: a model may register a buffer in its first step.
        """
        missing, extra = self.load(state, str(file))
        self.restored = self.values.keys() - missing
        self.owe(missing, f"{file} lacks these parameters of the model that get_model returns")
        if extra:
            logger.warning("%s has parameters that the model lacks: %s.", file, some_of(extra))

    def load(self, state: Mapping[str, Any], source: str) -> tuple[list[str], list[str]]:
        """Copy `state` into the model, and give the names that it lacks and those that the model lacks."""
        try:
            missing, extra = self._module.load_state_dict(state, strict=False)
        except RuntimeError as error:
            raise DataError(f"{source} does not fit the model that get_model returns. {error}") from None
        self._loaded |= self.values.keys() - missing
        return missing, extra

    def owe(self, names: Iterable[str], complaint: str) -> None:
        """Some file has to provide `names` in the end."""
        self._owed[complaint] = list(names)

    def require_complete(self) -> None:
        lacking = {complaint: self._lacking(names) for complaint, names in self._owed.items()}
        if lines := [f"{complaint}: {some_of(names)}." for complaint, names in lacking.items() if names]:
            raise DataError("\n".join(lines))

    def unloaded(self) -> list[str]:
        return self._lacking(filter(self.is_parameter, self.values))

    def is_parameter(self, name: str) -> bool:
        return isinstance(self.values.get(name), torch.nn.Parameter)

    def freeze(self) -> None:
        """Make `to_freeze` buffers that are not saved. So no optimizer has them, which its file's layout relies on."""
        for name in sorted(self.to_freeze):
            path, _, attribute = name.rpartition(".")
            owner = self._module.get_submodule(path)
            value = getattr(owner, attribute).requires_grad_(False)
            delattr(owner, attribute)
            owner.register_buffer(attribute, value, persistent=False)

    def _lacking(self, names: Iterable[str]) -> list[str]:
        # By identity: a tied parameter has several names, of which a safetensors file holds one.
        settled = {id(self.values[name]) for name in self._loaded | self.excused}
        return [name for name in names if name not in self.values or id(self.values[name]) not in settled]


def some_of(names: Collection[str]) -> str:
    """The first few, for a message."""
    shown = ", ".join(map(str, list(names)[:_SHOWN])) or "nothing"
    return f"{shown} and {len(names) - _SHOWN} more" if len(names) > _SHOWN else shown
