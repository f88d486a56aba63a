"""Lion on the CPU, by torch's operations and by the fused kernel."""

import copy
import os
import pickle
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lion_cases import CASES, continued, decoupled, groups, handed_over, parameters, params_of, stepped, tensors_of
from lion_reference import assert_poison_shows
from tiny_setup import SUPPORT, run_oracle

from returnn_runtime.log import noting_warnings
from returnn_runtime.optim import Lion, lion_fused, lion_torch
from returnn_runtime.optim.lion_table import BLOCK, Table, tabulate
from returnn_runtime.optim.lion_torch import Rule

pytestmark = [pytest.mark.usefixtures("one_thread"), pytest.mark.xdist_group("lion")]

RULE = Rule(0.9, -0.1, 0.9, 0.1, 0.8, 0.2)


@pytest.fixture
def warned():
    with noting_warnings(notes := []):
        yield notes


@pytest.fixture
def tables(monkeypatch):
    """The tables that kernels have run."""
    seen, run = [], Table.run
    monkeypatch.setattr(Table, "run", lambda table, kernel: (seen.append(table), run(table, kernel)))
    return seen


@pytest.fixture
def fused(monkeypatch):
    if not find_spec("numba"):
        pytest.skip("numba is not installed")
    monkeypatch.setattr(lion_fused, "LARGE", 0)


@pytest.fixture(params=["torch", "fused"])
def path(request, warned):
    if request.param == "fused":
        request.getfixturevalue("fused")
    yield request.param
    assert not warned


@pytest.fixture(scope="module")
def returnns(real_returnn, tmp_path_factory):
    folder, ours = tmp_path_factory.mktemp("lion"), decoupled(Lion)
    torch.save(ours.state_dict(), folder / "state.pt")
    (folder / "pickle").write_bytes(pickle.dumps(ours))
    run_oracle(real_returnn, folder, script="lion_cases.py")
    return torch.load(folder / "answers.pt")


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", CASES)
def test_results_are_exactly_returnns(returnns, path, tables, name):
    assert_same(tensors_of(CASES[name](Lion)), returnns["cases"][name])
    assert bool(tables) == (path == "fused" and name != "sparse_gradients")


def test_either_goes_on_from_the_others_state(returnns, path):
    ours, unbroken = decoupled(Lion).state_dict(), continued(decoupled(Lion))
    assert ours["param_groups"][0].items() >= returnns["state"]["param_groups"][0].items()
    assert_same(ours["state"], returnns["state"]["state"])
    assert_same(continued(handed_over(Lion, copy.deepcopy(returnns["state"]))), unbroken)
    assert_same(returnns["from our state"], unbroken)
    assert_same(returnns["from our pickle"], unbroken)


def test_returnns_pickle_loads_with_a_warning_of_what_it_lacks(returnns, warned):
    assert_same(continued(pickle.loads(returnns["pickle"])), continued(groups(Lion)))
    assert len(warned) == 1 and "decoupled_weight_decay" in warned[0]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda lion: pickle.loads(pickle.dumps(lion))])
def test_a_copy_has_the_options_and_its_own_tensors(path, clone):
    original = decoupled(Lion)
    original.use_triton = False
    before, twin = tensors_of(original), clone(original)
    after = continued(twin)
    assert_same(tensors_of(original), before)
    assert_same(continued(original), after)
    assert twin.use_triton is False


def test_decoupled_decay_follows_a_scheduled_tensor_rate(path):
    param = torch.nn.Parameter(torch.tensor(1.0))
    optimizer = Lion([param], lr=torch.tensor([0.5]), weight_decay=0.5, decoupled_weight_decay=True)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    for _ in range(2):
        stepped(optimizer, 1, torch.zeros_like)
        schedule.step()
    assert param.item() == 0.5 * 0.75


