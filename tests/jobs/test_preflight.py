"""What a job's preflight blames on the config, what it lets pass, and what it says it cannot tell."""

import contextlib
import os
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from checked_jobs import LETTERS, PHONEMES, Prepare, bound, forward, hdf, training
from checked_model import Model
from tiny_setup import write_words

from jobs.returnn import CodeWrapper, PtCheckpoint, preflight
from returnn_runtime.formats.hdf_writer import SimpleHDFWriter
from returnn_runtime.rehearsal.bundled import perform
from returnn_runtime.rehearsal.judge import judge
from returnn_runtime.upstream import COMPAT_ROOT
from serialization import CodeFromFile, ExternalImport, Import
from sisyphus import tk
from sisyphus.delayed_ops import DelayedFormat

FEATURES = {"data": {"dim": 20}, "phonemes": PHONEMES}
TEXTS = {"data": LETTERS, "phonemes": PHONEMES, "raw": {"shape": (None,), "dtype": "string"}}
ANY_NAME = "from string import *"  # after which the graph cannot prove that a name is undefined
NEWBOB = {"learning_rate_control": "newbob", "learning_rate_control_error_measure": "dev_loss_cct"}


@pytest.fixture
def check_apart(tmp_path):
    """The verdict and all text, from the runtime's own process."""

    def check(job):
        said = []
        try:
            said.extend(job.preflight(tempfile.mkdtemp(dir=tmp_path)))
        except preflight.RehearsalError as error:
            return error.verdict, "\n".join([str(error), *said])
        return "ok", "\n".join(said)

    return check


@pytest.fixture
def check(check_apart, monkeypatch):
    """The same from this process, which saves importing torch."""

    def run_here(command, request, folder):
        with contextlib.chdir(folder), mock.patch.dict(os.environ):
            return judge(request, perform)

    monkeypatch.setattr(preflight, "_run", run_here)
    monkeypatch.setattr(sys, "path", list(sys.path))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield check_apart
    torch.set_num_threads(threads)


@pytest.fixture
def words(tmp_path):
    return hdf(tk.Path(write_words(tmp_path / "words.hdf", 30, 0), cached=True))


def for_mini_returnn(key="phonemes", **settings):
    return training(train_step=bound("mini_step", key=key), extern_data=None, behavior_version=None, **settings)


def size():
    return Prepare().out_size


def with_vocabulary(labels, **model):
    return {
        "extern_data": {"data": LETTERS, "phonemes": PHONEMES | {"dim": labels}},
        "get_model": bound("Model", labels=labels + 1, **model),
        "train_step": bound("ctc_step", blank=labels),
    }


def under_a_guess(code):
    return training(**with_vocabulary(size()) | {"train_step": bound("ctc_step", blank=size(), also=code)})


def off_by(missing, step):
    return training(
        **with_vocabulary(size()) | {"get_model": bound("Model", labels=size() - missing), "train_step": step}
    )


def shards(**keywords):
    files = [Prepare().out_hdf]
    return {"class": "DistributeFilesDataset", "files": files, "get_sub_epoch_dataset": bound("shard", **keywords)}


def framewise(transpose=True, **model):
    step = bound("framewise_step", transpose=transpose)
    return training(extern_data=FEATURES, get_model=bound("Model", features=20, **model), train_step=step)


def doing(code, **settings):
    return training(train_step=bound("ctc_step", also=code), **settings)


