"""The example at full size, for a GPU: `merope run recipe/g2p/full.py`, once `settings.py` names one.

It shares its words with `experiment.py`. For a shorter schedule, run "g2p.full.py(2)".
"""

from g2p.data import LexiconToHdfJob, SplitCmuDictJob
from g2p.experiment import MODEL, UNHASHED, decode
from g2p.scoring import ScoreJob
from jobs.returnn import GetBestPtCheckpointJob, ReturnnConfig, ReturnnTrainingJob
from serialization import Import, PartialImport
from sisyphus import tk

LARGE_MODEL = MODEL | {
    "get_model": PartialImport("g2p.model.Model", hashed_arguments={"hidden": 256, "layers": 3, "dropout": 0.3}),
    "batch_size": 1000,
}
EPOCHS_PER_PASS = 4
PEAK_RATE = 3e-3


def py(passes: int = 20, max_words: int | None = None) -> None:
    """`passes` counts how often the training sees each word."""
    words, epochs = SplitCmuDictJob(max_words), passes * EPOCHS_PER_PASS
    train, dev, test = (LexiconToHdfJob(part).out_hdfs for part in (words.out_train, words.out_dev, words.out_test))
    config = LARGE_MODEL | {
        "train_step": Import("g2p.model.train_step"),
        "train": {
            "class": "HDFDataset",
            "files": train,
            "partition_epoch": EPOCHS_PER_PASS,
            "seq_ordering": "laplace:.1000",
        },
        "dev": {"class": "HDFDataset", "files": dev},
        "optimizer": {"class": "adamw", "weight_decay": 0.05},
        "learning_rates": [round(PEAK_RATE * (1 - epoch / epochs), 8) for epoch in range(epochs)],
        "gradient_clip_global_norm": 1.0,
    }
    unhashed = UNHASHED | {"cleanup_old_models": True}
    training = ReturnnTrainingJob(ReturnnConfig(config, unhashed), num_epochs=epochs, cpu_rqmt=1, time_rqmt=24)
    best = GetBestPtCheckpointJob(training.out_model_dir, training.out_learning_rates, key="dev_loss_ctc")
    decoding = decode(LARGE_MODEL, best, test)
    score = ScoreJob(words.out_test, decoding.out_files["lexicon.txt"])

    for name, job in {"train": training, "best": best, "decode": decoding, "score": score}.items():
        job.add_alias(f"g2p/full/{name}")
    tk.register_output("g2p/full/per", score.out_per)
    tk.register_output("g2p/full/wer", score.out_wer)
