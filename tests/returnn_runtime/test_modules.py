"""The frontend's modules where RETURNN is no oracle: structure, hooks, bridges, decoding and tracing."""

import copy
import importlib
import pickle
import pkgutil
import subprocess
import sys

import pytest
import torch
from module_cases import CAUSAL, LLAMA, attention_module, subsampling
from module_probe import Probe

import returnn.frontend as rf
from returnn.frontend.decoder.transformer import TransformerDecoder
from returnn.frontend.encoder.conformer import ConformerEncoder, ConformerEncoderLayer
from returnn.tensor import Dim, single_step_dim
from returnn.torch.frontend.bridge import pt_module_to_rf_module, rf_module_to_pt_module
from returnn.util.basic import DictRefKeys
from returnn.util.collect_outputs_dict import CollectOutputsDict
from returnn.util.math import PiecewiseLinear, StepFunction
from returnn_runtime import modules

FEATURE = Dim(8, name="feature")


@pytest.fixture
def p(one_thread):
    with rf.RunCtx(stage="forward_step").active():
        yield Probe()


def assert_same(actual, expected):
    actual, expected = (x.copy_transpose(expected.dims).copy_masked(0).raw_tensor for x in (actual, expected))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_a_recipe_imports_no_torch():
    code = "import sys, returnn.frontend as rf; rf.encoder.conformer, rf.decoder.transformer, rf.audio.specaugment;"
    subprocess.run([sys.executable, "-c", code + "assert not {'torch', 'numpy'} & set(sys.modules)"], check=True)


def test_every_class_and_function_is_found_under_its_stored_name():
    found = [
        importlib.import_module(info.name) for info in pkgutil.walk_packages(modules.__path__, f"{modules.__name__}.")
    ]
    named = {
        value for module in found for value in vars(module).values() if "_defined_in" in getattr(value, "__dict__", ())
    }
    assert {getattr(rf, name) for name in modules.__all__} <= named
    for value in named:
        assert getattr(importlib.import_module(value.__module__), value.__name__) is value
    assert rf.build_dict(ConformerEncoder) == {"class": "returnn.frontend.encoder.conformer.ConformerEncoder"}
    assert rf.conv is modules.conv


def test_names_follow_the_attributes_and_tied_parameters_come_once():
    model = rf.Module()
    model.layers = rf.Sequential(rf.Linear(FEATURE, FEATURE), rf.relu, rf.Linear(FEATURE, FEATURE, with_bias=False))
    model.again, model.scale = model.layers[0], rf.Parameter([])
    model.set_deep("layers.2.weight", model.get_deep("again.weight"))
    assert [name for name, _ in model.named_modules()] == ["", "layers", "again", "layers.1", "layers.2"]
    assert [name for name, _ in model.named_parameters()] == ["scale", "again.weight", "again.bias"]


def test_a_list_renumbers_its_entries():
    a, b, c = (rf.Module() for _ in range(3))
    layers = rf.ModuleList({"0": a, "named": b, "7": c})
    assert dict(layers.items()) == {"0": a, "named": b, "2": c}
    del layers[0]
    layers[1:1] = [a]
    assert dict(layers.append(b)[1:].items()) == {"0": a, "1": c, "2": b}
    with pytest.raises(TypeError, match="function"):
        layers.append(3)


def test_a_copy_starts_anew_unless_it_shares():
    layer = rf.Linear(FEATURE, FEATURE)
    assert not torch.equal(copy.deepcopy(layer).weight.raw_tensor, layer.weight.raw_tensor)
    with rf.set_parameter_copy_behavior_ctx("share"):
        assert copy.deepcopy(layer).weight is layer.weight


def test_assigning_a_part_of_a_parameter():
    rows, part = Dim(3, name="rows"), Dim(2, name="part")
    parameter = rf.Parameter([rows, part], initial=1.0)
    parameter.assign_key(axis=rows, key=0, key_dim=None, value=5.0)
    parameter.assign_key(axis=rows, key=slice(1, 3), key_dim=(two := Dim(2)), value=rf.range_over_dim(two))
    parameter.assign_add(1.0)
    assert parameter.raw_tensor.tolist() == [[6, 6], [1, 1], [2, 2]]


def test_hooks_belong_to_one_module_and_leave_no_trace(p):
    class Doubled(rf.Linear):
        def __call__(self, x):
            return 2 * super().__call__(x)

    layer, other, x, calls = Doubled(p.feature, p.feature), Doubled(p.feature, p.feature), p.floats(), []
    plain, before = layer(x), dict(vars(layer))
    noting = layer.register_forward_hook(lambda *arguments: calls.append(arguments))
    adding = layer.register_forward_hook(lambda module, args, kwargs, result: result + 1, prepend=True)
    other(x)
    assert_same(result := layer(x), plain + 1)
    assert [list(map(id, (module, *args, out))) for module, args, _, out in calls] == [[id(layer), id(x), id(result)]]
    for handle in noting, adding, adding:
        handle.remove()
    assert type(layer) is Doubled
    assert vars(layer).keys() == before.keys()


