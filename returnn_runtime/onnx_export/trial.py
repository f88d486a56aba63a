"""Holds an exported model against torch, on shapes that the trace has not seen."""

from pathlib import Path

import torch

from returnn_runtime.errors import ConfigError
from returnn_runtime.log import logger
from returnn_runtime.onnx_export.graph import Graph, Raws
from returnn_runtime.tensor.padding import raw_mask

_TOLERANCE = 1e-3  # of an output's largest value
_ADVICE = (
    "Tracing records one path through the code: look for int(), .item(), .tolist(), len() or an `if` on a size. "
    "If the step is random on purpose, set onnx_export_check = False."
)


def try_out(file: Path, graph: Graph, raws: Raws) -> None:
    try:
        import onnxruntime
    except ImportError:
        logger.warning("The exported model was not tried, as onnxruntime is not installed.")
        return
    outputs = graph.run(raws)
    expected = outputs.as_raw_tensor_dict(include_scalar_dyn_sizes=False)
    try:
        session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
        results = session.run(
            graph.output_names, {each.name: raws[each.name].cpu().numpy() for each in session.get_inputs()}
        )
    except Exception as error:  # its own have no common base
        raise ConfigError(f"The exported model fails on other lengths: {error}\n{_ADVICE}") from None
    for name, result in zip(graph.output_names, results, strict=True):
        found, wanted = torch.as_tensor(result).double(), expected[name].cpu().double()
        if found.shape != wanted.shape:
            shapes = f"{tuple(found.shape)}, where torch gives {tuple(wanted.shape)}"
            raise ConfigError(f"On other lengths, the exported output {name!r} has the shape {shapes}. {_ADVICE}")
        if name in outputs and (mask := raw_mask(outputs[name])) is not None:
            found, wanted = (side.where(mask.cpu(), 0) for side in (found, wanted))
        scale = float(wanted.nan_to_num(0, 0, 0).abs().max()) if wanted.numel() else 0
        is_off = ~torch.isclose(found, wanted, 0, _TOLERANCE * scale if expected[name].is_floating_point() else 0)
        if is_off.any():
            extent = (
                f"{int(is_off.sum())} of {is_off.numel()} values, by up to {(found - wanted)[is_off].abs().max():.3g}"
            )
            raise ConfigError(f"On other lengths, the exported output {name!r} differs in {extent}. {_ADVICE}")
    logger.info("onnxruntime gives torch's outputs, on other lengths and another batch size.")
