"""The config's `behavior_version`, as one table of named flags. No other code compares versions."""

from typing import NamedTuple

from returnn_runtime.config.current import get_global_config
from returnn_runtime.errors import ConfigError
from returnn_runtime.upstream import known_as

OLDEST, NEWEST = 16, 38


class Flag(NamedTuple):
    since: int
    """The first version that has the flag on."""
    key: str | None = None
    """The config key that overrides the version."""


FLAGS = {
    "att_dropout_broadcast": Flag(19, "rf_att_dropout_broadcast"),
    "transformer_decoder_defaults": Flag(20),
    "pad_per_sequence": Flag(21),
    "tensor_bool_raises": Flag(22),
    "use_mask": Flag(23, "rf_use_mask"),
    "consistent_same_padding": Flag(24, "rf_use_consistent_same_padding"),
    "scatter_fixed_masking": Flag(25, "rf_scatter_use_fixed_masking"),
    "module_output_keep_dtype": Flag(27, "rf_module_output_keep_dtype"),
    "specaugment_num_masks_per_seq": Flag(28, "rf_specaugment_num_masks_per_seq"),
    "conformer_conv_norm_use_mask": Flag(29, "rf_conformer_conv_norm_use_mask"),
    "moments_float32": Flag(32, "rf_moments_float32"),
    "sync_complete_frac": Flag(33),
    "moments_fixed_masking": Flag(34, "rf_moments_use_fixed_masking"),
    "sync_at_epoch_end": Flag(38),
}
"""The versions that are missing concern TensorFlow or CUDA graphs, or mend faults that this runtime never had."""

_ENDED_BY_VERSION = {"att_dropout_broadcast"}
"""Flags that are on before their version, and off from it."""


def holds_in(version: int, flag: str) -> bool:
    return (version >= FLAGS[flag].since) != (flag in _ENDED_BY_VERSION)


def is_on(flag: str) -> bool:
    """Whether `flag` holds under the config of this process."""
    key = FLAGS[flag].key
    chosen = config_switch(key) if key else None
    return holds_in(BehaviorVersion.get(), flag) if chosen is None else chosen


def config_switch(key: str) -> bool | None:
    """What the config of this process says for `key`, if anything."""
    config = get_global_config(raise_exception=False)
    if config is None or config.typed_dict.get(key) is None:
        return None
    chosen: bool = config.bool(key, None)
    return chosen


@known_as("returnn.util.basic")
class BehaviorVersion:
    """The version that the config states. A script without a config chooses one with `set`."""

    _chosen: int | None = None
    _minimum = OLDEST

    @classmethod
    def get(cls) -> int:
        return cls.get_if_set() or cls._minimum

    @classmethod
    def get_if_set(cls) -> int | None:
        config = get_global_config(raise_exception=False)
        stated = None if config is None else config.typed_dict.get("behavior_version")
        return cls._chosen if stated is None else int(stated)

    @classmethod
    def is_set(cls) -> bool:
        return cls.get_if_set() is not None

    @classmethod
    def set(cls, version: int | None) -> None:
        if version is not None and not OLDEST <= version <= NEWEST:
            raise ConfigError(f"The behavior version must be from {OLDEST} to {NEWEST}, but is {version}.")
        cls._chosen = version

    @classmethod
    def set_min_behavior_version(cls, min_behavior_version: int) -> None:
        if (stated := cls.get_if_set()) is not None and stated < min_behavior_version:
            raise ConfigError(f"This code needs behavior_version {min_behavior_version} or later, but it is {stated}.")
        cls._minimum = max(cls._minimum, min_behavior_version)
