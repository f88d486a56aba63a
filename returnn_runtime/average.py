"""The mean of several checkpoints: `python -m returnn_runtime.average`, with the flags of RETURNN's tool."""

import argparse
import os
import pickle
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from returnn_runtime.errors import DataError, UserError
from returnn_runtime.formats.torch_file import load_torch_file, save_torch_file

__all__ = ["average_checkpoints"]


def average_checkpoints(files: Sequence[str], output: str) -> None:
    """Write the mean of the models in `files`, of which one at a time is in memory beside the sums.

    Each tensor keeps its dtype, and tied ones stay tied. `epoch` and `step` are the highest; all else is the first's.
    """
    if not files:
        raise UserError("There is nothing to average. Name at least one checkpoint.")
    average = _Average(files[0])
    for file in files[1:]:
        average.add(file)
    save_torch_file(output, average.content())


@dataclass(frozen=True, eq=False)
class _Sum:
    """Equal tensors are only counted, so that constants, such as a mask of the lowest float, come through exactly."""

    value: torch.Tensor
    dtype: torch.dtype
    count: int = 1
    is_constant: bool = True

    def plus(self, tensor: torch.Tensor) -> "_Sum":
        if self.is_constant and torch.equal(self.value, tensor):
            return _Sum(self.value, self.dtype, self.count + 1)
        total = _widened(self.value) * self.count if self.is_constant else self.value
        return _Sum(total + _widened(tensor), self.dtype, self.count + 1, is_constant=False)

    def mean(self) -> torch.Tensor:
        if self.is_constant:
            return self.value
        if self.dtype == torch.bool:
            return self.value > 0
        rounding = "trunc" if self.value.dtype == torch.int64 else None
        return self.value.div_(self.count, rounding_mode=rounding).to(self.dtype)


class _Average:
    def __init__(self, file: str) -> None:
        self._first_file = file
        self._facts: dict[str, Any] = {"merged_epochs": [], "merged_steps": []}
        self._entries = self._read(file)
        self._kinds = {name: _kind(value) for name, value in self._entries.items()}
        tied: dict[Hashable, _Sum] = {}
        for name, value in self._entries.items():
            if isinstance(value, torch.Tensor):
                self._entries[name] = tied.setdefault(_place(value), _Sum(value, value.dtype))

    def add(self, file: str) -> None:
        model = self._read(file)
        self._require_same_model(model, file)
        tied: dict[Hashable, _Sum] = {}
        for name, tensor in model.items():
            if isinstance(before := self._entries[name], _Sum):
                # By id, so that each old sum is freed as soon as it is replaced.
                if (key := (id(before), _place(tensor))) not in tied:
                    tied[key] = before.plus(tensor)
                self._entries[name] = tied[key]

    def content(self) -> dict[str, Any]:
        means = {entry: entry.mean() for entry in {each for each in self._entries.values() if isinstance(each, _Sum)}}
        model = {name: means[entry] if isinstance(entry, _Sum) else entry for name, entry in self._entries.items()}
        return {"model": model, **self._facts}

    def _read(self, file: str) -> dict[str, Any]:
        """The file's model. What else it holds is noted."""
        content, facts = _load(file), self._facts
        model = content.pop("model")
        for key in ("epoch", "step"):
            facts[f"merged_{key}s"] += [*content.pop(f"merged_{key}s", ()), content.get(key)]
            if key in content and key in facts:
                facts[key] = max(facts[key], content[key])
        self._facts = content | facts
        return dict(model)

    def _require_same_model(self, model: dict[str, Any], file: str) -> None:
        kinds = {name: _kind(value) for name, value in model.items()}
        if differing := [name for name in self._kinds | kinds if self._kinds.get(name) != kinds.get(name)]:
            name = differing[0]
            raise DataError(
                f"{name} is {self._kinds.get(name, 'missing')} in {self._first_file}, but {kinds.get(name, 'missing')} "
                f"in {file} ({len(differing)} of the entries differ). Average only checkpoints of the same model."
            )


def _load(file: str) -> dict[str, Any]:
    try:
        content = load_torch_file(file)
    except DataError as error:
        if isinstance(error.__cause__, pickle.UnpicklingError):  # its advice is for a config, and there is none
            raise DataError(f"{file} is damaged, or holds objects that could run code when they are loaded.") from None
        raise
    if not isinstance(content.get("model"), dict):
        raise DataError(f'{file} has no entry "model". Name a checkpoint such as epoch.001.pt, not an optimizer file.')
    for name, value in content["model"].items():
        if isinstance(value, torch.Tensor) and (value.layout != torch.strided or value.is_quantized):
            raise DataError(f"{name} in {file} is sparse or quantized. Only dense tensors can be averaged.")
    return content


def _kind(value: object) -> str:
    return f"{value.dtype} of shape {tuple(value.shape)}" if isinstance(value, torch.Tensor) else "no tensor"


def _place(tensor: torch.Tensor) -> Hashable:
    """The same for tensors that are tied."""
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_floating_point():
        return tensor if tensor.dtype == torch.float64 else tensor.float()
    return tensor if tensor.is_complex() else tensor.long()


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Writes the mean of several checkpoints of one model.")
    parser.add_argument("--checkpoints", nargs="+", required=True, metavar="NAMES")
    parser.add_argument("--separator", default=",", help="splits each of NAMES that is no file (default: a comma)")
    parser.add_argument("--prefix", default="", help="goes before each name, as in models/epoch.")
    parser.add_argument("--postfix", default="", help="goes after each name, as in .pt")
    parser.add_argument("--output_path", required=True, metavar="FILE")
    flags = parser.parse_args(argv)
    names: list[str] = []
    for each in flags.checkpoints:  # i6_core's job gives whole paths, and keeps the separator even if they have it
        is_whole = not flags.separator or os.path.isfile(flags.prefix + each + flags.postfix)
        names += [each] if is_whole else each.split(flags.separator)
    try:
        average_checkpoints([f"{flags.prefix}{name}{flags.postfix}" for name in names], flags.output_path)
    except (UserError, OSError) as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 1
    print(f"Wrote {flags.output_path}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
