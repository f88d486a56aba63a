"""A take on the bundled runtime: the engine's own code, with one small batch for an epoch."""

import os

from returnn_runtime.config import Config, as_global_config, read_options
from returnn_runtime.config.process import ProcessOptions
from returnn_runtime.file_cache.cache import SWITCH_VARIABLE
from returnn_runtime.log import logging_to, noting_warnings
from returnn_runtime.rehearsal.take import Take
from returnn_runtime.trainer import allow_many_open_files
from returnn_runtime.upstream import claim_returnn_name


def perform(take: Take) -> None:
    os.environ[SWITCH_VARIABLE] = "off"
    allow_many_open_files()
    claim_returnn_name()
    with as_global_config(Config()) as config:
        config.load([take.config_file])
        claim_returnn_name()
        # Only now, as in a real run: the config may prepare the environment for torch.
        from returnn_runtime.engine.tasks import begun_task, config_warnings
        from returnn_runtime.rehearsal.steps import rehearse_forward, rehearse_training

        settings = config.typed_dict
        try:
            take.begin("reading the options")
            read_options(ProcessOptions, settings)
            take.confine(settings)
            log_files = read_options(ProcessOptions, settings).log_files
            with logging_to(log_files), noting_warnings(take.notes), begun_task(config) as (task, values):
                if rehearse := {"train": rehearse_training, "forward": rehearse_forward}.get(task):
                    take.drop_absent_checkpoints(values)
                    rehearse(take, values)
                else:
                    take.note_load_only(f"the task {task!r}")
        finally:
            # Last, since the model's code may have read or set more keys.
            take.typos, take.defined_names = config_warnings(config), set(settings)