PASSES = {
    "ctc": (lambda: training(dev=hdf(), train=shards()), "files of train, dev do not exist yet"),
    "MiniReturnn": (lambda: for_mini_returnn(), "no step was tried"),
    "better_exchook": (lambda: training("from returnn.util.better_exchook import install; install()"), "made up"),
    "rf model": (lambda: training(get_model=bound("RfModel")), "made up"),
    "subsampling": (lambda: training(get_model=bound("Model", kernel=9, stride=8)), "made up"),
    "much subsampling": (lambda: training(get_model=bound("Model", kernel=40, stride=32)), "made up"),
    "audio": (
        lambda: training(
            extern_data={"data": {"dim": 1}, "phonemes": PHONEMES},
            get_model=bound("Model", features=1, kernel=1000, stride=320),
        ),
        "made up",
    ),
    "alignments": (framewise, "made up"),
    "subsampled alignments": (lambda: framewise(stride=4), "made up"),
    "a measure among others": (
        lambda: training(dev=hdf(), **NEWBOB | {"learning_rate_control_error_measure": ["dev_score", "dev_loss_ctc"]}),
        "made up",
    ),
    "a measure that nothing follows": (lambda: training(**NEWBOB | {"learning_rate_control": "constant"}), "made up"),
    "padding that is no label": (
        lambda: doing("functional.ctc_loss(scores[:1].transpose(0, 1), torch.tensor([[1, 99]]), [9], [1])"),
        "made up",
    ),
    "texts": (lambda: training(extern_data=TEXTS), "made up"),
    "few positions": (lambda: doing("torch.zeros(50)[torch.arange(scores.shape[1])]"), "made up"),
    "a guess, and that plus one": (
        lambda: training(**with_vocabulary(size())),
        "taken to be 56 or 104: size of Prepare",
    ),
    "a guess in code": (
        lambda: training(
            DelayedFormat("get_model.keywords['labels'] = {}", size()), get_model=bound("Model", labels=1)
        ),
        "size of Prepare",
    ),
    "a variable that is no number": (
        lambda: training(get_model=bound("Model", labels=size()["labels"])),
        r'taken to be .*config\["get_model"\].*labels',
    ),
    "a near miss that the model reads": (
        lambda: doing("__import__('returnn.config').config.get_global_config().int('max_seq', 0)", max_seq=3),
        "made up",
    ),
    "names of every kind": (
        lambda: training("def top(a):\n global b\n b = [c for c in a if len(c)]\n return lambda: (a, b, top, config)"),
        "made up",
    ),
    "weights to come": (lambda: training(import_model_train_epoch1=Prepare().out_file), "initial parameters"),
    "forward": (lambda: forward(checkpoint=training().out_checkpoints[3]), "does not exist yet.*initial parameters"),
    "another task": (lambda: forward(task="nop"), "only loaded.*'nop'"),
}

