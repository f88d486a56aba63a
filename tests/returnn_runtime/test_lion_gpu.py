"""Lion on a real GPU. These are skipped on a machine without one."""

import sys
from functools import partial
from importlib.util import find_spec

import pytest
import torch
from lion_cases import CASES, groups, parameters, params_of, stepped, tensors_of
from lion_reference import CheckedLion, assert_poison_shows

from returnn_runtime.log import noting_warnings
from returnn_runtime.optim import Lion, lion_fused
from returnn_runtime.optim.lion_table import Table

pytestmark = pytest.mark.skipif(not (torch.cuda.is_available() and find_spec("triton")), reason="there is no GPU")

each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)


@pytest.fixture(autouse=True)
def warned():
    """A test fails if a kernel was dropped, unless it takes the warning."""
    with noting_warnings(notes := []):
        yield notes
    assert not notes


@pytest.fixture
def launches(monkeypatch):
    """The dtype of each table that a kernel has run."""
    seen, run = [], Table.run
    monkeypatch.setattr(Table, "run", lambda table, kernel: (seen.append(table.dtype), run(table, kernel)))
    return seen


@pytest.mark.parametrize("name", CASES)
def test_each_step_matches_float64(launches, name):
    CASES[name](CheckedLion, "cuda")
    assert bool(launches) == (name != "sparse_gradients")


@pytest.mark.parametrize("name", [name for name in CASES if name != "dtypes"])
def test_float32_has_the_bits_of_torchs_operations(name):
    found, expected = (tensors_of(CASES[name](partial(Lion, use_triton=use), "cuda")) for use in (True, False))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_16_bits_are_rounded_once_and_to_nearest(dtype):
    param, grad, momentum = torch.randn(3, 100_008, device="cuda").to(dtype)

    def result(dtype):
        optimizer = Lion([own := param.to(dtype, copy=True)], lr=0.01, weight_decay=0.1)
        optimizer.state[own]["exp_avg"] = momentum.to(dtype, copy=True)
        return torch.stack(tensors_of(stepped(optimizer, 1, lambda _: grad.to(dtype))))

    assert torch.equal(result(dtype), result(torch.float32).to(dtype))


@each_dtype
@pytest.mark.parametrize("use_triton", [True, False])
def test_a_non_finite_gradient_shows_in_the_parameter(dtype, use_triton):
    assert_poison_shows(partial(Lion, use_triton=use_triton), "cuda", dtype)


def test_a_step_launches_once_for_each_dtype(launches):
    CASES["dtypes"](Lion, "cuda")
    assert launches == [torch.float32, torch.bfloat16, torch.float16] * 2


def test_one_optimizer_serves_the_cpu_and_every_gpu(launches):
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    params = [param for device in ["cpu", *gpus] for param in parameters(device)]
    stepped(CheckedLion(params, lr=torch.tensor(0.1, device="cuda"), weight_decay=0.1), steps=1)
    assert len(launches) == len(gpus)


@pytest.mark.parametrize("use_triton", [True, False])
@pytest.mark.parametrize("rate_on", [None, "cpu", "cuda"])
def test_a_step_never_waits_for_the_gpu(rate_on, use_triton):
    rate = torch.tensor(0.1, device=rate_on) if rate_on else 0.1
    params = [*parameters("cuda"), torch.randn(100, device="cuda")[::2]]
    optimizer = stepped(Lion(params, lr=rate, weight_decay=0.1, use_triton=use_triton), steps=3)
    torch.cuda.synchronize()
    torch.cuda._sleep(1_000_000_000)
    (asleep := torch.cuda.Event()).record()
    torch.cuda.set_sync_debug_mode("error")
    try:
        optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not asleep.query()


def test_steps_that_queue_up_on_a_side_stream_keep_their_own_tables():
    param = torch.zeros(5000, device="cuda")
    optimizer = stepped(Lion([param], lr=1.0), 1, torch.ones_like)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        for rate in range(2, 101):
            optimizer.param_groups[0]["lr"] = float(rate)
            stepped(optimizer, 1, torch.ones_like)
        assert (param == -5050).all()


def test_a_step_can_be_captured_in_a_cuda_graph():
    param, rate = torch.zeros(5000, device="cuda"), torch.tensor(1.0, device="cuda")
    optimizer = stepped(Lion([param], lr=rate), 1, torch.ones_like)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        optimizer.step()
    for value in 2, 4:
        rate.fill_(value)
        graph.replay()
    assert (param == -7).all()


def test_a_tensor_may_have_more_than_2_to_the_31_elements(launches):
    size = (1 << 31) + 5000
    if torch.cuda.mem_get_info()[0] < 8 * size:
        pytest.skip("this needs 16 GiB of GPU memory")
    param = torch.ones(size, device="cuda", dtype=torch.bfloat16)
    param.grad = torch.ones_like(param)
    param.grad[1 << 31 :] = -1
    optimizer = Lion([param], lr=0.5, betas=(0.5, 0.75))
    optimizer.step()
    found = [
        [extreme.item() for extreme in part.aminmax()]
        for tensor in (param, optimizer.state[param]["exp_avg"])
        for part in tensor.split(1 << 31)
    ]
    assert launches and found == [[value, value] for value in (0.5, 1.5, 0.25, -0.25)]


def test_a_faulty_kernel_is_dropped_with_one_warning(monkeypatch, warned, launches):
    monkeypatch.setattr(lion_fused, "_load", lambda *_: (lambda table: None, 1e-6))
    groups(CheckedLion, "cuda")
    assert not launches and "differ" in warned.pop()


@pytest.mark.parametrize("use_triton", [None, True, False])
def test_a_missing_triton_is_reported_if_it_was_asked_for(monkeypatch, warned, launches, use_triton):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, "returnn_runtime.optim.lion_gpu", raising=False)
    monkeypatch.delattr("returnn_runtime.optim.lion_gpu", raising=False)
    assert params_of(groups(partial(CheckedLion, use_triton=use_triton), "cuda")) and not launches
    assert not use_triton or "triton" in warned.pop()
