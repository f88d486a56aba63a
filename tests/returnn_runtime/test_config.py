"""Loading configs, and reading typed options from them."""

import pickle
from dataclasses import dataclass

import pytest

from returnn_runtime.config import Config, as_global_config, get_global_config, read_options
from returnn_runtime.config.keys import refuse_unsupported
from returnn_runtime.engine.tasks import config_warnings
from returnn_runtime.errors import ConfigError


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
        {"torch_amp": "bfloat16"},
        {"torch_distributed": {}},
        {"window": 3},
        {"backend": "tensorflow"},
        {"grad_clip": 1},
    ],
)
def test_unsupported_options_are_refused_by_name(setting):
    with pytest.raises(ConfigError, match=rf'config\["{next(iter(setting))}"\].*not supported'):
        refuse_unsupported(Config(setting))


def test_only_options_that_are_switched_on_are_refused():
    with pytest.raises(ConfigError) as refusal:
        refuse_unsupported(Config({"chunking": "0", "window": 1, "preload_from_files": {}, "use_horovod": True}))
    assert str(refusal.value).count("not supported") == 1


def test_near_misses_are_warned_of_unless_something_reads_them(load):
    config = load(
        "learnign_rate = 1\nmax_seq = 2\ndef train_stepp(): pass\nnum_epoch = 3\nnum_epochs = num_epoch\n"
        "batch_sizes = 4\ndef f(): return config.int('batch_sizes', 0)\nmy_own_key = 5\nlearning_rates = []"
    )
    suggestions = [warning.split('"')[1::2] for warning in config_warnings(config)]
    assert suggestions == [["learnign_rate", "learning_rate"], ["max_seq", "max_seqs"], ["train_stepp", "train_step"]]
