"""The mean of checkpoints, and where it has to be better than RETURNN's."""

import runpy
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch

from returnn_runtime import average
from returnn_runtime.average import average_checkpoints, main
from returnn_runtime.errors import UserError
from returnn_runtime.upstream import COMPAT_ROOT


@pytest.fixture
def save(tmp_path):
    def save(*models):
        files = [str(tmp_path / f"epoch.{epoch}.pt") for epoch in range(1, len(models) + 1)]
        for epoch, (file, model) in enumerate(zip(files, models, strict=True), 1):
            torch.save({"model": model, "epoch": epoch, "step": 10 * epoch, "note": file}, file)
        return files

    return save


@pytest.fixture
def mean(save, tmp_path):
    def mean(*models):
        average_checkpoints(save(*models), str(tmp_path / "mean.pt"))
        return torch.load(tmp_path / "mean.pt")["model"]

    return mean


def test_the_result_is_that_of_returnns_tool_to_the_bit(save, tmp_path, returnn_checkout):
    theirs = runpy.run_path(returnn_checkout / "tools/torch_avg_checkpoints.py")["merge_checkpoints"]
    first, *others = save(*(torch.nn.LSTM(5, 7).state_dict() for _ in range(4)))
    results = []
    for tool in (theirs, average_checkpoints):
        tool(others[::-1], str(tmp_path / "inner.pt"))
        tool([first, str(tmp_path / "inner.pt")], str(tmp_path / "outer.pt"))
        content = torch.load(tmp_path / "outer.pt")
        results.append(content | {"model": [(name, value.tolist()) for name, value in content["model"].items()]})
    assert results[0] == results[1]


def test_tied_parameters_count_once_and_stay_tied(mean):
    one, three = torch.ones(2), torch.full((2,), 3.0)
    model = mean({"a": one, "b": one, "c": one}, {"a": three, "b": three, "c": three + 2})
    assert {name: value.tolist() for name, value in model.items()} == {"a": [2, 2], "b": [2, 2], "c": [3, 3]}
    assert model["a"].data_ptr() == model["b"].data_ptr()


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        (torch.int64, [2**40 + 1, 2**40 + 4], 2**40 + 2),
        (torch.int64, [2**62] * 3, 2**62),
        (torch.uint8, [200, 250], 225),
        (torch.bool, [False, True], True),
        (torch.float16, [60000, 59968, 59936], 59968),
        (torch.bfloat16, [256, 1, 1, 1, 1], 52),
        (torch.float32, [torch.finfo().min] * 3, torch.finfo().min),
        (torch.float32, [1, 1, 4], 2),
        (torch.float64, [1 + 2**-40, 1], 1 + 2**-41),
        (torch.complex64, [1j, 2], 1 + 0.5j),
    ],
)
def test_each_dtype_stays_and_no_sum_overflows(mean, dtype, values, expected):
    result = mean(*({"x": torch.tensor(value, dtype=dtype), "_extra_state": {"n": 1}} for value in values))
    assert (result["x"].dtype, result["x"].item(), result["_extra_state"]) == (dtype, expected, {"n": 1})


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({}, r"w is torch.float32 of shape \(2,\) in \S+1.pt, but missing in \S+2.pt"),
        ({"w": torch.ones(2), "v": torch.ones(2)}, "v is missing in"),
        ({"w": torch.ones(1)}, r"but torch.float32 of shape \(1,\)"),
        ({"w": torch.ones(2).half()}, "but torch.float16"),
        ({"w": torch.ones(2).to_sparse()}, "is sparse or quantized"),
        ({"w": Path("an object")}, r"could run code when they are loaded\.$"),
        (None, 'has no entry "model"'),
    ],
)
def test_checkpoints_that_do_not_go_together(mean, tmp_path, other, message):
    with pytest.raises(UserError, match=message):
        mean({"w": torch.ones(2)}, other)
    assert not list(tmp_path.glob("*mean*"))


def test_no_checkpoints(mean):
    with pytest.raises(UserError, match="nothing to average"):
        mean()


def test_a_damaged_file_is_named_and_the_old_output_stays(save, tmp_path, capsys):
    files = save({"w": torch.ones(999)}, {"w": torch.ones(999)})
    Path(files[1]).write_bytes(Path(files[1]).read_bytes().replace(b"\0\0\x80\x3f" * 9, bytes(36), 1))
    (output := tmp_path / "mean.pt").write_text("old")
    assert main(["--checkpoints", *files, "--output_path", str(output)]) == 1
    assert f"DataError: {files[1]} is damaged" in capsys.readouterr().err
    assert output.read_text() == "old"


def test_a_path_with_a_comma_is_not_split(save, tmp_path):
    first, second = save({"w": torch.ones(1)}, {"w": torch.zeros(1)})
    first, output = Path(first).rename(tmp_path / "a, b.pt"), tmp_path / "mean.pt"
    assert main(["--checkpoints", str(first), f"{second},{second},{second}", "--output_path", str(output)]) == 0
    assert torch.load(output)["model"]["w"].tolist() == [0.25]


def test_earlier_checkpoints_leave_the_memory(mean, monkeypatch):
    load, loaded, held = average.load_torch_file, [], []

    def watched_load(file):
        held.append(sum(reference() is not None for reference in loaded))
        content = load(file)
        loaded.append(weakref.ref(content["model"]["w"]))
        return content

    monkeypatch.setattr(average, "load_torch_file", watched_load)
    mean(*({"w": torch.rand(3)} for _ in range(4)))
    assert held == [0, 1, 0, 0]


def test_the_tool_of_the_bundled_root_has_returnns_flags(save, tmp_path):
    save(*({"w": torch.tensor(value)} for value in (1.0, 2.0, 6.0)))
    flags = ["--checkpoints", "1,2", "3", "--prefix", "epoch.", "--postfix", ".pt", "--output_path", "new/mean.pt"]
    subprocess.run([sys.executable, f"{COMPAT_ROOT}/tools/torch_avg_checkpoints.py", *flags], cwd=tmp_path, check=True)
    content = torch.load(tmp_path / "new/mean.pt")
    assert (content["model"]["w"], content["epoch"], content["merged_steps"]) == (3, 3, [10, 20, 30])
