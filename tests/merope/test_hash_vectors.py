"""Hashes recorded from real Sisyphus."""

import importlib
import json
from pathlib import Path

import hash_subjects
import pytest

from sisyphus.hash import short_hash, sis_hash_helper

RECORDED = json.loads(Path(hash_subjects.__file__).with_name("sisyphus_hashes.json").read_text())


@pytest.mark.parametrize("vector", RECORDED["vectors"], ids=lambda vector: vector["expr"])
def test_hash_is_sisyphus_hash(vector):
    modules = {name: importlib.import_module(module) for name, module in RECORDED["imports"].items()}
    value = eval(vector["expr"], vars(hash_subjects) | modules)
    if vector.get("raises"):
        with pytest.raises((AssertionError, TypeError)):
            short_hash(value)
        return
    if "encoded" in vector:
        assert sis_hash_helper(value).decode() == vector["encoded"]
    if "job_id" in vector:
        assert value.job_id() == vector["job_id"]
    assert short_hash(value) == vector["short_hash"]
