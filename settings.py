"""Where this setup's jobs run. Both `merope` and Sisyphus's `sis` read this file."""

import os


def engine():
    from sisyphus.localengine import LocalEngine

    # As many tasks at once as there are cores. To train on a GPU, add: gpus=1, available_gpus="0"
    # On a cluster, return merope.SlurmEngine() instead, with has_gpus=False if it has none: see docs/cluster.md
    return LocalEngine(cpus=os.cpu_count())


# Keep the logs and work/ folders of finished jobs, to look into. Without this line they are archived and deleted.
JOB_AUTO_CLEANUP = False
