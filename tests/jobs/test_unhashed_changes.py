"""Changes outside the hash, through the real manager. A script stands in for the runtime, which costs seconds."""

import runpy
import textwrap

import pytest
from processes import eventually
from setups import await_line, finish

RUNTIME = """
import time
from returnn_runtime.formats.learning_rates import *

def file(epoch, suffix=".pt"):
    return f"{model}.{epoch:03d}{suffix}"

if task == "forward":
    assert is_right
    open("out", "w").write(open(load).read())
    sys.exit()
done = max((epoch for epoch in range(1, num_epochs + 1) if os.path.exists(file(epoch, ".opt.pt"))), default=0)
scores = read_learning_rates(learning_rate_file) if done else {}
for epoch in range(done + 1, num_epochs + 1):
    assert epoch != globals().get("fails_in")
    print(epoch, file=open(f"{home}/epochs", "a"))
    while epoch == 2 and os.path.exists(f"{home}/pause"):
        time.sleep(0.02)
    scores[epoch] = EpochData(0.1, {"dev_loss": 1 / epoch})
    write_learning_rates(learning_rate_file, scores)
    if epoch % save_interval == 0 or epoch == num_epochs:
        for suffix in (".opt.pt", ".pt"):
            open(file(epoch, suffix), "x").write(str(epoch))
    if os.path.exists(old := file(epoch - 2, ".opt.pt")):
        os.remove(old)
"""

RECIPE = """
from jobs.returnn import *
from sisyphus import gs, tk

class Training(ReturnnTrainingJob):
    def plot(self):
        pass  # matplotlib takes longer than all else

def train(post_config=(), **options):
    config = ReturnnConfig({"backend": "torch"}, {"home": gs.BASE_DIR, **dict(post_config)})
    job = Training(config, cpu_rqmt=1, device="cpu", **options)
    job.add_alias("train")
    best = GetBestPtCheckpointJob(job.out_model_dir, job.out_learning_rates, "dev_loss")
    best.add_alias("best")
    tk.register_output("best", best.out_checkpoint.path)
    return job
"""


@pytest.fixture
def setup(setup, scripted_root):
    setup.common_settings = f"RETURNN_ROOT = {str(scripted_root(RUNTIME))!r}\n"
    setup.settings(setup.common_settings)
    setup.write("recipe/experiment.py", RECIPE)
    return setup


def declare(setup, code):
    setup.write("config.py", f"from experiment import *\n{textwrap.dedent(code)}")


def outcome(setup):
    """The epochs that were trained, in all attempts, and the content of the best checkpoint."""
    return list(map(int, setup.read("epochs").split())), int(setup.read("output/best"))


@pytest.mark.parametrize(
    ("first", "second", "message", "epochs", "best"),
    [
        ("num_epochs=2", "num_epochs=4", "=2, but the recipe has num_epochs=4. It can go on after", [1, 2, 3, 4], 4),
        ("num_epochs=4", "num_epochs=2", "=4, but the recipe has num_epochs=2. It can end at epoch 2", [1, 2, 3, 4], 2),
        ("num_epochs=2, save_interval=2", "num_epochs=2", "no checkpoint of epoch 1, so it would", [1, 2, 1, 2], 2),
        ("num_epochs=2, save_interval=2", "num_epochs=3, keep_epochs=[1]", "of epoch 1, so it", [1, 2, 1, 2, 3], 3),
    ],
    ids=["raised", "lowered", "more checkpoints", "raised, with a lost checkpoint"],
)
def test_a_finished_training_says_how_it_falls_short_and_is_continued(setup, first, second, message, epochs, best):
    declare(setup, f"train({first})")
    setup.merope("run")
    setup.merope("shortcut", "clean_jobs")
    declare(setup, f"train({second})")
    output = setup.merope("run", status=1)
    assert message in output and "merope continue train config.py" in output and "1 problem" in output
    assert "finished  best\n" in setup.merope("continue", "train", "config.py", "--yes")
    setup.merope("run")
    assert outcome(setup) == (epochs, best)


def test_deleted_checkpoints_are_no_problem_and_what_was_made_of_them_stays(setup):
    recipe = """
        first = train(num_epochs={}).out_checkpoints[1]
        config = ReturnnConfig({{"is_right": True}})
        job = ReturnnForwardJobV2(model_checkpoint=first, returnn_config=config, output_files=["out"])
        tk.register_output("first", job.add_alias("first").out_files["out"])
        tk.register_output("config", WriteReturnnConfigJob(ReturnnConfig({{"load": first}})).out_returnn_config_file)
    """
    declare(setup, recipe.format(2))
    setup.merope("run")
    assert runpy.run_path(setup / "output/config")["load"].endswith("/models/epoch.001.pt")
    (setup / "alias/train/output/models/epoch.001.pt").unlink()
    assert "No job had to run" in setup.merope("run")

    (setup / "alias/train/output/trained.json").unlink()  # as an earlier release left it
    declare(setup, recipe.format(3))
    assert "1 job stale, to be set aside and run again:\n  finished  best\n" in setup.merope("continue", "train", "-y")
    setup.merope("run")
    assert (outcome(setup), setup.read("output/first")) == (([1, 2, 3], 3), "1")


