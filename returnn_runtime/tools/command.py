"""What the tools share: how they end, and how they are given a dataset."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from returnn_runtime.config import Config, as_global_config
from returnn_runtime.datasets import Dataset, init_dataset
from returnn_runtime.errors import ConfigError, UserError
from returnn_runtime.log import logging_to


def exit_status(work: Callable[[], object]) -> int:
    try:
        with logging_to():
            work()
    except (UserError, OSError) as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 1
    return 0


@contextmanager
def open_dataset(source: str, key: str = "train") -> Iterator[Dataset]:
    """`source` is a dataset dict as text, an HDF file, or a config file that has the dataset under `key`."""
    with as_global_config(Config()) as config:
        spec = source.strip()
        if not spec.startswith("{") and not spec.endswith((".hdf", ".hdf5", ".h5")):
            if not os.path.isfile(source):
                raise ConfigError(f"{source} is neither a config file, an HDF file nor a dataset dict.")
            config.load([source])
            config.set("torch_distributed", None)  # one process reads all of it
            if not (spec := config.typed_value(key) or config.typed_value("eval_datasets", {}).get(key)):
                raise ConfigError(f"{source} has no dataset {key!r}.")
        with init_dataset(spec, default_kwargs={"name": key}) as dataset:
            yield dataset


def loaded_indices(dataset: Dataset, first: int, last: int | None) -> Iterator[int]:
    """The sequences of the epoch that has begun, up to and with `last`. Each is loaded until the next comes."""
    index = first
    while (last is None or index <= last) and dataset.is_less_than_num_seqs(index):
        dataset.load_seqs(index, index + 1)
        yield index
        index += 1
