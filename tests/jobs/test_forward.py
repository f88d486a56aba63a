"""The forward job: where its files go, in success and in failure."""

from pathlib import Path

import pytest

from jobs.returnn import PtCheckpoint, ReturnnConfig, ReturnnError, ReturnnForwardJobV2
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
    assert Path(job._sis_path("work", abspath=True), "notes").exists()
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
