"""Audio features equal RETURNN's with librosa, and bad audio or options are named."""

import io
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from vocabulary_audio_oracle import add_noise, ask, block_means, crop, extract

from returnn_runtime.audio import ExtractAudioFeatures
from returnn_runtime.errors import ConfigError, DataError

FORMATS = [("WAV", "PCM_16"), ("WAV", "PCM_24"), ("WAV", "PCM_U8"), ("WAV", "FLOAT"), ("WAV", "ULAW")]
FORMATS += [("FLAC", "PCM_16"), ("OGG", "VORBIS")]


def sound(samples=8000, channels=1, seed=0):
    """A rising tone in noise that fades in, so that floors and clipping come into play."""
    time = np.linspace(0, 1, samples)[:, None]
    noise = np.random.RandomState(seed).normal(0, 0.05, (samples, channels))
    audio = (0.3 * np.sin(time * (1 + time) * samples / 9) + noise) * time**4
    return audio[:, 0] if channels == 1 else audio


def encoded(audio, rate=16000, kind="WAV", subtype=None):
    soundfile.write(file := io.BytesIO(), audio, rate, subtype, format=kind)
    return file.getvalue()


def features_of(content, **options):
    return ExtractAudioFeatures(**options).get_audio_features_from_raw_bytes(io.BytesIO(content), seq_name="corpus/7")


@pytest.fixture
def returnn_with_librosa(real_returnn):
    """The search path of an oracle that can extract features."""
    for folder in (real_returnn, real_returnn.with_name("originals")):
        if (folder / "librosa").is_dir():
            return real_returnn, folder
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("librosa is not installed beside RETURNN")


def random_case(rng, path):
    rate, channels = rng.choice([8000, 16000, 22050]), 1
    bands = {"fmin": 60, "fmax": 3800, "center": False}
    features, count, extras = rng.choice(
        [
            ("raw", 1, {}),
            ("mfcc", 13, {**bands, "n_mels": 30}),
            ("log_mel_filterbank", 80, {"window_len": 0.02}),
            ("log_log_mel_filterbank", 23, {}),
            ("db_mel_filterbank", 40, {**bands, "min_amp": 1e-5}),
            ("linear_spectrogram", 400, {"center": False}),
            ("block_means", 4, {"gain": 2.0}),
        ]
    )
    optional = {
        "feature_options": {name: value for name, value in extras.items() if rng.random() < 0.6},
        "window_len": 0.0321,
        "step_len": 0.0125,
        "preemphasis": 0.97,
        "peak_normalization": False,
        "with_delta": rng.choice([True, 2, 3]),
        "sample_rate": rate,
        "pre_process": "add_noise",
        "post_process": "crop",
        "join_frames": rng.choice([1, 3]),
    }
    options = {name: value for name, value in optional.items() if rng.random() < 0.3}
    options |= {"features": features, "num_feature_filters": count}
    if features == "raw" and not options.keys() & {"preemphasis", "with_delta", "pre_process"}:
        channels = options["num_channels"] = rng.choice([1, 2, 3])
    vector = np.linspace(0.5, 2, count * (1 + options.get("with_delta", 0)))
    np.savetxt(path, vector)
    vectors = [vector, str(path)] if "join_frames" not in options and count > 1 else []
    options |= {name: rng.choice([None, None, 2, "per_seq", *vectors]) for name in ("norm_mean", "norm_std_dev")}
    audios = [sound(rng.randrange(rate // 2, rate), channels, seed) for seed in range(2)]
    return options, [encoded(audio, rate, *rng.choice(FORMATS)) for audio in audios]


def test_features_and_draws_equal_returnns(returnn_with_librosa, tmp_path):
    rng = random.Random(0)
    cases = [random_case(rng, tmp_path / f"{number}.txt") for number in range(90)]
    cases += [({}, [encoded(audio) for audio in (sound(), sound(1), sound(399), sound(40000), np.zeros(900))])]
    always = {"rnd_zoom_switch": 1, "rnd_stretch_switch": 1, "rnd_pitch_switch": 1, "rnd_scale_lower": 0.1}
    for permute in [True, {}, always, *({"rnd_zoom_switch": 1, "rnd_zoom_order": order} for order in (0, 1, 3))]:
        recordings = [encoded(sound(rng.randrange(3000, 9000))[::-1], subtype="FLOAT") for _ in range(12)]
        cases.append(({"features": "raw", "random_permute": permute}, recordings))
    answers = ask([("extract", *case) for case in cases], tmp_path, *returnn_with_librosa)
    for (options, recordings), (expected, *facts) in zip(cases, answers, strict=True):
        found, *our_facts = extract(options, recordings)
        assert our_facts == facts, options
        is_exact = options.get("features") == "raw" and not options.keys() & {"with_delta", "random_permute"}
        for ours, theirs in zip(found, expected, strict=True):
            tolerance = 0 if is_exact else 1e-5 * max(1, np.abs(theirs).max())
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, strict=True, err_msg=str(options))


@pytest.mark.parametrize(("kind", "subtype"), [*FORMATS, ("OGG", "OPUS")])
def test_a_file_is_read_whole_or_named_wherever_it_is_cut(kind, subtype):
    content = encoded(sound(40000), 16000, kind, subtype)
    whole = features_of(content, features="raw", peak_normalization=False)
    assert np.corrcoef(whole[:, 0], sound(40000))[0, 1] > 0.95
    last_page = content.rfind(b"OggS")
    for end in [0, 3, 30, last_page, *random.Random(0).sample(range(len(content)), 25)]:
        with pytest.raises(DataError, match="sequence 'corpus/7'"):
            features_of(content[:end], features="raw")


@pytest.mark.parametrize("kind", ["OGG", "FLAC"])
def test_zeroed_bytes_are_noticed_where_the_format_has_checksums(kind):
    content = encoded(sound(80000), kind=kind)
    for at in [len(content) - 30, *random.Random(0).sample(range(200, len(content) - 30), 25)]:
        with pytest.raises(DataError, match=r"corpus/7.*(damaged|cut short)"):
            features_of(content[:at] + bytes(20) + content[at + 20 :], features="raw")


def test_a_wav_file_from_a_pipe_has_no_size_and_is_whole():
    content = encoded(sound())
    piped = content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:]
    np.testing.assert_array_equal(features_of(piped), features_of(content))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"words, not sound" * 9, {}, "not WAV, FLAC, Ogg"),
        (encoded(np.zeros(0)), {"features": "raw", "peak_normalization": False}, "no samples"),
        (encoded(np.array([0, np.nan]), subtype="FLOAT"), {}, "NaN"),
        (encoded(sound(), 8000), {"sample_rate": 16000}, "8000 Hz, but sample_rate is 16000"),
        (encoded(sound(channels=2)), {}, "expected 1 channel.*found 2"),
        (encoded(sound(channels=2)), {"features": "raw"}, "expected 1 channel.*found 2"),
        (encoded(sound()), {"features": "raw", "num_channels": 2}, "expected 2 channel.*found 1"),
        (encoded(sound(channels=2)), {"features": "raw", "num_channels": 2, "preemphasis": 0.9}, "need mono"),
        (encoded(sound(500)), {"with_delta": True}, "9 frames, and it has 4"),
        (encoded(sound(300)), {"feature_options": {"center": False}}, "300 samples do not fill a window of 400"),
        (encoded(sound()), {"pre_process": lambda **_: None}, "pre_process must return"),
        (encoded(sound()), {"post_process": lambda features, **_: features.T}, r"post_process.*\(40, 51\)"),
        (encoded(sound()), {"features": lambda audio, **_: audio}, r"features must.*\(8000,\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_audio_that_does_not_fit_is_named(content, options, message):
    with pytest.raises(DataError, match=f"sequence 'corpus/7': .*{message}"):
        features_of(content, **options)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"features": "f0"}, "f0"),
        ({"features": "raw_ogg"}, "raw_ogg"),
        ({"preemphase": 0.97}, "preemphase"),
        ({"features": "log_mel_filterbank", "feature_options": {"fmin": 60}}, "fmin"),
        ({"feature_options": {"fmin": 9000}}, "fmin"),
        ({"num_feature_filters": 200}, "n_mels"),
        ({"features": "linear_spectrogram"}, "num_feature_filters of 200"),
        ({"features": "raw", "num_feature_filters": 2}, "num_feature_filters"),
        ({"num_channels": 2}, "num_channels"),
        ({"join_frames": 0}, "join_frames"),
        ({"with_delta": -1}, "with_delta"),
        ({"norm_mean": np.zeros(3)}, "norm_mean"),
        ({"norm_std_dev": 0}, "norm_std_dev"),
        ({"random_permute": {"rnd_zoom": 1}}, "rnd_zoom"),
        ({"random_permute": {"rnd_zoom_order": 5}}, "rnd_zoom_order"),
        ({"random_permute": True}, "random_state"),
    ],
)
def test_options_that_cannot_work_are_refused_by_name(options, name):
    with pytest.raises(ConfigError, match=name):
        features_of(encoded(sound()), **options)


