"""An i6_models configuration as a ``Call`` and its imports, for recipes that put it in a prolog or epilog.

A configuration can also simply be a value of the config.
"""

from __future__ import annotations

import dataclasses
import enum
import inspect
import pathlib
from typing import Any

from serialization.code import Call
from serialization.errors import KeyPath, lineage, refusal
from serialization.handlers.numeric import shown_arguments
from serialization.portable.locating import locate
from serialization.references import Import
from sisyphus.delayed_ops import DelayedBase, DelayedFormat

__all__ = ["build_config_constructor_serializers", "build_i6_models_config_constructor_serializers"]

_INSTEAD = "Make cfg a value of the config."


def build_i6_models_config_constructor_serializers(
    cfg: Any, variable_name: str | None = None, unhashed_package_root: str | None = None
) -> tuple[Call, list[Import]]:
    """The call that constructs ``cfg`` again and binds it to ``variable_name``, and the imports that it needs."""
    imports = _Imports(unhashed_package_root)
    return _call(cfg, imports, KeyPath("cfg"), variable_name), imports.needed


build_config_constructor_serializers = build_i6_models_config_constructor_serializers


@dataclasses.dataclass
class _Imports:
    """The list is hashed, so it is i6_core's: an entry for each use, and no root inside a nested configuration."""

    root: str | None
    needed: list[Import] = dataclasses.field(default_factory=list)
    homes: dict[str, str] = dataclasses.field(default_factory=dict)

    def nested(self) -> _Imports:
        return dataclasses.replace(self, root=None)

    def name_of(self, definition: Any, where: KeyPath) -> str:
        module, name = locate(definition, where)
        if module == "builtins":
            return name
        if self.homes.setdefault(name, module) != module:
            raise refusal(where, f"{module} and {self.homes[name]} both have a {name}. {_INSTEAD}")
        root = self.root if self.root and module.startswith(self.root) else None
        self.needed.append(Import(f"{module}.{name}", unhashed_package_root=root))
        return name


def _call(cfg: Any, imports: _Imports, where: KeyPath, variable_name: str | None = None) -> Call:
    name = imports.name_of(type(cfg), where)
    fields = [field.name for field in dataclasses.fields(cfg) if field.init]
    arguments = [(field, _source(getattr(cfg, field), imports, where.attribute(field))) for field in fields]
    return Call(name, arguments, return_assign_variables=variable_name)


def _factory(factory: Any, imports: _Imports, where: KeyPath) -> Call:
    cfg = _source(factory.cfg, imports, where.attribute("cfg"))
    module_class = imports.name_of(factory.module_class, where.attribute("module_class"))
    return Call(imports.name_of(type(factory), where), [("module_class", module_class), ("cfg", cfg)])


def _source(value: Any, imports: _Imports, where: KeyPath) -> str | DelayedBase:
    """Hashes depend on this text. It is i6_core's wherever that can be loaded."""
    if isinstance(value, DelayedBase):
        return DelayedFormat("{!r}", value) if hasattr(value, "__fspath__") else value
    if inspect.isclass(value) or inspect.isroutine(value):
        return imports.name_of(value, where)
    if type(value).__name__ == "ModuleFactoryV1":
        return _factory(value, imports, where)
    if dataclasses.is_dataclass(value):
        return _call(value, imports.nested(), where)
    if isinstance(value, enum.Enum):
        return f"{imports.name_of(type(value), where)}.{value.name}"
    if "torch.nn.modules.module.Module" in lineage(type(value)):
        imports.name_of(type(value), where)
        if type(value).__module__.startswith("torch.") and not shown_arguments(value, where):
            raise refusal(where, f"{value!r:.100} does not build this module again. {_INSTEAD}")
        return str(value)
    if type(value) in (list, tuple, dict):
        return _container(value, imports, where)
    if isinstance(value, str | pathlib.PurePath):
        return repr(str(value))
    if isinstance(value, int | float | None):
        return f'float("{value}")' if str(value).lstrip("-") in ("inf", "nan") else str(value)
    raise refusal(where, f"a {type(value).__name__} has no text that builds it. {_INSTEAD}")


def _container(value: Any, imports: _Imports, where: KeyPath) -> str | DelayedBase:
    if isinstance(value, dict):
        parts = [_source(part, imports, where.item(key)) for key, item in value.items() for part in (key, item)]
        template = "{{" + ", ".join(["{}: {}"] * len(value)) + "}}"
    else:
        parts = [_source(item, imports, where.item(index)) for index, item in enumerate(value)]
        fields = ", ".join(["{}"] * len(value))
        template = f"[{fields}]" if isinstance(value, list) else f"({fields}{',' * (len(value) == 1)})"
    return template.format(*parts) if all(isinstance(part, str) for part in parts) else DelayedFormat(template, *parts)
