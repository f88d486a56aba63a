"""The files that `dataset_cases` reads, and a loader's batches as plain data."""

import random

import numpy as np
from tiny_setup import write_corpus

from returnn_runtime.batching import BatchLimits, Loader
from returnn_runtime.datasets import HDFDataset
from returnn_runtime.formats.hdf_writer import SimpleHDFWriter


def write_dataset_corpus(folder):
    pick = random.Random(0)
    with HDFDataset(sorted(write_corpus(folder).glob("train*.hdf"))) as words:
        tags = words.get_all_tags()
    with SimpleHDFWriter(folder / "features.hdf", dim=3) as writer:
        for tag in pick.sample(tags, len(tags)):
            length = pick.randint(1, 9)
            writer.insert_batch(np.full((1, length, 3), pick.random(), "float32"), [length], [tag])
    joinable = [tag for tag in tags if tag.startswith(("w0-", "w2-"))]
    lengths = {tag: pick.randint(1, 60) for tag in tags}
    texts = {
        "even.txt": "\n".join(tags[::2]),
        "listed.txt": "\n".join(pick.sample(joinable, 40)),
        "groups.txt": "\n".join(";".join(pick.sample(joinable, pick.randint(1, 4))) for _ in range(30)),
        "made_up_lengths.py": repr(lengths),
        "lengths_by_key.py": str({tag: {"data": length} for tag, length in lengths.items()}).replace("'", '"'),
    }
    n_best = {tag: [(-pick.randint(0, 3) / 4, "ä b" * pick.randint(2, 4) + tag) for _ in "12"] for tag in tags[:20]}
    texts |= {"n_best.py": repr(n_best), "best.py": repr({tag: scored[0][1] for tag, scored in n_best.items()})}
    for name, text in texts.items():
        (folder / name).write_text(text + "\n")
    return folder


def plain(batch):
    """In the form that RETURNN collates a batch in."""
    lengths = {f"{key}:seq_len": own.tolist() for key, own in batch.lengths.items()}
    about = {"seq_tag": batch.tags.tolist(), "complete_frac": -1 if batch.progress is None else batch.progress}
    return {key: array.tolist() for key, array in batch.data.items()} | lengths | about


def batches_of(spec, epoch=1, limits=None, **options):
    with Loader(spec, BatchLimits(**(limits or {})), **options) as loader:
        return list(map(plain, loader.epoch(epoch)))


def tags_of(batches):
    return [tag for batch in batches for tag in batch["seq_tag"]]
