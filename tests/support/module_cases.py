"""Uses of the frontend's modules that run on both runtimes. Each gets a `module_probe.Probe` and returns tensors."""

import copy
import warnings

import torch

import returnn.frontend as rf
from returnn.frontend import attention
from returnn.frontend.decoder.transformer import FeedForwardGated, TransformerDecoder
from returnn.frontend.encoder import conformer, conformer_v2
from returnn.frontend.encoder.e_branchformer import EBranchformerLayer
from returnn.frontend.encoder.transformer import TransformerEncoder
from returnn.tensor import Dim, single_step_dim

CASES = {}


def case(*versions, train=(True,), **variants):
    """Under each behavior version and train flag; with `variants`, once for each of these sets of options."""

    def register(function):
        for variant, options in (variants or {"": {}}).items():
            for version in versions or (38,):
                for flag in train:
                    name = f"{function.__name__} {variant} v{version} {'train' if flag else 'eval'}"
                    CASES[name] = (lambda p, options=options: function(p, **options), version, flag)

    return register


def sized(size):
    return Dim(size, name=f"of {size}")


BOTH = (True, False)


@case()
def linear(p):
    square, wide = p.watch(rf.Linear(p.feature, p.feature)), p.watch(rf.Linear(p.feature, sized(5), with_bias=False))
    x = p.floats(p.batch, p.feature, p.time)
    return square(x), wide(square(p.floats())), rf.matmul(x, square.weight, reduce=p.feature), wide(p.floats(p.feature))


@case()
def embedding(p):
    vocab = Dim(6, name="vocab")
    return [p.watch(rf.Embedding(vocab, dim))(p.labels(vocab, p.batch, p.time)) for dim in (p.feature, vocab)]


@case()
def initial_values(p):
    inits = [rf.init.Normal(0.5), rf.init.Normal(2.0, truncated=False), rf.init.He(), rf.init.HeUniform(), 0.25]
    inits += [
        rf.init.VarianceScaling(3.0, "fan_out", "untruncated_normal"),
        rf.range_over_dim(p.feature, dtype="float32"),
    ]
    shapes = [[p.feature], [p.feature, sized(3)], [p.feature, sized(3), sized(2)]]
    parameters = rf.ParameterList([rf.Parameter(dims, initial=init) for dims in shapes for init in inits])
    p.watch(copy.deepcopy(p.watch(parameters)))
    return []


@case(26, 38)
def autocast(p):
    modules = rf.Linear(p.feature, p.feature), rf.LayerNorm(p.feature), rf.RMSNorm(p.feature)
    with torch.autocast("cpu", torch.bfloat16):
        results = [module(rf.cast(p.floats(), "bfloat16")) for module in modules]
        results += rf.moments(rf.cast(p.floats(), "bfloat16"), p.feature)
    return [rf.zeros([], dtype=result.dtype) for result in results]


@case(train=BOTH)
def parametrizations(p):
    layers = p.watch(rf.Sequential(rf.Linear(p.feature, hidden := sized(5)), rf.tanh, rf.Linear(hidden, sized(4))))
    rf.weight_dropout(layers[0], "weight", drop_prob=0.3)
    rf.weight_noise(layers[2], "bias", std=0.5)
    return p.watch(layers)(p.floats())


@case(
    22,
    23,
    38,
    same={"filter_size": 3, "padding": "same"},
    even={"filter_size": 4, "padding": "same", "groups": 4},
    strided={"filter_size": 3, "padding": "same", "strides": 3},
    strided_even={"filter_size": 4, "padding": "same", "strides": 2, "with_bias": False},
    dilated={"filter_size": 2, "padding": "valid", "dilation_rate": 3},
    padded={"filter_size": 3, "padding": 2, "strides": 2},
)
def conv1d(p, **options):
    with warnings.catch_warnings(action="ignore"):  # torch's, about an even filter
        return p.watch(rf.Conv1d(p.feature, p.feature, **options))(p.floats(), in_spatial_dim=p.time)[0]


@case(16, 38)
def conv2d_and_3d(p):
    channels, beam = Dim(2, name="channels"), Dim(2, name="beam")
    x = p.floats(p.batch, beam, p.time, p.feature, channels)
    flat = p.watch(rf.Conv2d(channels, sized(3), (3, 2), padding="same", strides=(2, 3)))
    deep = p.watch(rf.Conv3d(channels, sized(3), 2, padding="valid"))
    return flat(x, in_spatial_dims=[p.time, p.feature])[0], deep(x, in_spatial_dims=[beam, p.time, p.feature])[0]


