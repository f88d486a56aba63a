"""From the bytes of an audio file to its samples: all of them, or an error."""

import io
import re
import zlib

import numpy as np
from numpy.typing import NDArray

from returnn_runtime.errors import DataError

_OGG_HEADER_SIZE = 27
_OGG_LAST_PAGE = 0x04
_MIRRORED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNKNOWN_SIZE = 0x7F000000
"""A program that writes to a pipe states a size of at least this."""
_MAX_SAMPLES = 2**31


def decode(content: bytes) -> tuple[NDArray[np.float64], int]:
    """Samples from -1 to 1, with a second axis if there are several channels, and their rate."""
    import soundfile

    if not content:
        raise DataError("the file is empty.")
    # libsndfile skips the damaged pages of an Ogg file, and reads a WAV file as far as it goes.
    if content.startswith(b"OggS"):
        _check_ogg_pages(content)
    try:
        with soundfile.SoundFile(io.BytesIO(content)) as sound:
            if (short := _SHORT_CHUNK.search(sound.extra_info)) and int(short[2]) < int(short[1]) < _UNKNOWN_SIZE:
                raise DataError(f"the file is cut short: it has {short[2]} of {short[1]} bytes of samples.")
            if sound.frames * sound.channels > _MAX_SAMPLES:
                raise DataError(f"the file states no length, or one of over {_MAX_SAMPLES} samples. Encode it again.")
            samples = sound.read(sound.frames)
            if sound.format == "FLAC" and len(samples) < sound.frames:
                raise DataError(f"the file is cut short: it has {len(samples)} of {sound.frames} samples.")
            return samples, sound.samplerate
    except soundfile.LibsndfileError as error:
        raise DataError(f"the file is damaged, or is not WAV, FLAC, Ogg or the like: {error.error_string}") from None


def _check_ogg_pages(content: bytes) -> None:
    start, is_complete = 0, False
    while content.startswith(b"OggS", start) and (body := start + _OGG_HEADER_SIZE) <= len(content):
        segments = content[body - 1]
        end = body + segments + sum(content[body : body + segments])
        # Ogg's checksum is zlib's with the bits of each byte in the other order, and without its two inversions.
        page = content[start:end].translate(_MIRRORED_BITS)
        checksum = zlib.crc32(page[:22] + bytes(4) + page[26:], 0xFFFFFFFF) ^ 0xFFFFFFFF
        is_intact = checksum == int.from_bytes(page[22:26], "big")
        is_complete = is_intact and bool(content[start + 5] & _OGG_LAST_PAGE)
        if not is_intact:
            break
        start = end
    if not is_complete:
        raise DataError(f"the Ogg file is damaged or cut short from byte {start} on.")
