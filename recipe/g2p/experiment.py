"""AdamW against Lion on one small CTC model. Change a number, run again, and only what depends on it is redone."""

from functools import partial
from typing import Any

from g2p.data import LexiconToHdfJob, SplitCmuDictJob
from g2p.scoring import ScoreJob
from g2p.sub_epochs import sub_epoch_dataset
from g2p.symbols import LETTERS, PHONEMES
from jobs.returnn import GetBestPtCheckpointJob, PlotScoresJob, ReturnnConfig, ReturnnForwardJobV2, ReturnnTrainingJob
from serialization import Import, PartialImport
from sisyphus import tk

MODEL = {
    "backend": "torch",
    "behavior_version": 26,
    "get_model": PartialImport("g2p.model.Model", hashed_arguments={"hidden": 128, "layers": 2}),
    "extern_data": {
        "data": {"dim": len(LETTERS), "sparse": True},
        "phonemes": {"dim": len(PHONEMES), "sparse": True, "available_for_inference": False},
    },
    "batch_size": 600,  # letters, padding included
}

# Settings that do not change the result. This one is for RETURNN, whose RAM cache can mix up data on a busy machine.
UNHASHED = {"cache_size": "0"}

# The share of the peak learning rate in each epoch. An epoch is a sixth of the training set.
SCHEDULE = [0.5, 1.0, 1.0, 0.8, 0.6, 0.4, 0.2, 0.05]

OPTIMIZERS = {
    "adamw": ({"class": "adamw", "weight_decay": 0.01}, 6e-3),
    "lion": ({"class": "returnn.torch.optim.lion.Lion", "weight_decay": 0.1}, 8e-4),
}


def py(max_words: int | None = None) -> None:
    words = SplitCmuDictJob(max_words).add_alias("g2p/words")
    train = LexiconToHdfJob(words.out_train, shards=12).add_alias("g2p/hdf/train").out_hdfs
    dev = LexiconToHdfJob(words.out_dev).add_alias("g2p/hdf/dev").out_hdfs
    test = LexiconToHdfJob(words.out_test).add_alias("g2p/hdf/test").out_hdfs

    curves, results = {}, {}
    for name, (optimizer, peak_rate) in OPTIMIZERS.items():
        training = train_model(optimizer, peak_rate, train, dev).add_alias(f"g2p/{name}/train")
        best = GetBestPtCheckpointJob(training.out_model_dir, training.out_learning_rates, key="dev_loss_ctc")
        decoding = decode(MODEL, best.add_alias(f"g2p/{name}/best"), test).add_alias(f"g2p/{name}/decode")
        score = ScoreJob(words.out_test, decoding.out_files["lexicon.txt"]).add_alias(f"g2p/{name}/score")

        tk.register_output(f"g2p/{name}/per", score.out_per)
        tk.register_output(f"g2p/{name}/wer", score.out_wer)
        curves[name] = training.out_learning_rates
        results[name] = (best.out_epoch, score.out_per, score.out_wer)

    tk.register_output("g2p/curves.png", PlotScoresJob(curves).add_alias("g2p/plot").out_plot)
    tk.register_report("g2p/results.txt", partial(results_table, results))


def train_model(optimizer: object, peak_rate: float, train: list[tk.Path], dev: list[tk.Path]) -> ReturnnTrainingJob:
    config = {
        **MODEL,
        "train_step": Import("g2p.model.train_step"),
        "train": {
            "class": "DistributeFilesDataset",
            "files": train,
            "partition_epoch": 6,
            "seq_ordering": "random",
            "get_sub_epoch_dataset": partial(sub_epoch_dataset, seq_ordering="random", local_caching=True),
        },
        "dev": {"class": "HDFDataset", "files": dev},
        "optimizer": optimizer,
        "learning_rates": [round(peak_rate * share, 8) for share in SCHEDULE],
        "gradient_clip_global_norm": 1.0,
    }
    return ReturnnTrainingJob(ReturnnConfig(config, UNHASHED), num_epochs=len(SCHEDULE), cpu_rqmt=1)


def decode(model: dict[str, Any], best: GetBestPtCheckpointJob, test: list[tk.Path]) -> ReturnnForwardJobV2:
    config = {
        **model,
        "forward_step": Import("g2p.model.forward_step"),
        "forward_callback": PartialImport("g2p.model.WriteLexicon", hashed_arguments={"filename": "lexicon.txt"}),
        "forward_data": {"class": "HDFDataset", "files": test},
    }
    return ReturnnForwardJobV2(
        model_checkpoint=best.out_checkpoint,
        returnn_config=ReturnnConfig(config, UNHASHED),
        output_files=["lexicon.txt"],
        cpu_rqmt=1,
    )


def results_table(results: dict[str, Any]) -> str:
    rows = [("optimizer", "best epoch", "phoneme errors %", "word errors %")]
    rows += [(name, str(epoch), str(per), str(wer)) for name, (epoch, per, wer) in results.items()]
    return "".join("{:<9}  {:>10}  {:>16}  {:>13}\n".format(*row) for row in rows)
