"""From a config and a checkpoint to the file."""

import tempfile
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch.jit._trace import TracerWarning

from returnn_runtime.batching.extern_data import ExternData
from returnn_runtime.config import Config, read_options, require
from returnn_runtime.engine.model import Origin, load_model, select_device
from returnn_runtime.engine.model_options import ModelOptions
from returnn_runtime.errors import ConfigError
from returnn_runtime.log import logger
from returnn_runtime.mini.context import init_load_run_ctx
from returnn_runtime.onnx_export.graph import Graph
from returnn_runtime.onnx_export.trial import try_out


@dataclass(frozen=True, kw_only=True)
class _Options:
    model: ModelOptions
    forward_step: Callable[..., Any] | None = None
    extern_data: dict[str, Any] | None = None
    model_outputs: Any = None
    export: Callable[..., Any] | None = None
    onnx_export_check: bool = True


def export(
    config: Config, checkpoint: Path, file: Path, input_names: Sequence[str] = (), output_names: Sequence[str] = ()
) -> None:
    """The names give an order. Nothing is written unless all goes well."""
    options = read_options(_Options, config.typed_dict)
    if not find_spec("onnx"):
        raise ConfigError('Exporting needs the package onnx: pip install "merope[onnx]".')
    with tempfile.TemporaryDirectory(dir=file.parent) as folder, torch.no_grad():
        partial_file, origin = Path(folder, file.name), Origin(checkpoint, None)
        if options.export and not options.forward_step:
            _as_mini_returnn(options.export, options.model, origin, partial_file)
        else:
            _trace(options, origin, partial_file, input_names, output_names)
        require(partial_file.exists(), "export", "a function that writes the file `f`")
        for written in sorted(Path(folder).iterdir(), key=partial_file.__eq__):  # large weights come in other files
            written.replace(file.with_name(written.name))
    logger.info("Saved %s", file)


def _trace(options: _Options, origin: Origin, file: Path, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    require(options.forward_step and options.extern_data, "forward_step", "set, and extern_data too")
    assert options.forward_step and options.extern_data
    device = select_device(options.model.device)
    templates = ExternData(options.extern_data, device, for_inference=True).templates
    graph = Graph(
        load_model(options.model, origin, device), options.forward_step, templates, options.model_outputs
    ).eval()
    raws = graph.made_up(0, device)
    graph.input_names = _ordered(raws, inputs, "input")
    graph.output_names = _ordered(graph.raw_outputs(raws), outputs, "output")
    require(graph.output_names, "forward_step", "a function that calls mark_as_output")
    if shared := set(graph.input_names) & set(graph.output_names):
        raise ConfigError(f"In ONNX an input and an output cannot both be called {min(shared)!r}. Rename the output.")
    logger.info("Inputs: %s. Outputs: %s.", ", ".join(graph.input_names), ", ".join(graph.output_names))
    names = {"input_names": graph.input_names, "output_names": graph.output_names}
    axes = {name: graph.dynamic_axes[name] for name in (*graph.input_names, *graph.output_names)}
    # Copies, as what a Dim has cached for these very tensors would enter the trace as constants.
    arguments = tuple(raws[name].clone() for name in graph.input_names)
    with warnings.catch_warnings():
        # Checks of shapes set these off by the hundred. The trial tells whether any of them matters.
        warnings.simplefilter("ignore" if options.onnx_export_check else "default", TracerWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        # The newer exporter refuses code that looks at lengths, as nearly every sequence model does.
        exporter: Callable[..., Any] = options.export or partial(torch.onnx.export, dynamo=False)
        exporter(graph, arguments, f=str(file), dynamic_axes=axes, **names)
    if options.onnx_export_check and file.exists():
        try_out(file, graph.eval(), graph.made_up(1, device))


def _as_mini_returnn(exporter: Callable[..., Any], options: ModelOptions, origin: Origin, file: Path) -> None:
    """There the config's own function does all the work."""
    device = select_device(options.device)

    def get_model(*, epoch: int, step: int, **_: Any) -> Any:
        init_load_run_ctx(device.type, None, epoch)
        return options.get_model(epoch=epoch, step=step, onnx_export=True)

    exporter(model=load_model(replace(options, get_model=get_model), origin, device).module, args=None, f=str(file))


def _ordered(names: Collection[str], wanted: Sequence[str], side: str) -> list[str]:
    if unknown := [name for name in wanted if name not in names]:
        raise ConfigError(f"{side}_names has {unknown[0]!r}, but the {side}s are {list(names)}.")
    return list(dict.fromkeys([*wanted, *names]))
