"""Either manager continues what the other began."""

import pytest

CHAIN = 'job = Write("a")\nfor text in {!r}:\n    job = Write(text, job.out)\ntk.register_output("out", job.out)'


@pytest.mark.parametrize("first", ["merope", "sisyphus"])
def test_one_manager_continues_the_other(setup, sisyphus_checkout, first):
    (setup / "settings.py").unlink()
    managers = [lambda: setup.merope("run"), lambda: setup.sis(sisyphus_checkout)]
    for run, texts in zip(managers if first == "merope" else managers[::-1], ["b", "bc"], strict=True):
        setup.config(CHAIN.format(texts))
        run()
    assert setup.read("runs").split() == ["a", "b", "c"]
    assert setup.read("output/out") == "abc"
