"""Writes one epoch of any dataset to an HDF file."""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from returnn_runtime.datasets import Dataset
from returnn_runtime.errors import DataError
from returnn_runtime.formats.atomic import atomic_path
from returnn_runtime.formats.hdf_spool import Column, StringSpool, encoded
from returnn_runtime.tools.command import exit_status, loaded_indices, open_dataset

_TEXT_KEYS = ("orth", "raw")  # RETURNN leaves these out


def dump_to_hdf(dataset: Dataset, file: Path, *, epoch: int = 1, first: int = 0, last: int | None = None) -> int:
    """Returns the number of sequences. The dataset is read once, so it may draw at random."""
    dataset.init_seq_order(epoch=epoch)
    input_key, targets = _layout(dataset)
    file.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as spools:
        tags, columns = spools.enter_context(closing(StringSpool(file.parent))), dict[str, Column]()
        for index in loaded_indices(dataset, first, last):
            tags.extend(encoded([tag := dataset.get_tag(index)]))
            for key in filter(None, [input_key, *targets.values()]):
                rows = np.atleast_1d(dataset.get_data(index, key))
                if key not in columns:
                    column = Column(file.parent, dataset.get_data_dtype(key), rows.shape[1:], dataset.get_data_dim(key))
                    columns[key] = spools.enter_context(closing(column))
                try:
                    columns[key].rows.append(columns[key].fitted(rows))
                except ValueError as error:
                    raise DataError(
                        f"{dataset}, {key!r} of sequence {tag!r} does not fit an HDF file: {error}."
                    ) from None
                columns[key].add_lengths([len(rows)])
        if not tags.count:
            raise DataError(f"{dataset} has no sequences in epoch {epoch}, from number {first} on.")
        with atomic_path(file) as partial, h5py.File(partial, "w", locking=False) as stored:
            tags.store(stored, "seqTags", fixed_width=True)
            stored["seqLengths"] = np.stack([column.lengths(0, tags.count) for column in columns.values()], 1).astype(
                "i4"
            )
            stored.attrs["inputPattSize"] = columns[input_key].dim if input_key else dataset.num_inputs
            if input_key:
                columns[input_key].rows.store(stored, "inputs")
            _store_targets(stored, {name: (key, columns[key]) for name, key in targets.items()}, dataset)
        return tags.count


def _layout(dataset: Dataset) -> tuple[str | None, dict[str, str]]:
    """The key that becomes the inputs, and each other key by its name in the file, in the order of those."""
    keys = [key for key in dataset.get_data_keys() if key not in _TEXT_KEYS]
    inputs = [key for key in keys if key not in dataset.get_target_list()]
    if not keys or (len(inputs) > 1 and "data" not in inputs):
        raise DataError(f'{dataset} has the keys {keys}, of which none is clearly the input. Name one "data".')
    input_key = "data" if "data" in inputs else next(iter(inputs), None)
    if "data" in keys and "classes" in keys and input_key != "data":
        input_key = "data"  # a file has no target of this name, and "classes" is taken
    return input_key, dict(sorted(("classes" if key == "data" else key, key) for key in keys if key != input_key))


def _store_targets(stored: Any, targets: dict[str, tuple[str, Column]], dataset: Dataset) -> None:
    data, sizes, labels = (stored.create_group(f"targets/{name}") for name in ("data", "size", "labels"))
    for name, (key, column) in targets.items():
        column.rows.store(data, name)
        sizes.attrs[name] = [column.dim or 1, 1 + len(column.rows.row_shape)]
        names = dataset.labels.get(key) or [f"{key}-class-{index}" for index in range(column.dim or 1)]
        labels[name] = np.array([label.encode() for label in names], dtype=bytes)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a config file with `train`, or a dataset dict")
    parser.add_argument("hdf_filename", type=Path)
    parser.add_argument("--start_seq", type=int, default=0)
    parser.add_argument("--end_seq", type=int, help="the last one that is included")
    parser.add_argument("--epoch", type=int, default=1)
    flags = parser.parse_args(argv)

    def dump() -> None:
        with open_dataset(flags.dataset) as dataset:
            file = flags.hdf_filename.absolute()
            count = dump_to_hdf(dataset, file, epoch=flags.epoch, first=flags.start_seq, last=flags.end_seq)
        print(f"Wrote {count} sequences to {flags.hdf_filename}")

    return exit_status(dump)
