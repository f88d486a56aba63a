"""Serializer objects that refer to code in other modules."""

from __future__ import annotations

import keyword
from collections.abc import Callable
from typing import Any

from serialization.base import SerializerObject
from serialization.errors import KeyPath, refusal
from serialization.portable.forms import Hashed, Searchable
from serialization.portable.locating import locate
from serialization.script import Script
from sisyphus import tk
from sisyphus.hash import sis_hash_helper


class Import(SerializerObject):
    """A function or class, given as itself or by its dotted name, which spares the graph from importing it.

    As a config value it stands for the object. In a prolog or epilog it binds ``import_as``, or else the object's name.
    The hash covers the dotted name, less the prefix ``unhashed_package_root``, and ``import_as``.
    """

    def __init__(
        self,
        code_object_path: str | Callable[..., Any],
        *,
        unhashed_package_root: str | None = None,
        import_as: str | None = None,
        use_for_hash: bool = True,
        ignore_import_as_for_hash: bool = False,
    ) -> None:
        super().__init__()
        where = KeyPath(type(self).__name__)
        path = _dotted_name(code_object_path, where)
        if not path.startswith(unhashed_package_root or ""):
            raise refusal(where, f"unhashed_package_root {unhashed_package_root!r} is not a prefix of {path!r}.")
        if import_as and not _is_identifier(import_as):
            raise refusal(where, f"import_as={import_as!r} is not a Python name.")
        self.module, _, self.object_name = path.rpartition(".")
        self.package = self.module.rpartition(".")[0]
        self.code_object = path.removeprefix(unhashed_package_root or "")
        self.import_as = import_as
        self.use_for_hash = use_for_hash
        self.ignore_import_as_for_hash = ignore_import_as_for_hash

    def emit(self, script: Script, where: KeyPath) -> None:
        script.add_import(self, where)

    def _sis_hash(self) -> bytes:
        if not self.import_as or self.ignore_import_as_for_hash:
            return sis_hash_helper(self.code_object)
        return sis_hash_helper({"code_object": self.code_object, "import_as": self.import_as})

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.module}.{self.object_name}>"


class PartialImport(Import, Searchable):
    """An import with keyword arguments bound to it. Where both dicts name an argument, the hashed one wins."""

    def __init__(
        self,
        code_object_path: str | Callable[..., Any],
        *,
        unhashed_package_root: str | None = None,
        hashed_arguments: dict[str, Any] | None = None,
        unhashed_arguments: dict[str, Any] | None = None,
        import_as: str | None = None,
        use_for_hash: bool = True,
        ignore_import_as_for_hash: bool = False,
    ) -> None:
        super().__init__(
            code_object_path,
            unhashed_package_root=unhashed_package_root,
            import_as=import_as,
            use_for_hash=use_for_hash,
            ignore_import_as_for_hash=ignore_import_as_for_hash,
        )
        self.hashed_arguments = {} if hashed_arguments is None else hashed_arguments
        self.unhashed_arguments = {} if unhashed_arguments is None else unhashed_arguments

    def _sis_hash(self) -> bytes:
        arguments = Hashed(self.hashed_arguments, KeyPath(repr(self)).attribute("hashed_arguments"))
        return sis_hash_helper({"import": super()._sis_hash(), "hashed_arguments": arguments})


class CallImport(PartialImport):
    """The result of calling an import with keyword arguments. It hashes like the same ``PartialImport``."""


class ExternalImport(SerializerObject):
    """Puts a folder, such as a cloned repository, first on ``sys.path`` for the whole config."""

    def __init__(self, import_path: tk.Path) -> None:
        super().__init__()
        self.import_path = import_path

    def emit(self, script: Script, where: KeyPath) -> None:
        script.search_first(self.import_path, where.attribute("import_path"))

    def _sis_hash(self) -> bytes:
        return sis_hash_helper(self.import_path)


def _dotted_name(code_object: object, where: KeyPath) -> str:
    if isinstance(code_object, str):
        if "." not in code_object or not all(map(_is_identifier, code_object.split("."))):
            raise refusal(where, f'{code_object!r} is not a dotted name such as "package.module.Model".')
        return code_object
    if not hasattr(code_object, "__qualname__"):
        raise refusal(where, f"expected a function, a class or a dotted name, not a {type(code_object).__name__}.")
    module, name = locate(code_object, where)
    if "." in name:
        raise refusal(where, f"{name} is not defined at the top level of {module}.")
    return f"{module}.{name}"


def _is_identifier(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)
