"""`<model>.resume.pt`: all that a training needs to go on from a step between two checkpoints."""

import copy
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch.nn import Parameter

from returnn_runtime.errors import DataError
from returnn_runtime.formats.atomic import set_aside
from returnn_runtime.formats.torch_file import find_damage, load_torch_file, save_torch_file
from returnn_runtime.log import logger

_VERSION = 1


class Snapshots:
    """Each replaces the one before, once it is whole."""

    def __init__(self, prefix: str) -> None:
        self.file = Path(f"{prefix}.resume.pt")
        self._writer: threading.Thread | None = None

    def load(self, *, weights_only: bool = True) -> dict[str, Any] | None:
        if not self.file.exists():
            return None
        if damage := find_damage(self.file):
            self.set_aside(f"is damaged: {damage}")
            return None
        content = load_torch_file(self.file, weights_only=weights_only)
        if content.get("version") != _VERSION:
            raise DataError(f"{self.file} has the format {content.get('version')}. Use a newer Merope, or delete it.")
        return content

    def set_aside(self, reason: str) -> None:
        logger.warning("%s %s. It is set aside, as *.incomplete, and its steps are trained again.", self.file, reason)
        set_aside(self.file)

    def save(self, content: Mapping[str, Any]) -> None:
        self.wait()
        save_torch_file(self.file, {"version": _VERSION, **content})

    def save_in_background(self, content: Mapping[str, Any], on_saved: Callable[[], object]) -> None:
        """Returns once `content` is copied. A failure is only a warning, as the training itself is sound."""

        def write(copied: dict[str, Any]) -> None:
            try:
                save_torch_file(self.file, copied)
            except OSError as error:
                logger.warning(
                    "%s. The training goes on, and the state that was saved before is whole.", error.strerror
                )
            else:
                on_saved()

        self.wait()
        copied = {"version": _VERSION, **_copied(content, {})}
        self._writer = threading.Thread(target=write, args=[copied], name="snapshot")
        self._writer.start()

    @property
    def is_writing(self) -> bool:
        return self._writer is not None and self._writer.is_alive()

    def wait(self) -> None:
        if self._writer:
            self._writer.join()

    def delete(self) -> None:
        self.wait()
        for file in self.file, self.file.with_name(f".{self.file.name}.partial"):
            file.unlink(missing_ok=True)


def _copied(value: Any, seen: dict[int, Any]) -> Any:
    """A deep copy with its tensors on the CPU, so that it takes no memory on a GPU."""
    if isinstance(value, torch.Tensor):
        if id(value) not in seen:
            twin = value.detach().to("cpu", copy=True).requires_grad_(value.requires_grad)
            seen[id(value)] = Parameter(twin, value.requires_grad) if isinstance(value, Parameter) else twin
        return seen[id(value)]
    if isinstance(value, dict):
        entries = copy.copy(value)  # with its class, and a state dict's _metadata
        for key, item in value.items():
            entries[key] = _copied(item, seen)
        return entries
    if type(value) in (list, tuple):
        return type(value)(_copied(item, seen) for item in value)
    return copy.deepcopy(value)