@case(22, 38)
def transposed_conv(p):
    x = p.floats(p.batch, p.time, width := sized(4), p.feature)
    layers = [rf.TransposedConv1d(p.feature, sized(3), 3, padding="valid", strides=stride) for stride in (None, 2)]
    flat = p.watch(rf.TransposedConv2d(p.feature, sized(3), (2, 3), padding="valid", strides=(1, 2)))
    results = [p.watch(layer)(x, in_spatial_dim=p.time)[0] for layer in layers]
    return [*results, flat(x, in_spatial_dims=[p.time, width])[0]]


@case(22, 23, 38, max={"mode": "max"}, avg={"mode": "avg"})
def pooling(p, mode):
    windows = [(2, None, "same"), (3, 2, "same"), (3, None, "same"), (4, 3, "same"), (3, 1, "same"), (3, 2, "valid")]
    results = [
        rf.pool1d(p.floats(), mode=mode, pool_size=size, strides=stride, padding=padding, in_spatial_dim=p.time)[0]
        for size, stride, padding in windows
    ]
    dims = [p.time, p.feature]
    return [*results, rf.pool2d(p.floats(), mode=mode, pool_size=(1, 3), padding="same", in_spatial_dims=dims)[0]]


@case()
def norms(p):
    x, other = p.floats(p.batch, p.feature, p.time), sized(3)
    modules = [rf.LayerNorm(p.feature), rf.LayerNorm(p.feature, with_bias=False, eps=0.1), rf.RMSNorm(p.feature)]
    modules += [rf.RMSNorm(p.feature, with_bias=True)]
    return [
        *(module(source) for module in map(p.watch, modules) for source in (x, p.floats())),
        p.watch(rf.LayerNorm([other, p.feature]))(p.floats(p.feature, p.batch, other)),
        p.watch(rf.GroupNorm(p.feature, num_groups=sized(2)))(x),
        p.watch(rf.GroupNormSpatial(p.feature, num_groups=sized(2)))(x, spatial_dim=p.time),
        p.watch(rf.Normalize(param_dims=p.feature))(p.floats(), axis=p.time),
    ]


@case(33, 38)
def moments(p):
    unmasked = rf.moments(p.floats(), [p.batch, p.time], use_mask=False)
    return *unmasked, *rf.moments(p.floats(), p.time), *rf.moments(p.floats(), [p.batch, p.time], correction=1)


@case(
    train=BOTH,
    masked={},
    unmasked={"use_mask": False, "momentum": 0.3},
    plain={"affine": False, "track_running_stats": False},
)
def batch_norm(p, **options):
    norm = p.watch(rf.BatchNorm(p.feature, **options))
    return norm(p.floats()), norm(p.floats(p.batch, p.feature, p.time)), norm(p.floats(p.batch, p.feature))


@case(train=BOTH)
def running_mean_and_schedule(p):
    mean, schedule = p.watch(rf.RunningMean(p.feature, alpha=0.2)), rf.PiecewiseLinear({0: 1.0, 1: 3.0, -1: 0.5})
    return mean(p.floats()), schedule(p.floats()), rf.PiecewiseLinearStepwiseScheduler({1000: 0.0, 3000: 1.0})()


@case(
    train=BOTH,
    plain={"cls": rf.LSTM},
    unbiased={"cls": rf.LSTM, "with_bias": False},
    zoneout={"cls": rf.ZoneoutLSTM, "zoneout_factor_cell": 0.2, "zoneout_factor_output": 0.1, "forget_bias": 1.0},
    reordered={"cls": rf.ZoneoutLSTM, "zoneout_factor_output": 0.3, "use_zoneout_output": False, "parts_order": "icfo"},
)
def lstm(p, cls, **options):
    layer = p.watch(cls(p.feature, sized(5), **options))
    whole, state = layer(p.floats(), state=layer.default_initial_state(batch_dims=[p.batch]), spatial_dim=p.time)
    step, last = layer(p.floats(p.batch, p.feature), state=state, spatial_dim=single_step_dim)
    return whole, state.h, state.c, step, last.c


@case(18, 38, train=BOTH)
def dot_attention(p):
    heads, beam, targets, value_dim = sized(2), sized(4), p.ragged(3, 5, 2), sized(5)
    keys, values = p.floats(p.batch, p.time, heads, p.feature), p.floats(p.batch, p.time, heads, value_dim)
    queries = [(p.batch, heads), (p.batch, targets, heads), (p.batch, beam, heads), (p.batch, p.time, heads)]
    return [
        rf.dot_attention(p.floats(*dims, p.feature), keys, values, key_dim=p.feature, axis=p.time, att_dropout=0.2)
        for dims in queries
    ]