@pytest.mark.parametrize("way", ["retry", "-co", "CLEAR_ERROR"])
def test_a_failed_training_keeps_its_checkpoints_and_takes_up_changes(setup, way):
    declare(setup, 'train({"fails_in": 3}, num_epochs=3)')
    setup.merope("run", status=1)
    declare(setup, 'train({"fails_in": None}, num_epochs=4)')
    if way == "retry":
        setup.merope("retry", "train")
    setup.settings(f"{setup.common_settings}CLEAR_ERROR = {way == 'CLEAR_ERROR'}")
    setup.merope("manager", "-r", *["-co"] * (way == "-co"))
    assert outcome(setup) == ([1, 2, 3, 4], 4)
    assert ("-fails_in = 3\n+fails_in = None\n" in setup.read("alias/train/log.run.1")) == (way == "retry")


def test_a_kept_checkpoint_may_be_deleted_until_something_needs_it(setup):
    declare(setup, 'train({"fails_in": 3}, num_epochs=3, keep_epochs=[1])')
    setup.merope("run", status=1)
    (setup / "alias/train/output/models/epoch.001.pt").unlink()
    declare(setup, "train(num_epochs=3, keep_epochs=[1])")
    setup.merope("manager", "-r", "-co")
    assert outcome(setup) == ([1, 2, 3], 3)

    declare(setup, 'tk.register_output("first", train(num_epochs=4, keep_epochs=[1]).out_checkpoints[1].path)')
    assert "It can go on after epoch 3" in setup.merope("continue", "train", "-y")
    output = setup.merope("run", status=1)
    assert "epoch.001.pt" in output and "merope retry --fresh train" in output


def test_a_training_does_not_end_early_without_the_checkpoint_that_is_then_best(setup):
    recipe = """
        job = train(num_epochs={})
        second = GetBestPtCheckpointJob(job.out_model_dir, job.out_learning_rates, "dev_loss", index=1)
        tk.register_output("second", second.out_checkpoint.path)
    """
    declare(setup, recipe.format(4))
    setup.merope("run")
    (setup / "alias/train/output/models/epoch.001.pt").unlink()  # as a cleanup does
    declare(setup, recipe.format(2))
    output = setup.merope("continue", "train", "-y")
    assert "no checkpoint of epoch 1, so it would have to start again" in output and "a job chooses epoch 1" in output
    setup.merope("run")
    assert (outcome(setup), setup.read("output/second")) == (([1, 2, 3, 4, 1, 2], 2), "1")


def test_a_failed_training_can_end_at_an_earlier_epoch_that_it_has(setup):
    declare(setup, 'train({"fails_in": 6}, num_epochs=6, save_interval=2)')
    setup.merope("run", status=1)
    declare(setup, "train(num_epochs=3, save_interval=2)")
    setup.merope("retry", "train")
    assert "The training is past epoch 3" in setup.merope("run", status=1)
    declare(setup, "train(num_epochs=2, save_interval=2)")
    setup.merope("retry", "train")
    setup.merope("run")
    assert outcome(setup) == ([1, 2, 3, 4, 5], 2)


def test_a_training_that_an_earlier_manager_started_goes_on_to_the_new_end(setup):
    setup.write("pause", "")
    declare(setup, "train(num_epochs=2)")
    first = setup.start("run")
    eventually((setup / "alias/train/output/models/epoch.001.pt").exists)
    first.kill()
    first.communicate()
    declare(setup, "train(num_epochs=3)")
    second = setup.start("run")
    await_line(second, "adopted")
    (setup / "pause").unlink()
    finish(second)
    assert outcome(setup) == ([1, 2, 3], 3)


def test_a_failed_forward_job_takes_up_changes(setup):
    recipe = """
        config = ReturnnConfig({{}}, {{"is_right": {}}})
        job = ReturnnForwardJobV2(model_checkpoint=tk.Path("a.pt"), returnn_config=config, output_files=["out"])
        tk.register_output("out", job.add_alias("forward").out_files["out"])
    """
    setup.write("a.pt", "model")
    declare(setup, recipe.format(False))
    setup.merope("run", status=1)
    declare(setup, recipe.format(True))
    setup.merope("retry", "forward")
    setup.merope("run")
    assert setup.read("output/out") == "model"


def test_sisyphus_gets_a_warning_and_goes_on_after_merope_continue(setup, sisyphus_checkout):
    engine = "def engine():\n    from sisyphus.localengine import LocalEngine\n    return LocalEngine(cpus=2)\n"
    setup.write("settings.py", engine + setup.common_settings)
    declare(setup, "train(num_epochs=2)")
    setup.merope("run")
    declare(setup, "train(num_epochs=3)")
    warning = await_line(manager := setup.start_sis(sisyphus_checkout, "config.py"), "Sisyphus does not notice")
    manager.kill()
    manager.communicate()
    assert "num_epochs=2, but the recipe has num_epochs=3" in warning
    assert "finished  best" in setup.merope(*warning[warning.index("continue work/") :].split()[:2], "-y")
    assert "does not notice" not in setup.sis(sisyphus_checkout, "config.py")
    assert outcome(setup) == ([1, 2, 3], 3)


def test_clearing_an_error_keeps_the_state_within_an_epoch(setup):
    declare(setup, 'train({"fails_in": 1}, num_epochs=2)')
    setup.merope("run", status=1)
    setup.write("alias/train/output/models/epoch.resume.pt", "half an epoch")
    declare(setup, "train(num_epochs=2)")
    setup.merope("manager", "-r", "-co")
    assert setup.read("alias/train/output/models/epoch.resume.pt") == "half an epoch"
