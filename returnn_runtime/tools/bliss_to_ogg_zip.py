"""Converts a Bliss corpus to an OggZip, without FFmpeg."""

import argparse
from collections.abc import Sequence

from returnn_runtime.corpus.ogg_zip import Conversion, write_ogg_zip
from returnn_runtime.tools.command import exit_status


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bliss_filename")
    parser.add_argument("--output", required=True, metavar="NAME.zip")
    parser.add_argument("--subset_segment_file")
    parser.add_argument("--no_ogg", action="store_true", help="write only the index")
    parser.add_argument("--no_conversion", action="store_true", help="each segment is a whole Ogg file")
    parser.add_argument("--ffmpeg_resample", type=int, default=0, metavar="RATE")
    parser.add_argument("--number_of_channels", type=int, default=0, choices=(0, 1, 2))
    for name in ("--raw_sample_rate", "--feat_sample_rate", "--ffmpeg_loglevel"):
        parser.add_argument(name, help="has no effect")
    for name in ("--sprint_cache", "--ffmpeg_acodec"):
        parser.add_argument(name, help="is not supported")
    flags = parser.parse_args(argv)
    if flags.sprint_cache or flags.ffmpeg_acodec:
        parser.error("--sprint_cache and --ffmpeg_acodec are not supported. They need RETURNN's own tool.")
    conversion = Conversion(
        has_audio=not flags.no_ogg,
        copies=flags.no_conversion,
        sample_rate=flags.ffmpeg_resample or None,
        channels=flags.number_of_channels or None,
    )
    return exit_status(lambda: write_ogg_zip(flags.bliss_filename, flags.output, conversion, flags.subset_segment_file))