def attention_module(p, cls, **options):
    sizes = {"key_dim_total": Dim(12, name="keys"), "value_dim_total": Dim(6, name="values"), "num_heads": 3}
    return p.watch(cls(p.feature, p.feature, **{**sizes, **options}))


SHAW = {"with_linear_pos": False, "with_pos_bias": False, "learnable_pos_emb": True, "learnable_pos_emb_clipping": 3}


@case(
    train=BOTH,
    plain={"cls": rf.SelfAttention, "value_dim_total": sized(12)},
    rotary={"cls": rf.RotaryPosSelfAttention, "with_bias": False},
    relative={"cls": rf.RelPosSelfAttention, "pos_emb_dropout": 0.1},
    shared={"cls": rf.RelPosSelfAttention, "separate_pos_emb_per_head": False},
    learned={"cls": rf.RelPosSelfAttention, **SHAW},
    learned_shared={"cls": rf.RelPosSelfAttention, **SHAW, "separate_pos_emb_per_head": False},
)
def self_attention(p, cls, **options):
    layer, one = attention_module(p, cls, **options), p.ragged(1, 1, 1)
    return layer(p.floats(), axis=p.time), layer(p.floats(p.batch, one, p.feature), axis=one)


CAUSAL = {
    "plain": {"cls": rf.CausalSelfAttention},
    "rotary": {"cls": rf.RotaryPosCausalSelfAttention},
    "relative": {"cls": rf.RelPosCausalSelfAttention},
    "learned": {"cls": rf.RelPosCausalSelfAttention, **SHAW},
}


@case(train=BOTH, **CAUSAL)
def causal_attention(p, cls, **options):
    layer = attention_module(p, cls, **options)
    state = layer.default_initial_state(batch_dims=[p.batch])
    results = [layer(p.floats(), axis=p.time, state=state)[0]]
    for _ in range(3):
        result, state = layer(p.floats(p.batch, p.feature), axis=single_step_dim, state=state)
        results.append(result)
    return results


@case(train=[False], plain=CAUSAL["plain"], rotary=CAUSAL["rotary"])
def causal_attention_after_a_prompt(p, cls):
    layer, more = attention_module(p, cls), p.ragged(3, 3, 3)  # with padding here, RETURNN's gradients are NaN
    _, state = layer(p.floats(), axis=p.time)
    step, state = layer(p.floats(p.batch, p.feature), axis=single_step_dim, state=state)
    return step, layer(p.floats(p.batch, more, p.feature), axis=more, state=state)[0]


@case(train=BOTH)
def cross_attention(p):
    query, targets = sized(5), p.ragged(3, 5, 2)
    layer = p.watch(
        rf.CrossAttention(p.feature, query, query, key_dim_total=sized(6), value_dim_total=sized(4), num_heads=2)
    )
    encoder = layer.transform_encoder(p.floats(), axis=p.time)
    return layer(p.floats(p.batch, targets, query), encoder), layer(p.floats(p.batch, query), encoder)


@case()
def positions(p):
    offset, pair = p.labels(sized(40), p.batch), {"query_spatial_dim": sized(4), "key_value_spatial_dim": p.time}
    offset.sparse_dim = None
    learned = p.watch(rf.LearnedRelativePositionalEncoding(p.feature, clipping=2, causal=True))
    return [
        rf.sinusoidal_positional_encoding(spatial_dim=sized(9), feat_dim=p.feature, base=100),
        rf.sinusoidal_positional_encoding(spatial_dim=single_step_dim, feat_dim=p.feature, offset=offset),
        rf.sinusoidal_positional_encoding(spatial_dim=single_step_dim, feat_dim=p.feature, offset=5),
        rf.relative_positional_encoding(**pair, feat_dim=p.feature, query_offset=2)[0],
        learned(**pair)[0],
        learned.full_matrix(query_spatial_dim=sized(4), key_value_spatial_dim=sized(6), query_offset=1),
    ]


@case()
def what_subclasses_of_attention_use(p):
    keys = Dim(None, name="keys")
    source, _ = rf.replace_dim(p.floats(), in_dim=p.time, out_dim=keys)
    _, distances = rf.relative_positional_encoding(
        query_spatial_dim=p.time, key_value_spatial_dim=p.time, feat_dim=p.feature
    )
    angles = rf.sinusoidal_positional_encoding(spatial_dim=keys, feat_dim=p.feature)
    shifted = rf.RelPosSelfAttention._rel_shift(p.floats(p.batch, p.time, distances), p.time, distances, keys)
    return shifted, attention._apply_rope(source, angles, p.feature)


