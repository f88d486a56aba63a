"""`torch_compile`: a model's modules, compiled in place, so that parameter names and checkpoints stay as they are."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from returnn_runtime.errors import ConfigError
from returnn_runtime.log import logger
from returnn_runtime.modules.bridge import RFModuleAsPTModule


def compile_model(model: torch.nn.Module, option: bool | Mapping[str, Any]) -> None:
    """The model and its outermost parts, as many steps call only these. A dict has the arguments of `torch.compile`."""
    if option is False:
        return
    if isinstance(model, RFModuleAsPTModule):
        logger.warning("torch_compile leaves rf modules as they are. It compiles only the torch modules among them.")
    try:
        for module in [*[model] * _is_callable(model), *_outermost_parts(model)]:
            module.compile(**{} if option is True else option)
    except (TypeError, RuntimeError) as error:
        raise ConfigError(f'config["torch_compile"]: {error}') from None


def _outermost_parts(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    for child in module.children():
        yield from [child] if _is_callable(child) else _outermost_parts(child)


def _is_callable(module: torch.nn.Module) -> bool:
    return type(module).forward not in (torch.nn.Module.forward, RFModuleAsPTModule.forward)
