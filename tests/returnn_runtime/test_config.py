"""Loading configs, and reading typed options from them."""

import json
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from returnn_runtime.cli import parse_arguments
from returnn_runtime.config import Config, as_global_config, get_global_config, read_options
from returnn_runtime.config.keys import refuse_unsupported
from returnn_runtime.config.notations import read_json
from returnn_runtime.engine.tasks import config_warnings
from returnn_runtime.errors import ConfigError
from returnn_runtime.workers.shipping import config_from, seal


@pytest.fixture
def load(tmp_path):
    def loaded(text, encoding="utf-8", **overrides):
        (tmp_path / "c.config").write_text(text, encoding=encoding)
        config = Config()
        config.load([tmp_path / "c.config"], overrides)
        return config

    return loaded


def test_overrides_are_seen_by_the_file_and_beat_it(load):
    text = "doubled = 2 * config.int('n', 0)\nname = 'x'\nrate = 1.0\nflag = True"
    config = load(text, n="4", name="007", rate="1 / 4", flag="false", new="some text")
    values = [config.typed_value(key) for key in ("doubled", "name", "rate", "flag", "new")]
    assert values == [8, "007", 0.25, False, "some text"]


def test_a_config_saved_on_windows_loads_and_its_classes_pickle(load):
    text = "#!rnn.py\r\nimport dataclasses\r\n@dataclasses.dataclass\r\nclass P:\r\n  x: 'str'\r\np = P('é')\r\n"
    assert pickle.loads(pickle.dumps(load(text, "utf-8-sig").typed_value("p"))).x == "é"


def test_a_syntax_error_names_file_and_line(load):
    with pytest.raises(ConfigError, match=r"c\.config.*line 2"):
        load("a = 1\nb = = 2")


def test_the_global_config_exists_only_inside_its_block():
    with as_global_config(Config({"a": 1})):
        assert get_global_config().int("a", 0) == 1
    with pytest.raises(ConfigError):
        get_global_config()


@dataclass(kw_only=True)
class Options:
    needed: int
    rate: float = 1.0
    names: list[str] | None = None


def test_options_are_converted_only_without_loss():
    assert read_options(Options, {"needed": 2.0, "rate": None, "names": ("a",), "x": 1}) == Options(
        needed=2, names=["a"]
    )
    for values, message in [
        ({}, "is not set"),
        ({"needed": 2.5}, "is 2.5, but must be a whole"),
        ({"needed": True}, "is True"),
    ]:
        with pytest.raises(ConfigError, match=rf'config\["needed"\] {message}'):
            read_options(Options, values)
    with pytest.raises(ConfigError, match=r'opts\["rat"\] is not an option.*rate'):
        read_options(Options, {"needed": 1, "rat": 1}, "opts")


@pytest.mark.parametrize(
    "setting",
    [
        {"torch_cuda_graph": {}},
        {"use_horovod": True},
        {"window": 3},
        {"backend": "tensorflow"},
        {"grad_clip": 1},
    ],
)
def test_unsupported_options_are_refused_by_name(setting):
    with pytest.raises(ConfigError, match=rf'config\["{next(iter(setting))}"\].*not supported'):
        refuse_unsupported(setting)


def test_only_options_that_are_switched_on_are_refused():
    with pytest.raises(ConfigError) as refusal:
        refuse_unsupported({"chunking": "0", "window": 1, "packed_tensors": {}, "use_horovod": True})
    assert str(refusal.value).count("not supported") == 1


def test_near_misses_are_warned_of_unless_something_reads_them(load):
    config = load(
        "learnign_rate = 1\nmax_seq = 2\ndef train_stepp(): pass\nnum_epoch = 3\nnum_epochs = num_epoch\n"
        "batch_sizes = 4\ndef f(): return config.int('batch_sizes', 0)\nmy_own_key = 5\nlearning_rates = []"
    )
    suggestions = [warning.split('"')[1::2] for warning in config_warnings(config)]
    assert suggestions == [["learnign_rate", "learning_rate"], ["max_seq", "max_seqs"], ["train_stepp", "train_step"]]