def test_a_parametrization_survives_copies_and_can_be_removed(p):
    layer = rf.register_parametrization(rf.Linear(FEATURE, FEATURE), "bias", rf.exp)
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), layer:
        twin.bias = 1.0
        assert twin.bias.raw_tensor.tolist() == pytest.approx([torch.e] * 8)
        assert [name for name, _ in twin.named_parameters()] == ["weight", "bias"]
    assert not rf.is_parametrized(rf.remove_parametrization(layer, "bias"))
    assert layer.bias.raw_tensor.tolist() == [1] * 8


def test_a_parametrization_may_bring_its_own_parameters():
    class Positive(rf.Module):
        def __init__(self):
            self.log = rf.Parameter([FEATURE])

        def __call__(self):
            return rf.exp(self.log)

    norm = rf.register_parametrization(rf.RMSNorm(FEATURE), "scale", Positive(), keep_existing_param=False)
    assert list(rf_module_to_pt_module(norm).state_dict()) == ["scale.log"]
    assert rf.remove_parametrization(norm, "scale").scale.raw_tensor.tolist() == [1] * 8


def test_a_patched_layer_class_is_what_the_encoder_calls(p, monkeypatch):
    encoder = ConformerEncoder(p.feature, p.feature, num_layers=2, input_layer=None)
    monkeypatch.setattr(ConformerEncoderLayer, "__call__", lambda self, x, *, spatial_dim: x + 1)
    assert_same(encoder(x := p.floats(), in_spatial_dim=p.time)[0], x + 2)


def test_a_linear_layer_takes_a_weight_that_is_tied_to_an_embedding(p):
    embedding, layer = rf.Embedding(vocab := Dim(5, name="vocab"), p.feature), rf.Linear(p.feature, vocab)
    layer.weight, x = embedding.weight, p.floats()
    torch.testing.assert_close(layer(x).raw_tensor, x.raw_tensor @ embedding.weight.raw_tensor.T)


def test_the_bridge_follows_a_conversion_also_of_what_is_shared():
    model = rf.Module()
    model.first = model.second = rf.BatchNorm(FEATURE)
    model.own, model.table = torch.nn.Linear(2, 2), torch.ones(2)
    state = rf_module_to_pt_module(model).double().state_dict(keep_vars=True)
    assert state["first.running_mean"] is state["second.running_mean"] is model.first.running_mean.raw_tensor
    assert model.first.running_mean.dtype == model.first.gamma.dtype == "float64"
    assert model.table.dtype == model.own.weight.dtype == torch.float64


def test_a_torch_module_keeps_its_values_and_frozen_parameters_in_rf():
    module = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
    module[0].bias.requires_grad_(False)
    before = copy.deepcopy(module.state_dict())
    bridged = pt_module_to_rf_module(module)
    torch.testing.assert_close({name: value.raw_tensor for name, value in bridged.named_parameters()}, dict(before))
    assert not module[0].bias.requires_grad
    assert bridged.get_deep("1.running_var").auxiliary
    assert rf_module_to_pt_module(bridged) is module


@pytest.mark.parametrize("options", CAUSAL.values(), ids=CAUSAL)
def test_attention_in_pieces_equals_that_to_the_whole(p, options):
    layer, x = attention_module(p, **options), p.floats()
    whole, _ = layer(x, axis=p.time)
    prompt, more, start = p.ragged(4, 1, 2), p.ragged(2, 3, 1), rf.zeros([p.batch], dtype="int32")
    state = layer.default_initial_state(batch_dims=[p.batch])
    for axis in prompt, single_step_dim, more, single_step_dim:
        places = start if axis == single_step_dim else rf.combine_bc(start, "+", rf.range_over_dim(axis))
        piece, expected = (rf.gather(y, axis=p.time, indices=places, clip_to_valid=True) for y in (x, whole))
        result, state = layer(piece, axis=axis, state=state)
        assert_same(result, expected)
        start = start + axis.get_size_tensor_or_int()


@pytest.mark.parametrize("options", [{}, LLAMA], ids=["default", "llama"])
def test_a_decoder_step_by_step_on_a_beam_equals_the_whole(p, options):
    vocab, beam, steps = Dim(7, name="vocab"), Dim(2, name="beam"), Dim(4, name="steps")
    decoder = p.watch(TransformerDecoder(p.feature, vocab, 8, num_layers=2, num_heads=2, **options))
    encoder, labels = decoder.transform_encoder(p.floats(), axis=p.time), p.labels(vocab, beam, p.batch, steps)
    state = decoder.default_initial_state(batch_dims=[beam, p.batch])
    whole, _ = decoder(labels, spatial_dim=steps, state=state, encoder=encoder)
    for step in range(4):
        label, expected = (rf.gather(x, axis=steps, indices=step) for x in (labels, whole))
        logits, state = decoder(label, spatial_dim=single_step_dim, state=state, encoder=encoder)
        assert_same(logits, expected)


