"""Runs jobs' tasks in the test's process, as workers would."""

import contextlib
import os
import pickle


def run_job(job):
    """Also runs the jobs that it needs, each once. Gives it back, to read its outputs."""
    for path in job._sis_inputs:
        if path.creator is not None and not os.path.isdir(path.creator._sis_path("work", abspath=True)):
            run_job(path.creator)
    work = job._sis_path("work", abspath=True)
    for folder in (work, job._sis_path("output", abspath=True), *job._sis_output_dirs):
        os.makedirs(folder, exist_ok=True)
    with contextlib.chdir(work):
        for task in job.tasks():
            for number in task.task_ids():
                for arguments in task.calls(number):
                    getattr(pickle.loads(pickle.dumps(job)), task.name())(*arguments)
    return job