def test_statistics_load_from_files_as_people_save_them(tmp_path):
    (path := tmp_path / "mean").write_text("# mean\r\n1.5\r\n\r\n-2e0\r\n", encoding="utf-16")
    assert ExtractAudioFeatures(num_feature_filters=2, norm_mean=path).norm_mean.tolist() == [1.5, -2]
    path.write_text("1\n2,5\n")
    with pytest.raises(DataError, match="mean, line 2"):
        ExtractAudioFeatures(num_feature_filters=2, norm_mean=path)


def test_pre_process_can_mix_channels_down_and_the_callers_audio_stays():
    def mix_in_place(audio, **_):
        audio /= 2
        return audio.sum(axis=1)

    stereo = sound(channels=2)
    mono = ExtractAudioFeatures(features="raw", peak_normalization=False, pre_process=mix_in_place)
    np.testing.assert_allclose(mono.get_audio_features(stereo, 16000)[:, 0], stereo.mean(axis=1), atol=1e-7)
    ExtractAudioFeatures(features="raw", num_channels=2).get_audio_features(stereo, 16000)
    np.testing.assert_array_equal(stereo, sound(channels=2))


def test_whatever_may_draw_is_random_and_pickles_with_its_generator():
    assert not ExtractAudioFeatures(preemphasis=0.97, norm_mean="per_seq", random_permute=False).is_random
    for options in (
        {"pre_process": add_noise},
        {"post_process": crop},
        {"features": block_means},
        {"random_permute": True},
    ):
        extractor = ExtractAudioFeatures(random_state=np.random.RandomState(1), **options)
        copy = pickle.loads(pickle.dumps(extractor))
        assert copy.is_random
        np.testing.assert_array_equal(*(one.get_audio_features(sound(), 16000, "a") for one in (extractor, copy)))


def test_features_need_no_heavy_library():
    script = """
import sys, numpy
from returnn_runtime.audio import ExtractAudioFeatures
ExtractAudioFeatures(with_delta=2, preemphasis=0.97).get_audio_features(numpy.ones(9000), 16000)
assert not {"librosa", "scipy", "torch", "h5py", "soxr"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