FAILURES = {
    "missing module": (lambda: training("import returnn.util.debug"), "returnn.util.debug'\n.*compatibility.md"),
    "small rf embedding": (lambda: training(get_model=bound("RfModel", letters=11)), "11 is out of range for 11"),
    "import": (
        lambda: training(get_model=Import("checked_model.Modle")),
        r"^ImportError: .*Modle.*\n  returnn.config, line \d+.*\n    from checked_model import Modle",
    ),
    "name": (
        lambda: training(ANY_NAME, epoch_end=CodeWrapper("lambda **_: nowhere")),
        "^NameError.*\n.*\n    return nowhere",
    ),
    "name in a lambda for later": (
        lambda: training(ANY_NAME, newbob_learning_rate_decay=CodeWrapper("lambda rate: rate * math.sqrt(0.5)")),
        r"^The name 'math' is not defined.\n  returnn.config, line \d+\n    return rate",
    ),
    "shape": (
        lambda: training(get_model=bound("Model", expects=32)),
        r"^RuntimeError: mat1 .*\n(.*\n)*.*checked_model.py, line \d+, in forward\n    return self.out",
    ),
    "shape under a guess": (lambda: training(**with_vocabulary(size(), expects=32)), "^RuntimeError: mat1"),
    "axes": (lambda: framewise(transpose=False), "^RuntimeError: Expected target size"),
    "embedding": (
        lambda: training(get_model=bound("Model", letters=11)),
        "^LabelError: In embedding, the label 11 .* 11 classes",
    ),
    "too few classes": (lambda: training(get_model=bound("Model", labels=7)), "^LabelError: In ctc_loss, the label 7"),
    "axis under a guess": (lambda: under_a_guess("scores.size(5)"), "^IndexError: Dimension out of range"),
    "shape entry under a guess": (lambda: under_a_guess("scores.shape[5]"), "^IndexError: tuple index"),
    "int under a guess": (lambda: under_a_guess("len(scores.ndim)"), "^TypeError: .*'int' has no len"),
    "guess as blank": (lambda: off_by(0, bound("ctc_step", blank=size())), "blank 56 is out of range for 56"),
    "guess less one in ctc": (lambda: off_by(1, bound("ctc_step")), "ctc_loss, the label 55 .* 55 classes"),
    "guess less one in nll": (lambda: off_by(1, bound("framewise_step")), "nll_loss, the label 55 .* 55 classes"),
    "guess less one in an embedding": (
        lambda: training(
            extern_data={"data": LETTERS | {"dim": size()}, "phonemes": PHONEMES},
            get_model=bound("Model", letters=size() - 1),
        ),
        "embedding, the label 55 .* 55 classes",
    ),
    "guess less one in a sum": (lambda: under_a_guess("scores + torch.zeros(blank)"), r"a \(57\) .* b \(56\)"),
    "measure": (lambda: training(dev=hdf(), **NEWBOB), "'dev_loss_cct', but .*: dev_loss_ctc, train_loss_ctc"),
    "shape in a callback": (lambda: forward(forward_callback=bound("Transpose")), "^IndexError: too many indices"),
    "checkpoint beside a pending one": (
        lambda: forward(checkpoint=training().out_checkpoints[3], import_model_train_epoch1="/no.pt"),
        "/no.pt, which .*import_model_train_epoch1.* does not exist",
    ),
    "data key": (lambda: doing("extern_data['clases']", max_seqs=size()), "^KeyError: .*clases"),
    "typo": (
        lambda: training(gradient_clip_global_nrom=1.0),
        '^Nothing reads.*Did you mean "gradient_clip_global_norm"',
    ),
    "typo and its effect": (
        lambda: training(batch_size=None, batch_sise=9),
        '^Nothing reads.*\n.*"batch_size"] must be',
    ),
    "typo before a pending file": (
        lambda: forward(forward_callback=bound("Write", vocabulary=Prepare().out_file), max_seq=1),
        '^Nothing reads config."max_seq"',
    ),
    "unsupported": (lambda: training(packed_batch_size=9), '"packed_batch_size".*not supported'),
    "optimizer": (lambda: training(optimizer={"class": "adam", "beta": 1}), "beta"),
    "update after accumulation": (
        lambda: training(optimizer={"class": "sparseadam"}, accum_grad_multiple_step=4),
        "dense gradients",
    ),
    "schedule": (lambda: training(dynamic_learning_rate=CodeWrapper("lambda **_: 1 / 0")), "^ZeroDivisionError"),
    "evaluation": (lambda: doing("run.train_flag or nowhere", eval_datasets={"other": hdf()}), "^NameError"),
    "exit": (lambda: doing("raise SystemExit(0)"), "^SystemExit"),
    "cuda in a job for the cpu": (lambda: doing("scores.cuda()"), "CUDA|NVIDIA"),
    "dataset class": (lambda: training(dev=hdf() | {"class": "HdfDataset"}), "'HdfDataset' is not supported"),
    "dataset option": (lambda: training(train=hdf(partition_epochs=2)), "'partition_epochs' is not supported"),
    "one file for a list": (lambda: training(train=hdf() | {"files": Prepare().out_hdf}), "must be a list"),
    "sub-epoch option": (lambda: training(train=shards(option="seq_order")), "'seq_order' is not supported"),
    "sub-epoch call": (lambda: training(train=shards(wrong=1)), "^TypeError: .*'wrong'"),
    "output file": (lambda: forward(forward_callback=bound("Write", name="other")), "did not write out.txt.*other"),
    "output name": (lambda: forward(forward_callback=bound("Write", key="bets")), "^KeyError: .*bets"),
    "model_outputs": (lambda: forward(model_outputs={"more": {"dim": 3}}), "model_outputs"),
    "task": (lambda: forward(task="foward"), "but is 'foward'"),
}

