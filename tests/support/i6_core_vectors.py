"""Evaluates the recorded i6_core hashes with our classes. As a script it checks them under any `sisyphus`."""

import json
from functools import partial
from pathlib import Path

import config_subjects

import jobs.returnn
import serialization
from sisyphus import tk
from sisyphus.delayed_ops import DelayedFormat
from sisyphus.hash import short_hash

VECTORS = json.loads((Path(config_subjects.__file__).parent / "i6_core_hashes.json").read_text())["vectors"]


def actual_and_recorded(vector):
    names = {"Path": tk.Path, "DelayedFormat": DelayedFormat, "partial": partial, "config_subjects": config_subjects}
    value = eval(vector["expr"], vars(serialization) | vars(jobs.returnn) | names)
    if "job_id" not in vector:
        return short_hash(value), vector["short_hash"]
    path = value if isinstance(value, tk.Path) else value.path
    return path.creator.job_id(), vector["job_id"].replace("i6_core/", "jobs/")


if __name__ == "__main__":
    print(json.dumps({"toolkit": tk.__file__, "pairs": [actual_and_recorded(vector) for vector in VECTORS]}))