@case(22, 38)
def audio_features(p):
    samples = p.ragged(900, 555, 731)
    wave = p.floats(p.batch, samples, sized(1))
    mel, _ = rf.audio.log_mel_filterbank_from_raw(wave, in_spatial_dim=samples, out_dim=sized(10), sampling_rate=8000)
    centred = {"frame_length": 51, "fft_length": 64, "align_window_left": False, "window_enforce_even": False}
    windows = [{"frame_length": 50}, {"frame_length": 50, "fft_length": 64}, centred]
    return [mel, *(rf.stft(wave, in_spatial_dim=samples, frame_step=30, **window)[0] for window in windows)]


@case(27, 38, train=BOTH)
def specaugment(p):
    frames, bands = p.ragged(350, 90, 210), sized(20)
    x = p.floats(p.batch, frames, bands)
    return [
        rf.audio.specaugment(x, spatial_dim=frames),
        rf.audio.specaugment(x, spatial_dim=frames, steps=(2000, 3000, 4000)),
        rf.audio.specaugment(x, spatial_dim=frames, global_train_step_dependent=False, only_on_train=False),
        rf.audio.random_mask(x, mask_axis=bands, broadcast_axis=frames, min_num=2, max_num=2, max_dims=3),
        rf.audio.mask(x, mask_axis=frames, pos=p.labels(sized(80), p.batch), max_amount=30, mask_value=-1.0),
    ]


def subsampling():
    windows = {"filter_sizes": [(3, 3), (3, 2)], "strides": [(1, 1), (2, 1)], "pool_sizes": [(1, 2)]}
    return rf.build_dict(conformer.ConformerConvSubsample, out_dims=[2, 3], **windows)


@case(
    16,
    38,
    train=BOTH,
    default={"conv_kernel_size": 4},
    tuned={
        "pos_enc": rf.sinusoidal_positional_encoding,
        "encoder_layer": rf.build_dict(
            conformer.ConformerEncoderLayer,
            ff=rf.build_dict(FeedForwardGated, ff_dim=6),
            conv_norm=rf.build_dict(rf.GroupNormSpatial, num_groups=sized(2)),
            self_att=rf.build_dict(rf.RotaryPosSelfAttention, num_heads=1),
            norm=rf.build_dict(rf.RMSNorm),
            conv_kernel_size=3,
        ),
    },
    e_branchformer={"encoder_layer": rf.build_dict(EBranchformerLayer, cgmlp_conv_kernel=5)},
)
def conformer_encoder(p, **options):
    encoder = conformer.ConformerEncoder(p.feature, 8, num_layers=2, num_heads=2, input_layer=subsampling(), **options)
    with warnings.catch_warnings(action="ignore"):
        result, frames = p.watch(encoder)(p.floats(), in_spatial_dim=p.time, collected_outputs=(layers := {}))
    assert encoder.input_layer.downsample_factor == 2
    assert frames.dyn_size_ext.raw_tensor.tolist() == [6, 3, 4]
    return result, layers["0"]


@case()
def conformer_in_two_parts(p):
    frontend = p.watch(conformer_v2.ConformerFrontend(p.feature, width := sized(8), input_layer=subsampling()))
    encoder = p.watch(conformer_v2.ConformerEncoderV2(width, num_layers=1, conv_kernel_size=3, ff_dim=5))
    x, frames = frontend(p.floats(), in_spatial_dim=p.time)
    return encoder(x, spatial_dim=frames)


@case(train=BOTH)
def transformer_encoder(p):
    encoder = p.watch(TransformerEncoder(vocab := sized(7), 8, num_layers=2, num_heads=2, embed_dim=sized(6)))
    return encoder(p.labels(vocab, p.batch, p.time), spatial_dim=p.time)


LLAMA = {
    "pos_enc": None,
    "norm": rf.build_dict(rf.RMSNorm),
    "ff": rf.build_dict(FeedForwardGated),
    "decoder_layer_opts": {"self_att": rf.build_dict(rf.RotaryPosCausalSelfAttention, with_bias=False)},
}


@case(19, 38, train=BOTH, default={}, llama=LLAMA)
def transformer_decoder(p, **options):
    decoder = p.watch(TransformerDecoder(p.feature, vocab := sized(7), 8, num_layers=2, num_heads=2, **options))
    encoder, targets = decoder.transform_encoder(p.floats(), axis=p.time), p.ragged(3, 5, 2)
    state = decoder.default_initial_state(batch_dims=[p.batch])
    whole, state = decoder(p.labels(vocab, p.batch, targets), spatial_dim=targets, state=state, encoder=encoder)
    return whole, decoder(p.labels(vocab, p.batch), spatial_dim=single_step_dim, state=state, encoder=encoder)[0]