@pytest.mark.parametrize("cls", [rf.LSTM, rf.ZoneoutLSTM])
def test_an_lstm_keeps_the_state_of_an_empty_sequence(p, cls):
    layer, time = cls(p.feature, p.feature), p.ragged(2, 0, 1)
    state = rf.LstmState(h=p.floats(p.batch, p.feature), c=p.floats(p.batch, p.feature))
    _, after = layer(p.floats(p.batch, time, p.feature), state=state, spatial_dim=time)
    assert (after.c.raw_tensor == state.c.raw_tensor).all(1).tolist() == [False, True, False]


def test_batch_norm_forgets_a_batch_that_has_overflowed(p):
    norm = rf.BatchNorm(p.feature)
    with rf.RunCtx(stage="train_step", train_flag=True).active():
        norm(p.floats() * torch.inf)
    assert norm.running_variance.raw_tensor.tolist() == [1] * 8


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_a_traced_conformer_takes_other_sizes(p):
    encoder = ConformerEncoder(p.feature, 8, num_layers=1, num_heads=2, input_layer=subsampling(), conv_kernel_size=4)
    rf_module_to_pt_module(p.watch(encoder)).requires_grad_(False)

    def run(x, lengths):
        batch = Dim(rf.convert_to_tensor(torch.as_tensor(lengths.shape[0]).int(), dims=[]), name="batch")
        time = Dim(rf.convert_to_tensor(lengths, dims=[batch]), name="time")
        return encoder(rf.convert_to_tensor(x, dims=[batch, time, p.feature]), in_spatial_dim=time)[0].raw_tensor

    traced = torch.jit.trace(run, (torch.randn(2, 9, 8), torch.tensor([9, 4]).int()), check_trace=False)
    for lengths in [14, 3, 8], [1]:
        inputs = torch.randn(len(lengths), max(lengths), 8), torch.tensor(lengths).int()
        torch.testing.assert_close(traced(*inputs), run(*inputs))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda p: rf.Linear(Dim(3, name="other"), p.feature)(p.floats()), "other"),
        (lambda p: rf.Linear(8, 8), "must be Dim"),
        (lambda p: rf.LayerNorm(Dim(8, name="other"))(p.floats()), "other"),
        (lambda p: rf.Embedding(p.feature, p.feature)(p.floats()), "sparse_dim"),
        (lambda p: rf.Conv1d(p.feature, p.feature, 3, padding="full")(p.floats(), in_spatial_dim=p.time), "padding"),
        (lambda p: attention_module(p, rf.SelfAttention, num_heads=5), "5 heads"),
        (lambda p: attention_module(p, rf.CausalSelfAttention)(p.floats(), single_step_dim), "needs a state"),
        (lambda p: ConformerEncoder(p.feature, num_layers=1, input_layer="conv"), "rf.build_dict"),
    ],
)
def test_misuse_is_explained(p, misuse, message):
    with pytest.raises((TypeError, ValueError), match=message):
        misuse(p)


def test_attention_of_a_sequence_to_itself_on_a_beam(p):
    beam, keys = Dim(2, name="beam"), p.floats()
    queries, options = p.floats(p.batch, p.time, beam, p.feature), {"key_dim": p.feature, "axis": p.time}
    alone = rf.dot_attention(rf.gather(queries, axis=beam, indices=1), keys, keys, **options)
    assert_same(rf.gather(rf.dot_attention(queries, keys, keys, **options), axis=beam, indices=1), alone)


def test_an_even_window_without_a_stride_keeps_the_length(p):
    x = rf.convert_to_tensor(torch.tensor([1.0, 3.0, 7.0]), dims=[time := Dim(3, name="time")])
    options = {"pool_size": 2, "strides": 1, "padding": "same", "in_spatial_dim": time}
    assert rf.pool1d(x, mode="avg", **options)[0].raw_tensor.tolist() == [2, 5, 7]
    assert rf.max_pool1d(-x, **options)[0].raw_tensor.tolist() == [-1, -3, -7]


def test_curves_of_plain_numbers():
    line = pickle.loads(pickle.dumps(PiecewiseLinear({10: 0.0, 0: 1.0}, kw_name="epoch", ignore_other_kwargs=True)))
    assert [line(epoch=epoch, step=0) for epoch in (-1, 5, 11)] == [1, 0.5, 0]
    assert [StepFunction({0: "a", 10: "b"})(x) for x in (-1, 5, 6)] == ["a", "a", "b"]
    with pytest.raises(TypeError, match="takes epoch"):
        line(5)


def test_only_wanted_outputs_are_collected_and_tensors_are_keys_by_identity(p):
    collected = CollectOutputsDict(allowed_key_patterns=["[02]"])
    rf.Sequential([rf.relu] * 3)(p.floats(), collected_outputs=collected)
    names = DictRefKeys((output, name) for name, output in collected.items())
    assert list(names.values()) == ["0", "2"]
    assert collected["0"] in names
    assert collected["0"].copy() not in names
