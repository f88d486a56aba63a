"""From a recording to the features of one sequence."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from returnn_runtime.audio.decoding import decode
from returnn_runtime.audio.features import FEATURES
from returnn_runtime.audio.normalization import load_statistic, normalize
from returnn_runtime.audio.perturbation import Perturbation
from returnn_runtime.audio.spectra import DELTA_FRAMES, Floats, delta
from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.upstream import known_as


@known_as("returnn.datasets.util.feature_extraction")
class ExtractAudioFeatures:
    """The `audio` options of a dataset. Lengths are in seconds; `random_state` is used in place, not copied."""

    def __init__(
        self,
        window_len: float = 0.025,
        step_len: float = 0.010,
        num_feature_filters: int | None = None,
        with_delta: int = False,
        norm_mean: object = None,
        norm_std_dev: object = None,
        features: str | Callable[..., Floats] = "mfcc",
        feature_options: Mapping[str, Any] | None = None,
        random_permute: bool | Mapping[str, float] | None = None,
        random_state: np.random.RandomState | None = None,
        raw_ogg_opts: None = None,
        pre_process: Callable[..., Floats] | None = None,
        post_process: Callable[..., Floats] | None = None,
        sample_rate: int | None = None,
        num_channels: int | None = None,
        peak_normalization: bool = True,
        preemphasis: float | None = None,
        join_frames: int | None = None,
        **unsupported: object,
    ) -> None:
        if unsupported or raw_ogg_opts:
            raise ConfigError(f"The audio option {', '.join(unsupported) or 'raw_ogg_opts'} is not supported.")
        if num_feature_filters is None:
            num_feature_filters = 1 if features == "raw" else 40
        self.features, self.feature_options, self.num_feature_filters = features, feature_options, num_feature_filters
        self.window_len, self.step_len = window_len, step_len
        self.sample_rate, self.num_channels = sample_rate, num_channels
        self.num_dim = 2 if num_channels is None else 3
        self.preemphasis, self.peak_normalization = preemphasis, peak_normalization
        self.pre_process, self.post_process, self.random_state = pre_process, post_process, random_state
        self.with_delta, self.join_frames = with_delta, join_frames
        self._perturbation = Perturbation.from_option(random_permute) if random_permute else None
        self._check_options()
        self.norm_mean = load_statistic("norm_mean", norm_mean, (with_delta + 1) * num_feature_filters)
        self.norm_std_dev = load_statistic("norm_std_dev", norm_std_dev, (with_delta + 1) * num_feature_filters)

    def _check_options(self) -> None:
        for name in ("num_feature_filters", "join_frames", "num_channels"):
            if (count := getattr(self, name)) is not None and not (isinstance(count, int) and count > 0):
                raise ConfigError(f"The audio option {name} must be a whole number above 0, but is {count!r}.")
        if not (isinstance(self.with_delta, int) and 0 <= self.with_delta < DELTA_FRAMES):
            raise ConfigError(f"with_delta must be True, False or 0 to {DELTA_FRAMES - 1}, not {self.with_delta!r}.")
        if self.features == "raw":
            if self.num_feature_filters != 1:
                raise ConfigError(
                    f'"raw" audio has one feature, but num_feature_filters is {self.num_feature_filters}.'
                )
        elif self.num_channels is not None:
            raise ConfigError(f'num_channels needs the features "raw", not {self.features!r}.')
        elif not callable(self.features):
            if self.features not in FEATURES:
                names = ", ".join(["raw", *FEATURES])
                raise ConfigError(f"The audio features {self.features!r} are not supported. Use {names} or a function.")
            try:
                inspect.signature(FEATURES[self.features]).bind_partial(**(self.feature_options or {}))
            except TypeError as error:
                raise ConfigError(f"feature_options of {self.features}: {error}.") from None

    @property
    def is_random(self) -> bool:
        """Whether a result may depend on the calls before it: a user's function may draw or keep state."""
        return bool(self._perturbation or self.pre_process or self.post_process or callable(self.features))

    def get_feature_dimension(self) -> int:
        return (self.with_delta + 1) * self.num_feature_filters * (self.join_frames or 1)

    def get_audio_features_from_raw_bytes(self, raw_bytes: IO[bytes] | bytes, seq_name: str | None = None) -> Floats:
        """The features of an audio file, given open or as its content."""
        content = raw_bytes if isinstance(raw_bytes, bytes) else raw_bytes.read()
        with _naming(seq_name):
            audio, sample_rate = decode(content)
        return self.get_audio_features(audio, sample_rate, seq_name)

    def get_audio_features(self, audio: Floats, sample_rate: int, seq_name: str | None = None) -> Floats:
        """(frames, features), or (frames, channels, features) with `num_channels`. `audio` is left as it is."""
        with _naming(seq_name):
            features = self._extract(self._prepare(audio, sample_rate), sample_rate)
            if self.with_delta:
                deltas = [delta(features, order) for order in range(1, self.with_delta + 1)]
                features = np.concatenate([features, *deltas], axis=-1)
            features = normalize(features, self.norm_mean, self.norm_std_dev)
            if self.join_frames:
                features = _join(features, self.join_frames)
            if self.post_process:
                features = self.post_process(features, seq_name=seq_name)
                self._check_result("post_process", features, self.get_feature_dimension())
        return features

    def _prepare(self, audio: Floats, sample_rate: int) -> Floats:
        if self.sample_rate not in (None, sample_rate):
            raise DataError(f"it has {sample_rate} Hz, but sample_rate is {self.sample_rate}. Resample the file.")
        peak = _peak(audio)
        if audio.ndim > 1 and (self.preemphasis or self._perturbation):  # RETURNN would run them across the channels
            raise DataError(f"it has {audio.shape[1]} channels, but preemphasis and random_permute need mono audio.")
        if self.preemphasis:
            audio = _emphasized(audio, self.preemphasis)
            peak = _peak(audio)
        else:
            audio = audio.astype(audio.dtype if audio.dtype.kind == "f" else np.float64)  # ours to change
        if self.peak_normalization and peak:
            audio /= peak
        if self._perturbation:
            if self.random_state is None:
                raise ConfigError("random_permute needs a random_state.")
            audio = self._perturbation(audio, sample_rate, self.random_state)
        if self.pre_process:
            audio = self.pre_process(audio=audio, sample_rate=sample_rate, random_state=self.random_state)
            if not isinstance(audio, np.ndarray) or not audio.size or not np.isfinite(audio).all():
                raise DataError(f"pre_process must return an array of finite samples, but gave {audio!r:.100}.")
        return audio

    def _extract(self, audio: Floats, sample_rate: int) -> Floats:
        arguments = {
            "sample_rate": sample_rate,
            "window_len": self.window_len,
            "step_len": self.step_len,
            "num_feature_filters": self.num_feature_filters,
            **(self.feature_options or {}),
        }
        if callable(self.features):
            features = self.features(audio=audio, random_state=self.random_state, **arguments)
        elif (channels := audio.size // len(audio)) != (self.num_channels or 1):
            raise DataError(
                f"expected {self.num_channels or 1} channel(s), found {channels}. "
                'Convert the file, or set num_channels with the features "raw".'
            )
        elif self.features == "raw":
            features = audio.reshape((-1, 1) if self.num_channels is None else (-1, channels, 1)).astype(np.float32)
        else:
            features = FEATURES[self.features](audio.ravel(), **arguments)
        self._check_result("features", features, self.num_feature_filters)
        return features

    def _check_result(self, option: str, result: object, dimension: int) -> None:
        if not isinstance(result, np.ndarray) or result.ndim != self.num_dim or result.shape[-1] != dimension:
            found = f"the shape {result.shape}" if isinstance(result, np.ndarray) else type(result).__name__
            raise DataError(
                f"{option} must give an array of {self.num_dim} axes, the last of {dimension}, not {found}."
            )


@contextmanager
def _naming(seq_name: str | None) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"Audio of sequence {seq_name!r}: {error}" if seq_name else f"Audio: {error}") from None


def _peak(audio: Floats) -> float:
    if not audio.size:
        raise DataError("it has no samples.")
    peak = max(float(audio.max()), -float(audio.min()))
    if not np.isfinite(peak):
        raise DataError("it has samples that are infinite or NaN.")
    return peak


def _emphasized(audio: Floats, coefficient: float) -> Floats:
    result = np.empty(len(audio))
    result[0] = 0
    np.multiply(audio[:-1], -coefficient, out=result[1:], dtype=np.float64)
    result += audio
    return result


def _join(features: Floats, count: int) -> Floats:
    """Makes one frame of every `count`, and repeats the last one to fill up."""
    filled = np.concatenate([features, features[-1:].repeat(-len(features) % count, axis=0)])
    return filled.reshape(-1, *features.shape[1:-1], count * features.shape[-1])
