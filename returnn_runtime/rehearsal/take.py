"""One try of a config: its conditions, and what became known during it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from returnn_runtime.errors import ConfigError
from returnn_runtime.rehearsal import made_up
from returnn_runtime.rehearsal.exchange import Request

BATCHING, CALLBACK = "making a batch", "the forward_callback"


@dataclass
class Take:
    request: Request
    config_file: str
    lengths: made_up.Lengths = made_up.USUAL
    ignores_files: bool = False
    """Whether to do without datasets and checkpoints even where they exist."""

    stage: str = "loading the config"
    is_on_made_up_data: bool = False
    has_read_files: bool = False
    has_checkpoint: bool = False
    templates: Mapping[str, Any] = field(default_factory=dict)
    defined_names: set[str] | None = None
    """The config's globals, if it could be loaded."""
    typos: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def begin(self, stage: str, *, on_made_up_data: bool = False) -> None:
        self.stage, self.is_on_made_up_data = stage, on_made_up_data

    def make_up(self, templates: Mapping[str, Any]) -> list[dict[str, NDArray[Any]]]:
        self.templates = templates
        return made_up.make_up(templates, self.lengths)

    def note_load_only(self, what: str) -> None:
        self.notes.append(f"The config was only loaded: there is no check for {what}.")

    def confine(self, settings: dict[str, Any]) -> None:
        """Keep the run on the CPU and in the current folder, whatever the config's own code has set."""
        settings["device"] = "cpu"
        logs = settings.get("log") or []
        settings["log"] = [f"./{os.path.basename(log)}" for log in ([logs] if isinstance(logs, str) else logs)]
        if settings.get("task", "train") == "train":
            os.mkdir("models")
            settings.update(model=os.path.abspath("models/epoch"), learning_rate_file="learning_rates")

    def drop_absent_checkpoints(self, settings: dict[str, Any]) -> None:
        """All or none, since each may hold only a part of the model."""
        files = {key: [settings[key]] for key in ("load", "import_model_train_epoch1") if settings.get(key)}
        if preloads := settings.get("preload_from_files"):
            files["preload_from_files"] = [options.get("filename") for options in preloads.values()]
        pending = [key for key in files if any(self.request.names_pending(f"{file}.pt") for file in files[key])]
        if not (pending or (files and self.ignores_files)):
            self.has_read_files = self.has_checkpoint = bool(files)
            return
        for key in (*files, "load_epoch"):
            settings.pop(key, None)
        settings["allow_random_model_init"] = True
        reason = f'of config["{pending[0]}"] does not exist yet' if pending else "cannot be held against a guess"
        self.notes.append(f"The checkpoint {reason}, so the model had its initial parameters.")

    def require_outputs(self) -> None:
        self.begin("looking for the outputs")
        if missing := [name for name in self.request.output_files if not os.path.exists(name)]:
            raise ConfigError(
                f"The forward_callback did not write {', '.join(missing)}, which output_files names. "
                f"It must do so in the current folder, which held: {', '.join(sorted(os.listdir())) or 'nothing'}."
            )
