"""The training job: its identity, its progress, and every way in which the runtime can end."""

import copy
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from jobs.returnn import GetBestPtCheckpointJob, ReturnnConfig, ReturnnError, ReturnnTrainingJob
from jobs.returnn.process import last_error
from sisyphus import gs, tk
from sisyphus.engine import EngineSelector
from sisyphus.localengine import LocalEngine

SCORES = """
open(learning_rate_file, "w").write("{1: EpochData(learningRate=0.1, error={'dev_loss_ce': 1.0})}")
"""
CHECKPOINTS = """
for epoch in range(1, num_epochs + 1):
    open(f"{model}.{epoch:03d}.pt", "w").close()
"""


def training(settings=None, post_config=None, **options):
    return ReturnnTrainingJob(ReturnnConfig({"backend": "torch", **(settings or {})}, post_config), **options)


def test_a_run_leaves_scores_plots_and_a_script(run_tasks, scripted_root, capfd):
    root = scripted_root(f"{SCORES}{CHECKPOINTS}print('threads:', os.environ['OMP_NUM_THREADS'], 'é')")
    job = training(num_epochs=2, cpu_rqmt=3, returnn_root=root)
    run_tasks(job)
    assert "threads: 3 é" in capfd.readouterr().out
    assert all(checkpoint.exists() for checkpoint in job.out_checkpoints.values())
    assert "dev_loss_ce" in Path(job.out_learning_rates).read_text()
    assert all(Path(plot).read_bytes().startswith(b"\x89PNG") for plot in (job.out_plot_se, job.out_plot_lr))
    by_hand = subprocess.run(["./rnn.sh"], cwd=job._sis_path("work", abspath=True), capture_output=True, text=True)
    assert by_hand.stdout == "threads: 3 é\n"


def test_the_jobs_settings_reach_the_file_but_not_the_users_config(run_tasks):
    config = ReturnnConfig({"backend": "torch"}, {"cleanup_old_models": {"keep_last_n": 1}})
    before = copy.deepcopy(vars(config))
    job = ReturnnTrainingJob(config, num_epochs=5, save_interval=2, keep_epochs={5, 2}, device="cpu")
    run_tasks(job, "create_files")
    settings = runpy.run_path(job.out_returnn_config_file.get_path())
    assert vars(config) == before
    assert list(job.out_checkpoints) == [2, 5]
    assert settings["cleanup_old_models"] == {"keep_last_n": 1, "keep": [2, 5]}
    assert f"{settings['model']}.005.pt" == str(job.out_checkpoints[5])
    assert (settings["num_epochs"], settings["device"], settings["use_train_proc_manager"]) == (5, "cpu", True)


def test_the_user_can_turn_restarts_off():
    assert training({"use_train_proc_manager": False}).returnn_config.get("use_train_proc_manager") is False
    assert training(None, {"use_train_proc_manager": False}).returnn_config.get("use_train_proc_manager") is False


def test_settings_choose_the_runtime_outside_the_hash(run_tasks, scripted_root, workspace):
    bundled = training()
    workspace.jobs.clear()
    gs.RETURNN_ROOT = os.path.relpath(scripted_root("sys.exit('the setting')"), gs.BASE_DIR)
    gs.RETURNN_PYTHON_EXE = sys.executable
    assert training().job_id() == bundled.job_id()
    with pytest.raises(ReturnnError, match=r"^the setting"):
        run_tasks(training())


def test_a_root_without_returnn_is_named(run_tasks, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"neither rnn\.py nor a returnn package"):
        run_tasks(training(returnn_root=tk.Path(str(tmp_path))), "create_files")


