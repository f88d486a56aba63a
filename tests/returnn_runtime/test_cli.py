"""The entry points, as real processes."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from processes import eventually
from tiny_setup import parameters_of, run_here, scores_of

from returnn_runtime.upstream import COMPAT_ROOT

MODULE = [sys.executable, "-m", "returnn_runtime"]
SCRIPT = [sys.executable, os.path.join(COMPAT_ROOT, "rnn.py")]


def run(command, folder, **environment):
    return subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )


def test_the_printed_root_has_what_i6_cores_jobs_call(tmp_path):
    root = Path(run([*MODULE, "--print-root"], tmp_path).stdout.removesuffix("\n"))
    assert root.is_absolute() and (root / "rnn.py").is_file() and (root / "tools/hdf_dump.py").is_file()


def test_a_trainer_killed_in_mid_epoch_is_restarted_to_the_same_result(setup):
    folder = setup("""
        import time
        use_train_proc_manager, dropout, num_epocs = True, 0.2, 1
        torch.set_num_threads(1)
        def dynamic_learning_rate(*, learning_rate, global_train_step, **_):
            if global_train_step == 12 and not os.path.exists("reached"):
                open("reached", "w").close()
                time.sleep(600)
            return learning_rate
    """)
    with subprocess.Popen([*SCRIPT, "returnn.config"], cwd=folder) as supervisor:
        try:
            eventually(lambda: (folder / "reached").exists() or supervisor.poll() is not None)
            libraries = Path(f"/proc/{supervisor.pid}/maps").read_text()
            memory = psutil.Process(supervisor.pid).memory_info().rss
            os.kill(
                int(re.search(r"Trainer started, pid (\d+)", (folder / "returnn.log").read_text())[1]), signal.SIGKILL
            )
            assert supervisor.wait(300) == 0
        finally:
            supervisor.kill()
    assert "torch" not in libraries
    assert "numpy" not in libraries
    assert memory < 30e6
    log = (folder / "returnn.log").read_text()
    assert log.startswith('Warning: Nothing reads config["num_epocs"]')
    assert re.search(r"Restarting .*SIGKILL(.|\n)*Continuing after epoch 1", log)
    unbroken = run_here(setup("dropout = 0.2", "unbroken"))
    assert (parameters_of(folder), scores_of(folder)) == (parameters_of(unbroken), scores_of(unbroken))


@pytest.mark.parametrize("entry", [MODULE, SCRIPT])
def test_returnn_means_the_bundled_runtime_in_children_too(tmp_path, real_returnn, entry):
    (tmp_path / "c.py").write_text(f"""
import subprocess, sys
sys.path.insert(0, {str(real_returnn)!r})
import returnn
print(returnn.__file__, flush=True)
subprocess.run([sys.executable, "-c", "import returnn; print(returnn.__file__)"])
raise LookupError("enough")
""")
    done = run([*entry, "c.py"], tmp_path, PYTHONPATH=str(real_returnn))
    assert done.stdout.splitlines() == [os.path.join(COMPAT_ROOT, "returnn", "__init__.py")] * 2
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "LookupError: enough")


def test_the_light_parts_import_no_torch_and_do_not_claim_the_name(tmp_path):
    code = """
import sys
import returnn_runtime.cli, returnn_runtime.formats.learning_rates, returnn_runtime.tensor, returnn_runtime.file_cache
assert not {"numpy", "h5py"} & set(sys.modules)
import returnn_runtime.batching, returnn_runtime.formats.hdf_writer, returnn_runtime.trainer
assert not {"torch", "returnn"} & set(sys.modules)
import returnn.tensor, returnn.datasets.hdf, returnn.util.basic, returnn.util.file_cache, returnn.forward_iface
assert "torch" not in sys.modules
"""
    done = run([sys.executable, "-c", code], tmp_path)
    assert done.returncode == 0, done.stderr


def test_the_trainer_lifts_a_low_limit_on_open_files(tmp_path):
    (tmp_path / "c.py").write_text("import os\nprint(len([os.dup(1) for _ in range(200)]))\nraise SystemExit")
    assert run(["sh", "-c", 'ulimit -Sn 64; exec "$@"', "sh", *MODULE, "c.py"], tmp_path).stdout == "200\n"


@pytest.mark.parametrize("overrides", [[], ["++use_train_proc_manager", "False"]])
def test_exiting_early_is_no_success(tmp_path, overrides):
    (tmp_path / "c.py").write_text("raise SystemExit(0)")
    assert run([*MODULE, "c.py", *overrides], tmp_path).returncode == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [([], 2, "name a config"), (["c.py", "++a"], 2, "needs a value"), (["absent.py"], 1, "Cannot read the config")],
)
def test_a_wrong_command_line_is_explained(tmp_path, arguments, status, message):
    done = run([*MODULE, *arguments], tmp_path)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (status, True, False)
