"""The checkpoints of one training: `<prefix>.NNN.pt` and `<prefix>.NNN.opt.pt`.

An epoch is complete when both files are there and whole. The model file is written last.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from returnn_runtime.errors import DataError, UserError
from returnn_runtime.formats.atomic import set_aside
from returnn_runtime.formats.torch_file import find_damage, save_torch_file
from returnn_runtime.log import logger
from returnn_runtime.training.cleanup import KeepPolicy
from returnn_runtime.training.history import History

__all__ = ["Checkpoints"]


@dataclass(frozen=True)
class Checkpoints:
    prefix: str

    def model_file(self, epoch: int) -> Path:
        return Path(f"{self.prefix}.{epoch:03d}.pt")

    def optimizer_file(self, epoch: int) -> Path:
        return Path(f"{self.prefix}.{epoch:03d}.opt.pt")

    def epochs(self, up_to: int) -> list[int]:
        """The epochs that have a model file, in order."""
        folder = self.model_file(1).parent
        found = (re.search(r"\.(\d{3,})\.pt$", path.name) for path in (folder.iterdir() if folder.is_dir() else ()))
        numbers = {int(match[1]) for match in found if match}
        return sorted(epoch for epoch in numbers if 1 <= epoch <= up_to and self.model_file(epoch).exists())

    def save(self, epoch: int, model: Mapping[str, Any], optimizer: Mapping[str, Any], **facts: Any) -> None:
        """`optimizer` is as `describe_optimizer` gives it. Both files also get `epoch` and `facts`."""
        if self.model_file(epoch).exists():
            raise UserError(f"{self.model_file(epoch)} appeared during its epoch. Is this training running twice?")
        save_torch_file(self.optimizer_file(epoch), {**optimizer, "epoch": epoch, **facts})
        save_torch_file(self.model_file(epoch), {"model": model, "epoch": epoch, **facts})

    def drop_old_optimizer(self, epoch: int) -> None:
        """Delete the optimizer file of two epochs before `epoch`."""
        self.optimizer_file(epoch - 2).unlink(missing_ok=True)

    def delete(self, epoch: int) -> None:
        self.optimizer_file(epoch).unlink(missing_ok=True)
        self.model_file(epoch).unlink()  # last, so that after a kill the epoch is found again

    def prune(self, policy: KeepPolicy, history: History, *, up_to: int) -> None:
        """Delete what `policy` lets go among the epochs `up_to` that one."""
        for epoch in policy.dispensable(self.epochs(up_to), history.epochs):
            self.delete(epoch)
            logger.info("Deleted %s", self.model_file(epoch))

    def recover(self, up_to: int) -> int | None:
        """The last complete epoch, if any. Later ones, which are damaged or half saved, are set aside."""
        epochs = self.epochs(up_to)
        faults: dict[int, str] = {}
        for epoch in reversed(epochs):
            if not self.optimizer_file(epoch).exists():
                # RETURNN writes the model first, so a kill can leave its newest alone. More is no accident.
                if faults or len(epochs) == 1:
                    raise self._cannot_resume(epoch, faults)
                faults[epoch] = f"{self.optimizer_file(epoch)} is missing"
            elif fault := self._damage(epoch):
                faults[epoch] = fault
            else:
                break
        for epoch, fault in faults.items():
            logger.warning("%s. Epoch %d is set aside, as *.incomplete, and will be trained again.", fault, epoch)
            set_aside(self.model_file(epoch))
            set_aside(self.optimizer_file(epoch))
        return max(set(epochs) - set(faults), default=None)

    def _damage(self, epoch: int) -> str | None:
        for file in (self.model_file(epoch), self.optimizer_file(epoch)):
            if damage := find_damage(file):
                return f"{file} is damaged: {damage}"
        return None

    def _cannot_resume(self, epoch: int, faults: Mapping[int, str]) -> DataError:
        reasons = "; ".join([*faults.values(), f"{self.optimizer_file(epoch)} is missing"])
        return DataError(
            f"There are checkpoints, but none to continue from: {reasons}. Restore the optimizer file, or move "
            f"{self.prefix}.* away to begin again. import_model_train_epoch1 begins from an existing model's weights."
        )