@pytest.mark.parametrize(
    ("engine", "device"),
    [
        (lambda: LocalEngine(cpus=2), "cpu"),
        (lambda: LocalEngine(gpus=1, available_gpus="0"), "gpu"),
        (lambda: EngineSelector({"short": LocalEngine(), "long": LocalEngine(1, 1, "0")}, "long"), "gpu"),
        (lambda: EngineSelector({"short": LocalEngine(1, 1, "0"), "long": LocalEngine()}, "long"), "cpu"),
    ],
)
def test_the_device_follows_the_engine(engine, device):
    gs.engine = engine
    job = training()
    assert (job.returnn_config.get("device"), job.rqmt["gpu"]) == (device, device == "gpu")


def test_checkpoints_come_early_and_their_folder_and_the_scores_at_the_end(run_tasks):
    job = training(num_epochs=2)
    run_tasks(job, "create_files")
    first, second = (checkpoint.path for checkpoint in job.out_checkpoints.values())
    Path(first).touch()
    Path(job.out_learning_rates).touch()
    assert [path.available() for path in (first, second, job.out_learning_rates)] == [True, False, False]
    folder = job.out_model_dir
    assert [path.available() for path in (folder.join_right("epoch.001.pt"), folder)] == [True, False]


def test_progress(score_file):
    job = training(num_epochs=8)
    path = Path(job._sis_path("work", abspath=True), "learning_rates")
    assert (job.info(), job.completed_fraction()) == (None, None)
    score_file([{":meta:device": "cpu"}, {}], path)
    assert (job.info(), job.completed_fraction()) == ("epoch 0/8", 0)
    score_file([{"train_loss_ctc": 2, "dev_loss_ctc": 0.41234}, {"train_loss_ctc": 1}, {}], path)
    assert (job.info(), job.completed_fraction()) == ("epoch 1/8, dev_loss_ctc 0.412", 0.125)
    path.write_bytes(b"{1: EpochData(\xff\0")
    assert (job.info(), job.completed_fraction()) == (None, None)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("raise KeyError('letters')", r"^KeyError: 'letters' \(the runtime exited with status 1\)"),
        (SCORES, r"status 0 but left no .*epoch\.001\.pt"),
        (CHECKPOINTS, "status 0 but left no .*learning_rates"),
    ],
    ids=["exception", "no checkpoint", "no scores"],
)
def test_a_failed_run_says_why(run_tasks, scripted_root, code, message):
    job = training(returnn_root=scripted_root(code))
    with pytest.raises(ReturnnError, match=message):
        run_tasks(job)
    assert not os.path.exists(job.out_learning_rates)


@pytest.mark.parametrize(
    "code", ["os.kill(os.getpid(), 9)", "os.kill(os.getpid(), 15)", "sys.exit(143)", "sys.exit(-9)"]
)
def test_a_killed_run_is_an_interruption(run_tasks, scripted_root, code):
    with pytest.raises(subprocess.CalledProcessError) as caught:
        run_tasks(training(returnn_root=scripted_root(code)))
    assert caught.value.returncode == 137


def test_a_run_that_stops_early_fails_even_if_it_left_all_kept_epochs(run_tasks, scripted_root):
    job = training(num_epochs=3, keep_epochs=[1], returnn_root=scripted_root(f"num_epochs = 2{SCORES}{CHECKPOINTS}"))
    with pytest.raises(ReturnnError, match=r"left no \S*epoch\.003\.pt"):
        run_tasks(job)


TRACEBACK = "Traceback (most recent call last):\n  File 'a'\n    locals:\n      Name: 1\n"


@pytest.mark.parametrize(
    ("output", "line"),
    [
        (f"{TRACEBACK}OSError: first\n{TRACEBACK}lab.Diverged: nan\nNote: return code 1\n", "lab.Diverged: nan"),
        (f"{TRACEBACK}OSError: first\nConfigError: no such key\nRemove it.\n", "ConfigError: no such key"),
        (f"[default0]:\x1b[31mKeyError\x1b[0m: 'a'\n{TRACEBACK}torch.ChildFailedError: \n====\n", "KeyError: 'a'"),
        ("Starting\nThe trainer was killed by SIGSEGV.\n", "The trainer was killed by SIGSEGV."),
        ("", "no output"),
    ],
    ids=["traceback", "no traceback", "torchrun", "no exception", "silence"],
)
def test_the_last_error_is_found_in_the_output(output, line):
    assert last_error(output) == line


