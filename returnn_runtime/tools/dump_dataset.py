"""Shows the sequences of a dataset, writes their tags or lengths, or computes their mean and deviation."""

import argparse
import os
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

from returnn_runtime.datasets import Dataset
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.formats.text_output import write_lines
from returnn_runtime.tools.command import exit_status, loaded_indices, open_dataset
from returnn_runtime.tools.moments import Moments

_TYPES = ("stdout", "print_shape", "print_tag", "dump_tag", "dump_seq_len", "numpy", "null")


def _dump(dataset: Dataset, flags: argparse.Namespace) -> None:
    dataset.init_seq_order(epoch=flags.epoch, seq_list=flags.seqtags.split(",") if flags.seqtags else None)
    if flags.key not in dataset.get_data_keys():
        raise ConfigError(f"{dataset} has no key {flags.key!r}, but {', '.join(dataset.get_data_keys())}.")
    if flags.get_num_seqs:
        print(f"num_seqs: {sum(1 for _ in loaded_indices(dataset, 0, None))}")
        return
    moments = Moments() if flags.stats or flags.dump_stats else None
    indices = _walk(dataset, flags, moments)
    if flags.type == "dump_tag":
        write_lines(f"{flags.dump_prefix}seq-tags.txt", map(dataset.get_tag, indices))
    elif flags.type == "dump_seq_len":
        lines = [f"{dataset.get_tag(each)!r}: {int(dataset.get_seq_length(each)[flags.key])}," for each in indices]
        write_lines(f"{flags.dump_prefix}seq-lens.txt", ["{", *lines, "}"])
    else:
        for index in indices:
            _show(dataset, index, flags)
    if moments:
        if not moments.frames:
            raise DataError(f"{dataset} has no frames of {flags.key!r}, so there are no statistics.")
        print(f"{flags.key!r}: {moments.sequences} sequences, {moments.frames} frames")
        print(*(f"{name}: {values}" for name, values in moments.by_name.items()), sep="\n")
        if flags.dump_stats:
            moments.save(flags.dump_stats)


def _walk(dataset: Dataset, flags: argparse.Namespace, moments: Moments | None) -> Iterator[int]:
    last = (-1 if flags.seqtags else 10) if flags.endseq is None else flags.endseq
    for index in loaded_indices(dataset, flags.startseq, None if last < 0 else last):
        if moments:
            frames = np.atleast_1d(dataset.get_data(index, flags.key))
            if frames.dtype.kind not in "biuf" or not np.isfinite(frames).all():
                raise DataError(f"{dataset}: {flags.key!r} of {dataset.get_tag(index)!r} is not all finite numbers.")
            moments.add(frames)
        yield index


def _show(dataset: Dataset, index: int, flags: argparse.Namespace) -> None:
    if flags.type in ("stdout", "print_tag"):
        print(f"seq {index} tag: {dataset.get_tag(index)}")
    if flags.type in ("null", "print_tag"):
        return
    for place, key in enumerate([flags.key, *dataset.get_target_list()]):
        data, name = dataset.get_data(index, key), f"target {key!r}" if place else "data"
        if flags.type == "print_shape":
            print(f"seq {index} {name} shape: {data.shape}")
        elif flags.type == "stdout":
            has_text = dataset.can_serialize_data(key) and dataset.is_data_sparse(key)
            print(f"seq {index} {name}: {data!r}", *[f"({dataset.serialize_data(key, data)!r})"] if has_text else [])
        elif data.dtype.kind in "biuf":
            file = f"{flags.dump_prefix}{index}.{f'targets.{key}' if place else 'data'}{flags.dump_postfix}"
            np.savetxt(file, np.atleast_1d(data), fmt="%i" if place and data.dtype.kind != "f" else "%.18e")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("returnn_config", help="a config file, an HDF file or a dataset dict")
    parser.add_argument("--dataset", default="train", help="which one of the config (default: train)")
    parser.add_argument("--epoch", type=int, default=1)
    parser.add_argument("--startseq", type=int, default=0)
    parser.add_argument("--endseq", type=int, help="the last one that is included, or -1 for all (default: 10)")
    parser.add_argument("--seqtags", help="only these, with commas between")
    parser.add_argument("--get_num_seqs", action="store_true")
    parser.add_argument("--type", choices=_TYPES, default="stdout")
    parser.add_argument("--key", default="data")
    parser.add_argument("--stats", action="store_true", help="print the mean and deviation of the key")
    parser.add_argument("--dump_stats", metavar="PREFIX", help="also write them to PREFIX.mean.txt and so on")
    parser.add_argument("--dump_prefix", default=os.path.join(tempfile.gettempdir(), "returnn.dump-dataset."))
    parser.add_argument("--dump_postfix", default=".txt.gz")
    parser.add_argument("--verbosity", type=int, help="has no effect")
    flags = parser.parse_args(argv)

    def dump() -> None:
        with open_dataset(flags.returnn_config, flags.dataset) as dataset:
            _dump(dataset, flags)

    return exit_status(dump)
