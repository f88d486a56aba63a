"""The forward jobs: where their files go, in success and in failure."""

from pathlib import Path

import pytest

from jobs.returnn import PtCheckpoint, ReturnnConfig, ReturnnError, ReturnnForwardJob, ReturnnForwardJobV2
from sisyphus import gs, tk


def forward(settings=None, post_config=None, **options):
    options = {"model_checkpoint": None, "output_files": ["out.txt"]} | options
    return ReturnnForwardJobV2(returnn_config=ReturnnConfig(settings or {}, post_config), **options)


def test_outputs_move_and_the_rest_is_kept(run_tasks, scripted_root, tmp_path):
    gs.TMP_PREFIX = str(tmp_path / "scratch/sis_")
    (tmp_path / "best.pt").touch()
    root = scripted_root("""
        os.makedirs("a/b")
        for name in ("out.txt", "a/b/c", "notes"):
            open(name, "w").write(f"{task} {load}")
    """)
    job = forward(model_checkpoint=PtCheckpoint(tk.Path("best.pt")), output_files=["out.txt", "a/b"], returnn_root=root)
    run_tasks(job, "create_files", "run", "run")
    assert Path(job.out_files["out.txt"]).read_text() == f"forward {tmp_path}/best.pt"
    assert [path.name for path in Path(job.out_files["a/b"]).iterdir()] == ["c"]
    work = Path(job._sis_path("work", abspath=True))
    assert (work / "notes").exists() and work.stat().st_mode == work.parent.stat().st_mode
    assert list((tmp_path / "scratch").iterdir()) == []


@pytest.mark.parametrize(
    ("ending", "message"), [("", r"did not write out\.txt.*held: other"), ("1 / 0", "^ZeroDivisionError: division")]
)
def test_a_failure_keeps_the_folder(run_tasks, scripted_root, ending, message):
    job = forward(returnn_root=scripted_root(f"open('other', 'w').close()\n{ending}"))
    with pytest.raises(ReturnnError, match=message):
        run_tasks(job)
    assert Path(job._sis_path("work", abspath=True), "crash_dir/other").exists()


def test_a_missing_checkpoint_is_named_before_the_run(run_tasks):
    with pytest.raises(FileNotFoundError, match=r"/gone\.pt does not exist"):
        run_tasks(forward(model_checkpoint=tk.Path("/gone.pt")), "create_files")


def test_the_request_follows_a_device_in_post_config():
    assert forward(None, {"device": "cuda"}).rqmt["gpu"] == 1


@pytest.mark.parametrize("names", ["out.txt", ["../out"], ["/out"], ["returnn.config"], [""]])
def test_bad_output_names(names):
    with pytest.raises(ValueError, match=r"^output_files"):
        forward(output_files=names)


def test_the_model_comes_from_the_job():
    with pytest.raises(ValueError, match=r'config\["load"\]: .*model_checkpoint'):
        forward({"load": "a.pt"})


@pytest.mark.parametrize(("eval_mode", "names"), [(False, ["a.hdf", "output.hdf"]), (True, ["a.hdf"])])
def test_the_older_job_takes_its_hdf_outputs(run_tasks, scripted_root, tmp_path, eval_mode, names):
    (tmp_path / "best.pt").touch()
    root = scripted_root("""
        for name in filter(None, ["a.hdf", globals().get("output_file")]):
            open(name, "w").write(task)
    """)
    job = ReturnnForwardJob(tk.Path("best.pt"), ReturnnConfig({}), None, root, ["a.hdf"], eval_mode)
    run_tasks(job)
    task = "eval" if eval_mode else "forward"
    assert {name: Path(file).read_text() for name, file in job.out_hdf_files.items()} == dict.fromkeys(names, task)
    assert getattr(job, "out_default_hdf", None) == job.out_hdf_files.get("output.hdf")


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"backend": "torch"}, {}, r'config\["forward_callback"\]: this is missing'),
        ({"forward_callback": print}, {"eval_mode": True}, "only with TensorFlow"),
        ({"backend": "torch"}, {"eval_mode": True, "returnn_root": "r"}, "only with TensorFlow"),
        ({}, {"eval_mode": True, "model_checkpoint": None}, "needs a model_checkpoint"),
        ({"task": "search"}, {}, r'config\["task"\]: the job sets this'),
        ({"forward_callback": print}, {"hdf_outputs": ["../a"]}, r"hdf_outputs\[0\]"),
    ],
)
def test_the_older_job_refuses_what_cannot_run(settings, options, message):
    with pytest.raises(ValueError, match=message):
        ReturnnForwardJob(returnn_config=ReturnnConfig(settings), **{"model_checkpoint": tk.Path("a.pt")} | options)
