"""Real RETURNN's batches for `dataset_cases`. Runs as a script, with RETURNN on PYTHONPATH."""

import json
import sys
from pathlib import Path

import dataset_cases

import returnn

assert "returnn_runtime" not in returnn.__file__


def batches(spec, epoch, limits):
    from returnn.datasets import init_dataset
    from returnn.torch.data import pipeline, returnn_dataset_wrapper

    dataset = init_dataset(spec)
    dataset.init_seq_order(epoch=epoch)
    pipe = returnn_dataset_wrapper.ReturnnDatasetIterDataPipe(dataset, reset_callback=lambda: None)
    pipe = pipeline.LenFilterDataPipe(pipe, limits.get("min_seq_length"), limits.get("max_seq_length"))
    if "chunking" in limits:
        pipe = pipeline.ChunkingIterDataPipe(pipe, limits["chunking"], min_chunk_size=limits["min_chunk_size"])
    pipe = pipeline.BatchingIterDataPipe(pipe, limits.get("batch_size"), limits.get("max_seqs"))
    found = [
        {key: value.tolist() for key, value in batch.items() if key not in ("seq_idx", "epoch", "num_seqs")}
        for batch in map(pipeline.collate_batch, pipe)
    ]
    dataset.finish_epoch(free_resources=True)
    return found


def attempt(kind, seed, folder):
    try:
        return batches(*dataset_cases.case(kind, seed, folder))
    except Exception as error:
        return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    folder, counts, answers = sys.argv[1:]
    found = {kind: [attempt(kind, seed, folder) for seed in range(count)] for kind, count in json.loads(counts).items()}
    Path(answers).write_text(json.dumps(found))
