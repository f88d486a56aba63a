"""Lion's GPU kernel without a GPU: run in Triton's interpreter, and compiled."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
from lion_cases import CASES
from tiny_setup import SUPPORT

pytestmark = [
    pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed"),
    pytest.mark.xdist_group("lion_triton"),
]

DTYPES = torch.float32, torch.bfloat16, torch.float16


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    """[dtype, number of tensors] for each launch of a check, which must have passed."""
    file = tmp_path_factory.mktemp("interpreted") / "outcomes.json"
    subprocess.run([sys.executable, SUPPORT / "lion_interpreted.py", file], check=True, timeout=300)
    outcomes = json.loads(file.read_text())

    def of(name):
        assert "error" not in outcomes[name], outcomes[name]["error"]
        return outcomes[name]["launches"]

    return of


@pytest.mark.parametrize("name", CASES)
def test_each_step_matches_float64(launches, name):
    assert bool(launches(name)) == (name != "sparse_gradients")


def test_a_step_launches_once_for_each_dtype(launches):
    assert launches("dtypes") == [[str(dtype), 4] for dtype in DTYPES] * 2
    assert [count for _, count in launches("groups")] == [6, 6, 8, 8]


@pytest.mark.parametrize(("name", "count"), [("unaligned", 3), ("layouts", 2), ("tied", 2)])
def test_the_kernel_takes_all_that_it_safely_can(launches, name, count):
    assert launches(name) == [["torch.float32", count]] * 2


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("check", ["poison", "self-check"])
def test_checks_pass_for_each_dtype(launches, check, dtype):
    assert len(launches(f"{check} {dtype}")) == 1


def test_offsets_have_64_bits(launches):
    assert launches("far end")


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_whole_blocks_move_16_bytes_at_a_time(dtype, capability, tmp_path, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from returnn_runtime.optim import lion_gpu

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    signature = {"rows": "*i64", "row_count": "i32", "rules": "*fp32", "element": "constexpr"}
    source = ASTSource(lion_gpu.update_blocks, signature, {"element": lion_gpu.ELEMENTS[dtype]})
    compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32), options=lion_gpu.OPTIONS)
    ptx = compiled.asm["ptx"]

    def count(instruction):
        return len(re.findall(instruction, ptx))

    assert compiled.asm["cubin"] and f".target sm_{capability}" in ptx
    assert compiled.metadata.shared == 0  # no change of layout between loads and stores
    elements, bits = 8, 8 * dtype.itemsize  # of each tensor, in one thread
    vectors = elements * bits // 128
    assert (count(r"ld\.global\.v4\.b32"), count(r"st\.global\.v4\.b32")) == (3 * vectors, 2 * vectors)
    # The promise of alignment must not reach the branch for tails and unaligned tensors.
    assert count(rf"@%p\d+ ld\.global\.b{bits}") == 3 * elements
    assert count(rf"@%p\d+ st\.global\.b{bits}") == 2 * elements
    assert count(r"fma\.rn\.f32") == 2 * 2 * elements
    assert not count(r"(add|mul|fma)(\.rn)?\.b?f(16|64)") and not count(r"\.ftz|\.local")
    assert bits == 32 or count(r"cvt\.rn\.b?f16")
