"""RETURNN's `returnn.datasets.lm`."""

from returnn_runtime.datasets.lm import LmDataset
from returnn_runtime.datasets.lm_phones import PhoneSeqGenerator
from returnn_runtime.datasets.text_cleaners import (
    basic_cleaners,
    collapse_whitespace,
    convert_to_ascii,
    get_post_processor_function,
    get_remove_chars,
    get_replace,
    lowercase,
    lowercase_keep_special,
    transliteration_cleaners,
)

__all__ = [
    "LmDataset",
    "PhoneSeqGenerator",
    "basic_cleaners",
    "collapse_whitespace",
    "convert_to_ascii",
    "get_post_processor_function",
    "get_remove_chars",
    "get_replace",
    "lowercase",
    "lowercase_keep_special",
    "transliteration_cleaners",
]
