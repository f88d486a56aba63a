"""The datasets inside one that renames their keys."""

from collections.abc import Iterator, Mapping
from typing import Any

from returnn_runtime.datasets.factory import open_native
from returnn_runtime.datasets.native import NativeDataset
from returnn_runtime.datasets.specs import Specs
from returnn_runtime.errors import ConfigError

KeyMap = dict[str, dict[str, str]]
"""For each part, the outer keys that it gives, with its own names for them."""


class Parts:
    """Opens the datasets that `key_map` names. They are closed with `owner`."""

    def __init__(self, owner: NativeDataset, specs: Mapping[str, Any], key_map: KeyMap) -> None:
        self.key_map, self._label = key_map, str(owner)
        if unknown := key_map.keys() - specs.keys():
            raise ConfigError(f"{owner} names the dataset {min(unknown)!r}, but its `datasets` are {list(specs)}.")
        self.datasets: dict[str, NativeDataset] = {}
        for name in key_map:
            dataset = open_native(specs[name], owner.context, name=f"{owner.name}_{name}")
            self.datasets[name] = owner.resources.enter_context(dataset)
        self.are_planned = all(dataset.is_planned for dataset in self.datasets.values())

    def describe(self) -> Iterator[tuple[str, Specs]]:
        for name, dataset in self.datasets.items():
            keys = self.key_map[name]
            if missing := set(keys.values()) - dataset.specs.keys():
                raise ConfigError(
                    f"{self._label}: data_map takes {min(missing)!r} from {name!r}, which has {list(dataset.specs)}."
                )
            for source, specs in dataset.describe():
                yield source, {key: specs[own] for key, own in keys.items() if own in specs}

    def labels(self) -> dict[str, list[str]]:
        return {
            key: dataset.labels[own]
            for name, dataset in self.datasets.items()
            for key, own in self.key_map[name].items()
            if own in dataset.labels
        }
