"""`merope init`"""

from setups import Setup


def test_new_setup_runs_as_it_is(tmp_path):
    assert "cd 'my setup' && merope run" in Setup(tmp_path).merope("init", "my setup")
    setup = Setup(tmp_path / "my setup")
    setup.merope("run")
    assert setup.read("output/greeting.txt") == "Hello, world!\n"


def test_nothing_is_overwritten_and_nothing_half_written(tmp_path):
    setup = Setup(tmp_path)
    setup.write("config/__init__.py", "mine")
    assert "config/__init__.py exists already" in setup.merope("init", ".", "--example", "g2p", status=1)
    assert setup.read("config/__init__.py") == "mine"
    assert not (setup / "settings.py").exists()


def test_unknown_example_lists_the_known_ones(tmp_path):
    assert "Choose from: digits, g2p" in Setup(tmp_path).merope("init", "x", "--example", "../g2p", status=1)
