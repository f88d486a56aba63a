"""Reads and writes HDF files with real RETURNN. Runs as a script, on pickled questions."""

import pickle
import sys
from pathlib import Path

import numpy as np

import returnn
from returnn.datasets.hdf import HDFDataset, SimpleHDFWriter

assert "returnn_runtime" not in returnn.__file__


def read(*paths):
    dataset = HDFDataset(files=list(paths))
    dataset.initialize()
    dataset.init_seq_order(epoch=1)
    numbers, keys = range(dataset.num_seqs), dataset.get_data_keys()
    return {
        "tags": [dataset.get_tag(number) for number in numbers],
        "data": {key: [dataset.get_data(number, key) for number in numbers] for key in keys},
        "forms": {
            key: (dataset.get_data_dim(key), dataset.is_data_sparse(key), dataset.get_data_shape(key)) for key in keys
        },
        "dtypes": {key: dataset.get_data_dtype(key) for key in keys},
        "labels": {key: names for key, names in dataset.labels.items() if names not in ([], ["dummy-label"])},
    }


def write(path, code):
    exec(code, {"SimpleHDFWriter": SimpleHDFWriter, "np": np, "path": path})


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_bytes(
        pickle.dumps([globals()[name](*arguments) for name, *arguments in pickle.loads(file.read_bytes())])
    )
