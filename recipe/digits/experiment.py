"""From recordings to a word error rate. `source` is a folder or an archive with the dataset, to spare its download."""

from pathlib import Path
from typing import Any

from jobs.audio import CorpusToFeatureHdfJob
from jobs.corpus import ManifestToCorpusJob
from jobs.lib.mini_job import MiniJob
from jobs.recognition import CtcRecognitionJob, ErrorRateJob
from jobs.returnn import ReturnnConfig, ReturnnTrainingJob
from jobs.tools import CloneGitRepositoryJob, ExtractArchiveJob
from serialization import Import
from sisyphus import tk

REPOSITORY = "https://github.com/Jakobovski/free-spoken-digit-dataset"
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
TARGETS = {"vocab_file": None, "labels": WORDS, "unknown_label": None}
AUDIO = {"features": "db_mel_filterbank", "sample_rate": 8000, "norm_mean": -60.0, "norm_std_dev": 40.0}
EXTERN_DATA = {"data": {"dim": 40}, "classes": {"dim": len(WORDS), "sparse": True, "available_for_inference": False}}
BASE = {"backend": "torch", "behavior_version": 26, "extern_data": EXTERN_DATA, "batch_size": 1500}  # frames


class ListTakesJob(MiniJob):
    def __init__(self, folder: tk.Path, takes: tuple[int, int]):
        self.folder, self.takes, self.out_manifest = folder, takes, self.output_path("manifest.tsv")

    def run(self) -> None:
        rows = ["audio\ttext\tspeaker\n"]
        for file in sorted(Path(self.folder).rglob("[0-9]_*_*.wav")):
            digit, speaker, take = file.stem.split("_")
            if int(take) in range(*self.takes):
                rows.append(f"{file.relative_to(self.folder)}\t{WORDS[int(digit)]}\t{speaker}\n")
        Path(self.out_manifest).write_text("".join(rows), encoding="utf-8")


def prepare(source: str | None, name: str, takes: tuple[int, int], shards: int = 1) -> tuple[tk.Path, list[tk.Path]]:
    folder = tk.Path(source) if source else CloneGitRepositoryJob(REPOSITORY, commit="26eb9aa").out_repository
    if Path(folder).is_file():
        folder = ExtractArchiveJob(folder).out_dir
    corpus = ManifestToCorpusJob(ListTakesJob(folder, takes).out_manifest, name=name, audio_dir=folder).out_corpus
    return corpus, CorpusToFeatureHdfJob(corpus, audio=AUDIO, targets=TARGETS, shards=shards).out_hdfs


def py(source: str | None = None, epochs: int = 20) -> None:
    reference, test = prepare(source, "test", takes=(0, 5))  # the official test set
    model: dict[str, Any] = BASE | {"get_model": Import("digits.model.Model")}
    settings = {
        "train": {"class": "HDFDataset", "files": prepare(source, "train", (5, 50), 2)[1], "seq_ordering": "random"},
        "train_step": Import("digits.model.train_step"),
        "optimizer": {"class": "adamw", "weight_decay": 0.01},
        "learning_rates": [round(3e-3 * (1 - epoch / epochs), 8) for epoch in range(epochs)],
        "gradient_clip_global_norm": 5.0,
    }
    training = ReturnnTrainingJob(ReturnnConfig(model | settings), num_epochs=epochs, cpu_rqmt=1)
    config = ReturnnConfig(model | {"forward_step": Import("digits.model.forward_step")})
    checkpoint = training.add_alias("digits/train").out_checkpoints[epochs]
    search = CtcRecognitionJob(model_checkpoint=checkpoint, returnn_config=config, shards=test, targets=TARGETS)
    score = ErrorRateJob(reference, search.add_alias("digits/recognize").out_search_results)
    tk.register_output("digits/wer", score.add_alias("digits/score").out_error_rate)
    tk.register_output("digits/report.txt", score.out_report)