DOUBTS = {
    "repository to be cloned": (
        lambda: training([ExternalImport(Prepare().out_file), Import("cloned.Model")]),
        "than loading the config, but the module may be in a folder",
    ),
    "code to be written": (
        lambda: training(CodeFromFile(Prepare().out_file), get_model=None),
        "left out: python_epilog",
    ),
    "vocabulary file": (
        lambda: forward(forward_callback=bound("Write", vocabulary=Prepare().out_file)),
        "than the forward_callback, but it needs a file",
    ),
    "a size that must equal the guess": (
        lambda: training(extern_data={"data": LETTERS | {"dim": size()}, "phonemes": PHONEMES}),
        "the guess may be to blame:\nLabelError",
    ),
    "a guess that is no probability": (
        lambda: training(optimizer={"class": "adam", "betas": (size(), 0.9)}),
        "the guess may be to blame",
    ),
    "a guess that is no list": (lambda: under_a_guess("len(blank)"), "guess may be to blame:\nTypeError"),
    "a guess that is too small": (lambda: off_by(0, bound("ctc_step", blank=500)), "guess may be to blame"),
    "a list that must fit the guess": (lambda: under_a_guess("[0, 1][blank]"), "guess may be to blame"),
    "a blank from another variable": (
        lambda: off_by(0, bound("ctc_step", blank=Prepare().out_blank)),
        "guess may be to blame:\nLabelError",
    ),
    "odd alignments": (lambda: framewise(kernel=7, stride=5), "lengths may not be related"),
    "assertion on labels": (lambda: training(train_step=bound("asserting_step")), "may hold for the real data"),
    "inf": (lambda: doing("loss.mul_(float('inf'))"), "inf or nan where real data does not"),
    "tags": (lambda: forward(forward_callback=bound("Write", references={"a": "b"})), "tags or texts"),
    "unknown labels": (lambda: forward(forward_callback=bound("Spell")), "outputs of a trained model"),
    "a guess for a file name": (
        lambda: training(startup_callback=CodeWrapper("lambda **_: open(name * 1000)"), name=size()),
        "guess may be",
    ),
    "all sequences": (lambda: forward(forward_callback=bound("Write", count=2620)), "whole dataset"),
    "gpu": (lambda: doing("scores.cuda()", job={"device": "gpu"}), "need the GPU"),
    "root to be cloned": (lambda: training(job={"returnn_root": Prepare().out_file}), "yet to make returnn_root"),
}


@pytest.mark.parametrize(
    ("verdict", "make", "text"),
    [
        pytest.param(verdict, *case, id=f"{verdict}: {name}")
        for verdict, cases in {"ok": PASSES, "failed": FAILURES, "inconclusive": DOUBTS}.items()
        for name, case in cases.items()
    ],
)
def test_before_any_input_exists(check, verdict, make, text):
    if torch.cuda.is_available() and re.search("GPU|CUDA", text):
        pytest.skip("the GPU cannot be hidden from a process that has seen it")
    found, said = check(make())
    assert found == verdict, said
    assert re.search(text, said), said


def test_real_data_gives_one_small_batch_and_is_not_copied(check, words, tmp_path):
    note = f"print(run.train_flag, *extern_data['seq_tag'].raw_tensor, file=open({str(tmp_path / 'seen')!r}, 'a'))"
    cache = {"cache_directory": str(tmp_path / "cache")}
    assert check(doing(note, train=words, dev=words, file_cache_opts=cache)) == ("ok", "")
    assert re.fullmatch(r"True( w0-\d+){3}\nFalse( w0-\d+){3}\n", (tmp_path / "seen").read_text())
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"train_step": bound("ctc_step", also="loss.mul_(float('inf'))")}, "gave inf or nan"),
        (
            {"train_step": bound("ctc_step", also="scores.register_hook(lambda grad: grad / 0)")},
            "inf or nan: the gradient",
        ),
        ({"train_step": bound("asserting_step")}, "^AssertionError"),
        ({"extern_data": {"data": LETTERS | {"dim": 13}}}, "number of classes of 'data' is 12"),
        ({"max_seq_length": 2}, "has no sequences"),
    ],
)
def test_real_data_leaves_no_doubt(check, words, settings, text):
    verdict, said = check(training(train=words, **settings))
    assert verdict == "failed"
    assert re.search(text, said), said


