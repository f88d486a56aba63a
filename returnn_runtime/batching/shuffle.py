"""Shuffling batches, a buffer at a time. The progress values keep their places, so that they still rise."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from returnn_runtime.batching.batch import Batch
from returnn_runtime.batching.plan import Plan


def shuffled_plan(plan: Plan, size: int, random: np.random.Generator) -> Plan:
    buffers = [first + random.permutation(min(size, len(plan) - first)) for first in range(0, len(plan), size)]
    return plan.in_order(np.concatenate(buffers)) if buffers else plan


def shuffled_stream(batches: Iterable[Batch], size: int, random: np.random.Generator) -> Iterator[Batch]:
    source = iter(batches)
    coming = list(islice(source, size))
    while coming:
        numbers = random.permutation(len(coming))
        ready = deque(replace(coming[n], progress=old.progress) for n, old in zip(numbers, coming, strict=True))
        coming = []
        while ready:
            yield ready.popleft()
            coming += islice(source, 1)