def test_use_triton_changes_nothing_on_the_cpu(path):
    assert_same(tensors_of(groups(lambda *a, **k: Lion(*a, use_triton=True, **k))), tensors_of(groups(Lion)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_a_non_finite_gradient_shows_in_the_parameter(path, dtype):
    assert_poison_shows(Lion, "cpu", dtype)


def test_autograd_notices_the_step(path):
    [param] = parameters("cpu", (9,))
    optimizer = stepped(Lion([param]))
    losses = param.square().sum(), (torch.ones(9, requires_grad=True) * optimizer.state[param]["exp_avg"]).sum()
    optimizer.step()
    for loss in losses:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@pytest.mark.parametrize("options", [{"lr": 0}, {"lr": torch.nan}, {"betas": (0.9,)}, {"betas": (0.9, 1.1)}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match="Lion needs lr > 0 and two betas"):
        Lion(parameters("cpu"), **options)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (torch.ones(4, dtype=torch.complex64), TypeError, "parameter 1 in group 0 is complex"),
        (torch.ones(3, 4), ValueError, r"parameter 1 in group 0 has shape \(3, 4\) on cpu, but its exp_avg has \(4,\)"),
    ],
)
def test_an_impossible_step_changes_nothing(path, data, error, message):
    params = parameters("cpu", (4, 4))
    optimizer = stepped(Lion(params, weight_decay=0.1))
    params[1].data = data
    before = tensors_of(optimizer)
    with pytest.raises(error, match=message):
        stepped(optimizer)
    assert_same(tensors_of(optimizer), before)


def test_a_dtensor_is_left_to_torch(path, tables):
    from torch.distributed.tensor import DTensor, Shard, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    plain = parameters("cpu", (9, 9))
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        mesh = init_device_mesh("cpu", (1,))
        sharded = [torch.nn.Parameter(DTensor.from_local(param.data.clone(), mesh, [Shard(0)])) for param in plain]
        found = tensors_of(stepped(Lion(sharded, lr=0.1, weight_decay=0.1), gradient=torch.cos))
    finally:
        torch.distributed.destroy_process_group()
    assert not tables
    expected = tensors_of(stepped(Lion(plain, lr=0.1, weight_decay=0.1), gradient=torch.cos))
    assert_same([tensor.to_local() for tensor in found], expected)


def test_a_compiled_step_is_left_to_torch(path, tables):
    compiled, plain = (stepped(Lion(params), 0) for params in map(copy.deepcopy, [parameters("cpu", (9, 9))] * 2))
    compiled.step = torch.compile(compiled.step, backend="eager")
    found = tensors_of(stepped(compiled, gradient=lambda param: param.detach().cos()))
    assert not tables
    torch.testing.assert_close(found, tensors_of(stepped(plain, gradient=lambda param: param.detach().cos())))


def test_no_kernel_gets_memory_that_is_absent_or_means_something_else():
    freed = torch.ones(4)
    freed.untyped_storage().resize_(0)
    for grad in freed, torch.ones(4)._neg_view(), torch.ones(4, device="meta"), torch.ones(4).double(), torch.ones(3):
        found, rest = tabulate([(torch.ones(4), grad, torch.ones(4), RULE)], lambda _: True)
        assert not found and len(rest) == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_paths_give_the_same_bits_for_any_views_of_any_numbers(fused, monkeypatch, dtype):
    from returnn_runtime.optim import lion_cpu

    monkeypatch.setattr(lion_cpu, "_BLOCKS_PER_THREAD", 1)
    size, limits = 8 * BLOCK, torch.finfo(dtype)
    edges = torch.tensor([0, -0.0, limits.tiny, -limits.tiny / 64, limits.max, torch.inf, torch.nan], dtype=dtype)
    views = st.tuples(st.integers(0, size), st.integers(0, 3 * BLOCK), st.sampled_from([1, 1, 1, 2]))

    @settings(max_examples=60, derandomize=True, deadline=None, database=None)
    @given(st.lists(views, max_size=5), st.integers(1, 5), st.integers(0, 99))
    def check(views, threads, seed):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        torch.manual_seed(seed)
        ours = torch.randn(3, size, dtype=dtype)
        ours = ours.where(torch.rand(3, size) < 0.7, edges[torch.randint(len(edges), (3, size))])
        batched, singly = ours.clone(), ours.clone()

        def updates(memory):
            return [(*memory[:, first : first + count : stride], RULE) for first, count, stride in views]

        found, rest = tabulate(updates(ours), lambda _: True)
        for table in found:
            table.run(lion_cpu.kernel(dtype))
        lion_torch.apply(rest)
        lion_torch.apply(updates(batched))
        for update in updates(singly):
            lion_torch.apply([update])
        for memory in ours, batched:
            assert_same(memory, singly)
            assert torch.equal(memory.nan_to_num().signbit(), singly.nan_to_num().signbit())

    check()


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_model_is_fused_on_as_many_threads_as_torch_has(monkeypatch, threads):
    lion_cpu = pytest.importorskip("returnn_runtime.optim.lion_cpu")
    shares = []

    class Pool(lion_cpu.ThreadPoolExecutor):
        def __exit__(self, *_):
            shares.append("own")
            self.shutdown()

        def submit(self, *arguments):
            shares.append("other")
            return super().submit(*arguments)

    optimizer = stepped(Lion(parameters("cpu", (lion_fused.LARGE,))), steps=1)
    monkeypatch.setattr(lion_cpu, "ThreadPoolExecutor", Pool)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    optimizer.step()
    assert len(shares) == threads


def test_loading_a_kernel_draws_no_random_numbers(fused, tables):
    optimizer, before = Lion(params := [torch.ones(9)]), torch.get_rng_state()
    stepped(optimizer, 1, torch.ones_like)
    assert tables and torch.equal(torch.get_rng_state(), before) and params[0][0] < 1


def does_nothing(table):
    pass


def crashes(table):
    raise RuntimeError("no C compiler")


def rounds_differently(table):
    from returnn_runtime.optim import lion_cpu

    table.rules[0] = table.rules[0]._replace(memory_new=table.rules[0].memory_new + 3e-8)
    lion_cpu.kernel(table.dtype)(table)


@pytest.mark.parametrize(
    ("kernel", "reason"), [(does_nothing, "differ"), (rounds_differently, "differ"), (crashes, "no C compiler")]
)
def test_a_faulty_kernel_is_dropped_with_one_warning(request, monkeypatch, warned, tables, kernel, reason):
    expected = tensors_of(groups(Lion))
    request.getfixturevalue("fused")
    monkeypatch.setattr(lion_fused, "_load", lambda *_: (kernel, 0.0))
    assert_same(tensors_of(groups(Lion)), expected)
    assert not tables and len(warned) == 1 and reason in warned[0]


def test_without_numba_torch_does_the_work_silently(fused, monkeypatch, warned, tables):
    monkeypatch.setitem(sys.modules, "numba", None)
    assert all(param.isfinite().all() for param in params_of(groups(Lion)))
    assert not tables and not warned


def test_a_small_model_imports_no_compiler():
    script = """
import sys, torch
from returnn_runtime.optim import Lion

model = torch.nn.Linear(300, 300)
optimizer = Lion(model.parameters())
model(torch.ones(300)).sum().backward()
optimizer.step()
optimizer.zero_grad()
optimizer.load_state_dict(optimizer.state_dict())
assert not {"numba", "triton", "torch._dynamo"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_numbas_cache_survives_crowds_damage_and_folders_that_cannot_be_written(fused, tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    run = [sys.executable, SUPPORT / "lion_cache.py", tmp_path]
    subprocess.run(run, check=True, timeout=300, env=environment | {"OMP_NUM_THREADS": "1"})