def test_a_step_for_mini_returnn_is_tried_on_real_data(check, words):
    assert check(for_mini_returnn(train=words, dev=words)) == ("ok", "")
    verdict, said = check(for_mini_returnn("labels", train=words))
    assert (verdict, said.splitlines()[0]) == ("failed", "KeyError: 'labels'")


def test_real_data_is_not_held_against_a_guess(check, words):
    verdict, said = check(training(train=words, **with_vocabulary(size())))
    assert verdict == "ok"
    assert "cannot be held against a guess" in said
    assert check(training(train=words, **with_vocabulary(size(), expects=32)))[0] == "failed"


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda words: {"dev": words | {"seq_orderng": "sorted"}}, "'seq_orderng' is not supported"),
        (lambda words: {"dev": words | {"class": "HdfDataset"}}, "'HdfDataset' is not supported"),
        (lambda words: {"dev": hdf("/no/dev.hdf")}, "/no/dev.hdf"),
        (lambda words: {"eval_datasets": {"more": hdf(partiton_epoch=3)}}, "'partiton_epoch' is not supported"),
        (lambda words: {"import_model_train_epoch1": "/no/model.pt"}, "/no/model.pt"),
        (lambda words: {"extern_data": {"phonemes": PHONEMES | {"dim": size()}, "nope": LETTERS}}, "no key 'nope'"),
        (
            lambda words: {"extern_data": {"phonemes": PHONEMES | {"dim": size()}, "data": LETTERS | {"dim": 10}}},
            "classes of 'data' is 12",
        ),
    ],
)
def test_a_guess_excuses_only_its_own_size(check, words, change, text):
    verdict, said = check(training(train=words, **with_vocabulary(size()) | change(words)))
    assert verdict == "failed", said
    assert text in said


def test_ctc_needs_the_classes_that_the_first_sequences_lack(check, tmp_path):
    with SimpleHDFWriter(tmp_path / "low.hdf", dim=12, ndim=1, extra_type={"phonemes": (8, 1, "int32")}) as writer:
        ones = np.ones((1, 9), np.int32)
        writer.insert_batch(ones, [9], ["only"], {"phonemes": ones[:, :2]})
    verdict, said = check(training(train=hdf(tk.Path("low.hdf")), get_model=bound("Model", labels=7)))
    assert verdict == "failed"
    assert """["phonemes"]'s label 7 is out of range for 7 classes""" in said


def test_a_checkpoint_must_fit(check, words, tmp_path):
    torch.save({"model": Model().state_dict()}, tmp_path / "best.pt")
    given = {"checkpoint": PtCheckpoint(tk.Path("best.pt")), "forward_data": words}
    assert check(forward(**given)) == ("ok", "")
    verdict, said = check(forward(**given, get_model=bound("Model", labels=9)))
    assert verdict == "failed"
    assert "best.pt does not fit the model" in said


def test_a_begun_training_is_left_alone(check, tmp_path):
    job = training(f"log = {str(tmp_path / 'log')!r}; learning_rate_file = log; open(model + '.note', 'w').close()")
    models = Path(job.out_model_dir)
    models.mkdir(parents=True)
    for name in ("epoch.001.pt", "epoch.001.opt.pt"):
        (models / name).write_text("damaged, which a run would set aside")
    verdict, said = check(job)
    assert verdict == "ok"
    assert "has begun" in said
    assert sorted(os.listdir(models)) == ["epoch.001.opt.pt", "epoch.001.pt"]
    assert not (tmp_path / "log").exists()


def test_a_python_that_is_not_there(check_apart):
    verdict, said = check_apart(training(job={"returnn_python_exe": "/no/python"}))
    assert (verdict, said.partition(":")[0]) == ("failed", "Cannot start /no/python")


