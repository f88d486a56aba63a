"""Prints the hash of each class, function and method that a recipe can take from `sisyphus` and give to a job."""

import importlib
import inspect
import json

from sisyphus.hash import sis_hash_helper

hashes = {}
for module in ("toolkit", "job", "job_path", "task", "delayed_ops", "hash", "tools"):
    for name, value in inspect.getmembers(importlib.import_module(f"sisyphus.{module}")):
        methods = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
        for key, code in [(name, value), *((f"{name}.{method}", code) for method, code in methods)]:
            if "._" not in f".{key}" and (inspect.isclass(code) or inspect.isfunction(code)):
                hashes[f"{module}.{key}"] = sis_hash_helper(code).decode()
print(json.dumps(hashes))
