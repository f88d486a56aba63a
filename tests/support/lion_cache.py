"""Starts the CPU kernel from a package that cannot be written to. Each start is a fork, to import torch only once."""

import importlib.util
import multiprocessing
import os
import shutil
import sys
from pathlib import Path

import torch
from numba.core.registry import cpu_target

from returnn_runtime.optim import lion_cpu, lion_fused


def start(source, dtype):
    spec = importlib.util.spec_from_file_location("lion_cpu", source)
    sys.modules["lion_cpu"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    lion_fused.self_check(module.kernel(dtype), torch.device("cpu"), dtype, 0.0)


def start_together(source, *dtypes):
    processes = [multiprocessing.get_context("fork").Process(target=start, args=(source, dtype)) for dtype in dtypes]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * len(dtypes)


def main(folder):
    cpu_target.target_context.refresh()  # numba's slow imports, once for all forks
    source = shutil.copy(lion_cpu.__file__, folder)
    (folder / "__pycache__").touch()  # a file in the folder's place stops root too
    os.environ["XDG_CACHE_HOME"] = str(folder / "home")

    def cached():
        return {file: file.stat().st_ino for file in (folder / "home").rglob("*.nb?")}

    start_together(source, torch.float32, torch.float64, torch.float32, torch.float64)
    written = cached()
    assert sorted(file.suffix for file in written) == [".nbc", ".nbc", ".nbi", ".nbi"]
    start_together(source, torch.float32, torch.float64)
    assert cached() == written

    for file in written:
        os.truncate(file, 40)
    start_together(source, torch.float32)

    os.environ["XDG_CACHE_HOME"] = str(folder / "__pycache__")
    start_together(source, torch.float32)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