def test_the_bundled_runtime_as_a_root_is_as_strict(check_apart):
    verdict, said = check_apart(training(packed_batch_size=9, job={"returnn_root": COMPAT_ROOT}))
    assert verdict == "failed"
    assert '"packed_batch_size"' in said


def test_returnn_trains_with_its_own_options_and_datasets(check_apart, real_returnn, tmp_path):
    note = f"print(run.train_flag, rf.__file__, file=open({str(tmp_path / 'seen')!r}, 'a'))"
    zipped = {"class": "OggZipDataset", "path": Prepare().out_file}
    job = doing(note, train=zipped, dev=zipped, torch_amp="bfloat16", job={"returnn_root": str(real_returnn)})
    verdict, said = check_apart(job)
    assert verdict == "ok", said
    assert "left out: torch_amp" in said
    frontend = real_returnn / "returnn/frontend/__init__.py"
    assert (tmp_path / "seen").read_text() == f"True {frontend}\nFalse {frontend}\n"


def test_returnn_reads_small_files_and_knows_its_scores(check_apart, real_returnn, words, tmp_path):
    note = f"print(run.train_flag, *extern_data['seq_tag'].raw_tensor, file=open({str(tmp_path / 'seen')!r}, 'a'))"
    with open(tmp_path / "large.hdf", "w") as file:
        file.truncate(10**9)
    others = {"large": hdf(tk.Path("large.hdf")), "later": hdf()}
    root = {"returnn_root": str(real_returnn)}
    verdict, said = check_apart(doing(note, train=words, eval_datasets=others, cache_size="1G", job=root, **NEWBOB))
    assert verdict == "failed", said
    assert "Choose from: large_loss_ctc, later_loss_ctc, train_loss_ctc." in said
    assert re.search("RAM cache was off.*\n.*large are above 100 MB.*\n.*later do not exist yet", said), said
    assert re.fullmatch(r"True( w0-\d+){3}\n(False( madeup\S+){3}\n){2}", (tmp_path / "seen").read_text())


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda words: {"optimizer": {"class": "adamw", "weight_decy": 1}}, "weight_decy"),
        (lambda words: {"dev": {"class": "MetaDataset", "datasets": {"a": hdf(ordering=1)}}}, "no option 'ordering'"),
        (lambda words: {"train": words, "extern_data": {"data": LETTERS | {"dim": 10}}}, "classes of 'data' is 12"),
    ],
)
def test_returnn_leaves_no_doubt(check_apart, real_returnn, words, change, text):
    verdict, said = check_apart(training(job={"returnn_root": str(real_returnn)}, **change(words)))
    assert verdict == "failed", said
    assert text in said


def test_returnn_finds_a_wrong_shape(check_apart, real_returnn):
    extern_data = TEXTS | {"raw": {"shape": (), "dtype": "string"}, "speaker": {"shape": (), "dim": 3, "sparse": True}}
    job = training(
        get_model=bound("Model", expects=32), extern_data=extern_data, job={"returnn_root": str(real_returnn)}
    )
    verdict, said = check_apart(job)
    assert verdict == "failed", said
    assert re.match(r"RuntimeError: mat1 .*\n.*checked_model.py", said), said


def test_returnn_finds_a_typo_and_a_missing_output(check_apart, real_returnn):
    callback, root = bound("Write", name="other"), {"returnn_root": str(real_returnn)}
    pending = training().out_checkpoints[3]
    verdict, said = check_apart(forward(checkpoint=pending, forward_callback=callback, torch_ampp=1, job=root))
    assert verdict == "failed"
    assert re.match('Nothing reads config."torch_ampp".*\n.*did not write out.txt.*other', said), said


def test_returnn_finds_a_config_that_its_loader_process_cannot_get(check_apart, real_returnn):
    job = training(epilog="import threading; lock = threading.Lock()", job={"returnn_root": str(real_returnn)})
    verdict, said = check_apart(job)
    assert verdict == "failed" and "cannot hand this config to its loader process" in said, said
