"""NumPy's and torch's objects in a config."""

import dataclasses
import typing

import numpy as np
import pytest
import torch
from torch import nn

from jobs.returnn import ReturnnConfig
from serialization import Collection, SerializationError
from serialization.torch import build_i6_models_config_constructor_serializers
from sisyphus import tk
from sisyphus.hash import short_hash


@dataclasses.dataclass
class Block:
    """Checks its types as it is made, as the configs of i6_models do."""

    size: int | tk.Variable
    norm: nn.Module
    activation: typing.Callable
    inner: object = None

    def __post_init__(self):
        assert isinstance(self.norm, nn.Module) and callable(self.activation)


def hash_of(value):
    return short_hash(ReturnnConfig({"x": value}))


def test_scalars_are_pythons_own_where_it_has_the_type(load):
    values = [
        np.float64(0.1),
        np.int64(3),
        np.True_,
        np.str_("a"),
        np.float32(0.1),
        np.float16("inf"),
        np.longdouble(1),
    ]
    loaded = load(ReturnnConfig({"x": values}))["x"]
    assert loaded == values
    assert list(map(type, loaded)) == [float, int, bool, str, np.float32, np.float16, np.longdouble]


def test_a_small_array_is_readable_and_a_large_one_is_exact(load):
    small, large = np.array([[0.1, np.nan]], "float32"), np.random.default_rng(0).random((300, 50))
    config = ReturnnConfig({"small": small, "large": large, "words": np.array(["a", "é'"])})
    assert 'small = np.array([[0.1, float("nan")]], dtype="float32")' in config._serialize()
    settings = load(config)
    for name, array in config.config.items():
        np.testing.assert_array_equal(settings[name], array, strict=True)
        assert settings[name].flags.writeable


def test_arrays_are_hashed_by_content_shape_and_dtype():
    large, edited = np.zeros(5000), np.zeros(5000)
    edited[2500] = 1
    values = [large, edited, large.reshape(2, -1), large.view("int64"), np.float32(1), np.float32(2), np.int32(1)]
    values += [torch.zeros(2), torch.ones(2), torch.ones(2, dtype=torch.bfloat16), torch.float16, torch.bfloat16]
    values += [np.random.default_rng(1), np.random.default_rng(2), torch.device("cpu"), torch.device("cuda")]
    assert len(set(map(hash_of, values))) == len(values)
    assert hash_of(np.eye(3)[:, ::2]) == hash_of(np.asfortranarray(np.eye(3)[:, ::2]))


def test_torchs_objects_come_back(load):
    scaled = nn.LayerNorm(2)
    nn.init.constant_(scaled.weight, 2)
    names = [torch.bfloat16, torch.device("cpu"), torch.tanh, nn.functional.gelu, nn.functional.silu, nn.Linear]
    names.append(nn.functional.max_pool1d)
    tensors = [torch.tensor([0.1, 2], dtype=torch.bfloat16), torch.zeros(0, 2), torch.tensor(3), torch.rand(200, 200)]
    config = ReturnnConfig({"names": names, "tensors": tensors, "layers": [nn.SiLU(), nn.Sequential(scaled)]})
    settings = load(config)
    assert settings["names"] == names
    torch.testing.assert_close(settings["tensors"], tensors, rtol=0, atol=0)
    assert "layers = [SiLU(), " in config._serialize()
    assert settings["layers"][1](torch.tensor([0.0, 1.0])).round().tolist() == [-2, 2]


def test_a_new_norm_keeps_sisyphuss_hash_until_it_is_changed():
    block = Block(1, nn.BatchNorm1d(2), nn.LayerNorm(2))
    assert hash_of(block) == short_hash(
        {"returnn_config": {"x": block}, "python_prolog_hash": None, "python_epilog_hash": ""}
    )
    hashes = {hash_of(block)}
    for change in (block.norm.half, block.activation.weight.data.zero_, lambda: block.activation.requires_grad_(False)):
        change()
        hashes.add(hash_of(block))
    assert len(hashes) == 4


def test_a_layer_with_random_parameters_is_refused():
    with pytest.raises(SerializationError, match=r'config\["x"\].norm: its parameter weight may be random'):
        hash_of(Block(1, nn.Linear(2, 2), torch.tanh))


def test_a_call_refuses_a_layer_whose_text_leaves_something_out():
    with pytest.raises(SerializationError, match=r"cfg.norm: PReLU.* does not build this module again"):
        build_i6_models_config_constructor_serializers(Block(1, nn.PReLU(init=0.5), torch.tanh))


def test_a_model_configuration_as_a_value_and_as_a_call(load, tmp_path):
    size = tk.Variable(str(tmp_path / "size"))
    size.set(4)
    inner = Block(2, nn.BatchNorm1d(2), nn.functional.gelu, inner=("a", tk.Path("/b"), [size, float("inf")]))
    block = Block(size, nn.LayerNorm(4), nn.functional.silu, inner)
    call, imports = build_i6_models_config_constructor_serializers(block, "called")
    settings = load(ReturnnConfig({"value": block}, python_epilog=Collection([*imports, call])))
    expected = Block(4, block.norm, block.activation, dataclasses.replace(inner, inner=("a", "/b", [4, float("inf")])))
    assert repr(settings["value"]) == repr(settings["called"]) == repr(expected)
