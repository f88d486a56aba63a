"""What the training job refuses in a user's config, and how it limits the cleanup of old checkpoints."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from jobs.returnn.config import ReturnnConfig, editable_copy
from returnn_runtime.training.cleanup import KeepPolicy, round_epochs
from serialization.errors import KeyPath, refusal

CLEANUP = "cleanup_old_models"

_JOB_ARGUMENTS = ("device", "keep_epochs", "log_verbosity", "num_epochs", "save_interval")


def refuse_job_arguments(config: ReturnnConfig) -> None:
    for key in _JOB_ARGUMENTS:
        if config.get(key) is not None:
            where = KeyPath("config" if key in config.config else "post_config").item(key)
            raise refusal(where, f"the job sets this. Pass it as ReturnnTrainingJob(..., {key}=...).")


def check_training_config(config: ReturnnConfig, **counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, int) or count < 1:
            raise ValueError(f"{name} must be a whole number of at least 1.")
    refuse_job_arguments(config)
    if config.get("backend") != "torch":
        raise refusal(KeyPath("config").item("backend"), f'must be "torch", but is {config.get("backend")!r}.')
    if "model" in config.config:
        raise refusal(KeyPath("config").item("model"), "the job chooses where checkpoints go. Leave this out.")
    if not isinstance(config.get("learning_rate_file", ""), str):
        raise refusal(KeyPath("config").item("learning_rate_file"), "must be a file name, or be left out.")


def cleanup_that_keeps(config: ReturnnConfig, epochs: Iterable[int]) -> dict[str, Any]:
    cleanup = config.post_config.get(CLEANUP, True)
    options = {} if cleanup is True else cleanup
    if not isinstance(options, dict) or "keep" in options:
        raise refusal(
            KeyPath("post_config").item(CLEANUP),
            'with keep_epochs, this must be True or a dict without "keep". Leave out one of the two.',
        )
    return options | {"keep": sorted(map(int, epochs))}


def sparing(config: ReturnnConfig, epochs: Collection[int], ranks: Collection[int]) -> ReturnnConfig:
    """A copy whose cleanup also keeps these epochs, and those at these indexes when sorted by a score."""
    config = editable_copy(config)
    settings = config.config if CLEANUP in config.config else config.post_config
    cleanup, last = settings.get(CLEANUP), config.get("num_epochs")
    if not cleanup or not isinstance(cleanup, bool | dict):
        return config
    options = dict(cleanup) if isinstance(cleanup, dict) else {}
    kept, best = options.get("keep"), options.get("keep_best_n", KeepPolicy.keep_best_n)
    if kept is None:  # a list replaces the runtime's own choice of round numbers
        kept = {epoch for epoch in round_epochs(last) if epoch <= last}
    # Either may also be code, which only the run can evaluate.
    if isinstance(kept, Collection) and set(epochs).difference(kept, [last]):
        options["keep"] = sorted({*kept, *epochs})
    if isinstance(best, int) and max(ranks, default=-1) >= best:
        options["keep_best_n"] = max(ranks) + 1
    needs_highest = min(ranks, default=0) < 0  # which neither runtime can keep
    settings[CLEANUP] = False if needs_highest else options or cleanup
    return config
