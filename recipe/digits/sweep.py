"""How much SpecAugment does a Conformer want? Run it as `experiment.py`: merope run recipe/digits/sweep.py

Checkpoints are recognized as they appear, on any core that no training takes. The dev set chooses among the settings.
"""

from functools import partial
from typing import Any

from digits.experiment import BASE, EXTERN_DATA, TARGETS, WORDS, prepare
from jobs.recognition import CtcRecognitionJob, ErrorRateJob
from jobs.returnn import AverageTorchCheckpointsJob, PtCheckpoint, ReturnnConfig, ReturnnTrainingJob
from jobs.tools import GetOptimalParametersAsVariableJob
from serialization import Import, PartialImport
from sisyphus import tk

SIZES = {"features": EXTERN_DATA["data"]["dim"], "labels": len(WORDS), "width": 64, "layers": 2}
AVERAGED_EPOCHS = 3

Part = tuple[tk.Path, list[tk.Path]]  # a corpus, and its shards


def py(source: str | None = None, epochs: int = 20, masks: tuple[int, ...] = (0, 3, 6)) -> None:
    test, dev = prepare(source, "test", takes=(0, 5)), prepare(source, "dev", takes=(5, 10))
    _, shards = prepare(source, "train", takes=(10, 50), shards=2)

    rates = {}
    for masked in masks:
        name = f"digits/sweep/masked{masked}"
        model = BASE | {
            "get_model": PartialImport("digits.conformer.Model", hashed_arguments=SIZES | {"masked": masked})
        }
        checkpoints = train(model, shards, epochs).add_alias(f"{name}/train").out_checkpoints
        last = [checkpoints[epoch] for epoch in sorted(checkpoints)[-AVERAGED_EPOCHS:]]
        average = AverageTorchCheckpointsJob(checkpoints=last).add_alias(f"{name}/average").out_checkpoint
        rates[masked] = (
            recognize(f"{name}/halfway/dev", model, checkpoints[(epochs + 1) // 2], dev),
            recognize(f"{name}/averaged/dev", model, average, dev),
            recognize(f"{name}/averaged/test", model, average, test),
        )

    best = GetOptimalParametersAsVariableJob(
        parameters=[(masked,) for masked in rates], values=[dev for _, dev, _ in rates.values()], mode="minimize"
    )
    tk.register_report("digits/sweep/results.txt", partial(results_table, rates, best.out_optimal_parameters[0]))


def train(model: dict[str, Any], shards: list[tk.Path], epochs: int) -> ReturnnTrainingJob:
    settings = {
        "train": {"class": "HDFDataset", "files": shards, "seq_ordering": "laplace:.400"},
        "train_step": Import("digits.conformer.train_step"),
        "optimizer": {"class": "adamw", "weight_decay": 0.01},
        "learning_rates": [round(2e-3 * (1 - epoch / epochs), 8) for epoch in range(epochs)],
        "gradient_clip_global_norm": 5.0,
    }
    return ReturnnTrainingJob(ReturnnConfig(model | settings), num_epochs=epochs, cpu_rqmt=1)


def recognize(name: str, model: dict[str, Any], checkpoint: PtCheckpoint, part: Part) -> tk.Variable:
    """Gives the word error rate."""
    reference, shards = part
    config = ReturnnConfig(model | {"forward_step": Import("digits.conformer.forward_step")})
    search = CtcRecognitionJob(
        model_checkpoint=checkpoint, returnn_config=config, shards=shards, targets=TARGETS, beam_size=4
    )
    rate = ErrorRateJob(reference, search.add_alias(name).out_search_results).out_error_rate
    tk.register_output(f"{name}.wer", rate)
    return rate


def results_table(rates: dict[int, Any], best: tk.Variable) -> str:
    rows = [("masked", "halfway, dev %", "averaged, dev %", "averaged, test %")]
    rows += [(str(masked), str(early), str(dev), str(test)) for masked, (early, dev, test) in rates.items()]
    return "".join("{:<6}  {:>14}  {:>15}  {:>16}\n".format(*row) for row in rows) + f"The dev set chooses {best}.\n"
