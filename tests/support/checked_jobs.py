"""Training and forward jobs on `checked_model`, and a job for them to wait for."""

from jobs.returnn import ReturnnConfig, ReturnnForwardJobV2, ReturnnTrainingJob
from serialization import PartialImport
from sisyphus import Job

LETTERS, PHONEMES = {"dim": 12, "sparse": True}, {"dim": 8, "sparse": True, "available_for_inference": False}


class Prepare(Job):
    def __init__(self):
        self.out_hdf = self.output_path("data.hdf")
        self.out_file = self.output_path("file")
        self.out_size = self.output_var("size")
        self.out_blank = self.output_var("blank")


def bound(name, /, **keywords):
    return PartialImport(f"checked_model.{name}", hashed_arguments=keywords)


def hdf(file=None, **options):
    return {"class": "HDFDataset", "files": [file or Prepare().out_hdf], **options}


def config(settings, epilog):
    common = {
        "backend": "torch",
        "behavior_version": 24,
        "extern_data": {"data": LETTERS, "phonemes": PHONEMES},
        "get_model": bound("Model"),
        "batch_size": 10**9,
    }
    kept = {key: value for key, value in (common | settings).items() if value is not None}
    return ReturnnConfig(kept, python_epilog=epilog)


def training(epilog="", job=(), **settings):
    own = {"train": hdf(), "train_step": bound("ctc_step"), "optimizer": {"class": "adam"}, "learning_rate": 0.01}
    return ReturnnTrainingJob(config(own | settings, epilog), **{"device": "cpu", "num_epochs": 3, **dict(job)})


def forward(epilog="", checkpoint=None, job=(), **settings):
    own = {"forward_data": hdf(), "forward_step": bound("forward_step"), "forward_callback": bound("Write")}
    options = {"model_checkpoint": checkpoint, "output_files": ["out.txt"], "device": "cpu", **dict(job)}
    return ReturnnForwardJobV2(returnn_config=config(own | settings, epilog), **options)
