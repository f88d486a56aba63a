"""The number formats of a run: `torch_amp`, `grad_scaler` and `default_float_dtype`."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.amp import GradScaler

from returnn_runtime import frontend as rf
from returnn_runtime.config import require
from returnn_runtime.errors import ConfigError
from returnn_runtime.tensor import TensorDict

_AS_IS = nullcontext()


@dataclass(frozen=True, kw_only=True)
class PrecisionOptions:
    torch_amp: Any = None
    grad_scaler: bool | dict[str, Any] | None = True
    """True stands for the default: a scaler wherever there is AMP."""
    default_float_dtype: Any = None

    def __post_init__(self) -> None:
        is_known = not isinstance(self.torch_amp, Mapping) or self.torch_amp.keys() <= {"dtype", "grad_scaler"}
        require(is_known, "torch_amp", 'a dtype, or a dict of "dtype" and "grad_scaler"')
        is_half = self.amp_dtype in (None, torch.float16, torch.bfloat16, torch.float32)
        require(is_half, "torch_amp", '"bfloat16" or "float16"')
        self.float_dtype  # noqa: B018  # checks the option

    @property
    def has_amp(self) -> bool:
        return self.torch_amp not in (None, False)

    @property
    def amp_dtype(self) -> torch.dtype | None:
        named = self.torch_amp.get("dtype") if isinstance(self.torch_amp, Mapping) else self.torch_amp or None
        return _float_dtype(named, "torch_amp")

    @property
    def float_dtype(self) -> torch.dtype | None:
        return _float_dtype(self.default_float_dtype, "default_float_dtype")

    @property
    def scaler_arguments(self) -> dict[str, Any] | None:
        chosen = self.grad_scaler
        if isinstance(self.torch_amp, Mapping):
            chosen = self.torch_amp.get("grad_scaler", chosen)
        return chosen if isinstance(chosen, dict) else {} if chosen and self.has_amp else None


class Precision:
    def __init__(self, options: PrecisionOptions, device: torch.device) -> None:
        self._options, self._device = options, device
        self._amp_dtype, self._float_dtype = options.amp_dtype, options.float_dtype
        self._has_amp = options.has_amp and self._amp_dtype != torch.float32
        self._is_plain = not self._has_amp and self._float_dtype is None and device.type == "cpu"

    def computing(self) -> AbstractContextManager[None]:
        """For a user's step."""
        return _AS_IS if self._is_plain else self._switched(is_on=True)

    def updating(self) -> AbstractContextManager[None]:
        """For a backward pass or an update within such a step."""
        return _AS_IS if self._is_plain else self._switched(is_on=False)

    def cast(self, inputs: TensorDict) -> TensorDict:
        for key, tensor in inputs.data.items() if self._float_dtype else ():
            if torch.is_tensor(raw := tensor.raw_tensor) and raw.is_floating_point():
                inputs.data[key] = tensor.holding(raw.to(self._float_dtype))
        return inputs

    def scaler(self) -> GradScaler | None:
        """As in RETURNN, there is none on the CPU, unless its `device` asks for that."""
        if (arguments := self._options.scaler_arguments) is None:
            return None
        is_for_this_device = str(arguments.get("device", "cuda")).partition(":")[0] == self._device.type
        try:
            scaler = GradScaler(**arguments if is_for_this_device else arguments | {"enabled": False})
        except (TypeError, ValueError, AssertionError) as error:
            raise ConfigError(f'config["grad_scaler"]: {error}') from None
        return scaler if scaler.is_enabled() else None

    @contextmanager
    def _switched(self, *, is_on: bool) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(rf.set_default_device_ctx(str(self._device)))
            if self._has_amp:
                stack.enter_context(torch.autocast(self._device.type, self._amp_dtype, enabled=is_on))
                stack.callback(torch.clear_autocast_cache)  # its copies of the parameters would outlive an update
            if self._float_dtype:
                stack.enter_context(rf.set_default_float_dtype_ctx(str(self._float_dtype).removeprefix("torch.")))
                stack.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(self._float_dtype if is_on else torch.float32)
            yield


def _float_dtype(name: Any, key: str) -> torch.dtype | None:
    dtype: Any = getattr(torch, name, name) if isinstance(name, str) else name
    is_float = isinstance(dtype, torch.dtype) and dtype.is_floating_point
    require(dtype is None or is_float, key, f'a float dtype such as "bfloat16", but is {name!r}')
    return dtype if isinstance(dtype, torch.dtype) else None
