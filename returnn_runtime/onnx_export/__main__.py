"""`python -m returnn_runtime.onnx_export`, with the arguments of RETURNN's `tools/torch_export_to_onnx.py`."""

import argparse
import sys
from pathlib import Path

from returnn_runtime.config import Config, as_global_config
from returnn_runtime.log import logger, logging_to
from returnn_runtime.supervisor import Failure
from returnn_runtime.upstream import claim_returnn_name


def main() -> int:
    parser = argparse.ArgumentParser(description="Export a config's forward_step, with a checkpoint, to ONNX.")
    parser.add_argument("config")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("out_onnx_filename", type=Path)
    parser.add_argument("--verbosity", type=int, default=4)
    parser.add_argument("--device", default="cpu")
    for side in ("input", "output"):
        parser.add_argument(f"--{side}_names", default="", help=f"the order of the {side}s, separated by commas")
    given = parser.parse_args()
    input_names, output_names = (
        list(filter(None, text.split(","))) for text in (given.input_names, given.output_names)
    )
    claim_returnn_name()
    with logging_to([], given.verbosity), as_global_config(Config()) as config:
        try:
            config.load([given.config], {"device": given.device})
            from returnn_runtime.onnx_export.export import export  # the config may prepare the environment for torch

            export(config, given.checkpoint, given.out_onnx_filename, input_names, output_names)
        except Exception as error:
            logger.error("%s", Failure.of(error).details)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
