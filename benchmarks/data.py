"""Data through the whole training path with an empty step, beside RETURNN and beside the limit."""

import ast
import os
import random
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.data_limits import ordering_seconds, padding_rate
from benchmarks.measure import BUNDLED_RETURNN, REAL_RETURNN, Comparison, Cost, measure, printed
from returnn_runtime.formats.literals import parse_literal

_HERE = Path(__file__).parent
_TOKENS, _FEATURES = {"dim": 1000, "sparse": True}, {"dim": 80}
_TOKEN_BATCH, _FRAME_BATCH = 5_000, 10_000
_WITHOUT_WORKER = {"num_workers": 0}  # which costs RETURNN the least CPU time


def tokens(directory: Path) -> Iterator[Comparison]:
    file = _written(directory / "tokens.hdf", 100_000, 10, 0)
    yield _rates("100,000 sequences of about 10 tokens", file, _TOKENS, _TOKEN_BATCH, file)


def features(directory: Path) -> Iterator[Comparison]:
    file = _written(directory / "features.hdf", 10_000, 300, 80)
    yield _rates("80-dim features of about 300 frames", file, _FEATURES, _FRAME_BATCH, file)
    chunked = _written(directory / "chunked.hdf", 10_000, 300, 80, REAL_RETURNN)
    yield _rates("The same, chunked as RETURNN's writer leaves them", chunked, _FEATURES, _FRAME_BATCH, file)


def ordering(directory: Path) -> Iterator[Comparison]:
    file = _written(directory / "tokens.hdf", 1_000_000, 10, 0)
    ours, theirs = (
        min(printed(_script(runtime, "order", file), "seconds") for _ in range(3))
        for runtime in (BUNDLED_RETURNN, REAL_RETURNN)
    )
    yield Comparison("Open and order 1M sequences", ours, theirs, limit=min(ordering_seconds(file) for _ in range(3)))


def gap(directory: Path) -> Iterator[Comparison]:
    settings = _distributed(directory, files=20, count=200, partition_epoch=10)

    def milliseconds(runtime: dict[str, str], cache: str) -> float:
        options = {"cache_directory": str(directory / cache)}
        return 1000 * printed(_trained(directory, runtime, **settings, file_cache_opts=options), "gap")

    for work in "Idle gap between `DistributeFilesDataset` sub-epochs", "The same, once the files are cached":
        yield Comparison(
            work, milliseconds(BUNDLED_RETURNN, "ours"), milliseconds(REAL_RETURNN, "theirs"), "ms", limit=0
        )


def small_cache(directory: Path) -> Iterator[Comparison]:
    settings = _distributed(directory, files=80, count=500, partition_epoch=20)
    corpus_bytes = sum(map(os.path.getsize, directory.glob("*.hdf")))
    cache = {"cache_directory": str(directory / "cache"), "max_bytes": corpus_bytes // 10}
    cost = _trained(directory, BUNDLED_RETURNN, **settings | {"num_epochs": 40}, file_cache_opts=cache)
    if "read in place" in cost.output:
        raise RuntimeError(f"Some files did not pass through the cache:\n{cost.output}")
    work = f"Memory, training twice over {corpus_bytes / 1e9:.1f} GB through a cache of a tenth"
    yield Comparison(f"{work}: most in the first 5 sub-epochs", printed(cost, "first memory"), None, "MB")
    yield Comparison("The same, most in all 40", printed(cost, "last memory"), None, "MB")


def index(directory: Path) -> Iterator[Comparison]:
    pick, words = (
        random.Random(0),
        ["THE", "AND", "OF", "LITTLE", "BEFORE", "THOUGHT", "MORNING", "NEVER"] * 8 + ["IT'S"],
    )
    entries = [
        {"text": " ".join(pick.choices(words, k=33)), "speaker_name": f"speaker-{n % 900}", "file": f"{n}.ogg"}
        | {"seq_name": f"train/{n}/{n}", "duration": pick.uniform(1, 20)}
        for n in range(100_000)
    ]
    text = "[\n" + "".join(f"{entry!r},\n" for entry in entries) + "]\n"

    def seconds(parse: Callable[[str], object]) -> float:
        started = time.process_time()
        parsed = parse(text)
        took = time.process_time() - started
        assert parsed == entries
        return took

    ours, theirs = (min(map(seconds, [parse] * 3)) for parse in (lambda t: parse_literal(t, ""), ast.literal_eval))
    yield Comparison("Parse an OggZip index of 100,000 entries, beside `ast.literal_eval`", ours, theirs)


def _rates(work: str, file: Path, data: object, batch_size: int, contiguous: Path) -> Comparison:
    settings = {"train": {"class": "HDFDataset", "files": [str(file)], "seq_ordering": "laplace:.1000"}}
    options = {"extern_data": {"data": data}, "batch_size": batch_size, "torch_dataloader_opts": _WITHOUT_WORKER}
    runs = [_trained(file.parent, runtime, **settings, **options) for runtime in (BUNDLED_RETURNN, REAL_RETURNN) * 3]
    ours, theirs = (max(printed(run, "rate") for run in runs[first::2]) for first in range(2))
    return Comparison(work, ours, theirs, "seqs/s", max(padding_rate(contiguous, batch_size) for _ in range(3)))


def _distributed(directory: Path, *, files: int, count: int, partition_epoch: int) -> dict[str, object]:
    first = _written(directory / "0.hdf", count, 300, 80)
    paths = [str(first), *(str(shutil.copy(first, directory / f"{number}.hdf")) for number in range(1, files))]
    train = {"class": "DistributeFilesDataset", "files": paths, "partition_epoch": partition_epoch}
    return {
        "train": _Code(f'{train} | {{"get_sub_epoch_dataset": cached_share, "seq_ordering": "random"}}'),
        "extern_data": {"data": _FEATURES},
        "batch_size": _FRAME_BATCH,
        "num_epochs": partition_epoch,
    }


class _Code(str):
    __repr__ = str.__str__


def _trained(directory: Path, runtime: dict[str, str], **settings: object) -> Cost:
    lines = "".join(f"{key} = {value!r}\n" for key, value in settings.items())
    (directory / "returnn.config").write_text((_HERE / "empty_step.config").read_text() + lines)
    command = (sys.executable, "-m", "returnn", "returnn.config")
    return measure(directory, *command, typed="", status=0, OMP_NUM_THREADS="1", **runtime)


def _written(path: Path, count: int, frames: int, dim: int, runtime: dict[str, str] = BUNDLED_RETURNN) -> Path:
    _script(runtime, "write", path, *map(str, (count, frames, dim)))
    return path


def _script(runtime: dict[str, str], task: str, path: Path, *rest: str) -> Cost:
    return measure(
        path.parent, sys.executable, _HERE / "data_scripts.py", task, path, *rest, typed="", status=0, **runtime
    )
