"""A tree of links in which Python finds each checkout under RETURNN's name for it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from returnn_runtime.errors import ConfigError


def link_module(links: Path, repo: str, checkout: Path, path: str) -> str:
    """Returns the module's name, such as `returnn_import.github_com.owner.project.v2021..._2243f105ba0b.models`."""
    steps = Path(path.removesuffix(".py")).parts
    if not (checkout.joinpath(*steps).is_dir() or Path(f"{checkout.joinpath(*steps)}.py").is_file()):
        raise ConfigError(f"import_ finds no module or package {path!r} in {checkout}.")
    version = "v" + checkout.name.rpartition("@v")[2] if "@v" in checkout.name else "dev"
    names = ["returnn_import", *map(_identifier, [*Path(repo).parts, version])]
    # Folders above the outermost package may have any name, so they are mirrored under one that Python takes.
    source, rest = checkout, list(steps)
    while rest and not _is_package(source):
        source /= rest.pop(0)
        names.append(_identifier(source.name))
    place = links.joinpath(*names)
    if _is_package(source):
        _link(place, source)
    elif not source.is_dir():
        _link(place.with_suffix(".py"), Path(f"{source}.py"))
    else:
        for child in source.iterdir():
            if child.suffix == ".py" or _is_package(child):
                _link(place / child.name, child)
    return ".".join([*names, *rest])


def _identifier(name: str) -> str:
    return re.sub(r"[.-]", "_", name)


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _link(link: Path, target: Path) -> None:
    """Relative, so that the whole store may move."""
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(os.path.relpath(target, link.parent))
