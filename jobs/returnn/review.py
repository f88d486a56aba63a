"""The last look at a config that a training or forward job has completed."""

from __future__ import annotations

import logging

from jobs.returnn import staged
from jobs.returnn.config import ReturnnConfig
from serialization.converter import Mode
from serialization.errors import KeyPath, refusal

# Settings that decide what a training learns.
_CHANGES_RESULTS = (
    "accum_grad_multiple_step",
    "batch_size",
    "chunking",
    "dynamic_learning_rate",
    "extern_data",
    "forward_step",
    "get_model",
    "gradient_clip",
    "gradient_clip_global_norm",
    "gradient_noise",
    "import_model_train_epoch1",
    "learning_rate",
    "learning_rate_control",
    "learning_rates",
    "max_seq_length",
    "max_seqs",
    "min_seq_length",
    "optimizer",
    "preload_from_files",
    "random_seed",
    "train",
    "train_step",
)
_ONLY_SPEED_IN_FORWARD = ("batch_size", "max_seqs")


def review_for_run(config: ReturnnConfig) -> None:
    """Refuse or warn of what a training or forward job cannot use in its completed config."""
    if config.staged_network_dict:
        raise refusal(staged.WHERE, "staged networks need TensorFlow, which is not supported. Use get_model.")
    config._script(Mode(dry=True)).require_defined_names(given=["model"])
    harmless = _ONLY_SPEED_IN_FORWARD if config.get("task") == "forward" else ()
    for key in _CHANGES_RESULTS:
        if key in config.post_config and key not in harmless:
            logging.getLogger(__name__).warning(
                "%s changes results but is not hashed, so editing it will not rerun the job. Move it to config.",
                KeyPath("post_config").item(key),
            )
