"""Runs the GPU kernel in Triton's interpreter, which has to be chosen before Triton is imported.

Writes, for each check, the tables that it launched or the error that it raised.
"""

import dataclasses
import json
import os
import sys
import traceback
from functools import partial
from pathlib import Path

os.environ["TRITON_INTERPRET"] = "1"

import torch
from lion_cases import CASES
from lion_reference import CheckedLion, assert_poison_shows

from returnn_runtime.optim import lion_fused, lion_gpu
from returnn_runtime.optim.lion_table import BLOCK, GRAD, MOMENTUM, PARAM, SIZE, START, tabulate
from returnn_runtime.optim.lion_torch import Rule

CPU, DTYPES = torch.device("cpu"), lion_fused._DTYPES["cuda"]
launches = []


def launch(table):
    launches.append([str(table.dtype), len(table.rows)])
    lion_gpu.launch(table)


def far_end():
    """Only the last blocks of a tensor of over 2^32 elements exist, and only they are run."""
    memory = torch.ones(3, 2 * BLOCK)
    [table], _ = tabulate([(*memory[:, : BLOCK + 5], Rule(0.5, -0.25, 0.5, 0.5, 0.5, 0.25))], lambda _: True)
    rows, absent = table.rows.copy(), 1 << 32
    rows[:, [PARAM, GRAD, MOMENTUM]] -= absent * memory.itemsize
    rows[:, SIZE] += absent
    rows[:, START] -= absent // BLOCK
    launch(dataclasses.replace(table, rows=rows))
    assert memory.tolist() == [[value] * (BLOCK + 5) + [1] * (BLOCK - 5) for value in (0.25, 1, 0.75)]


def self_check(dtype):
    _, tolerance = lion_fused._load(torch.device("cuda"), dtype)
    lion_fused.self_check(launch, CPU, dtype, tolerance)


def outcome(check):
    launches.clear()
    try:
        check()
    except Exception:
        return {"error": traceback.format_exc()}
    return {"launches": list(launches)}


if __name__ == "__main__":
    lion_fused.LARGE, lion_fused._DTYPES["cpu"] = 0, DTYPES
    lion_fused._checked_kernel = lambda *_, **__: launch
    checks = {name: partial(run, CheckedLion) for name, run in CASES.items()} | {"far end": far_end}
    for dtype in DTYPES:
        checks[f"poison {dtype}"] = partial(assert_poison_shows, CheckedLion, CPU, dtype)
        checks[f"self-check {dtype}"] = partial(self_check, dtype)
    Path(sys.argv[1]).write_text(json.dumps({name: outcome(check) for name, check in checks.items()}))