def test_an_unhashed_learning_rate_gets_a_warning(caplog):
    training(None, {"learning_rate": 0.1})
    assert 'post_config["learning_rate"] changes results' in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"settings": {"num_epochs": 3}}, r'config\["num_epochs"\]: the job sets this'),
        ({"post_config": {"device": "cpu"}}, r'post_config\["device"\]: the job sets this'),
        ({"settings": {"model": "m"}}, "where checkpoints go"),
        ({"settings": {"backend": "tensorflow"}}, 'must be "torch"'),
        ({"device": "cuda"}, "device must be"),
        ({"num_epochs": 0}, "num_epochs must be"),
        ({"post_config": {"cleanup_old_models": False}, "keep_epochs": [1]}, "with keep_epochs"),
        ({"ranks": 2, "distributed_launch_cmd": "mpirun"}, "started by .torchrun"),
        ({"ranks": (2, 0)}, "ranks must be a number"),
        ({"ranks": 2, "multi_node_slots": 2}, "without horovod_num_processes"),
        ({"horovod_num_processes": 3, "multi_node_slots": 2, "returnn_root": "r"}, "a multiple of"),
        ({"horovod_num_processes": 2, "multi_node_slots": 2, "returnn_root": "r"}, "one node only"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        training(**arguments)


def test_ranks_are_i6_cores_two_counts():
    assert training(ranks=1) is training()
    assert training(ranks=4) is training(horovod_num_processes=4) is not training()
    spread = training({"other": 1}, ranks=(2, 3))
    assert spread is training({"other": 1}, horovod_num_processes=6, multi_node_slots=2)
    assert spread.rqmt["multi_node_slots"] == 2


def test_the_progress_mark_changes_with_each_saved_state():
    job, marks = training(), [None]
    assert job.progress_mark() is None
    (models := Path(job.out_model_dir.get_path())).mkdir(parents=True)
    for second, name in enumerate(["epoch.resume.pt", "epoch.resume.pt", "epoch.001.pt"]):
        (models / name).touch()
        os.utime(models / name, (second, second))
        assert job.progress_mark() not in marks
        marks.append(job.progress_mark())
    (models / "epoch.002.pt.partial").touch()
    assert job.progress_mark() == marks[-1]


def test_a_dict_is_no_config():
    with pytest.raises(TypeError, match="must be a ReturnnConfig, not a dict"):
        ReturnnTrainingJob({"backend": "torch"})


@pytest.mark.parametrize(
    ("cleanup", "epochs", "indexes", "written"),
    [
        (True, [4, 10], [3], True),
        (True, [3], [], {"keep": [3, 4, 5, 8, 10]}),
        ({"keep": [1], "keep_best_n": 0}, [3], [0, 1], {"keep": [1, 3], "keep_best_n": 2}),
        (True, [], [4], {"keep_best_n": 5}),
        (True, [], [-1], False),
        (False, [3], [9], False),
    ],
)
@pytest.mark.parametrize("is_hashed", [False, True])
def test_the_cleanup_spares_what_jobs_need(run_tasks, caplog, cleanup, epochs, indexes, written, is_hashed):
    settings = {"cleanup_old_models": cleanup}
    job = training(*((settings, None) if is_hashed else (None, settings)), num_epochs=10)
    for index in indexes:
        GetBestPtCheckpointJob(job.out_model_dir, job.out_learning_rates, "dev", index)
    assert not any(job.out_checkpoints[epoch].path.available() for epoch in epochs)  # as a manager asks
    run_tasks(job, "create_files")
    assert runpy.run_path(job.out_returnn_config_file.get_path())["cleanup_old_models"] == written
    assert ("keeps all its checkpoints" in caplog.text) == (-1 in indexes)