def test_an_override_means_what_the_configs_own_value_suggests(load):
    text = "chunking = (4, 2)\nload = size = name = None\nmodel = 'x'\nlog = ['a']\nepochs = 3"
    config = load(
        text, chunking="50:25", load="model/epoch", size="2 * 3", name="model", log="b.log,c", epochs="2*epochs"
    )
    values = [config.typed_value(key) for key in ("chunking", "load", "size", "name", "log", "epochs")]
    assert values == ["50:25", "model/epoch", 6, "model", ["b.log", "c"], 6]
    with pytest.raises(ConfigError, match=r"\+\+epochs: .* int, not three"):
        load(text, epochs="three")


def test_text_without_a_type_stays_text_until_it_is_read(load):
    config = load("", version="1.10", flag="off", share="2.5")
    for seen in (config, config_from(seal(config))):
        assert (seen.value("version", None), seen.float("version", 0), seen.is_true("flag")) == ("1.10", 1.1, False)
    with pytest.raises(ConfigError, match=r'config\["share"\] is 2.5'):
        config.int("share", 0)
    config.set("version", 2)
    assert config.value("version", None) == "2"


@pytest.mark.parametrize(
    "text",
    [
        '// a note\r\n{"needed": 3, /* "rate": 9, */ "rate": 1e-3,\r\n"names": ["a//b", "é"]}',
        "# a note\r\n\r\nneeded 2\r\nneeded\t3  # again\r\n  rate 1e-3\r\nnames a//b,é",
    ],
)
def test_json_and_text_give_typed_options(load, text):
    assert read_options(Options, load(text, "utf-8-sig").typed_dict) == Options(
        needed=3, rate=1e-3, names=["a//b", "é"]
    )


@pytest.mark.parametrize("text", ["import os\nx = 1", "x : int = 1", "x: int = 1", "x , y = 1, 2", '"""A b."""\nx = 1'])
def test_python_needs_no_first_line_to_say_so(load, text):
    assert load(text).typed_value("x") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('/* a\nb */ {"a": 1,\n}', r"c\.config begins like JSON.*line 3"),
        ("a 1\n\nb", r"c\.config, line 3: expected `key value`"),
        ("a 1\nb = 2", "line 2.*#!rnn.py"),
        ("include absent", "Cannot read the config absent"),
        ("include c.config", "includes itself"),
    ],
)
def test_malformed_json_and_text_are_refused_with_their_place(load, text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match=message):
        load(text)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.dictionaries(st.text('a/*"\\\n'), st.text('a/*"\\\n#')))
def test_comments_are_not_looked_for_in_strings(values):
    assert read_json("c", f'/* " */ {json.dumps(values, indent=1)} // "') == values


def test_files_and_overrides_are_read_as_returnn_reads_them(real_returnn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "base.config": "#!rnn.py\nseen = config.int('early', 0)\nrate = 1.0\nname = 'x'\npair = (1, 2)\nnothing = None",
        "more.json": '{"size": 3, // why\n "words": ["a", "b"], "url": "x://y", "on": true}',
        "last.txt": "size 2*4 # typed by now\nname 007\nrates 0.10,0.2\nloud Yes\ninclude part.txt\ntitle two words",
        "part.txt": "count 010\nversion 1.10",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    arguments = [*list(files)[:3], "++early", "4", "++rate", "1/4", "++pair", "5:6", "++nothing", "2*3", "++low", "+-2"]
    keys = "seen early rate name pair nothing size words url on rates loud count version title low absent"
    questions = [(method, key) for key in keys.split() for method in ("value", "list")]
    questions += [("int", "count"), ("int", "low"), ("float", "version"), ("bool", "loud"), ("is_true", "loud")]
    script = (
        "import sys, returnn.__main__ as rnn\nrnn.init_config(command_line_options=sys.argv[1:])\n"
        f"print([getattr(rnn.config, method)(key, None) for method, key in {questions}])"
    )
    environment = {**os.environ, "PYTHONPATH": str(real_returnn)}
    theirs = subprocess.check_output([sys.executable, "-c", script, *arguments], env=environment, text=True, timeout=60)
    config = Config()
    config.load(*parse_arguments(arguments))
    assert repr([getattr(config, method)(key, None) for method, key in questions]) == theirs.splitlines()[-1]
