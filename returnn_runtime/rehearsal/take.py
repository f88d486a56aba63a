"""One try of a config: its conditions, and what became known during it."""

import glob
import os
from collections.abc import Collection, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from returnn_runtime.errors import ConfigError, DataError
from returnn_runtime.rehearsal import made_up
from returnn_runtime.rehearsal.exchange import Request

BATCHING, CALLBACK = "making a batch", "the forward_callback"


@dataclass
class Take:
    request: Request
    config_file: str
    lengths: made_up.Lengths = made_up.USUAL
    guessed_keys: Collection[str] | None = None
    """If files did not fit the guess: the keys of `extern_data` whose sizes follow it."""

    stage: str = "loading the config"
    is_on_made_up_data: bool = False
    has_read_files: bool = False
    has_checkpoint: bool = False
    templates: Mapping[str, Any] = field(default_factory=dict)
    defined_names: set[str] | None = None
    """The config's globals, if it could be loaded."""
    typos: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    made_up_because: dict[str, str] = field(default_factory=dict)
    """For each dataset that was replaced, what is the matter with its files."""

    @property
    def ignores_files(self) -> bool:
        """Whether datasets and checkpoints are only checked, and their content is not used."""
        return self.guessed_keys is not None

    def begin(self, stage: str, *, on_made_up_data: bool = False) -> None:
        self.stage, self.is_on_made_up_data = stage, on_made_up_data

    def make_up(self) -> list[dict[str, NDArray[Any]]]:
        return made_up.make_up(self.templates, self.lengths)

    def note_made_up_data(self) -> None:
        for reason in dict.fromkeys(self.made_up_because.values()):
            names = ", ".join(name for name, own in self.made_up_because.items() if own == reason)
            outcome = "data was made up from extern_data" if self.templates else "no step was tried on them"
            self.notes.append(f"The files of {names} {reason}, so {outcome}.")

    def lacks_data(self, name: str) -> bool:
        """Without `extern_data`, nothing can be made up."""
        return name in self.made_up_because and not self.templates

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

    def drop_absent_checkpoints(self, settings: MutableMapping[str, Any]) -> None:
        """All or none, since each may hold only a part of the model."""
        files = {key: [settings[key]] for key in ("load", "import_model_train_epoch1") if settings.get(key)}
        if preloads := _preloads_from_files(settings):
            files["preload_from_files"] = [options["filename"] for options in preloads.values()]
        pending = [key for key in files if any(map(self._is_pending, files[key]))]
        if not (pending or (files and self.ignores_files)):
            self.has_read_files = self.has_checkpoint = bool(files)
            return
        for key, names in files.items():
            for name in names:
                if isinstance(name, str) and not (self._is_pending(name) or glob.glob(f"{glob.escape(name)}*")):
                    raise DataError(f'{name}, which config["{key}"] names, does not exist. Correct the path.')
        settings.update({key: None for key in ("load", "import_model_train_epoch1", "load_epoch") if key in settings})
        for name, options in preloads.items():
            # The entry stays, so that its options and its prefix are checked.
            without_file = {**options, "filename": None, "prefix": options.get("prefix") or ""}
            settings["preload_from_files"] = {**settings["preload_from_files"], name: without_file}
        settings["allow_random_model_init"] = True
        reason = f'of config["{pending[0]}"] does not exist yet' if pending else "cannot be held against a guess"
        self.notes.append(f"The checkpoint {reason}, so the model had its initial parameters.")

    def _is_pending(self, checkpoint: object) -> bool:
        return self.request.names_pending(f"{checkpoint}.pt")

    def require_outputs(self) -> None:
        self.begin("looking for the outputs")
        if missing := [name for name in self.request.output_files if not os.path.exists(name)]:
            raise ConfigError(
                f"The forward_callback did not write {', '.join(missing)}, which output_files names. "
                f"It must do so in the current folder, which held: {', '.join(sorted(os.listdir())) or 'nothing'}."
            )


def _preloads_from_files(settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The entries of `preload_from_files` whose file this task reads. Malformed ones are left for the run to refuse."""
    entries, is_training = settings.get("preload_from_files"), settings.get("task", "train") == "train"
    return {
        name: options
        for name, options in (entries.items() if isinstance(entries, dict) else ())
        if isinstance(options, dict) and options.get("filename")
        if (when := options.get("init_for_train")) == "always" or bool(when) == is_training
    }
