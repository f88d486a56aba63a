"""The jobs for data and scoring beside i6_core's own: the same arguments give the same ids and the same files."""

import json
import os
import subprocess
import sys

import ported_jobs

from returnn_runtime.upstream import COMPAT_ROOT


def test_ids_signatures_and_outputs(
    tmp_path, i6_core_checkout, returnn_checkout, originals_packages, real_returnn, sclite
):
    (inputs := tmp_path / "inputs").mkdir()
    ported_jobs.write_inputs(inputs)

    def facts(package, root, *packages):
        (folder := tmp_path / f"{package} with {os.path.basename(root)}".replace(" ", "_")).mkdir()
        (folder / "i6_core").symlink_to(i6_core_checkout)
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, [folder, *packages])),
            "PATH": f"{originals_packages}/bin:{os.environ['PATH']}",
        }
        subprocess.run(
            [sys.executable, ported_jobs.__file__, package, inputs, root], cwd=folder, env=environment, check=True
        )
        return json.loads((folder / "facts.json").read_text())

    theirs = facts("i6_core", returnn_checkout, originals_packages, real_returnn)
    ours, mixed = facts("jobs", COMPAT_ROOT), facts("i6_core", COMPAT_ROOT, originals_packages)
    for kind, found in (("our job", ours), ("i6_core's job with the bundled tools", mixed)):
        differences = [(call, found[call], theirs[call]) for call in theirs if found[call] != theirs[call]]
        assert not differences, "\n".join(f"{kind}: {call}\n{a}\n{b}" for call, a, b in differences)
