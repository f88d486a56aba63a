"""The job that compares trainings in one picture."""

from __future__ import annotations

from collections.abc import Sequence

from jobs.lib.mini_job import MiniJob
from jobs.returnn.scores import read_curves
from sisyphus import tk

__all__ = ["PlotScoresJob"]


class PlotScoresJob(MiniJob):
    """Overlays the training curves of several trainings in ``out_plot``, a PNG.

    ``learning_rates`` maps each name in the legend to a training's ``out_learning_rates``.
    ``keys`` limits the picture to scores such as ``"dev_loss_ctc"``.
    """

    def __init__(self, learning_rates: dict[str, tk.Path], *, keys: Sequence[str] | None = None) -> None:
        if not isinstance(learning_rates, dict) or not learning_rates:
            raise ValueError('learning_rates must name some trainings, as in {"baseline": job.out_learning_rates}.')
        if isinstance(keys, str) or (keys is not None and not keys):
            raise ValueError(f'keys must be None or a list such as ["dev_loss_ctc"], not {keys!r}.')
        self.learning_rates = learning_rates
        self.keys = keys
        self.out_plot = self.output_path("scores.png")

    def run(self) -> None:
        from jobs.returnn.figures import draw_scores

        trainings = {str(name): read_curves(path.get_path()) for name, path in self.learning_rates.items()}
        known = sorted({key for curves in trainings.values() for key in curves})
        wanted = self.keys or known
        if missing := [key for key in wanted if key not in known]:
            raise KeyError(f"No training has the score {', '.join(missing)}. Choose from: {', '.join(known)}.")
        chosen = {name: {key: curves[key] for key in wanted if key in curves} for name, curves in trainings.items()}
        draw_scores(chosen, self.out_plot.get_path())
