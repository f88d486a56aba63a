"""Uses of `returnn.frontend` that must give the same on real RETURNN. Each gets `operation_probe.Inputs`."""

import copy
import math

import numpy as np
import torch

import returnn.frontend as rf
from returnn.frontend.tensor_array import TensorArray
from returnn.tensor import Dim, Tensor, TensorDict, batch_dim
from returnn.tensor.utils import tensor_dict_fill_random_numpy_

CASES = {}
NEED_COMPILED_RETURNN = {
    "operators_promote_types",
    "operators_broadcast_both_sides",
    "the_wider_operand_decides_the_order",
    "extremes",
}
"""RETURNN's Python operators, which it falls back to without a C++ compiler, give something else for these."""


def case(*versions):
    def register(function):
        CASES.update({f"{function.__name__}-{version}": (function, version) for version in versions or [25]})
        return function

    return register


@case()
def dim_arithmetic(i):
    T, F, V = i.T, i.F, i.V
    sizes = [
        T + 2,
        1 + T,
        T - 4,
        T - 4 + 1,
        T.sub_left(4),
        T + i.S,
        T * 2,
        T // 2,
        T.ceildiv_right(2),
        T * F,
        F + V,
        -F,
    ]
    same = [
        (T + 1 - 1, T), (1 + T, T + 1), (F + V, V + F), (F + V - V, F), ((F + V).sub_left(F), V),
        (F + F, 2 * F), (F + F + F, 3 * F), (2 * F, F * 2),
        ((2 * F).div_left(2), F), (F * V // V, F), (2 * (2 * F), 4 * F),
        (F * V * T, F * (V * T)), (T // 2 // 2, T // 4), (T.ceildiv_right(2).ceildiv_right(3), T.ceildiv_right(6)),
        (sum([F, V]), F + V), (F.copy(match_priority=1), F), (F * 1, F), (F // 2, F / 2),
        (F.copy(same_as_self=False, description="other"), F), (copy.deepcopy(T), T),
    ]  # fmt: skip
    return sizes, [a == b for a, b in same], T.get_dim_value(), T.get_dim_value_tensor(), F.get_size_tensor()


@case()
def dims_declared_the_same(i):
    first, second = Dim(None, name="first"), Dim(None, name="second")
    first.declare_same_as(i.T)
    (i.T + 1).declare_same_as(second)
    return first, second, second == i.T + 1, {first: 1}[i.T]


@case()
def tensor_copies(i):
    x, B, T, F, K = i.x, i.B, i.T, i.F, i.K
    templates = [
        x.copy_template_excluding_axis(-1),
        x.copy_template_replace_dim_tag(2, K),
        x.copy_template(dtype="int8"),
    ]
    return (
        [x.copy_transpose([F, B, T]), x.copy_transpose([1, 0, 2]), x.copy_move_axis(0, -1), x.copy_swap_axes(0, 2)],
        [x.copy_transpose([F, B, T]).copy_with_feature_last(), x.copy_add_dim_by_tag(K, unbroadcast=True)],
        [i.row.copy_compatible_to_dims([F, K, B]), i.row.copy_compatible_to(x, unbroadcast=True)],
        [i.row.copy_compatible_to_dims_raw([F, T, B], unbroadcast=True), x.copy_masked(-2.0).raw_tensor],
        [(template.dims, template.feature_dim, template.dtype, template.raw_tensor) for template in templates],
        [x.remaining_dims(T), x.get_axis_from_description(F), x.batch_shape, x.feature_dim_axis, x.num_elements()],
        [x.get_sequence_mask_broadcast(T), T.get_mask(dim_order=[T, B]).raw_tensor, x.get_dyn_size_tags()],
    )


@case()
def operators(i):
    x, row, path = i.x, i.row, i.path
    return (
        [x + row, x - 2, 2 - x, x * x, x / row, 1 / x, abs(x) ** 1.5, 2.0**x, -x, x + i.floats(), x * i.floats(i.F)],
        [path // 2, path % 4, math.floor(x), math.ceil(x), x + i.floats(i.F, i.B, i.T), np.float32(2) * x],
        [
            x < row,
            x >= 0,
            path == 2,
            path != 2,
            path < 3,
            i.mask & (path > 2),
            i.mask | (path == 0),
            ~i.mask,
            True & i.mask,
        ],
        [rf.combine_bc(i.floats(i.K), "*", x), rf.compare_bc(path, "==", i.labels), rf.ceil_divide(path, 2)],
        [
            rf.squared_difference(x, row),
            rf.log_add_exp(x, row),
            rf.combine_bc(row, "-", i.floats(i.K), dim_order=[i.K]),
        ],
        [rf.opt_logical_and(True, i.mask), rf.opt_logical_and(i.mask, False), rf.opt_logical_or(False, i.mask)],
    )


@case()
def operators_promote_types(i):
    return i.path * 0.5, i.path / 2, i.path < 2.5, i.path * i.floats(i.B), i.path + rf.cast(i.path, "int64")


@case()
def operators_broadcast_both_sides(i):
    return (
        i.row + i.floats(i.K, i.B),
        rf.range_over_dim(i.T) == i.T.get_size_tensor(device=i.x.device) - 1,
        rf.mul(i.x, i.logits),
    )


@case()
def the_wider_operand_decides_the_order(i):
    return i.floats(i.F) + i.x, i.floats(i.T, i.B) * i.x, rf.range_over_dim(i.T) + i.ints([[1] * 7] * 3, i.B, i.T)


@case()
def operators_on_numpy(i):
    x, row = (Tensor("x", t.dims, "float32", raw_tensor=t.raw_tensor.numpy(force=True)) for t in (i.x, i.row))
    return x + row, x * 2, x > row, x.copy_transpose([i.F, i.T, i.B])


@case()
def extremes(i):
    return (
        [rf.maximum(i.x, 0.0), rf.minimum(0.5, i.x, i.row), rf.maximum(1, 2), rf.maximum(i.x, i.x * 1.0 + 0.0)],
        [
            rf.clip_by_value(i.x, -0.5, 0.5),
            rf.clip_by_value(i.path, 1, i.ints([2, 3, 4], i.B)),
            rf.clip_by_value(i.x, 0),
        ],
    )


@case()
def activations(i):
    anywhere = (
        "abs ceil cos elu exp expm1 floor gelu identity is_finite is_infinite is_neg_infinite log_sigmoid neg relu"
    )
    anywhere += " relu_square round selu sigmoid silu sin square swish tanh"
    positive = "log log1p reciprocal rsqrt safe_log sqrt"
    return (
        [getattr(rf, name)(i.x) for name in anywhere.split()],
        [getattr(rf, name)(abs(i.x) + 0.1) for name in positive.split()],
        [rf.safe_log(rf.zeros([i.F])), rf.lerp(i.x, i.row, 0.3), rf.cumsum(i.path, spatial_dim=i.T)],
        [rf.gating(i.x), rf.gating(i.y, axis=i.F, gate_func=rf.identity, act_func=rf.silu)],
        [function(i.x, axis=axis) for function in (rf.softmax, rf.log_softmax) for axis in (i.T, i.F)],
        rf.softmax(i.x, axis=i.T, use_mask=False),
    )


@case()
def softmax_over_sizes_that_vary_over_time(i):
    history = Dim(rf.range_over_dim(i.T) + 1, name="history")
    return rf.softmax(i.floats(i.B, i.T, history), axis=history), rf.sequence_mask([i.B, i.T, history]).raw_tensor


@case()
def creation(i):
    with rf.set_default_float_dtype_ctx("float64"), rf.set_default_device_ctx("cpu"):
        wide = [rf.zeros([i.F]), rf.convert_to_tensor(1.5), rf.get_default_float_dtype(), rf.get_default_device()]
    return (
        [
            rf.convert_to_tensor(value)
            for value in (1, 1.5, True, [1, 2], [0.5], np.float32(2), np.ones((2, 1), "int16"))
        ],
        [rf.convert_to_tensor([1, 2], dims=[i.K], dtype="int32", sparse_dim=i.V), rf.convert_to_tensor(torch.ones(2))],
        [
            rf.constant(2, dims=[i.B], sparse_dim=i.V),
            rf.constant(False, dims=[i.B, i.T]),
            rf.ones([i.F], feature_dim=i.F),
        ],
        [rf.full(dims=[i.K], fill_value=rf.convert_to_tensor(2.0)), rf.zeros_like(i.path), rf.ones_like(i.x), wide],
        [rf.cast(i.path, "float32"), rf.cast(i.path, "int64"), rf.cast(i.x, "bfloat16"), rf.copy(i.x)],
        [rf.copy_to_device(i.x, "cpu"), rf.is_executing_eagerly()],
    )


@case()
def about_dims(i):
    B, T, F = i.B, i.T, i.F
    return (
        [rf.range_over_dim(T), rf.range_over_dim(F, dtype="float32"), rf.range_over_dim_strided(T, stride=3)],
        [rf.range_over_merged_dims([B, F]), rf.linspace_over_dim(F, 1.0, 3.0), rf.set_sparse_dim(i.path, F)],
        [rf.replace_dim(i.x, in_dim=T), rf.replace_dim(i.x, in_dim=F, out_dim=Dim(4))],
        [rf.replace_dim(i.x, in_dim=T, out_dim=Dim(None, name="new"))],
        [rf.replace_dim_v2(i.x, in_dim=T, out_dim=other) for other in (i.S, i.ragged(7, 2, 2), i.ragged(9, 3, 6))],
        [rf.num_elements_of_shape(dims) for dims in ([B, F], T, [B, T, F], [T, F])],
        [rf.masked_fraction_of_shape([B, T]), rf.last_frame_position_of_dim(T), rf.last_frame_position_of_dim(F)],
    )


@case()
def shapes(i):
    x, B, T, F, K = i.x, i.B, i.T, i.F, i.K
    merged, flat = rf.merge_dims(x, dims=[B, T])
    one, half = Dim(1), Dim(2)
    return (
        [
            merged,
            rf.split_dims(merged, axis=flat, dims=[B, T]),
            rf.merge_dims(x, dims=[T, F]),
            rf.merge_dims(x, dims=[F, B]),
        ],
        [rf.merge_dims(x, dims=[F]), rf.merge_dims(i.row, dims=[]), rf.split_dims(x, axis=F, dims=[K, half])],
        [rf.reshape(i.y, [B, F], [K, i.V]), rf.split(x, axis=F, out_dims=[one, Dim(3)])],
        [rf.expand_dim(x, K), rf.expand_dim(x, i.S), rf.expand_dims(i.path, [K, F]), rf.expand_dim(i.row, T)],
        [rf.squeeze(rf.expand_dim(x, one), one), rf.stack([x, x.copy_transpose([F, T, B]) * 2]), rf.unstack(x, axis=F)],
        rf.complex_as_real(rf.make_complex(x, x * 2) * rf.real_as_complex(i.floats(K, F), pair_dim=K)),
    )


@case()
def concatenation(i):
    x, y, B, T, F, S, K = i.x, i.y, i.B, i.T, i.F, i.S, i.K
    frames = i.floats(B, K, F)
    return (
        [rf.concat((x, T), (y, S)), rf.concat((frames, K), (x, T)), rf.concat((y, S), (frames, K), (x, T))],
        [rf.concat((x, T), (y, S), handle_dynamic_dims=False), rf.concat((i.labels, S), (i.path, T))],
        [rf.concat_features(x, i.logits), rf.concat_features(i.row, i.logits, allow_broadcast=True)],
    )


@case(20, 21)
def padding(i):
    x, T, F = i.x, i.T, i.F
    return (
        [rf.pad(x, axes=[T], padding=[amounts], value=-1.0) for amounts in [(2, 0), (0, 2), (1, i.K)]],
        [rf.pad(i.labels, axes=[i.S], padding=[(1, 1)], value=5), rf.pad(x, axes=[F, T], padding=[(1, 2), (1, 0)])],
        [rf.pad(x, axes=[T], padding=[(0, 1)], value=i.row, handle_dynamic_dims=True)],
        [rf.pad(i.path, axes=[T], padding=[(1, 1)], value=rf.convert_to_tensor(3))],
        [rf.pad(i.mask, axes=[T], padding=[(1, 1)], value=True)],
        [rf.pad(x, axes=[F], padding=[(2, 3)], mode=mode) for mode in ("replicate", "reflect", "circular")],
    )


@case()
def growing_history(i):
    found = []
    for history in Dim(0, name="history"), i.S:
        frames = i.floats(i.B, history, i.F)
        for _ in range(3):
            frames, history = rf.cum_concat_step(i.floats(i.F, i.B), prev_accum=frames, axis=history)
        found.append(frames)
    return found


@case()
def slices(i):
    x, T, F, starts = i.x, i.T, i.F, i.ints([2, 0, 1], i.B)
    bounds = [
        {"start": 1},
        {"end": -1},
        {"start": 1, "end": 3},
        {"size": 2},
        {"size": i.S},
        {"start": 2, "end": -2},
        {},
    ]
    bounds += [{"start": starts, "size": 2}, {"start": starts}, {"end": starts + 1}, {"start": i.ints(1), "size": i.K}]
    return (
        [rf.slice(x, axis=T, **options) for options in bounds],
        [rf.slice(x, axis=F, start=1, size=2), rf.slice(x, axis=T, start=starts, step=2)],
        [rf.shift_right(i.path, axis=T, pad_value=0), rf.shift_left(x, axis=T, pad_value=1.0, amount=2)],
        [rf.reverse_sequence(x, axis=T), rf.reverse_sequence(x, axis=F)],
        rf.repeat(x, in_spatial_dim=T, repeats=i.indices(Dim(3), i.B, T)),
    )


@case(20, 22, 23)
def windows(i):
    options = [{}, {"stride": 2}, {"padding": "valid"}, {"window_left": 0}, {"window_right": 0, "stride": 3}]
    sources = [(i.x, i.T), (i.y, i.S)]
    return [
        rf.window(source, spatial_dim=dim, window_dim=Dim(size), pad_value=0.5, **more)
        for source, dim in sources
        for size in (2, 3)
        for more in options
    ]


@case()
def gathering(i):
    x, B, T, F, K, V = i.x, i.B, i.T, i.F, i.K, i.V
    beams, new = i.floats(B, K, T, F), Dim(5)
    return (
        [
            rf.gather(i.floats(V, F), indices=i.path),
            rf.gather(i.logits, indices=i.path),
            rf.gather(i.logits, indices=i.labels),
        ],
        [rf.gather(x, axis=T, indices=1), rf.gather(x, axis=F, indices=-1), rf.gather(x, axis=F, indices=i.ints(2))],
        [rf.gather(x, axis=T, indices=4, clip_to_valid=True), rf.gather(x, indices=rf.last_frame_position_of_dim(T))],
        [
            rf.gather(x, axis=T, indices=i.ints([-1, 5], K), clip_to_valid=True),
            rf.gather(x, indices=i.indices(F, K, V)),
        ],
        [rf.gather(beams, indices=i.indices(K, new, B)), rf.gather(beams, indices=i.indices(K, B, K))],
        [rf.gather(x, indices=i.indices(F, K, B, V)), rf.gather(i.path, axis=T, indices=i.indices(B, B, K))],
    )


@case()
def choosing(i):
    x, mask = i.x, i.mask
    return (
        [rf.where(mask, x, 0.0), rf.where(mask, -math.inf, x), rf.where(mask, i.row, x), rf.where(mask, i.path, 0)],
        [rf.where(mask, 1.0, 0.0), rf.where(mask, 1, -1), rf.where(mask, 0, i.path), rf.where(mask, x, i.path)],
        [rf.where(mask, i.row, 0.0, allow_broadcast_all_sources=True), rf.where(True, x, 1.0)],
        [rf.where(mask, i.floats(i.S), 0.0, allow_broadcast_all_sources=True)],
        [rf.sparse_to_dense(2, axis=i.V, label_value=0.0, other_value=-1e30), rf.one_hot(i.labels)],
    )


@case(22, 24, 25)
def scattering(i):
    places = {"indices": i.path, "indices_dim": i.T}
    return (
        [rf.scatter(i.x, mode=mode, **places) for mode in ("sum", "max", "min", "mean")],
        [rf.scatter(i.x, mode=mode, fill_value=0.25, **places) for mode in ("sum", "max")],
        [rf.scatter_count(**places), rf.scatter(i.x, indices=i.path, indices_dim=[i.B, i.T], out_dim=[i.K, Dim(3)])],
    )


@case()
def scattering_scores(i):
    scores, places = i.floats(i.B, i.T), {"indices": i.indices(i.K, i.B, i.T), "indices_dim": i.T}
    return (
        [rf.scatter(scores, mode=mode, **places) for mode in ("logsumexp", "logmeanexp", "argmax")],
        rf.scatter_argmax(scores, indices=i.path, indices_dim=i.T),
        rf.scatter_logsumexp(rf.stop_gradient(scores), indices=i.path, indices_dim=i.T),
    )


@case()
def packing(i):
    x, B, T, mask = i.x, i.B, i.T, i.mask
    packed, flat = rf.pack_padded(x, dims=[B, T])
    kept, shorter = rf.masked_select(x, mask=mask, dims=[T])
    chosen, count = rf.masked_select(x, mask=mask.copy_masked(False), dims=[T, B])
    return (
        [packed, rf.pack_padded(i.path, dims=[B, T], out_dim=flat), rf.pad_packed(packed, in_dim=flat, dims=[B, T])],
        [rf.pack_padded(i.y, dims=[i.S, B]), rf.sequence_mask(T).raw_tensor, rf.sequence_mask([i.F])],
        [
            kept,
            rf.masked_scatter(kept, mask=mask, dims=[T], in_dim=shorter),
            rf.masked_select(i.path, mask=mask, dims=[T]),
        ],
        [chosen, rf.masked_scatter(chosen * 2, x, mask=mask, dims=[T, B], in_dim=count)],
        rf.masked_select(x, mask=i.path > 9, dims=[T]),
    )


@case()
def reductions(i):
    x, B, T, F = i.x, i.B, i.T, i.F
    of_any_axes = [rf.reduce_sum, rf.reduce_mean, rf.reduce_logsumexp, rf.reduce_logmeanexp]
    of_one_axis = [rf.reduce_max, rf.reduce_min, rf.reduce_argmax, rf.reduce_argmin]
    return (
        [function(x, axis=axis) for function in of_any_axes for axis in (T, [B, T], [B, T, F])],
        [function(x, axis=axis) for function in of_one_axis for axis in (T, F)],
        [rf.reduce_mean(x, axis=F), rf.reduce_mean(x, axis=T, use_mask=False), rf.reduce_max(x, axis=x.dims)],
        [rf.reduce_sum(i.path, axis=T), rf.reduce_min(i.path, axis=T), rf.reduce_out(x, mode="max", num_pieces=2)],
        [function(i.path > 0, axis=axis) for function in (rf.reduce_all, rf.reduce_any) for axis in (T, [B, T])],
    )


@case()
def ranking(i):
    probs = rf.softmax(i.logits, axis=i.V)
    return (
        [rf.top_k(i.x, axis=i.T, k=2), rf.top_k(i.logits, axis=i.V, k_dim=i.K), rf.top_k(i.y, axis=i.F, k=i.ints(3))],
        [rf.top_k(i.floats(i.K, i.B, i.V), axis=[i.K, i.V], k_dim=Dim(3)), rf.sort(i.y, axis=i.F, descending=True)],
        [rf.top_k_mask(probs, axis=i.V, k=2), rf.top_p_mask(probs, axis=i.V, p=0.6)],
        rf.top_p_mask(probs, axis=i.V, p=0.4, one_more=False, min_tokens_to_keep=2),
        rf.search_sorted(rf.cumsum(abs(i.row), spatial_dim=i.F), abs(i.floats(i.K, i.B)), axis=i.F),
    )


@case()
def products(i):
    x, B, T, F, K, V = i.x, i.B, i.T, i.F, i.K, i.V
    square = i.floats(F, rf.dim_match_priority_when_needed(F, F))
    return (
        [rf.matmul(x, i.floats(F, V), reduce=F), rf.dot(x, i.y, reduce=F), rf.matmul(x, i.row, reduce=F)],
        [rf.matmul(x, square, reduce=F), rf.matmul(i.row, i.floats(V, F, K, B), reduce=[B, F])],
        [rf.matmul(x, i.logits, reduce=T, use_mask=False), rf.matmul(x, i.floats(F), reduce=F)],
        [rf.matmul(i.floats(K, B, V), i.row, reduce=[K, F]), rf.matmul(i.row, i.row, reduce=[F, B])],
    )


@case()
def cross_entropies(i):
    log_probs, soft = rf.log_softmax(i.logits, axis=i.V), rf.softmax(i.floats(i.B, i.T, i.V), axis=i.V)
    estimates = {"logits": i.logits, "log-probs": log_probs, "probs": rf.exp(log_probs)}
    return [
        rf.cross_entropy(estimated=estimated, target=target, axis=i.V, estimated_type=kind)
        for kind, estimated in estimates.items()
        for target in (i.path, soft)
    ]


@case()
def smoothing(i):
    log_probs = rf.log_softmax(i.logits, axis=i.V)
    return (
        [rf.label_smoothing(i.path, 0.1), rf.label_smoothing(rf.exp(log_probs), 0.1)],
        [rf.label_smoothed_log_prob_gradient(log_probs, 0.1, exclude_labels=labels) for labels in (None, [0, 5])],
    )


@case()
def ctc(i):
    targets = {"targets": i.indices(Dim(5), i.B, i.S), "targets_spatial_dim": i.S, "blank_index": 5}
    beams = i.floats(i.T, i.K, i.B, i.V)
    path = rf.cast(rf.reduce_argmax(i.logits, axis=i.V), "int32")
    return (
        rf.ctc_loss(logits=i.logits, input_spatial_dim=i.T, **targets),
        rf.ctc_loss(logits=rf.log_softmax(beams, axis=i.V), logits_normalized=True, input_spatial_dim=i.T, **targets),
        rf.ctc_greedy_decode(i.logits, in_spatial_dim=i.T, blank_index=5, target_dim=Dim(5)),
        rf.ctc_durations_from_path(path=path, path_spatial_dim=i.T, blank_index=5)[0].copy_masked(0).raw_tensor,
    )


@case()
def marked_losses(i):
    run = rf.get_run_ctx()
    packed, flat = rf.pack_padded(i.logits, dims=[i.B, i.T])
    targets, _ = rf.pack_padded(i.path, dims=[i.B, i.T], out_dim=flat)
    loss = rf.cross_entropy(estimated=packed, target=targets, axis=i.V, estimated_type="logits")
    loss.mark_as_loss("packed", scale=0.5, use_normalized_loss=True)
    i.x.mark_as_loss("padded", use_normalized_loss=True)
    i.row.mark_as_loss("custom", custom_inv_norm_factor=i.S.get_size_tensor(), use_normalized_loss=True)
    (rf.reduce_argmax(packed, axis=i.V) != targets).mark_as_loss("errors", as_error=True)
    means = [loss.get_mean_loss().raw_tensor for loss in run.losses.values()]
    return rf.convert_to_tensor(run.total_loss().raw_tensor), means, run.get_step_tensor()


@case()
def gradients(i):
    x = i.x
    with rf.stop_gradient_scope():
        frozen = x * 2
    with rf.gradient_checkpoint_scope():
        recomputed = rf.tanh(x * 2)
    return (
        [rf.stop_gradient(x), frozen, recomputed * x, rf.scaled_gradient(x, -0.5), rf.scaled_gradient(x, 0.0)],
        [rf.scaled_gradient_ext(x, scale=2.0, shift=0.1), rf.gradient(rf.reduce_sum(x * x, axis=x.dims), x)],
    )


@case()
def draws(i):
    dims, limits = [i.B, i.T], i.ints([3, 9, 27], i.B)
    probs = rf.softmax(i.logits, axis=i.V)
    return (
        [
            rf.random_uniform(dims),
            rf.random_uniform(dims, minval=-1.0, maxval=limits * 0.5),
            rf.random_normal(dims, stddev=2.0),
        ],
        [rf.random_uniform(dims, dtype="int32", minval=1, maxval=limit) for limit in (5, i.ints(5), limits)],
        [rf.random_uniform(dims, sparse_dim=i.V), rf.random_truncated_normal(dims, mean=1.0, stddev=0.5)],
        [rf.random(dims, distribution="normal", static=True), rf.random_uniform(dims, static=True, seed=3)],
        rf.random_choice_with_replacement([i.K, i.B, i.T], probs=probs, axis=i.V),
        rf.random_choice_without_replacement(log_probs=i.logits, axis=i.V, num_samples_dim=i.K),
    )


@case()
def dropouts(i):
    run, x = rf.get_run_ctx(), i.x
    found = [rf.dropout(x, 0.3, axis=axis) for axis in (None, False, i.F, [i.F, i.B])]
    with run.train_flag_ctx(False):
        found += [rf.dropout(x, 0.3), rf.dropout(x, 0.3, on_forward=True), run.train_flag]
        with run.train_flag_ctx(True, func=rf.dropout):
            found += [rf.dropout(x, 0.3), run.train_flag]
    return found, rf.dropout(x, 0.0), run.train_flag, rf.dropout_broadcast_default()


@case()
def loops(i):
    def accumulate(x, state):
        return rf.tanh(x + state.total), rf.State(total=state.total + x)

    def count(_, state):
        return state * 2, state + 1

    limits = i.ints([2, 4, 0], i.B)
    counting = {"body": count, "cond": lambda _, state: state < limits, "cond_dims": [i.B], "initial": limits * 0}
    array = TensorArray(i.row).push_back(i.row).push_back(i.row * 2)
    return (
        rf.scan(spatial_dim=i.T, xs=i.x, ys=i.row.copy_template(), initial=rf.State(total=i.row), body=accumulate),
        [rf.scan(ys=limits, **counting), rf.scan(ys=limits, max_seq_len=3, cond_before_body=False, **counting)],
        rf.while_loop(lambda state: state[0] < 3, lambda state: (state[0] + 1, state[1] * 2), (i.ints(0), i.row)),
        [rf.cond(i.ints(1) > 2, lambda: 1, lambda: 2), array.stack(axis=i.K), TensorArray.unstack(i.x, axis=i.T)[2]],
    )


def _search_state(i, beam):
    history = Dim(rf.copy_to_device(i.indices(Dim(3), i.B, beam), "cpu") + 1, name="history")
    frames, hidden = i.floats(i.B, beam, history, i.F), i.floats(beam, i.B)
    return rf.State(layers=[rf.State(frames=frames, history=history)], hidden=hidden, shared=i.floats(i.F))


@case()
def nested_states(i):
    state, other = _search_state(i, i.K), _search_state(i, i.K)
    mask = i.ints([[1, 0], [0, 0], [1, 1]], i.B, i.K) > 0
    masks = {"mask": mask, "mask_cpu": rf.copy_to_device(mask, "cpu"), "dims": [i.B, i.K]}
    part, packed, dim_map = rf.nested.masked_select_nested(state, **masks)
    layer = part.layers[0]
    layer.frames, layer.history = rf.cum_concat_step(i.floats(packed, i.F), prev_accum=layer.frames, axis=layer.history)
    return (
        part,
        rf.nested.gather_nested(state, indices=i.indices(i.K, i.B, Dim(3))),
        rf.nested.masked_scatter_nested(part, state, in_dim=packed, masked_select_dim_map=dim_map, **masks),
        rf.nested.mask_nested(state, mask=mask, mask_value=other),
        rf.nested.mask_nested(state, mask=mask, mask_value=other, allow_dim_extension=False),
        rf.nested.where_nested(state.layers, other.layers, condition=mask),
    )


@case()
def built_from_dicts(i):
    described = [
        rf.build_dict(named, a=1) for named in (rf.relu_square, rf.swish, rf.Linear, rf.State, TensorArray, Dim)
    ]
    names = "relu swish gating cast gather constant cond dropout scan ctc_loss dot top_k random_normal stop_gradient"
    return (
        described,
        [f"{getattr(rf, name).__module__}.{getattr(rf, name).__qualname__}" for name in names.split()],
        rf.build_from_dict(rf.build_dict(rf.softmax, axis=i.F))(i.x),
        rf.build_from_dict(rf.build_dict(rf.State, a=1), b=2),
    )


@case()
def random_templates(i):
    time = Dim(None, name="time")
    batch_dim.dyn_size_ext = None
    data = TensorDict()
    data.update(
        {
            "x": {"dims": [batch_dim, time, i.F], "dtype": "float32"},
            "y": {"dims": [batch_dim, Dim(None, name="labels")], "dtype": "int32", "sparse_dim": i.V},
        },
        auto_convert=True,
    )
    tensor_dict_fill_random_numpy_(data, dyn_dim_max_sizes={time: 9}, dyn_dim_min_sizes={time: 4})
    raws = data.as_raw_tensor_dict()
    data.reset_content()
    data.assign_from_raw_tensor_dict_(raws)
    return list(raws), data.as_raw_tensor_dict(include_const_sizes=True, exclude_duplicate_dims=True)
