"""The warning that code has changed behind a finished job."""

import json

import pytest

MODEL = """
from layers import block
from sample_jobs import Write

SIZE = 3

def unused():
    return 1

class Model:
    def forward(self):
        return block(SIZE)  # as deep as it gets

class Train(Write):
    def __init__(self, model):
        super().__init__("trained")
"""
LAYERS = "def block(size):\n    return size * 2\n"


@pytest.fixture
def trained(setup):
    setup.write("recipe/model.py", MODEL)
    setup.write("recipe/layers.py", LAYERS)
    setup.config('from model import *\ntk.register_output("x", Train(Model).add_alias("train").out)')
    setup.merope("run")
    return setup


def drifted(setup):
    return {each["code"]: each["jobs"] for each in json.loads(setup.merope("status", "--json"))["drift"]}


def test_the_function_is_named_and_layout_does_not_count(trained):
    for old, new, code in [
        ("block(SIZE)", "block(SIZE + 1)", "model:Model.forward"),
        ("SIZE = 3", "SIZE = 4", "model:SIZE"),
        ('"trained"', '"other"', "model:Train.__init__"),
        ("size * 2", "size * 3", "layers:block"),
        ("return 1", "return 2", None),
        ("block(SIZE)  # as deep as it gets", "block(\n  SIZE\n)\n", None),
    ]:
        trained.write("recipe/model.py", MODEL.replace(old, new))
        trained.write("recipe/layers.py", LAYERS.replace(old, new))
        assert drifted(trained) == ({code: ["train"]} if code else {})


def test_a_run_warns_and_reruns_nothing_until_the_change_is_accepted(trained):
    trained.write("recipe/layers.py", LAYERS.replace("2", "3"))
    assert f"block in {trained / 'recipe/layers.py'}, behind train" in trained.merope("run")
    assert trained.runs() == ["trained"]
    assert "Accepted the change of layers:block" in trained.merope("accept")
    assert "block" not in trained.merope("run")
    trained.write("recipe/layers.py", LAYERS.replace("2", "4"))
    assert drifted(trained) == {"layers:block": ["train"]}
    trained.merope("retry", "--fresh", "train")
    trained.merope("run")
    assert drifted(trained) == {}


def test_an_accepted_renaming_stays_accepted_when_the_file_is_edited_elsewhere(trained):
    trained.write("recipe/model.py", renamed := MODEL.replace("SIZE", "WIDTH"))
    assert "model:SIZE" in trained.merope("accept")
    trained.write("recipe/model.py", renamed.replace("return 1", "return 2"))
    assert drifted(trained) == {}
